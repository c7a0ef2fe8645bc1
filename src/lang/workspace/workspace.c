/* Files to resources, and resources to definitions. */
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/drivers.h"
#include "lang/document.h"
#include "lang/workspace/pipeline.h"

const Driver *loader_driver(const char *name) {
    for (const Driver *const *driver = engine_steps; name != NULL && *driver != NULL; driver++)
        if (text_equal((*driver)->name, name))
            return *driver;
    return NULL;
}

void loader_take_options(const Option *options, const Tree *map, json_t *config) {
    for (; options->name != NULL; options++)
        if (tree_get(map, options->name) != NULL)
            json_object_set_new(config, options->name,
                                tree_option(tree_get(map, options->name), options));
}

static Resource *find_resource(const Loader *loader, const char *id) {
    const json_t *number = json_object_get(loader->index, id);
    return number ? loader->resources[json_integer_value(number)] : NULL;
}

/* Whether a file that could not be parsed seems to have that resource. */
static bool may_be_unread(const Loader *loader, const char *id) {
    for (size_t i = 0; i < loader->unread_count; i++) {
        for (const char *at = loader->unread[i]; (at = strstr(at, "id:")) != NULL;) {
            at += strlen("id:");
            const char *rest = text_after(at + strspn(at, " \t\"'"), id);
            if (rest != NULL && strchr(" \t\r\n\"',}", *rest) != NULL)
                return true;
        }
    }
    return false;
}

const Resource *loader_resolve(Loader *loader, const Tree *name, const char *kind) {
    const Resource *found = find_resource(loader, tree_text(name));
    if (tree_text(name)[0] == '\0' || (found ? !found->kind[0] : may_be_unread(loader, name->text)))
        return NULL;
    if (found != NULL && text_equal(found->kind, kind)) {
        json_object_set(loader->used, found->id, json_object_get(loader->index, found->id));
        return found;
    }
    if (found != NULL) {
        loader_error(loader, name, "dsl.missing-reference", "\"%.128s\" is a %s, and no %s",
                     tree_shown(name), found->kind, kind);
        return NULL;
    }
    enum { MAX_CANDIDATES = 256 };
    const char *ids[MAX_CANDIDATES];
    size_t count = 0;
    for (size_t i = 0; i < loader->resource_count && count < MAX_CANDIDATES; i++)
        if (text_equal(loader->resources[i]->kind, kind))
            ids[count++] = loader->resources[i]->id;
    loader_error(loader, name, "dsl.missing-reference", "the workspace has no %s \"%.128s\"", kind,
                 tree_shown(name));
    findings_hint(&loader->findings, "If another file has it, name that too, or their folder.");
    findings_suggest(&loader->findings, name->text, ids, count);
    return NULL;
}

/* NULL if it has been reported. */
static const Form *find_form(Loader *loader, const Tree *tree) {
    const Tree *version = tree_get(tree, "version"), *kind = tree_get(tree, "kind");
    if (!text_equal(tree_text(version), WORKSPACE_VERSION)) {
        loader_error(loader, loader_member(loader, tree, "version"), "dsl.unsupported-version",
                     version ? "the only version is " WORKSPACE_VERSION
                     : tree->kind == TREE_LIST
                         ? "this is a list, and no resource with a \"version\""
                         : "\"version\" is missing");
        findings_hint(&loader->findings, "Start each resource with version: " WORKSPACE_VERSION
                                         ", and put a line of --- between two.");
        return NULL;
    }
    for (const Form *const *form = form_kinds; *form != NULL; form++)
        if (text_equal((*form)->name, tree_text(kind)))
            return *form;
    if (kind == NULL)
        loader_error(loader, loader_member(loader, tree, "kind"), "dsl.missing-field",
                     "\"kind\" is missing");
    else
        loader_error(loader, kind, "dsl.illegal-value", "there is no kind \"%.100s\"",
                     tree_shown(kind));
    form_suggest_choice(loader, "source|pipeline|transform|view|serve", kind);
    return NULL;
}

static void index_resource(Loader *loader, const Resource *resource) {
    const Resource *other = find_resource(loader, resource->id);
    if (other == NULL)
        json_object_set_new(loader->index, resource->id,
                            json_integer((json_int_t)loader->resource_count - 1));
    else if (resource->id[0] != '\0')
        loader_error(loader, tree_get(resource->tree, "id"), "dsl.duplicate-id",
                     "the resource at %s:%d has the id \"%.128s\" too", other->tree->file,
                     other->tree->at.line, tree_shown(tree_get(resource->tree, "id")));
}

static void add_source(Workspace *workspace, Resource *resource, size_t known_errors) {
    Loader *loader = workspace->loader;
    const Connection *connection = resource->connection = connection_read(loader, resource->tree);
    WorkspaceSource source = {resource->id,
                              tree_field(resource->tree, "connector"),
                              connection->connector ? loader_driver(connection->connector->reader)
                                                    : NULL,
                              connection->address,
                              connection->schema,
                              connection->reader_config,
                              loader->error_count > known_errors,
                              connection->is_recalled};
    ARENA_PUSH(&loader->arena, workspace->sources, workspace->source_count, source);
}

