#include "operator/join/lexer.h"

#include <strings.h>

static const char DIGITS[] = "0123456789";

static const char RESERVED[] =
    "ALL AND AS BETWEEN CASE CROSS DISTINCT ELSE END EXCEPT FETCH FOR FROM FULL GROUP HAVING ILIKE "
    "IN INNER INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT NATURAL NOT NULL OFFSET ON OR ORDER "
    "OUTER QUALIFY RIGHT SELECT THEN UNION USING WHEN WHERE WINDOW WITH";

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80) != 0;
}

static const char *skip_space(SqlLexer *in, const char *at) {
    for (;;) {
        at += strspn(at, " \t\r\n\f");
        if (at[0] == '-' && at[1] == '-') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (end == NULL)
                query_fail(in->query, SQL_NOT_PARSABLE, at, "a comment has no end");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static const char *skip_quoted(SqlLexer *in, const char *start) {
    const char *at = start;
    while (at != NULL && *at == *start) {
        at = strchr(at + 1, *start);
        at = at ? at + 1 : NULL;
    }
    if (at == NULL)
        query_fail(in->query, SQL_NOT_PARSABLE, start, "a quote has no end");
    else if (at == start + 2 && *start != '\'')
        query_fail(in->query, SQL_NOT_PARSABLE, start, "a name is empty");
    return at ? at : start;
}

static const char *skip_number(SqlLexer *in, const char *start) {
    const char *at = start + strspn(start, DIGITS);
    if (*at == '.')
        at += 1 + strspn(at + 1, DIGITS);
    if ((*at | 0x20) == 'e') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        at = is_digit(*exponent) ? exponent + strspn(exponent, DIGITS) : at;
    }
    if (is_letter(*at))
        query_fail(in->query, SQL_NOT_PARSABLE, start, "a number runs into a word");
    return at;
}

static const char *skip_mark(const char *at) {
    static const char *const pairs[] = {"<=", ">=", "<>", "!=", "||", "::", "->"};
    if (strncmp(at, "<=>", 3) == 0)
        return at + 3;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (strncmp(at, pairs[i], 2) == 0)
            return at + 2;
    return at + 1;
}

void lex_advance(SqlLexer *in) {
    const char *start = skip_space(in, in->text.data + in->text.size_bytes), *end = start;
    if (*start == '\0') {
        in->kind = LEX_END;
    } else if (is_letter(*start)) {
        in->kind = LEX_WORD;
        while (is_letter(*end) || is_digit(*end) || *end == '$')
            end++;
    } else if (is_digit(*start) || (*start == '.' && is_digit(start[1]))) {
        in->kind = LEX_NUMBER;
        end = skip_number(in, start);
    } else if (strchr("'\"`", *start) != NULL) {
        in->kind = *start == '\'' ? LEX_STRING : LEX_QUOTED;
        end = skip_quoted(in, start);
    } else {
        in->kind = LEX_MARK;
        end = skip_mark(start);
    }
    in->text = (Slice){start, (size_t)(end - start)};
    if (in->query->has_failed)
        in->kind = LEX_END;
}

SqlLexer lex_open(Query *query) {
    SqlLexer in = {query, query->findings->arena, .text = {query->sql, 0}};
    lex_advance(&in);
    return in;
}

bool lex_at(const SqlLexer *in, const char *choices) {
    if (in->query->has_failed || (in->kind != LEX_WORD && in->kind != LEX_MARK))
        return false;
    while (*choices != '\0') {
        size_t size = strcspn(choices, " ");
        if (size == in->text.size_bytes && strncasecmp(choices, in->text.data, size) == 0)
            return true;
        choices += size + (choices[size] == ' ');
    }
    return false;
}

bool lex_take(SqlLexer *in, const char *choices) {
    if (!lex_at(in, choices))
        return false;
    lex_advance(in);
    return true;
}

bool lex_next_is(const SqlLexer *in, const char *choices) {
    SqlLexer ahead = *in;
    lex_advance(&ahead);
    return lex_at(&ahead, choices);
}

void lex_miss(SqlLexer *in, const char *expected) {
    int shown = in->text.size_bytes < 40 ? (int)in->text.size_bytes : 40;
    if (in->kind == LEX_END)
        query_fail(in->query, SQL_NOT_PARSABLE, in->text.data,
                   "the join's SQL ends where %s should come", expected);
    else
        query_fail(in->query, SQL_NOT_PARSABLE, in->text.data,
                   "the join's SQL has \"%.*s\" where %s should come", shown, in->text.data,
                   expected);
    in->kind = LEX_END;
}

void lex_expect(SqlLexer *in, const char *word) {
    if (!lex_take(in, word))
        lex_miss(in, is_letter(*word) ? word : arena_printf(in->arena, "\"%s\"", word));
}

bool lex_at_name(const SqlLexer *in) {
    return in->kind == LEX_QUOTED || (in->kind == LEX_WORD && !lex_at(in, RESERVED));
}

const char *lex_take_text(SqlLexer *in) {
    char *text = arena_text(in->arena, in->text);
    if (in->kind == LEX_QUOTED || in->kind == LEX_STRING) {
        char *out = text;
        for (size_t i = 1; i + 1 < in->text.size_bytes; i++) {
            *out++ = in->text.data[i];
            i += in->text.data[i] == in->text.data[0];
        }
        *out = '\0';
    }
    lex_advance(in);
    return text;
}

const char *lex_expect_name(SqlLexer *in) {
    if (in->kind != LEX_WORD && in->kind != LEX_QUOTED)
        lex_miss(in, "a name");
    return lex_take_text(in);
}
