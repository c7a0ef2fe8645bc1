/* Both ends are read at the same time, and with no common snapshot. Meanwhile a bystander's stream
 * notes every key that changes, so that a difference in any other key is a real one. */
#include "engine/verify.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/thread.h"
#include "data/keys.h"
#include "data/row_json.h"
#include "engine/digest.h"
#include "engine/session.h"

enum {
    TICK_MS = 20,
    TRANSACTIONS_PER_ACKNOWLEDGEMENT = 512,
    CATCH_UP_PATIENCE_MS = 60000,
    MAX_LISTED_KEYS = 100,
    MAX_REPAIRED_KEYS = 50000,
    CHANGES_BYTES = 1 << 20
};

typedef struct {
    atomic_uint_fast64_t row_counts[SIDE_CHANGED];
    atomic_bool is_unsettled; /* it was truncated or rewritten meanwhile */
    uint64_t missing, extra, differing, unsettled;
    bool needs_copy;
    json_t *keys;
} Outcome;

typedef struct {
    const Table *table;
    const char *spec;
} Piece;

typedef struct Check Check;

typedef struct {
    Check *check;
    Thread thread;
    Digest digest;
    bool (*work)(void *helper, Error *err);
} Helper;

struct Check {
    Session session;
    Event abort;
    Tally *tally;
    Verdict *verdict;
    Outcome *outcomes; /* by Table.index */
    Piece *pieces;
    size_t piece_count;
    atomic_size_t next_piece, busy_count;
    Stream *stream;
    Position start;
    atomic_uint_fast64_t watched, end; /* how far the stream has got, and is to go; 0 until known */
    atomic_bool has_backlog;           /* changes from before the start may be undelivered */
};

static void run_helper(void *argument) {
    Helper *helper = argument;
    Error err;
    if (!helper->work(helper, &err))
        session_fail(&helper->check->session, &err);
    digest_free(&helper->digest);
    atomic_fetch_sub(&helper->check->busy_count, 1);
    event_set(&helper->check->session.wake);
}

static Helper *start_helper(Check *check, bool (*work)(void *, Error *)) {
    Helper *helper = ARENA_NEW(&check->session.arena, Helper, 1);
    *helper = (Helper){check, .digest.clerk = tally_clerk(check->tally), .work = work};
    atomic_fetch_add(&check->busy_count, 1);
    thread_start(&helper->thread, "verify", run_helper, helper);
    return helper;
}

static void approximate(const Session *session, Batch *batch) {
    if (session->sink_driver->approximate != NULL)
        session->sink_driver->approximate(session->sink, batch);
}

static bool note_rows(Helper *helper, const Batch *batch, Side side, Error *err) {
    atomic_fetch_add(&helper->check->outcomes[batch->table->index].row_counts[side],
                     batch->row_count);
    return event_check_stop(&helper->check->abort, err) &&
           digest_rows(&helper->digest, batch, side, err);
}

static bool read_piece(Helper *helper, Copier *copier, Arena *arena, const Piece *piece,
                       Error *err) {
    const Session *session = &helper->check->session;
    if (!session->source_driver->copier_start(copier, piece->table, piece->spec, err)) {
        atomic_store(&helper->check->outcomes[piece->table->index].is_unsettled, true);
        return err->code == ERR_OUTDATED;
    }
    for (bool done = false; !done;) {
        Batch *batch = batch_for_bulk(arena, piece->table, BATCH_BULK_ROWS);
        if (!session->source_driver->copier_read(copier, batch, 0, &done, err))
            return false;
        approximate(session, batch);
        if (!note_rows(helper, batch, SIDE_SOURCE, err))
            return false;
    }
    return true;
}

static bool read_source(void *context, Error *err) {
    Check *check = ((Helper *)context)->check;
    const SourceDriver *driver = check->session.source_driver;
    Copier *copier = driver->copier_open(check->session.source, err);
    Arena arena = {0};
    bool going = copier != NULL;
    for (size_t i; going && (i = atomic_fetch_add(&check->next_piece, 1)) < check->piece_count;)
        going = read_piece(context, copier, &arena, &check->pieces[i], err);
    if (copier != NULL)
        driver->copier_close(copier);
    arena_free(&arena);
    return of_source(going, err);
}

static bool note_destination_rows(void *context, Batch *batch, Error *err) {
    return note_rows(context, batch, SIDE_DESTINATION, err);
}

