/* Reads a query a token at a time. Once the query has failed, every token is LEX_END. */
#pragma once

#include "operator/join/query.h"

typedef enum { LEX_END, LEX_WORD, LEX_QUOTED, LEX_STRING, LEX_NUMBER, LEX_MARK } LexKind;

/* A copy is a place to go back to. */
typedef struct {
    Query *query;
    Arena *arena;
    LexKind kind; /* of the token that is next to be taken, */
    Slice text;   /* with its quotes */
    int nesting;
} SqlLexer;

SqlLexer lex_open(Query *query);
void lex_advance(SqlLexer *in);
/* Whether the token is one of these words or marks, which stand between spaces. */
bool lex_at(const SqlLexer *in, const char *choices);
bool lex_take(SqlLexer *in, const char *choices);
/* The same, of the token after it. */
bool lex_next_is(const SqlLexer *in, const char *choices);
void lex_expect(SqlLexer *in, const char *word);
/* Fails, saying what should have come. */
void lex_miss(SqlLexer *in, const char *expected);
/* Whether it is a quoted name, or a word that SQL does not reserve. */
bool lex_at_name(const SqlLexer *in);
/* Takes the token, and gives it without its quotes. */
const char *lex_take_text(SqlLexer *in);
/* After a dot or AS, where a reserved word is a name too. */
const char *lex_expect_name(SqlLexer *in);

/* parse_value.c. Never NULL, though the query may have failed. */
SqlValue *parse_sql_value(SqlLexer *in);
/* The same, or a star. */
SqlValue *parse_sql_item(SqlLexer *in);
