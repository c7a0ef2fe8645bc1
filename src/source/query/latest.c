#include "source/query/latest.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_CLAUSES = 32 };

typedef struct {
    const char *start, *end;
    int depth; /* a parenthesis has that of its surroundings */
} Token;

typedef struct {
    Token *items; /* the last is empty, and follows the text */
    size_t count;
} Tokens;

static bool is_word_char(char c) {
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80) != 0;
}

static const char *past(const char *at, const char *mark, size_t size) {
    const char *found = memmem(at, strlen(at), mark, size);
    return found ? found + size : at + strlen(at);
}

static const char *past_quoted(const char *at, bool has_escapes) {
    char quote = *at++;
    while (*at != '\0' && (*at != quote || at[1] == quote))
        at += 1 + ((*at == quote || (has_escapes && *at == '\\')) && at[1] != '\0');
    return at + (*at == quote);
}

static const char *past_token(const char *at) {
    const char *end = at + (*at == '$');
    if (tolower((unsigned char)at[0]) == 'e' && at[1] == '\'')
        return past_quoted(at + 1, true);
    if (strchr("'\"`", *at) != NULL)
        return past_quoted(at, false);
    while (is_word_char(*end))
        end++;
    if (*at == '$' && *end == '$')
        return past(end + 1, at, (size_t)(end + 1 - at));
    return end > at ? end : at + 1;
}

static Tokens tokenize(Arena *arena, const char *at) {
    Tokens tokens = {0};
    const char *end = at;
    for (int depth = 0; *at != '\0';) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (strncmp(at, "--", 2) == 0 || strncmp(at, "/*", 2) == 0) {
            at = *at == '-' ? past(at, "\n", 1) : past(at + 2, "*/", 2);
        } else {
            depth -= *at == ')';
            end = past_token(at);
            ARENA_PUSH(arena, tokens.items, tokens.count, ((Token){at, end, depth}));
            depth += *at == '(';
            at = end;
        }
    }
    ARENA_PUSH(arena, tokens.items, tokens.count, ((Token){end, end, -1}));
    return tokens;
}

static bool is(const Token *token, const char *word) {
    return (size_t)(token->end - token->start) == strlen(word) &&
           strncasecmp(token->start, word, strlen(word)) == 0;
}

static bool is_name(const Token *token) {
    return token->end > token->start && (is_word_char(*token->start) || *token->start == '"');
}

/* Past a name, which may be qualified. NULL if there is none. */
static const Token *past_name(const Token *token) {
    while (is_name(token) && is(token + 1, "."))
        token += 2;
    return is_name(token) ? token + 1 : NULL;
}

static const char *text_of(Arena *arena, const Token *first, const Token *end) {
    return arena_text(arena, (Slice){first->start, (size_t)(end[-1].end - first->start)});
}

static const char *rewrite_clause(Arena *arena, const char *sql, const Tokens *tokens,
                                  const Token *latest) {
    const Token *from = latest, *where = latest, *time = latest + 2, *partition = past_name(time);
    bool is_join = false;
    while (from > tokens->items && from->depth >= latest->depth &&
           (from->depth > latest->depth || !is(from, "from") || is(from - 1, "distinct"))) {
        bool is_outer = from->depth == latest->depth;
        where = is_outer && is(from, "where") ? from : where;
        is_join |= is_outer && (is(from, "join") || is(from, ","));
        from--;
    }
    if (!is(from, "from") || is_join || where == from + 1 || partition == NULL ||
        !is(partition, "partition") || !is(partition + 1, "by"))
        return NULL;
    const Token *end = past_name(partition + 2);
    while (end != NULL && is(end, ","))
        end = past_name(end + 1);
    if (end == NULL)
        return NULL;
    /* The rows keep the name or alias of their table. */
    const char *alias = is_name(where - 1) ? text_of(arena, where - 1, where) : "latest";
    return arena_printf(
        arena,
        "%.*s (SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s DESC NULLS "
        "LAST) AS " LATEST_RANK " FROM %s) ranked WHERE " LATEST_RANK " = 1) %s%s",
        (int)(from->end - sql), sql, text_of(arena, partition + 2, end),
        text_of(arena, time, partition), text_of(arena, from + 1, latest), alias, end[-1].end);
}

static const Token *find_clause(const Tokens *tokens) {
    for (size_t i = 0; i + 2 < tokens->count; i++) {
        const Token *token = &tokens->items[i],
                    *after_time =
                        is(token, "latest") && is(token + 1, "on") ? past_name(token + 2) : NULL;
        /* Else it is a table of that name in a join. */
        if (after_time != NULL && is(after_time, "partition"))
            return token;
    }
    return NULL;
}

bool latest_rewrite(Arena *arena, const char *sql, const char **rewritten, Error *err) {
    for (int count = 0; sql != NULL && count <= MAX_CLAUSES; count++) {
        Tokens tokens = tokenize(arena, sql);
        const Token *latest = find_clause(&tokens), *end = &tokens.items[tokens.count - 1];
        if (latest != NULL) {
            sql = rewrite_clause(arena, sql, &tokens, latest);
            continue;
        }
        while (end > tokens.items && is(end - 1, ";"))
            end--;
        *rewritten = end > tokens.items ? text_of(arena, tokens.items, end) : "";
        return end > tokens.items || error_set(err, ERR_CONFIG, "the query is empty");
    }
    error_set(err, ERR_CONFIG,
              "LATEST ON is malformed, follows a join, or is used more than %d times", MAX_CLAUSES);
    return error_hint(
        err, "Write: SELECT … FROM table [WHERE …] LATEST ON column PARTITION BY column, …");
}