static bool read_destination(void *context, Error *err) {
    Session *session = &((Helper *)context)->check->session;
    EACH_TABLE(session, carried)
        if (carried->target->exists &&
            !session->sink_driver->scan(session->sink, carried->target, note_destination_rows,
                                        context, err))
            return error_wrap(err, "reading the destination's %s", carried->target->name);
    return true;
}

/* They are all of one transaction. */
static bool note_changes(Helper *helper, Changes *changes, Error *err) {
    Check *check = helper->check;
    for (size_t i = 0; i < changes->batch_count; i++) {
        Batch *batch = changes->batches[i];
        if (version_commit(batch->versions[0]) < check->start) {
            atomic_store(&check->has_backlog, true);
            continue;
        }
        if (memchr(batch->ops, OP_TRUNCATE, batch->row_count) != NULL)
            atomic_store(&check->outcomes[batch->table->index].is_unsettled, true);
        keys_fill_gaps(&changes->arena, batch);
        approximate(&check->session, batch);
        if (!digest_changes(&helper->digest, batch, err))
            return false;
    }
    changes_reset(changes, check->session.survey.table_count);
    return true;
}

static bool watch_changes(void *context, Error *err) {
    Check *check = ((Helper *)context)->check;
    const SourceDriver *driver = check->session.source_driver;
    Changes changes = {0};
    StreamPlace place = {0};
    changes_reset(&changes, check->session.survey.table_count);
    bool going = true;
    for (unsigned count = 0; going && (atomic_load(&check->end) == 0 ||
                                       atomic_load(&check->watched) < atomic_load(&check->end));) {
        StreamEvent event = STREAM_MORE;
        going = driver->stream_next(check->stream, &changes, &place, &event, err);
        if (event == STREAM_MORE && changes.arena.used_bytes < CHANGES_BYTES)
            continue;
        going = going && event_check_stop(&check->abort, err) &&
                note_changes(context, &changes, err) &&
                ((event == STREAM_BOUNDARY && ++count % TRANSACTIONS_PER_ACKNOWLEDGEMENT != 0) ||
                 driver->stream_acknowledge(check->stream, place.position, err));
        atomic_store(&check->watched, place.position);
        if (going && event == STREAM_DRY)
            going = driver->stream_wait(check->stream, NULL, TICK_MS, err);
    }
    changes_free(&changes);
    return of_source(going, err);
}

static bool start_stream(Check *check, bool is_running, Error *err) {
    Session *session = &check->session;
    const SourceDriver *driver = session->source_driver;
    Retention retention;
    StreamPlace from = {0};
    if (!driver->retention(session->source, &retention, err))
        return false;
    if (!retention.exists || retention.is_lost)
        return !is_running || error_set(err, ERR_OUTDATED, "the pipeline has no slot");
    if (!driver->fork_log(session->source, &from.position, err) ||
        !driver->head(session->source, &check->start, err))
        return false;
    /* With nothing to deliver it, the backlog is a difference like any other. */
    if (!is_running)
        from.position = check->start;
    StreamTable *tables = session_stream_tables(session, from.position);
    for (size_t i = 0; !is_running && i < session->survey.table_count; i++)
        tables[i].from = check->start;
    check->stream =
        driver->stream_open(session->source, tables, session->survey.table_count, &from, err);
    return check->stream != NULL;
}

static bool wait_a_moment(Check *check, const Event *stop, Error *err) {
    event_wait(&check->session.wake, stop, TICK_MS / 4);
    event_clear(&check->session.wake);
    return event_check_stop(stop, err) && event_check_stop(&check->abort, err);
}

static bool await_backlog(Check *check, const Event *stop, Error *err) {
    Session *session = &check->session;
    while (atomic_load(&check->watched) < check->start && !atomic_load(&check->has_backlog))
        if (!wait_a_moment(check, stop, err))
            return false;
    Retention retention = {0};
    for (int64_t moved_ms = clock_monotonic_ms(); atomic_load(&check->has_backlog);) {
        Position before = retention.acknowledged;
        if (!of_source(session->source_driver->retention(session->source, &retention, err), err))
            return false;
        if (retention.acknowledged >= check->start)
            return true;
        moved_ms = retention.acknowledged != before ? clock_monotonic_ms() : moved_ms;
        if (clock_monotonic_ms() - moved_ms > CATCH_UP_PATIENCE_MS) {
            error_set(err, ERR_CONFIG, "the pipeline is behind, and has not moved for a minute");
            return error_hint(err, "See tailrace status.");
        }
        event_wait(stop, &check->abort, 5 * TICK_MS);
        if (!wait_a_moment(check, stop, err))
            return false;
    }
    return true;
}

