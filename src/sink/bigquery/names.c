/* The names that tables and columns get, from the characters that BigQuery allows. */
#include <ctype.h>

#include "sink/bigquery/bigquery.h"

/* A column's limit leaves room for the number that a second field of that name gets. */
enum { MAX_COLUMN_BYTES = 300 - 6, MAX_TABLE_BYTES = 1024 };

const char *const bq_own_names[] = {"_zb_op",       "_zb_lsn",    "_zb_deleted", "_zb_synced_at",
                                    "_zb_row_hash", "_zb_row_id", "_zb_floor",   "_zb_log",
                                    "_zb_rank",     "_zb_repeat", "_zb_sum",     "_zb_copies",
                                    "_zb_barrier",  NULL};
const BqType bq_own_types[] = {BQ_STRING, BQ_BIGNUMERIC, BQ_BOOL,      BQ_TIMESTAMP,
                               BQ_STRING, BQ_INT64,      BQ_BIGNUMERIC};

const char *bq_table_name(BqSink *sink, const Table *table) {
    Arena *arena = &sink->arena;
    char *name = arena_strdup(arena, sink_flat_name(arena, sink->node, table));
    for (char *c = name; *c != '\0'; c++)
        if ((unsigned char)*c < 0x80 && !isalnum((unsigned char)*c) && *c != '-' && *c != ' ')
            *c = '_';
    return name;
}

const char *bq_table_sql(Arena *arena, const BqSink *sink, const char *name) {
    const BqAddress *address = &sink->service.address;
    return arena_printf(arena, "`%s.%s.%s`", address->project, address->dataset, name);
}

static bool has_banned_start(const char *name) {
    static const char *const STARTS[] = {
        "_TABLE_",          "_FILE_",         "_PARTITION",   "_ROW_TIMESTAMP",
        "__ROOT__",         "_COLIDENTIFIER", "_CHANGE_TYPE", "_CHANGE_SEQUENCE_NUMBER",
        "_CHANGE_TIMESTAMP"};
    for (size_t i = 0; name[0] == '_' && i < COUNT_OF(STARTS); i++)
        if (strncasecmp(name, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return isdigit((unsigned char)name[0]) || name[0] == '\0';
}

/* Letters beyond ASCII become their numbers, so that names in another script stay apart. */
static const char *spell_column(Buffer *out, const char *name) {
    buffer_add_char(out, 'x');
    for (const unsigned char *c = (const unsigned char *)name; *c != '\0';) {
        unsigned code = *c++;
        if (code < 0x80) {
            buffer_add_char(out, (char)(isalnum((int)code) ? code : '_'));
            continue;
        }
        for (code &= code >= 0xf0 ? 0x07 : code >= 0xe0 ? 0x0f : 0x1f; (*c & 0xc0) == 0x80; c++)
            code = code << 6 | (*c & 0x3f);
        buffer_printf(out, "u%04x", code);
    }
    const char *marked = buffer_text(out);
    return has_banned_start(marked + 1) ? marked : marked + 1;
}

const char *bq_column_name(Arena *arena, const char *name) {
    Buffer out = {0};
    name = arena_strdup(arena, spell_column(&out, name));
    buffer_free(&out);
    return name;
}

static int compare_columns(const char *a, const char *b) {
    Buffer x = {0}, y = {0};
    int order = strcasecmp(spell_column(&x, a), spell_column(&y, b));
    buffer_free(&x);
    buffer_free(&y);
    return order;
}

static void check_lengths(const BqTable *table, Findings *findings) {
    const char *name = strlen(table->view_name) > MAX_TABLE_BYTES ? table->name : NULL;
    for (size_t i = 0; i < table->table->column_count; i++)
        if (strlen(table->columns[i].name) > MAX_COLUMN_BYTES)
            name = table->table->columns[i].name;
    if (name == NULL)
        return;
    findings_add(findings, FINDING_PROBLEM, "the name \"%s\", of %s, is too long for BigQuery",
                 name, table->table->label);
    findings_hint(findings, "Shorten it, or leave the table out with --exclude.");
}

/* One table's name may also be that of another's view. */
void bq_check_names(BqSink *sink, Findings *findings) {
    int (*compare)(const char *, const char *) =
        field_is(sink->dataset, "isCaseInsensitive") ? strcasecmp : strcmp;
    for (const BqTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        for (const BqTable *other = sink->tables; other < table; other++) {
            const char *name = compare(table->name, other->name) == 0 ||
                                       compare(table->name, other->view_name) == 0
                                   ? table->name
                               : compare(table->view_name, other->name) == 0 ? other->name
                                                                             : NULL;
            if (name == NULL)
                continue;
            findings_add(findings, FINDING_PROBLEM,
                         "the tables %s and %s would clash: both need the name %s",
                         other->table->label, table->table->label, name);
            findings_hint(findings, "Leave one out with --exclude, and give it a pipeline of its "
                                    "own with another --name and --prefix.");
        }
        targets_check_names(table->target, 1, bq_own_names, compare_columns, findings);
        check_lengths(table, findings);
    }
}
