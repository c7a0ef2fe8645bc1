#include "operator/join/query.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "expr/utf8.h"

bool query_fail(Query *query, const char *code, const char *at, const char *fmt, ...) {
    if (query->has_failed)
        return false;
    query->has_failed = true;
    char message[512];
    va_list args;
    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    size_t line = 1, column = 1;
    for (const char *c = query->sql; c < at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + !utf8_continues(*c);
    }
    findings_at(query->findings, code, query->path, "%s (line %zu, column %zu of the SQL)", message,
                line, column);
    return true;
}

void query_refuse(Query *query, const char *at, const char *construct, const char *hint) {
    if (query_fail(query, SQL_UNSUPPORTED, at, "a join cannot have %s", construct))
        findings_hint(query->findings, "%s", hint);
}

int query_find_name(const char *name, const char *const *names, size_t count) {
    int exact = NAME_UNKNOWN, near = NAME_UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        if (names[i] == NULL || strcasecmp(names[i], name) != 0)
            continue;
        int *found = text_equal(names[i], name) ? &exact : &near;
        *found = *found == NAME_UNKNOWN ? (int)i : NAME_AMBIGUOUS;
    }
    return exact != NAME_UNKNOWN ? exact : near;
}

int query_find_relation(Query *query, const SqlValue *column) {
    const char *names[SQL_MAX_TABLES];
    for (size_t i = 0; i < query->relation_count; i++)
        names[i] = query->relations[i].name;
    int found = query_find_name(column->qualifier, names, query->relation_count);
    if (found < 0 && query_fail(query, SQL_INVALID, column->at,
                                "the join's FROM has no table \"%.100s\"", column->qualifier))
        findings_suggest(query->findings, column->qualifier, names, query->relation_count);
    return found < 0 ? -1 : found;
}