static bool plan_pieces(Check *check, size_t reader_count, Error *err) {
    Session *session = &check->session;
    EACH_TABLE(session, carried) {
        const char **specs;
        size_t count;
        if (!of_source(session->source_driver->plan_ranges(session->source, &session->arena,
                                                           carried->table, reader_count, &specs,
                                                           &count, err),
                       err))
            return false;
        for (size_t i = 0; i < count; i++)
            ARENA_PUSH(&session->arena, check->pieces, check->piece_count,
                       ((Piece){carried->table, specs[i]}));
    }
    return true;
}

static bool await_helpers(Check *check, size_t left_count, const Event *stop, Error *err) {
    while (atomic_load(&check->busy_count) > left_count)
        if (!wait_a_moment(check, stop, err))
            return false;
    return event_check_stop(&check->abort, err);
}

static bool read_both(Check *check, bool is_running, const Event *stop, Helper **helpers,
                      Error *err) {
    Session *session = &check->session;
    size_t reader_count = (size_t)config_int(&session->job->plan->settings, "copy_workers");
    if (!of_source(start_stream(check, is_running, err), err))
        return false;
    if (check->stream != NULL)
        *helpers++ = start_helper(check, watch_changes);
    if ((is_running && !await_backlog(check, stop, err)) || !plan_pieces(check, reader_count, err))
        return false;
    *helpers++ = start_helper(check, read_destination);
    for (size_t i = 0; i < reader_count && i < check->piece_count; i++)
        *helpers++ = start_helper(check, read_source);
    Position end;
    if (!await_helpers(check, check->stream != NULL, stop, err) ||
        !of_source(session->source_driver->head(session->source, &end, err), err))
        return false;
    atomic_store(&check->end, end);
    return await_helpers(check, 0, stop, err);
}

static bool gather(Check *check, bool is_running, const Event *stop, Error *err) {
    Session *session = &check->session;
    size_t most = (size_t)config_int(&session->job->plan->settings, "copy_workers") + 2;
    Helper **helpers = ARENA_NEW(&session->arena, Helper *, most);
    bool read = read_both(check, is_running, stop, helpers, err);
    if (!read)
        session_fail(session, err);
    for (size_t i = 0; i < most && helpers[i] != NULL; i++)
        thread_join(&helpers[i]->thread);
    if (check->stream != NULL)
        session->source_driver->stream_close(check->stream, 0);
    if (!read)
        *err = session->failure;
    return read;
}

static void take_difference(void *context, const Difference *difference) {
    Check *check = context;
    Verdict *verdict = check->verdict;
    Outcome *outcome = &check->outcomes[difference->table];
    const Carried *carried = &check->session.tables[difference->table];
    uint64_t in_source = difference->source_count, in_destination = difference->destination_count;
    if (difference->has_changed || atomic_load(&outcome->is_unsettled)) {
        outcome->unsettled++;
        return;
    }
    outcome->missing += in_source > in_destination ? in_source - in_destination : 0;
    outcome->extra += in_source < in_destination ? in_destination - in_source : 0;
    outcome->differing += in_source == in_destination;
    outcome->needs_copy |=
        carried->table->key_count == 0 || verdict->repair_count >= MAX_REPAIRED_KEYS;
    verdict->is_equal = false;
    if (outcome->needs_copy && json_array_size(outcome->keys) == MAX_LISTED_KEYS)
        return;
    Arena scratch = {0};
    json_t *key =
        key_to_json(carried->table, digest_key(&scratch, carried->table, difference->key));
    arena_free(&scratch);
    /* A row whose key is no value of the source's cannot be asked for. */
    outcome->needs_copy |= json_object_size(key) != carried->table->key_count;
    if (!outcome->needs_copy)
        ARENA_PUSH(&verdict->arena, verdict->repairs, verdict->repair_count,
                   ((Request){carried->state->id, json_text(&verdict->arena, key)}));
    if (json_array_size(outcome->keys) < MAX_LISTED_KEYS)
        json_array_append_new(outcome->keys, json_pack("{ss sO}", "kind",
                                                       in_source > in_destination   ? "missing"
                                                       : in_source < in_destination ? "extra"
                                                                                    : "differing",
                                                       "key", key));
    json_decref(key);
}

