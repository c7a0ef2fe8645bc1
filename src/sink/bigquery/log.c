/* Creates a table's log, and adds to its fields and labels. It is never dropped, since rows that
 * are streamed to a table of the same name can then vanish. */
#include "sink/bigquery/bigquery.h"

enum { MAX_CLUSTERING = 4, MAX_RACES = 5 };

static void add_if_missing(json_t *fields, const BqTable *table, const char *name, BqType type) {
    if (bq_field(table->log, name) == NULL)
        json_array_append_new(fields, json_pack("{ss ss ss}", "name", name, "type",
                                                bq_type_name(type), "mode", "NULLABLE"));
}

static json_t *missing_fields(const BqTable *table) {
    json_t *fields = json_array();
    for (size_t i = 0; i < table->table->column_count; i++)
        add_if_missing(fields, table, table->columns[i].field, table->columns[i].type);
    for (size_t i = 0; i < BQ_OWN_COUNT; i++)
        if (bq_needs_own(table, i))
            add_if_missing(fields, table, bq_own_names[i], bq_own_types[i]);
    return fields;
}

bool bq_log_lacks_fields(const BqTable *table) {
    json_t *fields = missing_fields(table);
    bool lacks = json_array_size(fields) > 0;
    json_decref(fields);
    return lacks;
}

/* As much of the key as can be, so that a query of the view by key reads little. A string gets
 * the dataset's collation, and BigQuery does not cluster by one that has any. */
static json_t *clustering_fields(const BqSink *sink, const BqTable *table) {
    bool is_collated = field_text(sink->dataset, "defaultCollation")[0] != '\0';
    json_t *fields = json_array();
    for (size_t i = 0; i < table->table->key_count && i < MAX_CLUSTERING; i++) {
        const BqColumn *column = &table->columns[table->table->key[i]];
        if (column->type == BQ_FLOAT64 || column->type == BQ_TIME || column->type == BQ_BYTES ||
            (column->type == BQ_STRING && is_collated))
            break;
        json_array_append_new(fields, json_string(column->field));
    }
    return fields;
}

static json_t *new_labels(const BqSink *sink, const BqTable *table, uint32_t *generation) {
    json_t *labels = json_object();
    bool is_mapped = false;
    for (size_t i = 0; i < table->table->column_count; i++)
        is_mapped |= table->columns[i].since != 0 ||
                     strcasecmp(table->columns[i].name, table->columns[i].field) != 0;
    if (is_mapped && bq_label(table->log, BQ_LABEL_MAPPED)[0] == '\0')
        json_object_set_new(labels, BQ_LABEL_MAPPED, json_string("yes"));
    if (generation == NULL)
        return labels;
    if (*generation < bq_labelled_generation(table))
        *generation = bq_labelled_generation(table);
    json_object_set_new(labels, BQ_LABEL_GENERATION, json_sprintf("%u", *generation + 1));
    json_object_set_new(labels, BQ_LABEL_OWNER, json_string(sink->owner_label));
    return labels;
}

/* The DDL that would do the same. */
static void rehearse(const BqSink *sink, const BqTable *table, const json_t *fields) {
    Arena arena = {0};
    Buffer list = {0}, cluster = {0};
    json_t *clustering = clustering_fields(sink, table), *item;
    size_t i;
    json_array_foreach(fields, i, item)
        buffer_item(&list, ", ", "%s`%s` %s", table->log ? "ADD COLUMN " : "",
                    field_text(item, "name"), field_text(item, "type"));
    json_array_foreach(clustering, i, item)
        buffer_item(&cluster, ", ", "%s`%s`", i == 0 ? " CLUSTER BY " : "",
                    json_string_value(item));
    const char *name = bq_table_sql(&arena, sink, table->name),
               *columns = buffer_finish(&list, &arena), *end = buffer_finish(&cluster, &arena);
    if (json_array_size(fields) > 0)
        owner_rehearses(sink->owner,
                        table->log
                            ? arena_printf(&arena, "ALTER TABLE %s %s", name, columns)
                            : arena_printf(&arena, "CREATE TABLE %s (%s)%s", name, columns, end));
    json_decref(clustering);
    arena_free(&arena);
}

