#include "engine/preview.h"

#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "data/row_json.h"
#include "engine/blueprint/track.h"
#include "engine/sample.h"
#include "plan/reader.h"
#include "store/migrations.h"

enum { MAX_SCANNED_ROWS = 100000, MAX_TRIES = 32 };

typedef struct {
    const Plan *plan;
    const Store *store;
    Arena *arena;
    Links *links;
    Formulas *formulas;
} Look;

/* Opening a SQLite file would create it. */
static bool is_missing_file(const Address *address) {
    return db_kind_of(address->identity) == DB_SQLITE && access(address->secret, F_OK) != 0;
}

static Links *fresh_links(const Look *look) {
    if (links_are_worn(look->links))
        links_close(look->links);
    return look->links;
}

static bool describe(Look *look, const Node *trigger, Db **db, Feed *feed, Error *err) {
    const Address *address = track_address_of(look->store, trigger);
    *feed = (Feed){0};
    if (is_missing_file(address))
        return true;
    *db = links_get(fresh_links(look), address, LINK_READER, err);
    return *db != NULL && feed_describe(*db, look->arena, trigger, 0, feed, err);
}

static bool load_formulas(Look *look, Error *err) {
    uint64_t hash;
    look->formulas = ARENA_NEW(look->arena, Formulas, look->plan->node_count);
    if (look->store->id == NULL)
        return true;
    Db *db = links_get(fresh_links(look), &look->store->address, LINK_READER, err);
    return db != NULL &&
           graph_load_formulas(db, look->arena, look->plan, &look->formulas, &hash, err);
}

static bool check_name(const Look *look, const Node *node, Error *err) {
    const Address *address = track_address_of(look->store, node);
    const char *name = config_text(&node->config, "table");
    DbKind kind = db_kind_of(address->identity);
    if (address == &look->store->address &&
        migrations_own_table(catalog_bare_name(look->arena, kind, name)))
        return error_set(err, ERR_CONFIG, "%s is one of the store's own tables", name);
    return catalog_check_name(kind, name, err);
}

static const Table *check_table(Look *look, const Node *node, Findings *findings) {
    Error err;
    Db *db;
    Feed *feed = ARENA_NEW(look->arena, Feed, 1);
    bool is_trigger = node->driver->role == ROLE_TRIGGER;
    const char *path = arena_printf(look->arena, "%s/config/table", node->path);
    if (!check_name(look, node, &err) || (is_trigger && !describe(look, node, &db, feed, &err))) {
        findings_at(findings, "dsl.illegal-value", path, "%s", err.message);
        findings_hint(findings, "%s", err.hint);
        return NULL;
    }
    if (is_trigger && !feed->facts.exists) {
        findings_at(findings, "dsl.missing-reference", path,
                    "there is no table %s yet; it will be waited for",
                    config_text(&node->config, "table"));
        findings->items[findings->count - 1].severity = FINDING_WARNING;
    }
    return feed->facts.exists ? &feed->table : NULL;
}

/* Its transaction stays open. */
static const Table *describe_reader(Look *look, const Node *node, ReaderSetup *setup, void **state,
                                    Error *err) {
    const Address *address = track_address_of(look->store, node);
    *setup = (ReaderSetup){look->arena, node, NULL, look->links->stop,
                           ARENA_NEW(look->arena, Findings, 1)};
    setup->warnings->arena = look->arena;
    if (reader_driver_of(node)->has_database) {
        if (is_missing_file(address)) {
            error_set(err, ERR_CONFIG, "%s does not exist", address->shown);
            return NULL;
        }
        setup->db = track_reader_of(look->store, node, fresh_links(look), err);
        if (setup->db == NULL || !feed_begin(setup->db, NULL, "", err))
            return NULL;
    }
    return reader_driver_of(node)->describe(setup, state, err);
}

