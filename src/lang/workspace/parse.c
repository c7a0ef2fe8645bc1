/* From a file's text to trees, by way of libyaml's events. */
#include <yaml.h>

#include "base/memory.h"
#include "base/text.h"
#include "lang/document.h"
#include "lang/workspace/loader.h"

/* With aliases expanded. */
enum { MAX_DEPTH = 128, MAX_VALUES = 200000, MAX_TEXT_BYTES = 16 << 20 };

typedef struct {
    Loader *loader;
    const char *file;
    Slice text;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* the number of each one's tree */
    const Tree **anchored;
    size_t anchored_count, value_count, text_bytes;
} Parser;

static const char QUOTE_IT[] = "If it is meant as text, put it in quotes.";

static TreeMark mark_of(yaml_mark_t mark) {
    return (TreeMark){(int)mark.line + 1, (int)mark.column + 1};
}

static TreeMark mark_at(Slice text, size_t offset) {
    TreeMark at;
    document_place(text, offset, &at.line, &at.column);
    return at;
}

static Tree *new_tree(Parser *in, TreeKind kind, TreeMark at) {
    Tree *tree = ARENA_NEW(&in->loader->arena, Tree, 1);
    *tree = (Tree){kind, .text = "", .file = in->file, .at = at};
    in->value_count++;
    return tree;
}

/* Nothing of the file is quoted, since it may be a password. */
static Tree *fail(Parser *in, TreeMark at, const char *why, const char *hint) {
    loader_error(in->loader, new_tree(in, TREE_NULL, at), "dsl.malformed-yaml", "%s", why);
    findings_hint(&in->loader->findings, "%s", hint);
    return NULL;
}

static const char *guess_cause(const char *text) {
    if (text_after(text, "```") != NULL || strstr(text, "\n```") != NULL)
        return "Remove the lines that start with ```.";
    if (strstr(text, "\n\t") != NULL || strstr(text, " \t") != NULL)
        return "Indent with spaces, and no tabs.";
    if (strstr(text, "\u00a0") != NULL)
        return "The file has no-break spaces. Write plain ones.";
    return "Check the indentation, and put quotes around text that has \": \" or \" #\" in it, or "
           "starts with punctuation.";
}

static void explain_syntax(Parser *in) {
    const yaml_parser_t *parser = &in->parser;
    const char *problem = parser->problem ? parser->problem : "it cannot be read";
    const char *why = arena_printf(&in->loader->arena, "this is not YAML: %s", problem);
    if (parser->error == YAML_READER_ERROR) {
        fail(in, mark_at(in->text, parser->problem_offset), why,
             "Save the file as UTF-8, with no control characters.");
        return;
    }
    if (parser->context != NULL)
        why = arena_printf(&in->loader->arena, "%s, %s that starts on line %d", why,
                           parser->context, mark_of(parser->context_mark).line);
    fail(in, mark_of(parser->problem_mark), why, guess_cause(in->text.data));
}

static bool advance(Parser *in) {
    yaml_event_delete(&in->event);
    if (yaml_parser_parse(&in->parser, &in->event))
        return true;
    explain_syntax(in);
    return false;
}

static bool has_room(Parser *in, TreeMark at, int depth) {
    if (depth <= MAX_DEPTH && in->value_count <= MAX_VALUES && in->text_bytes <= MAX_TEXT_BYTES)
        return true;
    loader_error(in->loader, new_tree(in, TREE_NULL, at), "dsl.too-large",
                 "with its aliases expanded, a file may have %d values, %s of text and %d levels",
                 MAX_VALUES, text_size(MAX_TEXT_BYTES).text, MAX_DEPTH);
    return false;
}

static void adopt(Parser *in, Tree *parent, Tree *item) {
    item->parent = parent;
    item->index = parent->count;
    ARENA_PUSH(&in->loader->arena, parent->items, parent->count, item);
}

