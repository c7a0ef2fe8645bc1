/* Looks at the dataset: what is there, whether it fits, and whether we may write to it. */
#include "base/text.h"
#include "sink/bigquery/bigquery.h"

static void place_table(BqSink *sink, BqTable *table, Target *target, Findings *findings) {
    Arena *arena = &sink->arena;
    table->target = target;
    table->table = target->table;
    table->name = target->name = bq_table_name(sink, target->table);
    table->view_name = arena_printf(arena, "%s_current", table->name);
    table->columns = ARENA_NEW(arena, BqColumn, target->table->column_count);
    for (size_t i = 0; i < target->table->column_count; i++) {
        const Column *column = &target->table->columns[i];
        BqType type = bq_type_of(column);
        table->columns[i] = (BqColumn){bq_column_name(arena, column->name), .type = type};
        if (bq_type_lacks(type) == NULL)
            continue;
        findings_add(findings, FINDING_ADVICE, "%s.%s is a lossy type: %s cannot hold %s",
                     target->table->label, column->name, bq_type_name(type), bq_type_lacks(type));
        findings_hint(findings, "%s",
                      column->is_key ? "A row with such a key is refused."
                                     : "Such a value is substituted, and status counts it.");
    }
}

static bool look_at_table(void *context, BqClient *client, size_t index, Error *err) {
    BqTable *table = &((BqSink *)context)->tables[index];
    if (!bq_get_table(client, table->name, &table->log, err) ||
        !bq_get_table(client, table->view_name, &table->view, err))
        return false;
    /* The count leaves out rows that were streamed lately, and either figure may lag. */
    const char *row_count = field_text(table->log, "numRows");
    table->is_empty = table->log == NULL;
    return !text_equal(field_text(table->log, "type"), "TABLE") ||
           (row_count[0] != '\0' && !text_equal(row_count, "0")) || bq_has_buffer(table->log) ||
           bq_is_empty(client, table, &table->is_empty, err);
}

static const char *field_misfit(Arena *arena, const json_t *log, const char *name, BqType type,
                                int scale) {
    const json_t *field = bq_field(log, name);
    if (field == NULL)
        return arena_printf(arena, "it lacks the column %s %s", name, bq_type_name(type));
    return bq_field_holds(field, type, scale)
               ? NULL
               : arena_printf(arena, "its column %s is not a plain %s", name, bq_type_name(type));
}

/* A log that we have made is given the fields that it lacks. Any other has to fit as it is. */
static const char *misfit(Arena *arena, const BqTable *table) {
    if (!text_equal(field_text(table->log, "type"), "TABLE"))
        return "it is not a plain table";
    bool is_ours = bq_labelled_generation(table) > 0 || table->target->state->generation > 0;
    const char *why = NULL;
    for (size_t i = 0; why == NULL && i < BQ_OWN_COUNT; i++)
        if (i < BQ_ROW_HASH || bq_field(table->log, bq_own_names[i]) != NULL ||
            (!is_ours && i != BQ_FLOOR && bq_needs_own(table, i)))
            why = field_misfit(arena, table->log, bq_own_names[i], bq_own_types[i], 0);
    for (size_t i = 0; why == NULL && !is_ours && i < table->table->column_count; i++)
        why = field_misfit(arena, table->log, table->columns[i].name, table->columns[i].type,
                           table->table->columns[i].scale);
    size_t i;
    json_t *field;
    json_array_foreach(bq_fields(table->log), i, field) {
        bool is_always_sent = false;
        for (size_t own = 0; own < BQ_ROW_HASH; own++)
            is_always_sent |= strcasecmp(field_text(field, "name"), bq_own_names[own]) == 0;
        if (why == NULL && !is_always_sent && text_equal(field_text(field, "mode"), "REQUIRED"))
            why = arena_printf(arena, "its column %s is REQUIRED, and a truncate leaves it NULL",
                               field_text(field, "name"));
    }
    return why;
}

