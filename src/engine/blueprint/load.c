/* A reader's pass. It runs when the store has a request for it, in one transaction with the making
 * of its sinks' tables, so one that fails leaves nothing. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/blueprint/pass.h"
#include "source/schedule/schedule.h"

typedef struct {
    Pass *pass;
    ReaderSetup setup;
    bool is_open;
    json_t *keys; /* in a replay: a set, of the places that are asked for */
} Load;

/* The query may read a table that has to be altered, and then its own lock is in the way. */
static bool alter_apart(Pass *pass, Error *err) {
    if (pass->writer->kind != DB_POSTGRES || !text_equal(pass->writer->pg.sqlstate, "55P03") ||
        err->code != ERR_TRANSIENT)
        return false;
    links_roll_back(pass->links);
    pass->writer->pg.sqlstate[0] = '\0';
    return db_is_open(pass->writer) && pass_begin(pass, err) && flow_open(pass, err) &&
           pass_commit_part(pass, NULL, err) && pass_start_over(err);
}

/* Begins to write. That is put off until a row comes, since in SQLite it keeps other writers out.
 */
static bool open_sinks(Load *load, Error *err) {
    Pass *pass = load->pass;
    const Errand *errand = &pass->errand;
    const char *name = pass->track->plan->name;
    Flow *flow = pass->flow;
    if (load->is_open)
        return true;
    load->is_open = true;
    if (!pass_begin(pass, err))
        return false;
    if (!flow_open(pass, err))
        return alter_apart(pass, err);
    for (Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count; outlet++) {
        outlet->takes_copy = errand->is_asked_for;
        outlet->takes_changes = !errand->is_asked_for;
    }
    flow->has_cues &= errand->is_asked_for;
    /* The letters go first, so that a row which is refused again gets a new one. */
    return flow_check(pass, true, err) &&
           (errand->is_asked_for
                ? letters_clear(pass->home, name, pass->track->id, err) && cues_start(pass, err) &&
                      drain_begin_copy(pass, err)
                : requests_remove(pass->home, name, errand->requests, errand->request_count,
                                  errand->last_letter, err));
}

static bool is_wanted(const Load *load, Arena *arena, const char *place) {
    return json_object_get(load->keys, deliver_place_key(arena, place)) != NULL;
}

static bool take_rows(void *context, Batch *batch, Error *err) {
    Load *load = context;
    Pass *pass = load->pass;
    const ReaderDriver *driver = reader_driver_of(pass->track->head);
    if (!open_sinks(load, err))
        return false;
    if (load->keys == NULL)
        return drain_copied(pass, batch, err);
    Batch *found = batch_new(batch->arena, batch->table);
    for (size_t row = 0; driver->place != NULL && row < batch->row_count; row++)
        if (is_wanted(load, batch->arena,
                      driver->place(pass->flow->reader, batch->arena, batch->versions[row])))
            batch_borrow_row(found, batch, row);
    return deliver_rows(pass, ROWS_REPLAYED, found, err);
}

static bool take_refusal(void *context, const char *place, Slice text, Error *err) {
    Load *load = context;
    Arena arena = {0};
    Error refusal = *err;
    bool is_passed_over = load->keys != NULL && !is_wanted(load, &arena, place);
    arena_free(&arena);
    if (is_passed_over || !open_sinks(load, err))
        return is_passed_over;
    *err = refusal;
    return deliver_refuse_text(load->pass, place, text, err);
}

/* An action removes only rows that have been read; see lock_first in follow.c. PostgreSQL's
 * snapshot sees to that, and keeps out no writer. */
static bool read_rows(Load *load, Error *err) {
    Pass *pass = load->pass;
    Db *db = load->setup.db;
    bool is_sqlite = db != NULL && db->kind == DB_SQLITE, is_whole = pass->errand.is_asked_for;
    if ((is_sqlite && !db_commit(db, err)) ||
        ((pass->writer->kind == DB_POSTGRES || cues_exist(pass)) && !open_sinks(load, err)) ||
        (is_sqlite && !feed_begin(db, NULL, "", err)))
        return false;
    return reader_driver_of(pass->track->head)
               ->read(&load->setup, pass->flow->reader, &(Reception){load, take_rows, take_refusal},
                      err) &&
           open_sinks(load, err) &&
           (!is_whole || (drain_end_copy(pass, err) && cues_fire(pass, CUE_DONE, err)));
}

