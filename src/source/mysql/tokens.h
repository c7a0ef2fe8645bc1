/* Reads SQL as the server does, a token at a time. A copy of a Tokens is a place to go back to. */
#pragma once

#include "source/mysql/statement.h"

/* Of sql_mode. The last is MariaDB's, and means something else in MySQL. */
enum { MODE_ANSI_QUOTES = 1 << 2, MODE_ORACLE = 1 << 9, MODE_MSSQL = 1 << 10 };
enum { MODE_MAXDB = 1 << 12, MODE_NO_BACKSLASH_ESCAPES = 1 << 20, MODE_STRICT = 3 << 21 };
#define MODE_EMPTY_STRING_IS_NULL (UINT64_C(1) << 32)
/* Our own: the server is MySQL, which does not obey MariaDB's versioned comments. */
#define MODE_MYSQL (UINT64_C(1) << 63)

/* Stands for a name that is not ASCII, in a character set that we do not know. */
#define MY_VAGUE_NAME "\xff"

/* In some character sets, a character's second byte may look like a backslash or a backquote. */
typedef enum { READ_UTF8, READ_BYTES, READ_PAIRS, READ_SHIFT_JIS } MyReading;

/* A number is made of words and marks. */
typedef enum { TOKEN_END, TOKEN_WORD, TOKEN_QUOTED_NAME, TOKEN_STRING, TOKEN_MARK } MyTokenKind;

typedef struct {
    Arena *arena;
    Scanner in; /* failed: a quote or a comment has no end */
    const char *schema;
    uint64_t sql_mode;
    MyReading reading;
    bool in_versioned_comment;
    MyTokenKind kind; /* of the token that is next to be taken, */
    Slice text;       /* with its quotes */
} Tokens;

Tokens tokens_open(Arena *arena, Slice text, const char *schema, uint64_t sql_mode,
                   MyReading reading);
void tokens_advance(Tokens *tokens);
/* phrases is as "IF EXISTS|NOWAIT|=": words and marks between spaces, and alternatives between
 * bars. The first that fits is taken. */
bool tokens_take(Tokens *tokens, const char *phrases);
bool tokens_at(const Tokens *tokens, const char *phrases);
/* The same, of the start of a text such as a name from the catalog. */
bool tokens_text_at(const char *text, const char *phrases);
/* Passes one token, or all that is between brackets. */
void tokens_skip(Tokens *tokens);
/* Passes all before one of the phrases, outside brackets, or else all that is left. */
void tokens_skip_to(Tokens *tokens, const char *phrases);
/* These give NULL, and take nothing, if something else is next. */
const char *tokens_take_name(Tokens *tokens);
const char *tokens_take_string(Tokens *tokens);
/* A name or a string, in lower case. */
const char *tokens_take_lowered(Tokens *tokens);
MUST_USE bool tokens_take_table(Tokens *tokens, MyName *table);