static void judge_table(BqSink *sink, BqTable *table, Findings *findings) {
    Target *target = table->target;
    const TableState *state = target->state;
    target->exists = table->log != NULL;
    target->has_rows = !table->is_empty;
    target->is_claimed = state->generation == 0 && bq_log_is_anothers(sink, table);
    /* Even a copy of no rows has left its barrier. */
    target->was_emptied = target->exists && table->is_empty &&
                          (state->phase == PHASE_LIVE || state->rows_copied > state->refused);
    bq_lay_out(sink, table);
    const char *why = target->exists ? misfit(&sink->arena, table) : NULL;
    if (why != NULL) {
        findings_add(findings, FINDING_PROBLEM, "the destination's table %s does not fit %s: %s",
                     table->name, table->table->label, why);
        findings_hint(findings, "Alter that table, or choose other names with --prefix.");
    }
    if (table->view != NULL && table->record == NULL) {
        findings_add(findings, FINDING_PROBLEM, "%s exists, and is not the view that Tailrace made",
                     table->view_name);
        findings_hint(findings, "Drop it, or choose other names with --prefix.");
    }
}

/* There is no call that asks about a table which is yet to be made. But to a definition that can
 * never be valid, a lack of the right is the first objection. */
static bool lacks_right_to_create(BqSink *sink) {
    const BqAddress *address = &sink->service.address;
    Error err;
    json_t *field = json_pack("{ss ss}", "name", "twin", "type", "STRING");
    json_t *body = json_pack("{s{ss ss ss} s{s[Oo]}}", "tableReference", "projectId",
                             address->project, "datasetId", address->dataset, "tableId",
                             "_zb_check", "schema", "fields", field, field);
    json_t *reply = bq_call_with(bq_client(sink), (BqCall){"POST", NULL, "/tables"}, body, &err);
    json_decref(reply);
    return bq_client(sink)->status == 403 && err.code == ERR_CONFIG;
}

static bool lacks_right_to_write(BqSink *sink, const BqTable *table) {
    Error ignored;
    json_t *asked = json_pack("[ss]", "bigquery.tables.updateData", "bigquery.tables.update");
    size_t count = json_array_size(asked);
    json_t *reply =
        bq_call_with(bq_client(sink), (BqCall){"POST", table->name, ":testIamPermissions"},
                     json_pack("{so}", "permissions", asked), &ignored);
    bool lacks = reply != NULL && json_array_size(json_object_get(reply, "permissions")) < count;
    json_decref(reply);
    return lacks;
}

/* One table stands for all. What cannot be told here shows when it is tried. */
static void check_rights(BqSink *sink, Findings *findings) {
    const BqTable *missing = NULL, *present = NULL;
    for (const BqTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        missing = table->log == NULL ? table : missing;
        present = table->log != NULL ? table : present;
    }
    const char *deed = missing != NULL && lacks_right_to_create(sink)           ? "create"
                       : present != NULL && lacks_right_to_write(sink, present) ? "write to"
                                                                                : NULL;
    if (deed == NULL)
        return;
    Error err;
    error_set(&err, ERR_CONFIG, "%s has no right to %s tables in the dataset %s",
              sink->service.address.email, deed, sink->service.address.dataset);
    bq_hint_role(&sink->service, &err);
    findings_add_error(findings, &err);
}

static void check_expiry(const BqSink *sink, Findings *findings) {
    if (json_object_get(sink->dataset, "defaultTableExpirationMs") == NULL)
        return;
    findings_add(findings, FINDING_WARNING, "new tables in the dataset %s expire",
                 sink->service.address.dataset);
    findings_hint(findings, "Run: bq update --default_table_expiration 0 %s:%s",
                  sink->service.address.project, sink->service.address.dataset);
}

bool bq_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err) {
    BqSink *sink = (BqSink *)base;
    sink->tables = ARENA_NEW(&sink->arena, BqTable, count);
    sink->table_count = count;
    for (size_t i = 0; i < count; i++)
        place_table(sink, &sink->tables[i], &targets[i], findings);
    bq_check_names(sink, findings);
    check_expiry(sink, findings);
    if (!bq_crew_run(&sink->writer.sender.crew, count, look_at_table, sink, err))
        return false;
    for (size_t i = 0; i < count; i++)
        judge_table(sink, &sink->tables[i], findings);
    check_rights(sink, findings);
    return true;
}