/* A table that it reads may yet be made. */
static const Table *check_query(Look *look, const Node *node, Findings *findings) {
    Error err;
    ReaderSetup setup;
    void *state;
    const Table *table = describe_reader(look, node, &setup, &state, &err);
    links_roll_back(look->links);
    if (table != NULL)
        return table;
    findings_at(findings, "dsl.illegal-value",
                arena_printf(look->arena, "%s/config/sql", node->path), "%s", err.message);
    findings_hint(findings, "%s", err.hint);
    if (text_matches(err.message, "*no such table*") ||
        text_matches(err.message, "relation*does not exist*") ||
        text_matches(err.message, "sqlite:*does not exist"))
        findings->items[findings->count - 1].severity = FINDING_WARNING;
    return NULL;
}

void preview_check(const Plan *plan, const Store *store, Links *links, Findings *findings) {
    if (plan->is_workspace) {
        if (store != NULL && !findings_have_problem(findings))
            json_decref(sample_workspace(plan, store, 0, links->stop, findings));
        return;
    }
    Look look = {plan, store, findings->arena, links};
    const Table **tables = ARENA_NEW(look.arena, const Table *, plan->node_count);
    Error err;
    if (store != NULL && !load_formulas(&look, &err))
        findings_at(findings, "dsl.illegal-value", "", "%s", err.message);
    for (size_t i = 0; store != NULL && i < plan->node_count; i++) {
        const Node *node = &plan->nodes[i];
        Role role = node->driver->role;
        if (!node->is_broken && (role == ROLE_TRIGGER || role == ROLE_TABLE || role == ROLE_ACTION))
            tables[i] = check_table(&look, node, findings);
        else if (!node->is_broken && role == ROLE_READER && reader_driver_of(node)->has_database)
            tables[i] = check_query(&look, node, findings);
    }
    graph_check(&(GraphSetup){plan, look.formulas, .findings = findings}, tables);
}

typedef struct {
    const Plan *plan;
    Graph graph;
    json_t *nodes;
    size_t row_count, scanned_count;
    bool is_full;
    const Event *stop;
} Sample;

static json_t *member_of(const Sample *sample, const Stage *stage, const char *name) {
    return json_object_get(
        json_array_get(sample->nodes, (size_t)(stage->node - sample->plan->nodes)), name);
}

static bool goes_on(const Sample *sample, const Error *err) {
    return err->code == ERR_DATA &&
           !text_equal(config_text(&sample->plan->settings, "error_policy"), "fail");
}

static bool take_refusal(void *context, const char *place, Slice text, Error *err) {
    (void)place;
    (void)text;
    return goes_on(context, err);
}

/* A row at a time, so that one which is not going to be shown cannot fail. */
static bool take_rows(void *context, Batch *batch, Error *err) {
    Sample *sample = context;
    Arena arena = {0};
    bool going = true;
    for (size_t row = 0; going && !sample->is_full && row < batch->row_count; row++) {
        arena_reset(&arena);
        View *views = ARENA_NEW(&arena, View, sample->graph.count);
        views[0] = view_of(&arena, batch, row, 1);
        if (!graph_run(&sample->graph, NULL, &(Turn){&arena, sample->stop, ROWS_COPIED}, views,
                       err)) {
            error_wrap(err, "the row %.200s of %s",
                       json_finish(&arena, key_to_json(batch->table, batch_new_image(batch, row))),
                       batch->table->label);
            going = goes_on(sample, err);
            continue;
        }
        sample->is_full = true;
        for (size_t i = 0; i < sample->graph.count; i++) {
            json_t *rows = member_of(sample, sample->graph.stages[i], "rows");
            for (size_t j = 0; j < views[i].row_count && json_array_size(rows) < sample->row_count;
                 j++)
                json_array_append_new(
                    rows, row_to_json(views[i].table, (Image){views[i].columns, views[i].rows[j]}));
            sample->is_full &= json_array_size(rows) >= sample->row_count ||
                               sample->graph.stages[i]->node->driver->role == ROLE_END;
        }
        sample->is_full |= ++sample->scanned_count >= MAX_SCANNED_ROWS;
    }
    arena_free(&arena);
    return going && !sample->is_full;
}

