#include "lang/workspace/tree.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"

static const char DIGITS[] = "0123456789";

const Tree *tree_find(const Tree *map, const char *key) {
    for (size_t i = 0; tree_is(map, TREE_MAP) && i < map->count; i++)
        if (text_equal(map->items[i]->key, key))
            return map->items[i];
    return NULL;
}

const Tree *tree_get(const Tree *map, const char *key) {
    const Tree *member = tree_find(map, key);
    return tree_is(member, TREE_NULL) ? NULL : member;
}

const Tree *tree_item(const Tree *tree, size_t index) {
    if (tree_is_scalar(tree))
        return index == 0 ? tree : NULL;
    return tree != NULL && index < tree->count ? tree->items[index] : NULL;
}

static bool parse_int(const char *text, int64_t *value) {
    int base = text_after(text, "0x") ? 16 : text_after(text, "0o") ? 8 : 10;
    const char *digits = base != 10 ? text + 2 : text + (text[0] == '-' || text[0] == '+');
    const char *allowed = base == 16 ? "0123456789abcdefABCDEF" : base == 8 ? "01234567" : DIGITS;
    if (digits[0] == '\0' || digits[strspn(digits, allowed)] != '\0')
        return false;
    errno = 0;
    *value = strtoll(base != 10 ? digits : text, NULL, base);
    return errno == 0;
}

/* A whole number that is too large stays text, which keeps its digits. */
static bool is_real(const char *text) {
    char *end;
    return text[strspn(text, "0123456789+-.eE")] == '\0' && strpbrk(text, ".eE") != NULL &&
           isfinite(strtod(text, &end)) && *end == '\0';
}

TreeKind tree_kind_of(const char *text) {
    static const char *const NULLS[] = {"", "~", "null", "Null", "NULL"};
    int64_t number;
    for (size_t i = 0; i < COUNT_OF(NULLS); i++)
        if (text_equal(text, NULLS[i]))
            return TREE_NULL;
    return text_equal(text, "true") || text_equal(text, "false") ? TREE_BOOL
           : parse_int(text, &number)                            ? TREE_INT
           : is_real(text)                                       ? TREE_REAL
                                                                 : TREE_TEXT;
}

bool tree_to_int(const Tree *tree, int64_t *value) {
    return parse_int(tree_text(tree), value);
}

bool tree_is_true(const Tree *tree) {
    return text_equal(tree_text(tree), "true");
}

const char *tree_path(Arena *arena, const Tree *tree) {
    if (tree->parent == NULL)
        return "";
    const char *above = tree_path(arena, tree->parent);
    return tree->key == NULL
               ? arena_printf(arena, "%s[%zu]", above, tree->index)
               : arena_printf(arena, "%s%s%.100s", above, above[0] ? "." : "", tree->key);
}

const Tree *tree_follow(const Tree *tree, const char *path) {
    const Tree *next = NULL;
    size_t longest = 0;
    int64_t index;
    if (path[0] != '/')
        return tree;
    if (tree_is(tree, TREE_LIST)) {
        longest = strcspn(path + 1, "/");
        if (text_to_int((Slice){path + 1, longest}, &index))
            next = tree_item(tree, (size_t)index);
    }
    /* A user's key may have a slash in it. */
    for (size_t i = 0; tree_is(tree, TREE_MAP) && i < tree->count; i++) {
        const char *rest = text_after(path + 1, tree->items[i]->key);
        if (rest != NULL && (*rest == '/' || *rest == '\0') && rest >= path + 1 + longest) {
            next = tree->items[i];
            longest = strlen(next->key);
        }
    }
    return next ? tree_follow(next, path + 1 + longest) : tree;
}

json_t *tree_json(const Tree *tree) {
    int64_t number;
    if (tree == NULL || tree->kind == TREE_NULL)
        return json_null();
    if (tree->kind == TREE_BOOL)
        return json_boolean(tree_is_true(tree));
    if (tree->kind == TREE_INT && tree_to_int(tree, &number))
        return json_integer(number);
    if (tree_is_scalar(tree))
        return tree->kind == TREE_REAL ? json_real(strtod(tree->text, NULL))
                                       : json_string(tree->text);
    json_t *json = tree->kind == TREE_MAP ? json_object() : json_array();
    EACH_ITEM(item, tree) {
        if (item->key != NULL)
            json_object_set_new(json, item->key, tree_json(item));
        else
            json_array_append_new(json, tree_json(item));
    }
    return json;
}

static json_t *as_text(const Tree *tree) {
    return tree_is_scalar(tree) ? json_string(tree->text) : tree_json(tree);
}

json_t *tree_names(const Tree *tree) {
    json_t *names = json_array();
    EACH_ITEM(item, tree)
        json_array_append_new(names, as_text(item));
    return names;
}

json_t *tree_texts(const Tree *map) {
    json_t *texts = json_object();
    for (size_t i = 0; tree_is(map, TREE_MAP) && i < map->count; i++)
        json_object_set_new(texts, map->items[i]->key, as_text(map->items[i]));
    return texts;
}

json_t *tree_option(const Tree *tree, const Option *option) {
    int64_t number;
    switch (option->kind) {
    case OPTION_SWITCH:
        return tree_kind_of(tree_text(tree)) == TREE_BOOL ? json_boolean(tree_is_true(tree))
                                                          : tree_json(tree);
    case OPTION_INT:
        return tree_to_int(tree, &number) ? json_integer(number) : tree_json(tree);
    case OPTION_LIST:
        return tree_is(tree, TREE_MAP) ? tree_json(tree) : tree_names(tree);
    case OPTION_OBJECT:
        return option->is_secret && tree_is(tree, TREE_MAP) ? tree_texts(tree) : tree_json(tree);
    case OPTION_RECORDS:
    case OPTION_ANY:
        return tree_json(tree);
    default:
        return as_text(tree);
    }
}