static void add_resource(Workspace *workspace, const Tree *tree) {
    Loader *loader = workspace->loader;
    if (loader->purpose == WORKSPACE_SOURCES && !text_equal(tree_field(tree, "kind"), "source"))
        return;
    size_t known_errors = loader->error_count;
    interpolate_check(loader, tree);
    const Form *form = find_form(loader, tree);
    Resource *resource = ARENA_NEW(&loader->arena, Resource, 1);
    *resource = (Resource){tree_field(tree, "id"), form ? form->name : "", tree};
    ARENA_PUSH(&loader->arena, loader->resources, loader->resource_count, resource);
    index_resource(loader, resource);
    if (form != NULL)
        form_check(loader, form, tree);
    if (text_equal(resource->kind, "source"))
        add_source(workspace, resource, known_errors);
}

static void compile(Workspace *workspace, const Resource *resource) {
    Loader *loader = workspace->loader;
    if (text_equal(resource->kind, "transform")) {
        step_read_body(loader, resource->tree);
    } else if (text_equal(resource->kind, "view")) {
        view_read_body(loader, resource->tree);
    } else if (text_equal(resource->kind, "serve")) {
        serve_read_body(loader, resource->tree);
    } else if (text_equal(resource->kind, "pipeline")) {
        Definition *definition = ARENA_NEW(&loader->arena, Definition, 1);
        json_object_clear(loader->used);
        pipeline_assemble(loader, resource->tree, definition,
                          &loader->places[workspace->definition_count]);
        author_sign(loader->author, definition);
        if (loader->purpose == WORKSPACE_TO_RUN && loader->error_count == 0)
            definition->text = loader_emit(loader, &definition->arena, resource->tree);
        ARENA_PUSH(&loader->arena, workspace->definitions, workspace->definition_count, definition);
    }
}

/* Offline a definition may have gaps that are no errors, and its parts have been checked. */
static void build_plans(Workspace *workspace) {
    bool is_whole = workspace->loader->error_count == 0;
    for (size_t i = 0; i < workspace->definition_count; i++) {
        Definition *definition = workspace->definitions[i];
        Findings findings = {&definition->arena};
        if (is_whole)
            definition_check(definition, &findings);
        definition->plan.name = field_text(definition->json, "name");
        if (workspace->loader->purpose != WORKSPACE_OFFLINE ||
            (findings.count > 0 && text_equal(findings.items[0].code, "dsl.too-large")))
            workspace_add_findings(workspace, i, &findings);
    }
}

void workspace_read(const Author *author, const char *const *files, size_t count,
                    WorkspacePurpose purpose, Workspace *workspace) {
    Loader *loader = memory_zeroed(sizeof *loader);
    *workspace = (Workspace){.loader = loader};
    *loader = (Loader){.author = author,
                       .purpose = purpose,
                       .files = files,
                       .file_count = count,
                       .findings = {&loader->arena},
                       .kept = json_array()};
    loader->index = loader_keep(loader, json_object());
    loader->views = loader_keep(loader, json_object());
    loader->used = loader_keep(loader, json_object());
    for (size_t i = 0, found; i < count; i++) {
        Tree **documents = loader_parse(loader, files[i], &found);
        for (size_t j = 0; j < found; j++)
            add_resource(workspace, documents[j]);
    }
    workspace->resource_count = loader->resource_count;
    loader->places = ARENA_NEW(&loader->arena, Places, loader->resource_count);
    for (size_t i = 0; i < loader->resource_count; i++)
        compile(workspace, loader->resources[i]);
    build_plans(workspace);
}

void workspace_free(Workspace *workspace) {
    if (workspace->loader == NULL)
        return;
    for (size_t i = 0; i < workspace->definition_count; i++)
        definition_free(workspace->definitions[i]);
    json_decref(workspace->loader->kept);
    arena_free(&workspace->loader->arena);
    free(workspace->loader);
}

/* By its text, so that one that cannot be parsed is reported, and not passed over. */
bool workspace_claims(const char *file) {
    Arena arena = {0};
    Document document;
    bool claims = false;
    const char *text =
        document_load(file, NULL, &document, &(Findings){&arena}) ? document.text.data : "";
    for (const char *at = text; !claims && (at = strstr(at, "version")) != NULL; at++) {
        const char *line = at, *value = at + strlen("version");
        while (line > text && strchr("\r\n#", line[-1]) == NULL)
            line--;
        claims = (line == text || line[-1] != '#') &&
                 (at == line || strchr(" \t\"'{,", at[-1]) != NULL) &&
                 text_after(value + strspn(value, "\"': \t\r\n"), "tapstate/") != NULL;
    }
    arena_free(&arena);
    return claims;
}
