#include "engine/vet.h"

#include <ctype.h>

#include "base/text.h"
#include "client/catalog.h"
#include "client/fence.h"
#include "store/migrations.h"

static bool skip(const char **at, const char *text) {
    const char *rest = text_after(*at, text);
    *at = rest ? rest : *at;
    return rest != NULL;
}

static bool skip_any(const char **at, const char *const *texts) {
    while (*texts != NULL && !skip(at, *texts))
        texts++;
    return *texts != NULL;
}

/* With its backslashes doubled, a string ends at the same place whether or not they escape. */
static bool skip_quoted(const char **at, char mark) {
    const char *c = *at;
    if (*c++ != mark)
        return false;
    for (; *c != mark || *++c == mark; c++)
        if (*c == '\0' || (*c == '\\' && mark == '\'' && *++c != '\\'))
            return false;
    *at = c;
    return true;
}

static bool skip_word(const char **at) {
    const char *start = *at;
    while (islower((unsigned char)**at) || **at == '_' ||
           (*at > start && isdigit((unsigned char)**at)))
        ++*at;
    return *at > start || skip_quoted(at, '"');
}

static bool skip_name(const char **at) {
    return skip_word(at) && (!skip(at, ".") || skip_word(at));
}

static bool skip_type(const char **at) {
    static const char *const TAILS[] = {" precision",
                                        " varying",
                                        " with time zone",
                                        " without time zone",
                                        " year",
                                        " month",
                                        " day",
                                        " hour",
                                        " minute",
                                        " second",
                                        " to",
                                        "[]",
                                        NULL};
    if (!skip_name(at))
        return false;
    for (bool has_modifier = false;;) {
        if (!has_modifier && (has_modifier = skip(at, "("))) {
            while (isalnum((unsigned char)**at) || **at == ',' ||
                   (**at == '-' && isdigit((unsigned char)(*at)[1])))
                ++*at;
            if (!skip(at, ")"))
                return false;
        } else if (!skip_any(at, TAILS)) {
            return true;
        }
    }
}

static bool is_type(const char *text) {
    return skip_type(&text) && *text == '\0';
}

static bool skip_collated_type(const char **at) {
    return skip_type(at) && (!skip(at, " COLLATE ") || skip_name(at));
}

static bool skip_label(const char **at) {
    skip(at, "E");
    return skip_quoted(at, '\'');
}

static bool skip_field(const char **at) {
    return skip_word(at) && skip(at, " ") && skip_collated_type(at);
}

static bool skip_range_option(const char **at) {
    static const char *const NAMES[] = {
        "subtype = ", "multirange_type_name = ", "collation = ", NULL};
    return skip_any(at, NAMES) && skip_type(at);
}

static bool skip_list(const char **at, bool (*skip_item)(const char **)) {
    for (bool is_first = true; !skip(at, ")"); is_first = false)
        if ((!is_first && !skip(at, ", ")) || !skip_item(at))
            return false;
    return true;
}

/* Only extensions that add types, and no way to reach a file or a host. */
static bool skip_creation(const char **at, const char *name) {
    static const char *const EXTENSIONS[] = {"citext ",  "cube ", "hstore ", "isn ", "ltree ",
                                             "postgis ", "seg ",  "vector ", NULL};
    if (skip(at, "CREATE EXTENSION IF NOT EXISTS "))
        return skip_any(at, EXTENSIONS) && skip(at, "SCHEMA ") && skip_word(at) &&
               skip(at, " CASCADE");
    if (skip(at, "CREATE DOMAIN "))
        return skip(at, name) && skip(at, " AS ") && skip_collated_type(at);
    return skip(at, "CREATE TYPE ") && skip(at, name) && skip(at, " AS ") &&
           (skip(at, "ENUM (")    ? skip_list(at, skip_label)
            : skip(at, "RANGE (") ? skip_list(at, skip_range_option)
                                  : skip(at, "(") && skip_list(at, skip_field));
}

static bool is_sound(const UserType *type) {
    Arena arena = {0};
    const char *name = type->sql_name, *sql = type->create_sql;
    bool is = skip_name(&name) && *name == '\0' &&
              !migrations_is_ours(catalog_bare_name(&arena, DB_POSTGRES, type->sql_name)) &&
              text_after(type->sql_name + (type->sql_name[0] == '"'), "pg_") == NULL &&
              (sql == NULL || (skip_creation(&sql, type->sql_name) && *sql == '\0'));
    arena_free(&arena);
    return is;
}

static bool refuse(const Table *table, const char *name, Error *err) {
    error_set(
        err, ERR_CONFIG,
        "the type of %.200s in %.200s cannot be taken from an address that was given over the API",
        name, table->label);
    return error_hint(
        err, "If the operator trusts that server, they can save it with tailrace connection add.");
}

bool vet_types(const Node *source, const Table *table, Error *err) {
    const char *secret = source->address.secret;
    if (secret == NULL || !fence_unmark(&secret))
        return true;
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        const char *cast = column->comparable ? column->comparable : "";
        if ((column->sql_type != NULL && !is_type(column->sql_type)) ||
            (cast[0] != '\0' && !(skip(&cast, "::") && is_type(cast))))
            return refuse(table, column->name, err);
    }
    for (size_t i = 0; i < table->user_type_count; i++)
        if (!is_sound(&table->user_types[i]))
            return refuse(table, table->user_types[i].sql_name, err);
    return true;
}
