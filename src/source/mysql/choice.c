/* Decides which of the server's tables the pipeline is to carry. */
#include <strings.h>

#include "base/text.h"
#include "source/mysql/catalog.h"

enum { LISTED_SCHEMA, LISTED_NAME, LISTED_TYPE, LISTED_ENGINE };
enum { MAX_NAME_BYTES = 64, TIMESTAMP_DIGITS = 14 };

static bool is_system_database(const char *schema) {
    static const char *const names[] = {"mysql", "sys", "ndbinfo",
                                        "mysql_innodb_cluster_metadata*"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_matches(schema, names[i]))
            return true;
    return false;
}

static bool has_table(const Rows *listed, const char *schema, Slice name, bool is_cut_short) {
    for (size_t i = 0; i < listed->count; i++) {
        Slice other = rows_cell(listed, i, LISTED_NAME);
        if (is_cut_short && other.size_bytes > name.size_bytes)
            other.size_bytes = name.size_bytes;
        if (slice_equal(other, name) && text_equal(rows_text(listed, i, LISTED_SCHEMA), schema))
            return true;
    }
    return false;
}

/* What gh-ost and pt-online-schema-change make beside a table t: _t_gho, _t_ghc, _t_ghk, _t_del and
 * _t_20250131120000_del; _t_new and _t_old, with more underscores if those are taken. */
static bool is_shadow(const Rows *listed, const char *schema, const char *name) {
    if (text_matches(name, "_*_gho") || text_matches(name, "_*_ghc") ||
        text_matches(name, "_*_ghk"))
        return true;
    if (!text_matches(name, "_*_del") && !text_matches(name, "_*_new") &&
        !text_matches(name, "_*_old"))
        return false;
    const char *end = strrchr(name, '_');
    if (end - name > TIMESTAMP_DIGITS + 1 && end[-TIMESTAMP_DIGITS - 1] == '_' &&
        strspn(end - TIMESTAMP_DIGITS, "0123456789") == TIMESTAMP_DIGITS)
        end -= TIMESTAMP_DIGITS + 1;
    for (const char *start = name + 1; start < end && start[-1] == '_'; start++)
        if (has_table(listed, schema, (Slice){start, (size_t)(end - start)},
                      strlen(name) >= MAX_NAME_BYTES))
            return true;
    return false;
}

static Pick pick_table(const MySource *source, Selection *selection, const Rows *listed, size_t i,
                       Findings *findings) {
    const char *schema = rows_text(listed, i, LISTED_SCHEMA),
               *name = rows_text(listed, i, LISTED_NAME), *type = rows_text(listed, i, LISTED_TYPE);
    Pick pick = selection_pick(selection, schema, name, text_equal(schema, source->database));
    bool is_table = text_equal(type, "BASE TABLE") || text_equal(type, "SYSTEM VERSIONED");
    if (pick == PICK_BY_NAME && source->owner->has_no_tail)
        return pick;
    if (pick == PICK_BY_NAME && !is_table) {
        findings_add(findings, FINDING_PROBLEM,
                     "%s.%s is a view or a sequence, whose changes are not logged", schema, name);
        findings_hint(findings, "Name tables instead.");
    }
    if (pick == PICK_NONE || !is_table)
        return PICK_NONE;
    bool is_left_out = text_after(name, "_zb_") != NULL || text_after(name, "#sql") != NULL ||
                       text_after(name, "#mysql50#") != NULL || is_shadow(listed, schema, name) ||
                       (pick == PICK_BY_DEFAULT && is_system_database(schema));
    return pick == PICK_BY_NAME || !is_left_out ? pick : PICK_NONE;
}

/* The server opens only the tables of the databases that are asked for. */
static const char *schema_condition(const MySource *source, Arena *arena,
                                    const Selection *selection) {
    bool is_any = false;
    Buffer list = {0};
    buffer_add_text(&list, sql_literal(arena, source->database));
    for (size_t i = 0; i < selection->included_count; i++) {
        NamePart schema = selection->included[i].schema;
        is_any |= schema.is_pattern;
        if (schema.text != NULL)
            buffer_item(&list, ", ", "%s", sql_literal(arena, schema.text));
    }
    const char *names = buffer_finish(&list, arena);
    return is_any ? "NOT IN ('information_schema', 'performance_schema')"
                  : arena_printf(arena, "IN (%s)", names);
}

static const char *hint_for_unused(Arena *arena, const Selector *selector, const void *context) {
    const Rows *listed = context;
    for (size_t i = 0; i < listed->count; i++)
        if (strcasecmp(rows_text(listed, i, LISTED_NAME), selector->name.text) == 0)
            return arena_printf(arena, "Did you mean --tables '%s'?",
                                sql_qualified(arena, rows_text(listed, i, LISTED_SCHEMA),
                                              rows_text(listed, i, LISTED_NAME)));
    return "Check --tables. Case matters, a name without a database is looked for in that of the "
           "address, and a table cannot be seen without GRANT SELECT on it.";
}

bool my_choose_tables(MySource *source, MyCatalog *catalog, Findings *findings, Error *err) {
    Arena *arena = findings->arena;
    Selection selection = {.is_of_workspace = source->node->use != NULL};
    Rows listed;
    if (!selection_parse(arena, &source->node->config, source->owner, &selection, err) ||
        !my_query(&source->my, arena,
                  arena_printf(arena,
                               "SELECT table_schema, table_name, table_type, engine"
                               " FROM information_schema.tables WHERE table_schema %s",
                               schema_condition(source, arena, &selection)),
                  NO_PARAMS, &listed, err))
        return false;
    *catalog = (MyCatalog){ARENA_NEW(arena, MyEntry, listed.count)};
    for (size_t i = 0; i < listed.count; i++) {
        MyName name = {rows_text(&listed, i, LISTED_SCHEMA), rows_text(&listed, i, LISTED_NAME)};
        /* The condition does not tell case apart. */
        if (selection.included_count == 0 && !text_equal(name.schema, source->database))
            continue;
        Pick pick = pick_table(source, &selection, &listed, i, findings);
        if (pick != PICK_NONE)
            catalog->entries[catalog->count++] = (MyEntry){
                .definition = {name, .key_index = ""},
                .engine = rows_text(&listed, i, LISTED_ENGINE),
                .pick = pick,
                .is_versioned = text_equal(rows_text(&listed, i, LISTED_TYPE), "SYSTEM VERSIONED")};
    }
    qsort(catalog->entries, catalog->count, sizeof *catalog->entries, my_entry_order);
    selection_report_unused(&selection, selection_severity(source->owner->is_settled),
                            hint_for_unused, &listed, findings);
    return true;
}