static void check_cadence(Pass *pass, int64_t start_ms) {
    const Plan *plan = pass->track->plan;
    int64_t end_ms = clock_wall_ms();
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        if (node->driver->role != ROLE_SCHEDULE)
            continue;
        int64_t next_ms = schedule_next_ms(&node->config, start_ms);
        if (end_ms - start_ms <= schedule_next_ms(&node->config, next_ms) - next_ms)
            continue;
        findings_add(&pass->standing, FINDING_WARNING,
                     "the last run of \"%s\" outlasted the cadence of the schedule \"%s\", so runs "
                     "follow back to back",
                     pass->track->head->id, node->id);
        findings_hint(&pass->standing, "It took %s. Set the cadence above that.",
                      text_duration((double)(end_ms - start_ms) / 1000).text);
    }
}

static bool run(Load *load, Error *err) {
    Pass *pass = load->pass;
    const Node *node = pass->track->head;
    Flow *flow = pass->flow;
    Findings *warnings = ARENA_NEW(&pass->arena, Findings, 1);
    warnings->arena = &pass->arena;
    ReaderSetup *setup = &load->setup;
    *setup = (ReaderSetup){&flow->arena, node,
                           reader_driver_of(node)->has_database ? pass->reader : NULL,
                           pass->links->stop, warnings};
    int64_t start_ms = clock_wall_ms();
    atomic_store(&pass->memory->is_copying, true);
    event_set(pass->job->news);
    if (setup->db != NULL && !feed_begin(setup->db, NULL, pass->lock_sql, err))
        return false;
    flow->table = reader_driver_of(node)->describe(setup, &flow->reader, err);
    if (flow->table == NULL) {
        err->code = err->code == ERR_SCHEMA || err->code == ERR_DATA ? ERR_CONFIG : err->code;
        return error_wrap(err, "node \"%s\"", node->id);
    }
    pass->epoch++;
    Cursor next =
        cursor_make(pass->epoch, arena_printf(&pass->arena, "%lld", (long long)start_ms), "");
    bool is_whole = pass->errand.is_asked_for;
    if (!flow_compile(pass, err) || !flow_check_outboxes(pass, err) || !read_rows(load, err) ||
        !pass_commit(pass, &next, is_whole, err))
        return false;
    for (size_t i = 0; i < warnings->count; i++)
        ARENA_PUSH(&pass->arena, pass->standing.items, pass->standing.count, warnings->items[i]);
    check_cadence(pass, start_ms);
    if (is_whole && plan_node(pass->track->plan, ROLE_SCHEDULE) == NULL)
        log_info("read %s rows of %s",
                 text_count((uint64_t)atomic_load(&pass->memory->rows_copied)).text,
                 flow->table->label);
    return true;
}

bool load_rows(Pass *pass, Error *err) {
    const Errand *errand = &pass->errand;
    pass->has_more = errand->request_count > (size_t)errand->is_asked_for;
    pass->has_reached_goal = !pass->has_more;
    /* The rows have committed in their database, and the store has yet to hear of it. */
    if (errand->cursor.seal != errand->subscription.cursor.seal &&
        cursor_is_intact(&errand->cursor))
        return pass_record(pass, &errand->cursor, errand->is_asked_for, err);
    if (errand->request_count == 0)
        return true;
    flow_clear(pass->flow);
    Load load = {pass, .keys = errand->is_asked_for ? NULL : json_object()};
    for (size_t i = 0; load.keys != NULL && i < errand->request_count; i++)
        json_object_set_new(load.keys, errand->requests[i].key, json_true());
    bool loaded = run(&load, err);
    json_decref(load.keys);
    if (loaded)
        flow_clear(pass->flow);
    return loaded;
}