static bool judge(Check *check, Error *err) {
    Session *session = &check->session;
    Verdict *verdict = check->verdict;
    EACH_TABLE(session, carried)
        check->outcomes[carried->table->index].keys = json_array();
    verdict->is_equal = true;
    bool compared = tally_compare(check->tally, take_difference, check, err);
    EACH_TABLE(session, carried) {
        const Outcome *outcome = &check->outcomes[carried->table->index];
        if (outcome->needs_copy)
            ARENA_PUSH(&verdict->arena, verdict->repairs, verdict->repair_count,
                       ((Request){carried->state->id, REQUEST_WHOLE_TABLE}));
        json_array_append_new(
            verdict->tables,
            json_pack("{ss sI sI sI sI sI sI si so}", "name", carried->table->label, "source_rows",
                      (json_int_t)outcome->row_counts[SIDE_SOURCE], "destination_rows",
                      (json_int_t)outcome->row_counts[SIDE_DESTINATION], "missing",
                      (json_int_t)outcome->missing, "extra", (json_int_t)outcome->extra,
                      "differing", (json_int_t)outcome->differing, "unsettled",
                      (json_int_t)outcome->unsettled, "repaired", 0, "keys", outcome->keys));
    }
    return compared;
}

static bool check_ready(Session *session, bool is_running, Error *err) {
    if (session->sink_driver->scan == NULL) {
        error_set(err, ERR_CONFIG, "this destination cannot be read back");
        return error_hint(err, "Only a destination that holds tables can be verified.");
    }
    EACH_TABLE(session, carried) {
        bool is_settled = carried->state->phase == PHASE_LIVE && !carried->has_new_shape;
        if (is_running && (!is_settled || carried->target->reshape != NULL))
            return error_set(err, ERR_OUTDATED, "%s is being copied or altered",
                             carried->table->label);
        if (carried->target->reshape != NULL) {
            error_set(err, ERR_CONFIG, "%s differs from its destination: %s", carried->table->label,
                      carried->target->reshape->what);
            return error_hint(err, "Run the pipeline, which follows that, and verify again.");
        }
    }
    return true;
}

/* What the log does not show would pass for a difference. */
static bool check_undisturbed(Session *session, Store *store, Error *err) {
    PipelineState now;
    if (!session_watch_catalog(session, err) ||
        !state_load(store, &session->arena, session->owner.pipeline, &now, err))
        return false;
    EACH_TABLE(session, carried)
        if (carried->state->id < now.table_count &&
            now.tables[carried->state->id].generation != carried->state->generation)
            return error_set(err, ERR_OUTDATED, "%s is being copied", carried->table->label);
    return true;
}

static bool verify(Check *check, const Trial *trial, bool is_running, Error *err) {
    Session *session = &check->session;
    if (!session_examine(session, trial->store, err) || !check_ready(session, is_running, err))
        return false;
    check->outcomes = ARENA_NEW(&session->arena, Outcome, session->survey.table_count);
    check->tally = tally_open(err);
    if (check->tally == NULL)
        return false;
    if (gather(check, is_running, trial->stop, err))
        return judge(check, err) &&
               (check->verdict->is_equal || check_undisturbed(session, trial->store, err));
    if (err->code == ERR_SCHEMA)
        err->code = ERR_OUTDATED;
    return false;
}

bool verify_pipeline(const Trial *trial, bool is_running, Verdict *verdict, Error *err) {
    *verdict = (Verdict){.tables = json_array()};
    Job job = {.plan = trial->plan, .once = true};
    Check check = {.verdict = verdict};
    check.session = (Session){
        .job = &job,
        .owner = {trial->plan->name, trial->uid, .stop = &check.abort, .is_settled = true},
        .abort = &check.abort,
        .failure.code = ERR_STOPPED};
    event_init(&check.abort);
    session_init(&check.session);
    bool verified = verify(&check, trial, is_running, err);
    tally_close(check.tally);
    session_close(&check.session);
    event_destroy(&check.abort);
    return verified;
}

void verdict_free(Verdict *verdict) {
    json_decref(verdict->tables);
    arena_free(&verdict->arena);
}
