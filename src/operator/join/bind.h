/* Gives a query's values their types, and turns them into terms of the expression engine. */
#pragma once

#include "expr/term.h"
#include "operator/join/query.h"

typedef struct {
    Query *query;
    Arena *arena;
    const Table *wide; /* with each relation's columns as name.column */
} Binder;

typedef struct {
    Term *term;
    Column type;     /* an integer has a precision too */
    bool is_untyped; /* NULL or a string, which takes the type of what it meets */
    const char *at;
} Bound;

/* bind.c. With a problem the query has failed, and these give nothing of use. */
/* The name that a column of the wide table has in that relation, or NULL if it is another's. */
const char *bind_own_name(const Column *column, const SqlRelation *relation);
/* Its index in the wide table, or -1. */
int bind_find_column(Binder *binder, const SqlValue *column);
Bound bind_value(Binder *binder, const SqlValue *value);
Bound bind_condition(Binder *binder, const SqlValue *value);

/* types.c */
/* A decimal or integer of so many digits, or with none, of any. */
Column bind_type(Arena *arena, TypeKind kind, int precision, int scale);
Column bind_type_of_column(Arena *arena, const Column *column);
Column bind_type_of_arithmetic(Arena *arena, int symbol, const Column *a, const Column *b);
/* Widens a type to hold the other's values too. False if none does. */
bool bind_unite(Arena *arena, Column *type, const Column *other);
bool bind_can_cast(TypeKind from, TypeKind to);
