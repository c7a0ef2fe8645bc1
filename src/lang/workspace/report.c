/* Diagnostics, and their places. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"
#include "lang/workspace/loader.h"

enum { MAX_DIAGNOSTICS = 200 };

static bool is_about_key(const char *code) {
    return text_equal(code, "dsl.unknown-field") || text_equal(code, "dsl.forbidden-field") ||
           text_equal(code, "dsl.duplicate-key") || text_equal(code, "dsl.unknown-config-key");
}

void loader_take(Loader *loader, const Tree *at, const Finding *finding) {
    const char *code = finding->code ? finding->code : "dsl.illegal-value";
    Remark remark = {at, at->key != NULL && (is_about_key(code) || !tree_is_scalar(at)),
                     at->is_unresolved && !is_about_key(code) &&
                         !text_equal(code, "dsl.undefined-variable") &&
                         !text_equal(code, "dsl.malformed-interpolation")};
    size_t count = loader->findings.count;
    ARENA_PUSH(&loader->arena, loader->remarks, count, remark);
    findings_at(&loader->findings, code, "", "%s", finding->message);
    findings_hint(&loader->findings, "%s", finding->hint);
    loader->findings.items[count - 1].severity = finding->severity;
    loader->error_count += finding->severity == FINDING_PROBLEM && !remark.is_dropped;
}

__attribute__((format(printf, 5, 0))) static void report(Loader *loader, Severity severity,
                                                         const Tree *at, const char *code,
                                                         const char *fmt, va_list args) {
    char message[1024];
    vsnprintf(message, sizeof message, fmt, args);
    loader_take(loader, at, &(Finding){severity, message, "", code});
}

void loader_error(Loader *loader, const Tree *at, const char *code, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    report(loader, FINDING_PROBLEM, at, code, fmt, args);
    va_end(args);
}

void loader_advise(Loader *loader, const Tree *at, const char *code, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    report(loader, FINDING_WARNING, at, code, fmt, args);
    va_end(args);
}

void loader_refuse(Loader *loader, const Tree *at, const char *code, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    report(loader, loader->purpose == WORKSPACE_OFFLINE ? FINDING_WARNING : FINDING_PROBLEM, at,
           code, fmt, args);
    va_end(args);
}

const Tree *loader_absent(Loader *loader, const Tree *map, const char *key) {
    TreeMark at = map->key ? map->key_at : map->at;
    Tree *absent = ARENA_NEW(&loader->arena, Tree, 1);
    *absent =
        (Tree){.text = "", .key = key, .parent = map, .file = map->file, .at = at, .key_at = at};
    return absent;
}

const Tree *loader_member(Loader *loader, const Tree *map, const char *key) {
    const Tree *member = tree_find(map, key);
    return member ? member : loader_absent(loader, map, key);
}

void loader_check_config(Loader *loader, const Driver *driver, const json_t *config,
                         const Tree *map, const char *code) {
    Findings found = {&loader->arena};
    config_check(&(Config){driver->options, config}, "", &found);
    if (found.count == 0 && driver->check != NULL)
        driver->check(&(Config){driver->options, config}, "", &found);
    for (size_t i = 0; i < found.count; i++) {
        Finding *finding = &found.items[i];
        if (code != NULL && finding->code != NULL && text_equal(finding->code, "dsl.illegal-value"))
            finding->code = code;
        loader_take(loader, tree_follow(map, finding->path ? finding->path : ""), finding);
    }
}

/* *rest is what follows the number. -1 if the path does not start so. */
static int64_t number_after(const char *path, const char *prefix, size_t count, const char **rest) {
    const char *digits = text_after(path, prefix);
    int64_t number;
    if (digits == NULL)
        return -1;
    *rest = digits + strcspn(digits, "/");
    return text_to_int((Slice){digits, (size_t)(*rest - digits)}, &number) &&
                   (uint64_t)number < count
               ? number
               : -1;
}

static const Tree *locate(const Places *places, const char *path) {
    const char *rest = "";
    int64_t number = number_after(path, "/edges/", places->edge_count, &rest);
    if (number >= 0)
        return places->edges[number];
    if ((number = number_after(path, "/nodes/", places->node_count, &rest)) < 0) {
        const Tree *settings = tree_get(places->pipeline, "settings");
        const Tree *setting = settings ? tree_follow(settings, path) : NULL;
        return setting != settings ? setting : places->pipeline;
    }
    const NodePlace *node = &places->nodes[number];
    if (text_after(rest, "/config") != NULL)
        return tree_follow(node->config, rest + strlen("/config"));
    if (text_after(rest, "/use") == NULL)
        return node->wired;
    rest += strlen("/use");
    const Tree *warm = tree_get(tree_get(node->use, "storage"), "warm");
    bool is_warm = text_after(rest, "/indexes") || text_after(rest, "/collection");
    return tree_follow(is_warm && warm ? warm : node->use, rest);
}

