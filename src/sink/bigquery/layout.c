/* Which field of the log holds each of the source's columns. That follows from the view's record,
 * the log's fields and the table alone, so a session that is cut short is followed by one that
 * chooses the same. The record is stored, as
 *
 *   {"source", "generation", "first", "key": [fields],
 *    "columns": [[number, name, field] or [number, name, field, since, fill]]} */
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "sink/bigquery/bigquery.h"

enum { ENTRY_NUMBER, ENTRY_NAME, ENTRY_FIELD, ENTRY_SINCE, ENTRY_FILL };

static const char *entry_text(const json_t *entry, size_t index) {
    const char *text = json_string_value(json_array_get(entry, index));
    return text ? text : "";
}

/* Columns' numbers can be compared only within one of these. */
static const char *source_of(Arena *arena, const BqSink *sink, const Table *table) {
    uint64_t hash = hash64(slice_of(table->id), hash64(slice_of(sink->owner->uid), table->recipe));
    return arena_printf(arena, "%016" PRIx64, hash);
}

static json_t *key_fields(const BqTable *table) {
    json_t *key = json_array();
    for (size_t i = 0; i < table->table->key_count; i++)
        json_array_append_new(key, json_string(table->columns[table->table->key[i]].field));
    return key;
}

const char *bq_record_text(Arena *arena, const BqSink *sink, const BqTable *table, BqScope scope) {
    json_t *columns = json_array();
    for (size_t i = 0; i < table->table->column_count; i++) {
        const BqColumn *column = &table->columns[i];
        const char *since = column->since ? bq_version_text(arena, column->since) : NULL;
        json_array_append_new(columns, json_pack("[i s s s* s*]", table->table->columns[i].number,
                                                 column->name, column->field, since, column->fill));
    }
    json_t *record =
        json_pack("{ss sI sI so so}", "source", source_of(arena, sink, table->table), "generation",
                  (json_int_t)scope.generation, "first", (json_int_t)scope.first, "key",
                  key_fields(table), "columns", columns);
    char *text = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    const char *kept = arena_strdup(arena, text ? text : "");
    free(text);
    json_decref(record);
    return kept;
}

static json_t *read_record(const json_t *view) {
    const char *text = text_after(bq_view_query(view), BQ_RECORD_MARK);
    json_t *record = text ? json_loadb(text, strcspn(text, "\n"), 0, NULL) : NULL;
    if (json_is_array(json_object_get(record, "columns")) &&
        field_count(record, "generation") <= VERSION_MAX_GENERATION &&
        field_count(record, "first") <= VERSION_MAX_GENERATION)
        return record;
    json_decref(record);
    return NULL;
}

BqScope bq_own_scope(const BqTable *table) {
    const TableState *state = table->target->state;
    return (BqScope){state->generation,
                     target_is_shared(table->target) ? state->first_generation : 0};
}

BqScope bq_present_scope(const BqTable *table) {
    if (table->record == NULL)
        return bq_own_scope(table);
    return (BqScope){(uint32_t)field_count(table->record, "generation"),
                     (uint32_t)field_count(table->record, "first")};
}

bool bq_view_is_anothers(const BqTable *table) {
    return bq_present_scope(table).first > table->target->state->generation;
}

bool bq_log_is_anothers(const BqSink *sink, const BqTable *table) {
    const char *owner = bq_label(table->log, BQ_LABEL_OWNER);
    return owner[0] != '\0' && !text_equal(owner, sink->owner_label);
}

uint32_t bq_labelled_generation(const BqTable *table) {
    int64_t number;
    return text_to_int(slice_of(bq_label(table->log, BQ_LABEL_GENERATION)), &number) &&
                   number > 0 && number <= VERSION_MAX_GENERATION
               ? (uint32_t)number
               : 0;
}

static bool is_free(const BqTable *table, const char *field) {
    for (size_t i = 0; i < table->table->column_count; i++)
        if (table->columns[i].field != NULL && strcasecmp(table->columns[i].field, field) == 0)
            return false;
    return true;
}

/* A field that the log has will do if it is of the right type, whatever it once held. */
static bool take_field(BqTable *table, size_t index, const char *field, bool must_exist) {
    const json_t *found = bq_field(table->log, field);
    BqColumn *column = &table->columns[index];
    if (!is_free(table, field) ||
        (found ? !bq_field_holds(found, column->type, table->table->columns[index].scale)
               : must_exist))
        return false;
    column->field = field;
    return true;
}

