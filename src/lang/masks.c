#include "lang/masks.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/text.h"

enum { MAX_PARTS = 3, MAX_TABLE_IN_ID = 40 };

const Option mask_options[] = {
    {"drop_column", OPTION_LIST, "T.C", NULL,
     "Keep this column from the destination. T is table or schema.table. May be repeated"},
    {"set", OPTION_RECORDS, "'T.C=EXPR'", NULL,
     "Replace this column's values by a CEL expression over the row, such as "
     "'users.email=sha256(email)'. May be repeated"},
    {0},
};

/* A name runs to a dot or an =, unless it is in double quotes. NULL if it is empty or unclosed. */
static const char *scan_name(Arena *arena, Scanner *in) {
    Buffer name = {0};
    while (scan_if(in, ' '))
        continue;
    bool is_quoted = scan_if(in, '"');
    while (!in->failed) {
        bool ends = is_quoted ? scan_if(in, '"') && (in->at == in->end || *in->at != '"')
                              : in->at == in->end || *in->at == '.' || *in->at == '=';
        if (ends)
            break;
        buffer_add_slice(&name, scan_bytes(in, 1));
    }
    while (!is_quoted && name.size_bytes > 0 && name.data[name.size_bytes - 1] == ' ')
        name.size_bytes--;
    while (!in->failed && scan_if(in, ' '))
        continue;
    const char *text = buffer_finish(&name, arena);
    return in->failed || text[0] == '\0' ? NULL : text;
}

static bool refuse_form(bool sets, const char *text, Error *err) {
    error_set(err, ERR_USAGE, "%s takes %s, and not \"%.200s\"", sets ? "--set" : "--drop-column",
              sets ? "table.column=EXPR" : "table.column", text);
    return error_hint(err, "The table may be schema.table. Put double quotes around a name that "
                           "has a dot, a comma or an = in it.");
}

static bool add_rule(Arena *arena, json_t *tables, const char *text, bool sets,
                     const char *default_schema, Error *err) {
    Scanner in = scanner_of(slice_of(text));
    const char *parts[MAX_PARTS];
    size_t count = 0;
    do {
        if (count == MAX_PARTS || (parts[count++] = scan_name(arena, &in)) == NULL)
            return refuse_form(sets, text, err);
    } while (scan_if(&in, '.'));
    const char *rest = in.at;
    if (count < 2 || (sets ? rest[0] != '=' || rest[1 + strspn(rest + 1, " ")] == '\0' : rest[0]))
        return refuse_form(sets, text, err);
    /* Both ways to write a table must come to one step, or each would let the other's values by. */
    const char *column = parts[count - 1];
    const char *table = count == MAX_PARTS && !text_equal(parts[0], default_schema)
                            ? arena_printf(arena, "%s.%s", parts[0], parts[1])
                            : parts[count - 2];
    if (json_object_get(tables, table) == NULL)
        json_object_set_new(tables, table, json_object());
    json_t *fields = json_object_get(tables, table), *earlier = json_object_get(fields, column);
    json_t *rule = sets ? json_string(rest) : json_false();
    bool conflicts = earlier != NULL && !json_equal(earlier, rule);
    json_object_set_new(fields, column, rule);
    return !conflicts || error_set(err, ERR_USAGE, "%s.%s has more than one --set or --drop-column",
                                   table, column);
}

json_t *masks_parse(Arena *arena, const json_t *values, const char *default_schema, Error *err) {
    json_t *tables = json_object(), *item;
    bool is_valid = true;
    for (const Option *option = mask_options; option->name != NULL; option++) {
        size_t i;
        json_array_foreach(json_object_get(values, option->name), i, item)
            is_valid = is_valid && add_rule(arena, tables, json_string_value(item),
                                            text_equal(option->name, "set"), default_schema, err);
    }
    char *text = json_dumps(tables, JSON_SORT_KEYS);
    json_t *sorted = is_valid ? json_loads(text, 0, NULL) : NULL;
    free(text);
    json_decref(tables);
    return sorted;
}

const char *masks_step_id(Arena *arena, const char *table) {
    char *plain = arena_printf(arena, "%.*s", MAX_TABLE_IN_ID, table);
    for (char *c = plain; *c != '\0'; c++)
        *c = (char)(isalnum((unsigned char)*c) ? *c : '_');
    return text_equal(plain, table)
               ? arena_printf(arena, "mask-%s", plain)
               : arena_printf(arena, "mask-%s-%08x", plain, (uint32_t)hash64(slice_of(table), 0));
}
