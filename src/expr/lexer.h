/* The tokens of an expression. */
#pragma once

#include "expr/datum.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED_NAME,
    TOKEN_LITERAL,
    TOKEN_SYMBOL,
} TokenKind;

typedef struct {
    TokenKind kind;
    Slice text; /* as written */
    /* Of a literal; or a name as a string, with a NUL after it. An int has no sign yet, so it is
     * held in natural and may be too large. */
    Datum value;
} Token;

typedef struct {
    Arena *arena;
    Slice source;
    Scanner in;
    Token token; /* the next one to be parsed */
    Error *err;
} Lexer;

/* Reads lexer->token. */
MUST_USE bool lexer_advance(Lexer *lexer);
/* Fails with ERR_CONFIG, saying where in the source at is. */
void source_error(Error *err, Slice source, const char *at, const char *fmt, ...) PRINTF(4);
#define source_fail(...) (source_error(__VA_ARGS__), error_false())
#define lexer_fail(lexer, ...) source_fail((lexer)->err, (lexer)->source, __VA_ARGS__)