static const json_t *find_entry(const BqTable *table, size_t index, bool by_number) {
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(table->record, "columns"), i, entry)
        if (by_number ? json_integer_value(json_array_get(entry, ENTRY_NUMBER)) ==
                            table->table->columns[index].number
                      : text_equal(entry_text(entry, ENTRY_NAME), table->columns[index].name))
            return entry;
    return NULL;
}

/* Sets is_new for the columns that the record lacks. */
static void follow_record(BqSink *sink, BqTable *table, bool *is_new) {
    bool by_number = text_equal(field_text(table->record, "source"),
                                source_of(&sink->arena, sink, table->table));
    for (size_t i = 0; i < table->table->column_count; i++) {
        BqColumn *column = &table->columns[i];
        const json_t *entry = find_entry(table, i, by_number);
        is_new[i] = entry == NULL;
        if (is_new[i])
            continue;
        const char *field = bq_column_name(&sink->arena, entry_text(entry, ENTRY_FIELD));
        if (!take_field(table, i, field, true))
            table->is_reformed = true;
        else if (bq_parse_version(entry_text(entry, ENTRY_SINCE), &column->since))
            column->fill = json_string_value(json_array_get(entry, ENTRY_FILL));
        else
            column->since = 0;
    }
}

/* A column's own name comes first, and then name_2, name_3 and so on. */
static void choose_fields(Arena *arena, BqTable *table) {
    for (size_t i = 0; i < table->table->column_count; i++)
        if (table->columns[i].field == NULL)
            take_field(table, i, table->columns[i].name, false);
    for (size_t i = 0; i < table->table->column_count; i++) {
        BqColumn *column = &table->columns[i];
        for (int number = 2; column->field == NULL; number++)
            take_field(table, i, arena_printf(arena, "%s_%d", column->name, number), false);
        column->opening = slice_of(arena_printf(arena, ",\"%s\":", column->field));
    }
}

/* Every change from the checkpoint on is sent, or sent again, with the column. Older rows have the
 * default, and not what the field may hold of a column that was dropped. */
static void date_column(const BqSink *sink, BqTable *table, size_t index) {
    BqColumn *column = &table->columns[index];
    column->fill = table->table->columns[index].fill;
    if (column->fill != NULL || bq_field(table->log, column->field) != NULL)
        column->since = version_make(table->target->state->generation,
                                     sink->owner->state->checkpoint.position, 1);
}

static bool has_same_key(const BqTable *table) {
    json_t *key = key_fields(table);
    bool is_same = json_equal(key, json_object_get(table->record, "key"));
    json_decref(key);
    return is_same;
}

/* Whether the rows that the log has can stay, under a view that is only altered. */
static bool can_go_on(BqSink *sink, BqTable *table, const bool *is_new) {
    const Reshape *reshape = table->target->reshape;
    uint32_t generation = table->target->state->generation;
    if (reshape != NULL && reshape->former != NULL &&
        !text_equal(bq_table_name(sink, reshape->former), table->name))
        return false;
    if (table->record == NULL) {
        bool is_plain = reshape == NULL && bq_label(table->log, BQ_LABEL_MAPPED)[0] == '\0';
        return is_plain && bq_labelled_generation(table) == generation &&
               !bq_log_lacks_fields(table);
    }
    bool is_whole = !table->is_reformed && bq_present_scope(table).generation == generation;
    for (size_t i = 0; i < table->table->column_count; i++)
        is_whole &= !is_new[i] || (reshape != NULL && reshape->former_names[i] == NULL);
    return is_whole;
}

void bq_lay_out(BqSink *sink, BqTable *table) {
    Target *target = table->target;
    bool *is_new = ARENA_NEW(&sink->arena, bool, table->table->column_count);
    table->record = read_record(table->view);
    bool follows = table->record != NULL && table->log != NULL;
    if (follows)
        follow_record(sink, table, is_new);
    choose_fields(&sink->arena, table);
    table->is_reformed |= follows && !has_same_key(table);
    /* Without the record, there is no telling which fields the finished ranges went to. */
    target->copy_survives =
        bq_labelled_generation(table) == target->state->generation && !bq_log_lacks_fields(table) &&
        (table->record != NULL || bq_label(table->log, BQ_LABEL_MAPPED)[0] == '\0');
    if (target->state->phase != PHASE_LIVE || bq_view_is_anothers(table))
        return;
    target->needs_rebuild = !can_go_on(sink, table, is_new);
    for (size_t i = 0; !target->needs_rebuild && i < table->table->column_count; i++)
        if (is_new[i])
            date_column(sink, table, i);
}
