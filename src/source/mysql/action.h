/* What DDL does to one table, as far as its rows, names and key go. */
#pragma once

#include "source/mysql/tokens.h"

typedef enum { DEFAULT_NONE, DEFAULT_NULL, DEFAULT_CONSTANT, DEFAULT_COMPUTED } MyDefault;

/* A column as it is declared. */
typedef struct {
    const char *base;                /* the type's name, as the catalog has it */
    const char *type;                /* with its sizes and sign, spelt one way */
    const char *charset, *collation; /* NULL if they are left to the table */
    const char *first_label;         /* of an ENUM */
    MyDefault default_kind;
    const char *number, *string; /* a constant default, if it is just digits, or one string */
    bool is_required, is_serial, is_generated, is_primary, is_moved;
    bool says_null;
    bool is_strict; /* text that its character set lacks would have failed the statement */
} MyDeclaration;

typedef enum {
    ACTION_BREAK, /* it may have changed rows */
    ACTION_DROP,
    ACTION_RENAME,
    /* Those of one statement all go by the names from before it. */
    ACTION_ADD_COLUMN,
    ACTION_DROP_COLUMN,
    ACTION_CHANGE_COLUMN,
    ACTION_RENAME_COLUMN,
    ACTION_SET_DEFAULT,
    ACTION_DROP_INDEX,
    ACTION_RENAME_INDEX,
} MyActionKind;

struct MyAction {
    MyActionKind kind;
    MyName table;    /* a part that is NULL stands for all */
    const char *why; /* of a break or a drop; a literal */
    MyName new_table;
    const char *name, *new_name; /* of the column or index */
    bool is_conditional;         /* IF [NOT] EXISTS */
    MyDeclaration declaration;
};

#define MY_NOT_UNDERSTOOD "it was altered by a statement that Tailrace cannot follow"

static inline void my_add_action(Tokens *tokens, MyStatement *statement, MyAction action) {
    ARENA_PUSH(tokens->arena, statement->actions, statement->action_count, action);
}

/* alter.c: from after the word TABLE. False if the table's name cannot be read. */
MUST_USE bool my_parse_alter(Tokens *tokens, bool ignores, MyStatement *statement);
/* MariaDB's WAIT n or NOWAIT, if it is next. */
void my_skip_wait(Tokens *tokens);

/* declaration.c: from after the column's name. It stops at the first word that it does not know. */
MUST_USE bool my_parse_declaration(Tokens *tokens, MyDeclaration *declaration);
/* Of a Column's native type. */
MyDeclaration my_declaration_of(Arena *arena, const char *native_type);
