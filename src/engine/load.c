/* A reader's pass. It runs when the store has a request for it, in one transaction with the making
 * of its sinks' tables, so one that fails leaves nothing. */
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/pass.h"
#include "source/schedule/schedule.h"

typedef struct {
    Pass *pass;
    json_t *keys; /* a set, of the places that are asked for */
} Replay;

static bool replay_rows(void *context, Batch *batch, Error *err) {
    const Replay *replay = context;
    const Pass *pass = replay->pass;
    Batch *found = batch_new(batch->arena, batch->table);
    for (size_t row = 0; row < batch->row_count; row++) {
        const char *place = reader_driver_of(pass->track->head)
                                ->place(pass->flow->reader, batch->arena, batch->versions[row]);
        if (json_object_get(replay->keys, deliver_place_key(batch->arena, place)) != NULL)
            batch_borrow_row(found, batch, row);
    }
    return deliver_rows(replay->pass, ROWS_REPLAYED, found, err);
}

static bool replay_refusal(void *context, const char *place, Slice text, Error *err) {
    const Replay *replay = context;
    Arena arena = {0};
    bool is_asked_for = json_object_get(replay->keys, deliver_place_key(&arena, place)) != NULL;
    arena_free(&arena);
    return !is_asked_for || deliver_refuse_text(replay->pass, place, text, err);
}

static bool read_rows(Pass *pass, const ReaderSetup *setup, Error *err) {
    const ReaderDriver *driver = reader_driver_of(pass->track->head);
    const Errand *errand = &pass->errand;
    Flow *flow = pass->flow;
    for (Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count; outlet++) {
        outlet->takes_copy = errand->is_asked_for;
        outlet->takes_changes = !errand->is_asked_for;
    }
    if (errand->is_asked_for)
        return letters_clear(pass->home, pass->track->plan->name, pass->track->id, err) &&
               drain_begin_copy(pass, err) &&
               driver->read(setup, flow->reader,
                            &(Reception){pass, drain_copied, deliver_refuse_text}, err) &&
               drain_end_copy(pass, err);
    Replay replay = {pass, json_object()};
    for (size_t i = 0; i < errand->request_count; i++)
        json_object_set_new(replay.keys, errand->requests[i].key, json_true());
    /* The letters go first, so that a row which is refused again gets a new one. */
    bool read = requests_remove(pass->home, pass->track->plan->name, errand->requests,
                                errand->request_count, errand->last_letter, err) &&
                (driver->place == NULL ||
                 driver->read(setup, flow->reader,
                              &(Reception){&replay, replay_rows, replay_refusal}, err));
    json_decref(replay.keys);
    return read;
}

static void check_cadence(Pass *pass, int64_t start_ms) {
    const Plan *plan = pass->track->plan;
    int64_t end_ms = clock_wall_us() / 1000;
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

/* In SQLite the rows are read after the writer has locked the file; see lock_first in follow.c. */
static bool begin(Pass *pass, const ReaderSetup *setup, Error *err) {
    bool looks_again = setup->db != NULL && setup->db->kind == DB_SQLITE;
    return (!looks_again || db_commit(setup->db, err)) && pass_begin(pass, err) &&
           (!looks_again || feed_begin(setup->db, NULL, "", err));
}

static bool load(Pass *pass, Error *err) {
    const Node *node = pass->track->head;
    Flow *flow = pass->flow;
    Findings warnings = {.arena = &pass->arena};
    ReaderSetup setup = {&flow->arena, node,
                         reader_driver_of(node)->has_database ? pass->reader : NULL,
                         pass->links->stop, &warnings};
    int64_t start_ms = clock_wall_us() / 1000;
    atomic_store(&pass->memory->is_copying, true);
    event_set(pass->job->news);
    if (setup.db != NULL && !feed_begin(setup.db, NULL, pass->lock_sql, err))
        return false;
    flow->table = reader_driver_of(node)->describe(&setup, &flow->reader, err);
    if (flow->table == NULL) {
        err->code = err->code == ERR_SCHEMA || err->code == ERR_DATA ? ERR_CONFIG : err->code;
        return error_wrap(err, "node \"%s\"", node->id);
    }
    pass->epoch++;
    Cursor next =
        cursor_make(pass->epoch, arena_printf(&pass->arena, "%lld", (long long)start_ms), "");
    bool is_whole = pass->errand.is_asked_for;
    if (!flow_compile(pass, err) || !begin(pass, &setup, err) || !flow_open(pass, err) ||
        !flow_check(pass, true, err))
        return false;
    flow->has_cues &= is_whole;
    if (!cues_start(pass, err) || !read_rows(pass, &setup, err) ||
        (is_whole && !cues_fire(pass, CUE_DONE, err)) || !pass_commit(pass, &next, is_whole, err))
        return false;
    for (size_t i = 0; i < warnings.count; i++)
        ARENA_PUSH(&pass->arena, pass->standing.items, pass->standing.count, warnings.items[i]);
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
    bool loaded = load(pass, err);
    if (loaded)
        flow_clear(pass->flow);
    return loaded;
}
