/* Files as a workspace's source: one table with no key, which is only ever copied. */
#include <jansson.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "source/csv/parts.h"
#include "store/state.h"

static const char SCHEMA[] = "public";

static bool claims(const char *address) {
    return address[0] != '\0' && (address[0] == '/' || strstr(address, "://") == NULL);
}

static bool resolve(Arena *arena, const char *text, Address *address, Error *err) {
    (void)err;
    address->secret = address->shown = address->identity = path_absolute(arena, text);
    return true;
}

static Source *open_source(const Node *node, const Owner *owner, Error *err) {
    (void)err;
    CsvConnection *connection = memory_zeroed(sizeof *connection);
    *connection = (CsvConnection){{source_driver_of(node), node->address.identity}, node, owner};
    connection->warnings.arena = &connection->arena;
    return &connection->base;
}

static void close_source(Source *base) {
    arena_free(&((CsvConnection *)base)->arena);
    free(base);
}

static const char *earlier_origin(const CsvConnection *connection) {
    if (connection->first != NULL)
        return connection->first->table.origin;
    const PipelineState *state = connection->owner->state;
    const char *name = config_text(&connection->node->config, "table");
    for (size_t i = 0; state != NULL && i < state->table_count; i++)
        if (text_equal(state->tables[i].name, name))
            return state->tables[i].origin;
    return NULL;
}

static CsvSource *describe(const CsvConnection *connection, Findings *findings, Error *err) {
    ReaderSetup setup = {findings->arena, connection->node, .stop = connection->owner->stop,
                         .warnings = findings};
    void *state;
    if (csv_describe(&setup, NULL, &state, err) == NULL)
        return NULL;
    CsvSource *source = state;
    Table *table = &source->table;
    table->id = "0";
    table->schema = SCHEMA;
    table->name = table->label = config_text(&connection->node->config, "table");
    table->in_default_schema = true;
    table->detail = source;
    csv_origin_settle(source, earlier_origin(connection));
    return source;
}

static bool has_same_files(const CsvConnection *connection, Arena *arena) {
    const CsvSource *first = connection->first;
    CsvSource now = {arena};
    Error ignored;
    bool is_same = csv_files_find(&now, config_text(&connection->node->config, "path"), &ignored) &&
                   now.file_count == first->file_count;
    for (size_t i = 0; is_same && i < first->file_count; i++)
        is_same = csv_file_check_unchanged(&first->files[i], &ignored);
    return is_same;
}

/* Guessing the types reads every row, so it is done again only for other files. */
static const CsvSource *look(CsvConnection *connection, Findings *findings, Error *err) {
    if (connection->first != NULL && !has_same_files(connection, findings->arena))
        return describe(connection, findings, err);
    if (connection->first == NULL)
        connection->first = describe(connection, &connection->warnings, err);
    for (size_t i = 0; i < connection->warnings.count; i++) {
        const Finding *warning = &connection->warnings.items[i];
        findings_add(findings, warning->severity, "%s", warning->message);
        findings_hint(findings, "%s", warning->hint);
    }
    return connection->first;
}

static bool survey_files(Source *base, Survey *survey, Findings *findings, Error *err) {
    CsvConnection *connection = (CsvConnection *)base;
    const Owner *owner = connection->owner;
    *survey = (Survey){ARENA_NEW(findings->arena, Table, 1)};
    if (owner->wants_table != NULL &&
        !owner->wants_table(owner->context, SCHEMA, config_text(&connection->node->config, "table"),
                            true))
        return true;
    const CsvSource *source = look(connection, findings, err);
    if (source == NULL)
        return false;
    Table *table = &survey->tables[survey->table_count++];
    *table = source->table;
    /* The caller may alter them. */
    table->columns = NULL;
    table->column_count = 0;
    for (size_t i = 0; i < source->table.column_count; i++)
        table_add_column(findings->arena, table, source->table.columns[i]);
    return true;
}

static bool inspect(Source *base, const Survey *survey, Findings *findings, Error *err) {
    (void)base, (void)survey, (void)findings, (void)err;
    return true;
}

static bool compare(Source *base, Arena *arena, const char *origin, const Table *table,
                    Drift *drift, const char **what, Error *err) {
    (void)base, (void)arena, (void)err;
    json_t *old = json_loads(origin, 0, NULL), *now = json_loads(table->origin, 0, NULL);
    bool is_same = json_equal(json_object_get(old, "kinds"), json_object_get(now, "kinds"));
    *drift = is_same ? DRIFT_NONE : DRIFT_ROWS;
    *what = "its files have other columns or types";
    json_decref(old);
    json_decref(now);
    return true;
}

static bool snapshot(Source *base, const Table *const *tables, size_t table_count, bool restart_log,
                     Position *position, Error *err) {
    (void)tables, (void)table_count, (void)restart_log, (void)err;
    ((CsvConnection *)base)->snapshot_ms = clock_wall_ms();
    *position = 1;
    return true;
}

static bool plan_ranges(Source *base, Arena *arena, const Table *table, size_t copier_count,
                        const char ***specs, size_t *count, Error *err) {
    (void)base, (void)table, (void)copier_count, (void)err;
    *specs = NULL;
    *count = 0;
    ARENA_PUSH(arena, *specs, *count, "");
    return true;
}

static const Option OPTIONS[] = {
    CSV_PATH_OPTION,
    {"table", OPTION_TEXT, "NAME", NULL, "The name of the table that the rows make up",
     .is_required = true},
    CSV_FORMAT_OPTIONS,
    {0},
};

const SourceDriver source_csv = {
    .base = {"csv", ROLE_SOURCE, "PATH", OPTIONS, claims, resolve, csv_check},
    .open = open_source,
    .close = close_source,
    .survey = survey_files,
    .inspect = inspect,
    .compare = compare,
    .snapshot = snapshot,
    .plan_ranges = plan_ranges,
    .copier_open = csv_copier_open,
    .copier_start = csv_copier_start,
    .copier_read = csv_copier_read,
    .copier_close = csv_copier_close,
};
