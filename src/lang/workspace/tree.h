/* A YAML document, with anchors and variables replaced. Every value knows where it was written. */
#pragma once

#include "plan/option.h"

typedef enum { TREE_NULL, TREE_BOOL, TREE_INT, TREE_REAL, TREE_TEXT, TREE_LIST, TREE_MAP } TreeKind;

typedef struct {
    int line, column; /* from 1 */
} TreeMark;

typedef struct Tree {
    TreeKind kind;
    bool is_unresolved;  /* its text has a variable of no known value */
    const char *text;    /* of any scalar, so that the password 007 keeps its zeros; else "" */
    const char *written; /* the text with its variables, or NULL if it has none */
    const char *key;     /* NULL unless it is in a map */
    const char *unresolved_key; /* the same, if it has a variable of no known value */
    size_t index;               /* among its parent's items */
    const struct Tree *parent;
    struct Tree **items;
    size_t count;
    const char *file;
    TreeMark at, key_at;
} Tree;

/* All of these take NULL for a value that is absent. */
static inline bool tree_is(const Tree *tree, TreeKind kind) {
    return tree != NULL && tree->kind == kind;
}

static inline bool tree_is_scalar(const Tree *tree) {
    return tree != NULL && tree->kind >= TREE_BOOL && tree->kind <= TREE_TEXT;
}

static inline const char *tree_text(const Tree *tree) {
    return tree != NULL && tree->kind != TREE_NULL ? tree->text : "";
}

/* For a message, which must not give a variable's value away. */
static inline const char *tree_shown(const Tree *tree) {
    return tree != NULL && tree->written != NULL ? tree->written : tree_text(tree);
}

/* A map's member, even a null one. */
const Tree *tree_find(const Tree *map, const char *key);
/* The same, but null counts as absent. */
const Tree *tree_get(const Tree *map, const char *key);
static inline const char *tree_field(const Tree *map, const char *key) {
    return tree_text(tree_get(map, key));
}

/* A list's items or a map's members. A scalar is a list of one. NULL past the end. */
const Tree *tree_item(const Tree *tree, size_t index);
#define EACH_ITEM(item, tree)                                                                      \
    for (const Tree *(item) = tree_item(tree, 0); (item) != NULL;                                  \
         (item) = (item) == (tree) ? NULL : tree_item(tree, (item)->index + 1))

/* What an unquoted scalar of that text is. */
TreeKind tree_kind_of(const char *text);
/* A number that was quoted counts too. */
MUST_USE bool tree_to_int(const Tree *tree, int64_t *value);
bool tree_is_true(const Tree *tree);

/* As serve.sync[0].ddl. */
const char *tree_path(Arena *arena, const Tree *tree);
/* As far along a path such as /sync/0/ddl as the tree goes. */
const Tree *tree_follow(const Tree *tree, const char *path);

/* The caller owns what these give. */
json_t *tree_json(const Tree *tree);
/* A list of texts. */
json_t *tree_names(const Tree *tree);
/* An object of texts. */
json_t *tree_texts(const Tree *map);
/* Of the type that the option takes, where it can be read as that. */
json_t *tree_option(const Tree *tree, const Option *option);