static void list_columns(json_t *names, const Table *table) {
    for (size_t i = 0; i < table->column_count; i++) {
        size_t j = 0;
        while (j < json_array_size(names) &&
               !text_equal(json_string_value(json_array_get(names, j)), table->columns[i].name))
            j++;
        if (j == json_array_size(names))
            json_array_append_new(names, json_string(table->columns[i].name));
    }
}

static bool sample_start(Look *look, const Node *start, json_t *lessons, Sample *sample,
                         Error *err) {
    bool is_trigger = start->driver->role == ROLE_TRIGGER;
    Findings findings = {.arena = look->arena};
    ReaderSetup setup = {0};
    void *reader = NULL;
    Feed feed = {0};
    const Table *table =
        is_trigger ? &feed.table : describe_reader(look, start, &setup, &reader, err);
    if (table == NULL || (is_trigger && !describe(look, start, &setup.db, &feed, err)))
        return false;
    if (is_trigger && !feed.facts.exists)
        return error_set(err, ERR_CONFIG, "there is no table %s",
                         config_text(&start->config, "table"));
    sample->graph = graph_build(
        &(GraphSetup){look->plan, look->formulas, NULL, true, &findings, lessons}, start, table);
    if (!findings_pass(&findings, err))
        return false;
    for (size_t i = 0; i < sample->graph.count; i++)
        list_columns(member_of(sample, sample->graph.stages[i], "columns"),
                     sample->graph.stages[i]->table);
    sample->is_full = false;
    sample->scanned_count = 0;
    bool sampled =
        is_trigger ? feed_begin(setup.db, NULL, "", err) &&
                         feed_scan(setup.db, &feed, NULL, MAX_SCANNED_ROWS, take_rows, sample, err)
                   : reader_driver_of(start)->read(
                         &setup, reader, &(Reception){sample, take_rows, take_refusal}, err);
    graph_close(&sample->graph);
    return sampled || sample->is_full;
}

static json_t *sample_all(Look *look, json_t *lessons, size_t row_count, Error *err) {
    const Plan *plan = look->plan;
    Sample sample = {plan, .nodes = json_array(), .row_count = row_count,
                     .stop = look->links->stop};
    for (size_t i = 0; i < plan->node_count; i++)
        json_array_append_new(sample.nodes,
                              json_pack("{ss ss s[] s[]}", "id", plan->nodes[i].id, "type",
                                        plan->nodes[i].driver->name, "columns", "rows"));
    bool going = true;
    for (size_t i = 0; going && i < plan->node_count; i++) {
        going = !node_is_start(&plan->nodes[i]) ||
                sample_start(look, &plan->nodes[i], lessons, &sample, err);
        links_roll_back(look->links);
    }
    if (going)
        return sample.nodes;
    json_decref(sample.nodes);
    return NULL;
}

static json_t *sample_pipeline(const Plan *plan, const Store *store, size_t row_count,
                               const Event *stop, Error *err) {
    Arena arena = {0};
    Findings findings = {.arena = &arena};
    json_t *nodes = sample_workspace(plan, store, row_count, stop, &findings);
    for (size_t i = 0; i < findings.count; i++)
        if (findings.items[i].severity == FINDING_WARNING)
            finding_log(&findings.items[i]);
    if (!findings_pass(&findings, err)) {
        json_decref(nodes);
        nodes = NULL;
    }
    arena_free(&arena);
    return nodes;
}

json_t *preview_rows(const Plan *plan, const Store *store, size_t row_count, const Event *stop,
                     Error *err) {
    if (!plan->is_blueprint)
        return sample_pipeline(plan, store, row_count, stop, err);
    Arena arena = {0};
    Links links = {stop};
    Look look = {plan, store, &arena, &links};
    json_t *lessons = json_object(), *nodes = NULL;
    bool going = load_formulas(&look, err);
    for (int tries = 0; going && tries < MAX_TRIES; tries++) {
        nodes = sample_all(&look, lessons, row_count, err);
        going = nodes == NULL && err->code == ERR_SCHEMA;
    }
    json_decref(lessons);
    links_close(&links);
    arena_free(&arena);
    return nodes;
}
