/* From a batch of the table's rows to the sinks: the error policy, and the guard against cycles.
 *
 * Each entry of a feed has a trail: how many runs led to it, and the mark of one of them. A run
 * puts its own mark on at each power of two, so one that meets its mark again is part of a cycle,
 * however many others merely watch. */

#include "base/json.h"
#include "base/text.h"
#include "data/keys.h"
#include "engine/blueprint/pass.h"
#include "plan/meter.h"
enum { MARK_BITS = 24, MAX_STEPS = 100, LAST_MARKED_STEP = 128 };

typedef struct {
    Pass *pass;
    RowSort sort;
    Batch *batch;
    Arena arena;
    const bool *needed; /* by stage */
    Uint128 *origins;
} Delivery;

static bool wants(const Outlet *outlet, RowSort sort) {
    return sort == ROWS_COPIED      ? outlet->takes_copy
           : sort == ROWS_SURVIVING ? outlet->takes_changes && !outlet->appends
                                    : outlet->takes_changes;
}

bool deliver_is_wanted(const Flow *flow, RowSort sort) {
    for (size_t i = 0; i < flow->outlet_count; i++)
        if (wants(&flow->outlets[i], sort))
            return true;
    return false;
}

bool deliver_appends(const Flow *flow, RowSort sort) {
    for (size_t i = 0; i < flow->outlet_count; i++)
        if (wants(&flow->outlets[i], sort) && flow->outlets[i].appends)
            return true;
    return false;
}

bool *deliver_stages(const Flow *flow, RowSort sort, Arena *arena) {
    bool *needed = ARENA_NEW(arena, bool, flow->graph.count);
    for (const Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count;
         outlet++)
        for (const Stage *stage = outlet->stage; stage != NULL && wants(outlet, sort);
             stage = stage->parent)
            needed[stage->index] = true;
    return needed;
}

/* It has no steps, which no other but an application's has. */
uint32_t deliver_silent_trail(const Pass *pass) {
    return ((uint32_t)hash64(slice_of(pass->books.writer), 0) & ((1U << MARK_BITS) - 1)) | 1;
}

/* An edit may have broken the cycle, so it changes the mark. */
static uint32_t own_mark(const Pass *pass) {
    uint64_t seed = pass->formulas_hash + (uint64_t)pass->job->version;
    return (uint32_t)hash64(slice_of(pass->track->key), seed) & ((1U << MARK_BITS) - 1);
}

static uint32_t next_trail(const Pass *pass, uint32_t trail) {
    uint32_t steps = (trail >> MARK_BITS) + 1;
    steps = steps > UINT8_MAX ? LAST_MARKED_STEP : steps;
    bool is_marked = (steps & (steps - 1)) == 0;
    return steps << MARK_BITS | (is_marked ? own_mark(pass) : trail & ((1U << MARK_BITS) - 1));
}

static bool is_own(const Pass *pass, uint32_t trail) {
    return trail >> MARK_BITS > 0 && (trail & ((1U << MARK_BITS) - 1)) == own_mark(pass);
}

static bool check_trail(const Pass *pass, uint32_t trail, Error *err) {
    if (trail >> MARK_BITS < MAX_STEPS || !is_own(pass, trail))
        return true;
    error_set(err, ERR_DATA, "its change is still going round a cycle of tables after %d steps",
              MAX_STEPS);
    return error_hint(
        err,
        "Break the cycle, or add a Filter that ends it, and publish again. If the fix is "
        "in another blueprint, run tailrace recopy %s",
        pass->track->plan->name);
}

bool deliver_set_trail(Pass *pass, uint32_t trail, Error *err) {
    if (trail == pass->trail)
        return true;
    pass->trail = trail;
    return feed_set_trail(pass->writer, trail, err);
}

static Uint128 *find_origins(const Batch *batch) {
    const Table *table = batch->table;
    Arena *arena = batch->arena;
    Table identity = *table;
    const Vector *columns = batch->after;
    if (table->key_count > 0) {
        Vector *key = ARENA_NEW(arena, Vector, table->key_count);
        identity = (Table){0};
        for (size_t i = 0; i < table->key_count; i++) {
            table_add_column(arena, &identity, table->columns[table->key[i]]);
            key[i] = batch->after[table->key[i]];
        }
        columns = key;
    }
    Uint128 *origins = arena_alloc(arena, batch->row_count * sizeof *origins);
    Buffer scratch = {0};
    for (size_t row = 0; row < batch->row_count; row++)
        origins[row] = row_hash(&identity, (Image){columns, row}, &scratch);
    buffer_free(&scratch);
    return origins;
}