static Tree *copy(Parser *in, const Tree *tree, int depth) {
    Tree *twin = new_tree(in, tree->kind, tree->at);
    *twin = *tree;
    twin->items = NULL;
    twin->count = 0;
    in->text_bytes += strlen(tree->text) + (tree->key ? strlen(tree->key) : 0);
    if (!has_room(in, mark_of(in->event.start_mark), depth))
        return NULL;
    for (size_t i = 0; i < tree->count; i++) {
        Tree *item = copy(in, tree->items[i], depth + 1);
        if (item == NULL)
            return NULL;
        adopt(in, twin, item);
    }
    return twin;
}

static Tree *read_alias(Parser *in, TreeMark at, int depth) {
    const json_t *number = json_object_get(in->anchors, (const char *)in->event.data.alias.anchor);
    if (number == NULL)
        return fail(in, at, "this * starts an alias, and no such anchor is complete", QUOTE_IT);
    Tree *tree = copy(in, in->anchored[json_integer_value(number)], depth);
    if (tree != NULL) {
        tree->key = tree->unresolved_key = NULL;
        tree->at = at;
    }
    return tree;
}

static Tree *read_scalar(Parser *in, TreeMark at, bool is_url) {
    const yaml_event_t *event = &in->event;
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    if (strlen(text) != event->data.scalar.length)
        return fail(in, at, "this text has a NUL character", "");
    Tree *scalar = new_tree(in, TREE_TEXT, at);
    scalar->text = arena_strdup(&in->loader->arena, text);
    interpolate_scalar(in->loader, scalar, is_url);
    in->text_bytes += strlen(scalar->text);
    if (tag ? !text_equal(tag, YAML_STR_TAG) : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        scalar->kind = tree_kind_of(scalar->text);
    if (scalar->kind == TREE_NULL && scalar->written != NULL)
        scalar->kind = TREE_TEXT;
    return scalar;
}

static Tree *read_value(Parser *in, int depth, bool is_url);

static Tree *read_list(Parser *in, TreeMark at, int depth) {
    Tree *list = new_tree(in, TREE_LIST, at);
    for (Tree *item; advance(in); adopt(in, list, item)) {
        if (in->event.type == YAML_SEQUENCE_END_EVENT)
            return list;
        if ((item = read_value(in, depth + 1, false)) == NULL)
            break;
    }
    return NULL;
}

/* known has each key's index, and whether a merge brought it. */
static void put(Parser *in, Tree *map, json_t *known, Tree *member, bool is_merged) {
    const json_t *entry = json_object_get(known, member->key);
    if (entry == NULL) {
        adopt(in, map, member);
    } else if (is_merged) {
        return;
    } else {
        member->parent = map;
        member->index = (size_t)json_integer_value(json_array_get(entry, 0));
        if (json_is_false(json_array_get(entry, 1)))
            loader_advise(in->loader, member, "dsl.duplicate-key",
                          "this key is also on line %d, and the last one counts",
                          map->items[member->index]->key_at.line);
        map->items[member->index] = member;
    }
    json_object_set_new(known, member->key,
                        json_pack("[Ib]", (json_int_t)member->index, is_merged));
}

static bool merge(Parser *in, Tree *map, json_t *known, const Tree *from) {
    for (size_t i = 0; i < (from->kind == TREE_LIST ? from->count : 1); i++) {
        const Tree *other = from->kind == TREE_LIST ? from->items[i] : from;
        if (other->kind != TREE_MAP)
            return fail(in, other->at, "<< takes a map, or a list of maps", "") != NULL;
        for (size_t j = 0; j < other->count; j++) {
            Tree *member = copy(in, other->items[j], 0);
            if (member == NULL)
                return false;
            put(in, map, known, member, true);
        }
    }
    return true;
}

static bool read_member(Parser *in, Tree *map, json_t *known, int depth) {
    bool is_plain = in->event.type == YAML_SCALAR_EVENT &&
                    in->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    Tree *key = read_value(in, depth + 1, false), *value;
    if (key != NULL && key->kind >= TREE_LIST)
        key = fail(in, key->at, "a key must be text, and no list or map", QUOTE_IT);
    if (key == NULL || !advance(in) ||
        (value = read_value(in, depth + 1, text_equal(key->text, "url"))) == NULL)
        return false;
    if (is_plain && key->written == NULL && text_equal(key->text, "<<"))
        return merge(in, map, known, value);
    value->key = key->text;
    value->unresolved_key = key->is_unresolved ? key->text : NULL;
    value->key_at = key->at;
    put(in, map, known, value, false);
    return true;
}

static Tree *read_map(Parser *in, TreeMark at, int depth) {
    Tree *map = new_tree(in, TREE_MAP, at);
    json_t *known = json_object();
    bool going;
    while ((going = advance(in)) && in->event.type != YAML_MAPPING_END_EVENT &&
           (going = read_member(in, map, known, depth))) {
    }
    json_decref(known);
    return going ? map : NULL;
}

/* From its first event to its last. */
static Tree *read_value(Parser *in, int depth, bool is_url) {
    const yaml_event_t *event = &in->event;
    TreeMark at = mark_of(event->start_mark);
    if (!has_room(in, at, depth))
        return NULL;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(in, at, depth);
    /* The events of all three kinds of value start with these two members. */
    const char *tag = (const char *)event->data.scalar.tag;
    const char *anchor = (const char *)event->data.scalar.anchor;
    /* Otherwise "! after.gone" would lose its negation. */
    if (tag != NULL && text_after(tag, "tag:yaml.org,2002:") == NULL)
        return fail(in, at, "this ! starts a tag, and only YAML's own are known", QUOTE_IT);
    anchor = anchor ? arena_strdup(&in->loader->arena, anchor) : NULL;
    Tree *tree = event->type == YAML_SCALAR_EVENT           ? read_scalar(in, at, is_url)
                 : event->type == YAML_SEQUENCE_START_EVENT ? read_list(in, at, depth)
                                                            : read_map(in, at, depth);
    if (tree != NULL && anchor != NULL) {
        json_object_set_new(in->anchors, anchor, json_integer((json_int_t)in->anchored_count));
        ARENA_PUSH(&in->loader->arena, in->anchored, in->anchored_count, tree);
    }
    return tree;
}

/* A document counts once the next has started, since a fault of indentation can end one early. */
static bool read_documents(Parser *in, Tree ***documents, size_t *count) {
    for (Tree *document = NULL; advance(in);) {
        bool is_end = in->event.type == YAML_STREAM_END_EVENT;
        if (!is_end && in->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (document != NULL && document->kind != TREE_NULL)
            ARENA_PUSH(&in->loader->arena, *documents, *count, document);
        if (is_end)
            return true;
        if (!advance(in) || (document = read_value(in, 0, false)) == NULL)
            break;
    }
    return false;
}

Tree **loader_parse(Loader *loader, const char *file, size_t *count) {
    Parser in = {loader, file};
    Findings found = {&loader->arena};
    Document document;
    Tree **documents = NULL, *start = new_tree(&in, TREE_NULL, (TreeMark){1, 1});
    *count = 0;
    if (!document_load(file, loader->author->text, &document, &found)) {
        loader_take(loader, start, &found.items[0]);
        return NULL;
    }
    const char *stray = interpolate_hide(&loader->arena, document.text, &in.text);
    bool is_read = false;
    if (stray != NULL) {
        fail(&in, mark_at(document.text, (size_t)(stray - document.text.data)),
             "this is not YAML: it has a character that no text has", "Save the file as UTF-8.");
    } else {
        memory_check(yaml_parser_initialize(&in.parser) ? &in : NULL);
        in.anchors = loader_keep(loader, json_object());
        yaml_parser_set_input_string(&in.parser, (const unsigned char *)in.text.data,
                                     in.text.size_bytes);
        is_read = read_documents(&in, &documents, count);
        yaml_event_delete(&in.event);
        yaml_parser_delete(&in.parser);
    }
    if (!is_read)
        ARENA_PUSH(&loader->arena, loader->unread, loader->unread_count, document.text.data);
    else if (*count == 0) /* which then lacks its version */
        ARENA_PUSH(&loader->arena, documents, *count, start);
    return documents;
}