void workspace_add_findings(Workspace *workspace, size_t definition, const Findings *findings) {
    Loader *loader = workspace->loader;
    for (size_t i = 0; i < findings->count; i++) {
        Finding finding = findings->items[i];
        finding.code = finding.code ? arena_strdup(&loader->arena, finding.code) : NULL;
        if (finding.severity >= FINDING_WARNING)
            loader_take(loader,
                        locate(&loader->places[definition], finding.path ? finding.path : ""),
                        &finding);
    }
}

bool workspace_has_errors(const Workspace *workspace) {
    return workspace->loader != NULL && workspace->loader->error_count > 0;
}

static const char *printable(Arena *arena, const char *text) {
    char *copy = arena_strdup(arena, text);
    text_make_printable(copy);
    return copy;
}

/* What a web page or a word processor leaves in a text is hard to see, and likely the cause. */
static const char *hint_for(const Tree *tree, const Finding *finding) {
    const char *texts[] = {tree->key, tree->text, tree->parent ? tree->parent->text : NULL};
    for (size_t i = 0; finding->severity == FINDING_PROBLEM && i < COUNT_OF(texts); i++) {
        if (texts[i] != NULL && strstr(texts[i], "\u00a0") != NULL)
            return "There is a no-break space here. Write a plain one.";
        if (texts[i] != NULL && (strstr(texts[i], "\u201c") || strstr(texts[i], "\u2018")))
            return "There are curly quotes here. Write straight ones.";
    }
    return finding->hint;
}

typedef struct {
    size_t file, number;
    TreeMark at;
    json_t *json;
} Placed;

static Placed place(Loader *loader, size_t number) {
    Arena *arena = &loader->arena;
    const Finding *finding = &loader->findings.items[number];
    const Tree *tree = loader->remarks[number].tree, *root = tree;
    Placed placed = {0, number, loader->remarks[number].is_at_key ? tree->key_at : tree->at};
    while (placed.file < loader->file_count && loader->files[placed.file] != tree->file)
        placed.file++;
    while (root->parent != NULL)
        root = root->parent;
    placed.json =
        json_pack("{ss si si ss ss ss ss ss ss}", "file", printable(arena, tree->file), "line",
                  placed.at.line, "column", placed.at.column, "severity", finding_label(finding),
                  "code", finding->code, "resource", printable(arena, tree_field(root, "id")),
                  "path", printable(arena, tree_path(arena, tree)), "message",
                  printable(arena, interpolate_conceal(loader, tree, finding->message)), "hint",
                  printable(arena, interpolate_conceal(loader, tree, hint_for(tree, finding))));
    return placed;
}

static int compare_places(const void *a, const void *b) {
    const Placed *x = a, *y = b;
    if (x->file != y->file)
        return x->file < y->file ? -1 : 1;
    if (x->at.line != y->at.line)
        return x->at.line - y->at.line;
    if (x->at.column != y->at.column)
        return x->at.column - y->at.column;
    return (x->number > y->number) - (x->number < y->number);
}

json_t *workspace_diagnose(const Workspace *workspace) {
    Loader *loader = workspace->loader;
    Placed placed[MAX_DIAGNOSTICS];
    size_t count = 0;
    json_t *list = json_array(), *seen = json_object();
    for (Severity severity = FINDING_PROBLEM; loader && severity >= FINDING_WARNING; severity--) {
        for (size_t i = 0; i < loader->findings.count && count < MAX_DIAGNOSTICS; i++) {
            if (loader->findings.items[i].severity != severity || loader->remarks[i].is_dropped)
                continue;
            /* A resource that several pipelines use is checked with each. */
            placed[count] = place(loader, i);
            const char *text = json_text(&loader->arena, placed[count].json);
            if (json_object_get(seen, text) == NULL)
                json_object_set_new(seen, text, placed[count++].json);
            else
                json_decref(placed[count].json);
        }
    }
    qsort(placed, count, sizeof *placed, compare_places);
    for (size_t i = 0; i < count; i++)
        json_array_append(list, placed[i].json);
    json_decref(seen);
    return list;
}