static bool write_rows(Delivery *delivery, size_t first_row, size_t count, Error *err) {
    const Flow *flow = delivery->pass->flow;
    Arena *arena = &delivery->arena;
    arena_reset(arena);
    View *views = ARENA_NEW(arena, View, flow->graph.count);
    views[0] = view_of(arena, delivery->batch, first_row, count);
    const Pass *pass = delivery->pass;
    uint32_t trail = delivery->batch->transactions[first_row];
    Turn turn = {arena,
                 pass->links->stop,
                 delivery->sort,
                 is_own(pass, trail),
                 delivery->origins,
                 delivery->batch,
                 &pass->books,
                 pass->epoch,
                 &delivery->pass->events};
    if (!check_trail(pass, trail, err) ||
        !graph_run(&flow->graph, delivery->needed, &turn, views, err))
        return false;
    for (const Outlet *outlet = flow->outlets; outlet < flow->outlets + flow->outlet_count;
         outlet++)
        if (outlet->sink != NULL && wants(outlet, delivery->sort) &&
            !table_sink_write(outlet->sink, &views[outlet->stage->index], &views[0],
                              delivery->origins, err))
            return error_wrap(err, "node \"%s\"", outlet->stage->node->id);
    for (size_t i = 1; delivery->sort != ROWS_SURVIVING && i < flow->graph.count; i++) {
        const Stage *stage = flow->graph.stages[i];
        if (delivery->needed[i])
            meter_pass(&pass->track->plan->edges[stage->edge],
                       views[stage->parent->index].row_count);
    }
    return true;
}

static const char *policy_of(const Delivery *delivery) {
    return delivery->sort == ROWS_REPLAYED ? "dead_letter" : pass_policy(delivery->pass);
}

/* A row that has been put right since is no reason to stop, unless its every state is to be kept.
 */
static bool fail_on(Delivery *delivery, size_t row, const Letter *letter, Error *err) {
    Pass *pass = delivery->pass;
    Error refusal = *err;
    bool is_superseded = false;
    if (delivery->sort == ROWS_CHANGED && op_has_new_image(delivery->batch->ops[row]) &&
        !deliver_appends(pass->flow, ROWS_CHANGED) &&
        !feed_is_superseded(pass->reader, &pass->flow->feed,
                            (int64_t)version_commit(delivery->batch->versions[row]), &is_superseded,
                            err))
        return false;
    if (is_superseded)
        return true;
    *err = refusal;
    if (err->hint[0] == '\0')
        error_hint(
            err,
            "Correct the row or the blueprint, or give that \"error_policy\": \"dead_letter\".");
    return letter != NULL && error_wrap(err, "the row %.200s of %s", letter->key, letter->table);
}

static bool refuse(Delivery *delivery, size_t row, Error *err) {
    Pass *pass = delivery->pass;
    Batch *batch = delivery->batch;
    Version version = batch->versions[row];
    batch->versions[row] |= version_make((uint32_t)pass->epoch & VERSION_MAX_GENERATION, 0, 0);
    Letter letter =
        letter_of_row(&delivery->arena, batch, row, arena_strdup(&delivery->arena, err->message));
    const ReaderDriver *reader = pass->flow->reader ? reader_driver_of(pass->track->head) : NULL;
    if (reader != NULL && reader->place != NULL) {
        const char *place = reader->place(pass->flow->reader, &delivery->arena, version);
        letter.key = deliver_place_key(&delivery->arena, place);
        error_wrap(err, "%s", place);
        letter.reason = arena_strdup(&delivery->arena, err->message);
    }
    if (text_equal(policy_of(delivery), "fail"))
        return fail_on(delivery, row, reader && reader->place ? NULL : &letter, err);
    /* A replay looks rows up by whatever identifies them, and runs a query again. */
    letter.is_keyed = reader == NULL || reader->place != NULL;
    return pass_set_aside(pass, policy_of(delivery), &letter, err);
}