static json_t *create(const BqSink *sink, BqClient *client, const BqTable *table, json_t *fields,
                      json_t *labels, Error *err) {
    const BqAddress *address = &sink->service.address;
    json_t *body = json_pack("{s{ss ss ss} s{sO} sO}", "tableReference", "projectId",
                             address->project, "datasetId", address->dataset, "tableId",
                             table->name, "schema", "fields", fields, "labels", labels);
    json_t *clustering = clustering_fields(sink, table);
    if (json_array_size(clustering) > 0)
        json_object_set_new(body, "clustering", json_pack("{sO}", "fields", clustering));
    json_decref(clustering);
    return bq_call_with(client, (BqCall){"POST", NULL, "/tables"}, body, err);
}

/* The fields that it has go back as they came, with any descriptions and policy tags. */
static json_t *patch(BqClient *client, const BqTable *table, json_t *fields, json_t *labels,
                     Error *err) {
    json_t *body = json_pack("{sO}", "labels", labels);
    if (json_array_size(fields) > 0) {
        json_t *all = json_array();
        json_array_extend(all, bq_fields(table->log));
        json_array_extend(all, fields);
        json_object_set_new(body, "schema", json_pack("{so}", "fields", all));
    }
    return bq_call_with(
        client, (BqCall){"PATCH", table->name, .etag = field_text(table->log, "etag")}, body, err);
}

/* A barrier hides a range of generations, and the other pipeline's would lie within ours. A label
 * with our own generation is that of the leg which filled the table before an edit. */
static bool spares_others(const BqSink *sink, const BqTable *table, Error *err) {
    return !table->target->replaces_only_own || !bq_log_is_anothers(sink, table) ||
           bq_labelled_generation(table) == table->former_generation ||
           target_would_hide_others(table->target, err);
}

static bool put_once(const BqSink *sink, BqClient *client, BqTable *table, uint32_t *generation,
                     Error *err) {
    if (generation != NULL && !spares_others(sink, table, err))
        return false;
    json_t *fields = missing_fields(table), *labels = new_labels(sink, table, generation);
    bool is_put = json_array_size(fields) + json_object_size(labels) == 0;
    if (sink->owner->script != NULL) {
        rehearse(sink, table, fields);
        is_put = true;
    }
    json_t *reply = is_put       ? NULL
                    : table->log ? patch(client, table, fields, labels, err)
                                 : create(sink, client, table, fields, labels, err);
    if (reply != NULL) {
        json_decref(table->log);
        table->log = reply;
    }
    json_decref(fields);
    json_decref(labels);
    return is_put || reply != NULL;
}

static bool fields_fit(const BqTable *table, Error *err) {
    for (size_t i = 0; i < table->table->column_count; i++)
        if (!bq_field_holds(bq_field(table->log, table->columns[i].field), table->columns[i].type,
                            table->table->columns[i].scale))
            return error_set(err, ERR_OUTDATED, "%s has been altered meanwhile", table->name);
    return true;
}

/* A table's etag also moves as BigQuery stores its rows, and a call whose reply was lost may have
 * been carried out. So after a conflict it is read again, and only what is still missing is sent.
 */
bool bq_put_log(BqSink *sink, BqClient *client, BqTable *table, uint32_t *generation, Error *err) {
    const char *deed = table->log ? "altering" : "creating";
    for (int races = 0; !put_once(sink, client, table, generation, err); races++) {
        if (err->code != ERR_OUTDATED || races == MAX_RACES ||
            !bq_get_table(client, table->name, &table->log, err))
            return error_wrap(err, "%s %s", deed, table->name);
        if (table->target->state->generation == 0 && !table->target->is_claimed &&
            bq_log_is_anothers(sink, table))
            return target_was_claimed(table->target, err);
    }
    return sink->owner->script != NULL || fields_fit(table, err);
}
