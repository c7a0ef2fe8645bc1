/* Whether the user may do all that a pipeline does in a MySQL destination. Only SHOW GRANTS takes
 * roles into account. */
#include "base/text.h"
#include "sink/sql/mysql.h"

static const char *const RIGHTS[] = {"SELECT", "INSERT", "UPDATE", "DELETE",
                                     "CREATE", "DROP",   "ALTER"};

/* scope starts with *.*, or with a quoted pattern of databases and .* if it is of whole ones. */
static bool covers(Arena *arena, const char *scope, const char *database) {
    if (text_after(scope, "*.* ") != NULL)
        return true;
    Buffer pattern = {0};
    char mark = *scope;
    const char *c = scope + (mark != '\0');
    for (; *c != '\0' && (*c != mark || c[1] == mark); c++) {
        bool is_escaped = (*c == '\\' || *c == mark) && c[1] != '\0';
        c += is_escaped;
        buffer_add_char(&pattern, (char)(!is_escaped && (*c == '%' || *c == '_') ? '*' : *c));
    }
    return text_matches(database, buffer_finish(&pattern, arena)) && *c == mark && *c != '\0' &&
           text_after(c + 1, ".* ") != NULL;
}

static bool is_granted(Arena *arena, const Rows *grants, const char *right, const char *database) {
    for (size_t row = 0; row < grants->count; row++) {
        const char *list = text_after(rows_text(grants, row, 0), "GRANT ");
        const char *on = list ? strstr(list, " ON ") : NULL;
        if (on == NULL || !covers(arena, on + strlen(" ON "), database))
            continue;
        list = arena_printf(arena, " %.*s,", (int)(on - list), list);
        if (strstr(list, " ALL PRIVILEGES,") ||
            strstr(arena_printf(arena, ",%s", list), arena_printf(arena, ", %s,", right)))
            return true;
    }
    return false;
}

bool my_sink_check_grants(SqlSink *sink, Findings *findings, bool *suffice, Error *err) {
    Arena *arena = &sink->scratch;
    Rows facts, grants;
    if (!db_query(sink->db, arena, "SELECT DATABASE(), CURRENT_USER()", NO_PARAMS, &facts, err) ||
        !db_query(sink->db, arena, "SHOW GRANTS", NO_PARAMS, &grants, err))
        return false;
    const char *database = rows_text(&facts, 0, 0), *user = rows_text(&facts, 0, 1);
    Buffer missing = {0};
    for (size_t i = 0; i < COUNT_OF(RIGHTS); i++)
        if (!is_granted(arena, &grants, RIGHTS[i], database))
            buffer_item(&missing, ", ", "%s", RIGHTS[i]);
    const char *rights = buffer_finish(&missing, arena), *at = strrchr(user, '@');
    *suffice = rights[0] == '\0';
    if (*suffice)
        return true;
    findings_add(findings, FINDING_PROBLEM, "%s lacks %s on the destination's database %s", user,
                 rights, database);
    findings_hint(findings, "Run: GRANT %s ON `%s`.* TO '%.*s'@'%s'", rights, database,
                  (int)(at ? (size_t)(at - user) : strlen(user)), user, at ? at + 1 : "%");
    return true;
}