const char *deliver_place_key(Arena *arena, const char *place) {
    char *printable = arena_strdup(arena, place);
    text_make_printable(printable);
    return json_finish(arena, json_pack("{ss}", "place", printable));
}

bool deliver_refuse_text(void *context, const char *place, Slice text, Error *err) {
    enum { MOST_BYTES = 4096 };
    Pass *pass = context;
    const char *policy = pass->errand.is_asked_for ? pass_policy(pass) : "dead_letter";
    if (text_equal(policy, "fail"))
        return false;
    Arena arena = {0};
    char *start = arena_text(
        &arena, (Slice){text.data, text.size_bytes < MOST_BYTES ? text.size_bytes : MOST_BYTES});
    text_make_printable(start);
    Letter letter = {.table = pass->flow->table->label,
                     .op = op_name(OP_SNAPSHOT),
                     .lsn = arena_printf(&arena, "%lld", (long long)pass->epoch),
                     .key = deliver_place_key(&arena, place),
                     .row = json_finish(&arena, json_pack("{ss}", "text", start)),
                     .old_key = "",
                     .is_keyed = true,
                     .reason = arena_strdup(&arena, err->message)};
    bool kept = pass_set_aside(pass, policy, &letter, err);
    arena_free(&arena);
    return kept;
}

/* Halves the rows until those that are refused stand alone. */
static bool write_carefully(Delivery *delivery, size_t first_row, size_t count, Error *err) {
    Db *db = delivery->pass->writer;
    if (!db_exec(db, "SAVEPOINT attempt", NO_PARAMS, err))
        return false;
    if (write_rows(delivery, first_row, count, err) &&
        (!delivery->pass->checks_at_once ||
         db_exec(db, "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED", NO_PARAMS,
                 err)))
        return db_exec(db, "RELEASE attempt", NO_PARAMS, err);
    if (err->code != ERR_DATA ||
        !db_exec(db, "ROLLBACK TO attempt; RELEASE attempt", NO_PARAMS, err))
        return false;
    return count == 1
               ? refuse(delivery, first_row, err)
               : write_carefully(delivery, first_row, count / 2, err) &&
                     write_carefully(delivery, first_row + count / 2, count - count / 2, err);
}

static bool needs_origins(const Flow *flow) {
    bool needs = false;
    for (size_t i = 0; i < flow->outlet_count; i++)
        needs |=
            flow->outlets[i].sink != NULL && table_sink_facts(flow->outlets[i].sink)->needs_origins;
    for (size_t i = 0; i < flow->graph.count; i++)
        needs |= stage_operator(flow->graph.stages[i]) != NULL &&
                 stage_operator(flow->graph.stages[i])->is_gate;
    return needs;
}

bool deliver_rows(Pass *pass, RowSort sort, Batch *batch, Error *err) {
    const Flow *flow = pass->flow;
    Delivery delivery = {pass, sort, batch, .needed = deliver_stages(flow, sort, batch->arena)};
    size_t end = batch->row_count;
    pass->metered_bytes += sort != ROWS_SURVIVING ? batch_estimate_bytes(batch) : 0;
    if (needs_origins(flow))
        delivery.origins = find_origins(batch);
    bool is_careful = pass->memory->is_careful || !text_equal(policy_of(&delivery), "fail"),
         going = true;
    for (size_t row = 0, next; going && row < end; row = next) {
        uint32_t trail = batch->transactions[row];
        for (next = row + 1; next < end && batch->transactions[next] == trail;)
            next++;
        if (trail == deliver_silent_trail(pass))
            continue;
        pass->change_count += sort == ROWS_CHANGED ? (int64_t)(next - row) : 0;
        pass->metered_rows += sort != ROWS_SURVIVING ? next - row : 0;
        going = event_check_stop(pass->links->stop, err) &&
                (sort == ROWS_SURVIVING || cues_start(pass, err)) &&
                deliver_set_trail(pass, next_trail(pass, trail), err) &&
                (is_careful ? write_carefully : write_rows)(&delivery, row, next - row, err);
    }
    arena_free(&delivery.arena);
    return going;
}
