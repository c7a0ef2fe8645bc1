/* A nest's tree. What depends on the tables' keys is for the engine to check. */
#include "base/text.h"
#include "lang/workspace/pipeline.h"

static const Tree *embeds_of(const Tree *level) {
    const Tree *embeds = tree_get(level, "embed");
    return tree_is(embeds, TREE_LIST) ? embeds : NULL;
}

static bool is_flat(const Tree *embed) {
    return text_equal(tree_field(embed, "as"), "flat");
}

static bool is_within(const char *path, const char *other) {
    const char *rest = text_after(path, other);
    return rest != NULL && (rest[0] == '\0' || rest[0] == '.');
}

/* A flat embed's own embeds are fields of the same object. */
static void claim_paths(Loader *loader, const Tree *level, const Tree ***paths, size_t *count) {
    const Tree *embeds = embeds_of(level);
    EACH_ITEM(embed, embeds) {
        const Tree *path = tree_get(embed, "path");
        if (is_flat(embed))
            claim_paths(loader, embed, paths, count);
        if (is_flat(embed) || !tree_is_scalar(path) || *count == PLAN_MAX_EDGES)
            continue;
        for (size_t i = 0; i < *count; i++) {
            const Tree *other = (*paths)[i];
            if (!is_within(path->text, other->text) && !is_within(other->text, path->text))
                continue;
            loader_error(loader, path, "nest.embed-path-conflict",
                         "the embed on line %d fills \"%.100s\" too", other->at.line,
                         tree_shown(other));
            break;
        }
        ARENA_PUSH(&loader->arena, *paths, *count, path);
    }
}

static void check_shape(Loader *loader, const Tree *embed) {
    static const char *const NOT_FLAT[] = {"path", "arrayKey"};
    for (size_t i = 0; is_flat(embed) && i < COUNT_OF(NOT_FLAT); i++)
        if (tree_get(embed, NOT_FLAT[i]) != NULL)
            loader_error(loader, tree_get(embed, NOT_FLAT[i]), "dsl.forbidden-field",
                         "a flat embed has no \"%s\": its columns go into the parent", NOT_FLAT[i]);
    if (form_is_choice("array|object", tree_field(embed, "as")) && !tree_get(embed, "path")) {
        loader_error(loader, loader_member(loader, embed, "path"), "dsl.missing-field",
                     "\"path\" is missing");
        findings_hint(&loader->findings, "Name its field in the parent.");
    }
}

static json_t *names_or_none(const Tree *names) {
    return tree_item(names, 0) ? tree_names(names) : NULL;
}

static json_t *text_or_none(const Tree *text) {
    return text ? json_string(tree_text(text)) : NULL;
}

static json_t *read_level(Loader *loader, const Tree *level, bool appends) {
    const Tree *embeds = embeds_of(level), *on = tree_get(level, "on"), **paths = NULL;
    const Tree *tracks = tree_get(level, "trackKeyChanges");
    size_t path_count = 0;
    if (appends && tree_is_true(tracks)) {
        loader_refuse(loader, tracks, "nest.append-mode-conflicts-with-key-tracking",
                      "what has been appended cannot be moved to another key");
        findings_hint(&loader->findings, "Leave out trackKeyChanges, or the root's mode.");
    }
    if (!is_flat(level))
        claim_paths(loader, level, &paths, &path_count);
    json_t *below = tree_item(embeds, 0) ? json_array() : NULL;
    EACH_ITEM(embed, embeds) {
        check_shape(loader, embed);
        json_array_append_new(below, read_level(loader, embed, appends));
    }
    return json_pack("{ss so* so* so* so* so* so*}", "from", tree_field(level, "from"), "on",
                     on ? tree_texts(on) : NULL, "as", text_or_none(tree_get(level, "as")), "path",
                     text_or_none(tree_get(level, "path")), "key",
                     names_or_none(tree_get(level, "key")), "arrayKey",
                     names_or_none(tree_get(level, "arrayKey")), "embed", below);
}

json_t *nest_read(Loader *loader, const Tree *body) {
    const Tree *root = tree_get(body, "root");
    bool appends = text_equal(tree_field(root, "mode"), "append");
    json_t *config = json_pack("{so}", "root", read_level(loader, root, appends));
    int64_t most;
    if (appends)
        json_object_set_new(json_object_get(config, "root"), "mode", json_string("append"));
    if (tree_to_int(tree_get(body, "max_elements_per_document"), &most))
        json_object_set_new(config, "max_elements_per_document", json_integer(most));
    return config;
}

void nest_check_aliases(Loader *loader, const Tree *level, const Tree *aliases) {
    const Tree *alias = tree_get(level, "from"), *embeds = embeds_of(level);
    if (tree_is_scalar(alias) && tree_find(aliases, alias->text) == NULL) {
        const char **names = ARENA_NEW(&loader->arena, const char *, aliases->count);
        EACH_ITEM(other, aliases)
            names[other->index] = other->key;
        loader_error(loader, alias, "dsl.missing-reference",
                     "the step's \"from\" gives no alias \"%.100s\"", tree_shown(alias));
        findings_suggest(&loader->findings, alias->text, names, aliases->count);
    }
    EACH_ITEM(embed, embeds)
        nest_check_aliases(loader, embed, aliases);
}
