/* Both ends are read at the same time, and with no common snapshot. Meanwhile a bystander's stream
 * notes every key that changes, so that a difference in any other key is a real one. */
#include "engine/gather.h"

#include "base/clock.h"
#include "base/thread.h"
#include "data/keys.h"
#include "engine/digest.h"

enum {
    TICK_MS = 20,
    TRANSACTIONS_PER_ACKNOWLEDGEMENT = 512,
    CATCH_UP_PATIENCE_MS = 60000,
    CHANGES_BYTES = 1 << 20
};

typedef struct {
    const Carried *carried;
    const char *spec;
} Piece;

typedef struct {
    Session *session;
    Tally *tally;
    Sighting *sightings;
    Piece *pieces;
    size_t piece_count;
    atomic_size_t next_piece, busy_count;
    Stream *stream;
    Position start;
    atomic_uint_fast64_t watched, end; /* how far the stream has got, and is to go; 0 until known */
    atomic_bool has_backlog;           /* changes from before the start may be undelivered */
} Gathering;

typedef struct {
    Gathering *gathering;
    Thread thread;
    Digest digest;
    bool (*work)(void *helper, Error *err);
    const Carried *carried; /* whose rows it is noting */
    Router **routers;       /* by Table.index; each is opened on first use */
} Helper;

bool gather_can_compare(const Session *session, const Carried *carried) {
    const Route *route = carried->route;
    return carried->destination->driver->scan != NULL && !session->job->leg->is_of_events &&
           (route == NULL || (!route->appends && route->ending != ENDING_EVENTS &&
                              (!route->has_origin || route->origin.count > 0)));
}

static void run_helper(void *argument) {
    Helper *helper = argument;
    Error err;
    if (!helper->work(helper, &err))
        session_fail(helper->gathering->session, &err);
    digest_free(&helper->digest);
    for (size_t i = 0; i < helper->gathering->session->table_count; i++)
        router_close(helper->routers[i]);
    atomic_fetch_sub(&helper->gathering->busy_count, 1);
    event_set(&helper->gathering->session->wake);
}

static Helper *start_helper(Gathering *gathering, bool (*work)(void *, Error *)) {
    Helper *helper = ARENA_NEW(&gathering->session->arena, Helper, 1);
    *helper = (Helper){gathering, .digest.clerk = tally_clerk(gathering->tally), .work = work,
                       .routers = ARENA_NEW(&gathering->session->arena, Router *,
                                            gathering->session->table_count)};
    atomic_fetch_add(&gathering->busy_count, 1);
    thread_start(&helper->thread, "verify", run_helper, helper);
    return helper;
}

static void turn_to(Helper *helper, const Carried *carried) {
    helper->carried = carried;
    helper->digest.first_table = carried->table->index - carried->target->table->index;
}

/* Gives rows of the source as the destination would give them back. */
static bool convert(Helper *helper, Batch **batch, bool are_changes, Error *err) {
    const Carried *carried = helper->carried;
    const Destination *to = carried->destination;
    Router **router = &helper->routers[carried->table->index];
    (*batch)->table = carried->table;
    Batch *keys = are_changes && carried->route != NULL && !carried->route->is_trivial
                      ? outflow_keys(carried->route, *batch)
                      : NULL;
    if (keys == NULL && carried->route != NULL && *router == NULL) {
        Routing routing = refusal_routing(helper->gathering->session);
        *router = router_open(carried->route, &routing);
    }
    if (keys != NULL)
        *batch = keys;
    else if (carried->route != NULL && !router_run(*router, *batch, batch, NULL, err))
        return false;
    if (to->driver->approximate != NULL)
        to->driver->approximate(to->sink, *batch);
    return true;
}

static bool note_rows(Helper *helper, const Batch *batch, Side side, Error *err) {
    atomic_fetch_add(&helper->gathering->sightings[helper->carried->table->index].row_counts[side],
                     batch->row_count);
    return event_check_stop(helper->gathering->session->abort, err) &&
           (batch->row_count == 0 || digest_rows(&helper->digest, batch, side, err));
}

static bool read_piece(Helper *helper, Copier *copier, Arena *arena, const Piece *piece,
                       Error *err) {
    const Session *session = helper->gathering->session;
    const Carried *carried = piece->carried;
    turn_to(helper, carried);
    if (!session->source_driver->copier_start(copier, carried->surveyed, piece->spec, err)) {
        atomic_store(&helper->gathering->sightings[carried->table->index].was_missed, true);
        return err->code == ERR_OUTDATED;
    }
    for (bool done = false; !done;) {
        Batch *batch = batch_for_bulk(arena, carried->surveyed, BATCH_BULK_ROWS);
        if (!session->source_driver->copier_read(copier, batch, 0, &done, err) ||
            !convert(helper, &batch, false, err) || !note_rows(helper, batch, SIDE_SOURCE, err))
            return false;
    }
    return true;
}

static bool read_source(void *context, Error *err) {
    Gathering *gathering = ((Helper *)context)->gathering;
    const SourceDriver *driver = gathering->session->source_driver;
    Copier *copier = driver->copier_open(gathering->session->source, err);
    Arena arena = {0};
    bool going = copier != NULL;
    for (size_t i;
         going && (i = atomic_fetch_add(&gathering->next_piece, 1)) < gathering->piece_count;)
        going = read_piece(context, copier, &arena, &gathering->pieces[i], err);
    if (copier != NULL)
        driver->copier_close(copier);
    arena_free(&arena);
    return of_source(going, err);
}

static bool note_destination_rows(void *context, Batch *batch, Error *err) {
    return note_rows(context, batch, SIDE_DESTINATION, err);
}

static bool read_destination(void *context, Error *err) {
    Session *session = ((Helper *)context)->gathering->session;
    EACH_TABLE(session, carried) {
        const Destination *to = carried->destination;
        turn_to(context, carried);
        if (carried->target->exists && gather_can_compare(session, carried) &&
            !to->driver->scan(to->sink, carried->target, note_destination_rows, context, err))
            return error_wrap(err, "reading the destination's %s", carried->target->name);
    }
    return true;
}

/* They are all of one transaction. */
static bool note_changes(Helper *helper, Changes *read, Error *err) {
    Gathering *gathering = helper->gathering;
    const Session *session = gathering->session;
    Changes fanned = {0}, *changes = session_fan_out(session, read, &fanned);
    bool going = true;
    for (size_t i = 0; going && i < changes->batch_count; i++) {
        Batch *batch = changes->batches[i];
        turn_to(helper, &session->tables[batch->table->index]);
        if (version_commit(batch->versions[0]) < gathering->start) {
            atomic_store(&gathering->has_backlog, true);
            continue;
        }
        if (memchr(batch->ops, OP_TRUNCATE, batch->row_count) != NULL)
            atomic_store(&gathering->sightings[batch->table->index].was_truncated, true);
        keys_fill_gaps(&changes->arena, batch);
        going = !gather_can_compare(session, helper->carried) ||
                (convert(helper, &batch, true, err) && digest_changes(&helper->digest, batch, err));
    }
    changes_free(&fanned);
    changes_reset(read, session->survey.table_count);
    return going;
}

static bool watch_changes(void *context, Error *err) {
    Gathering *gathering = ((Helper *)context)->gathering;
    const SourceDriver *driver = gathering->session->source_driver;
    Changes changes = {0};
    StreamPlace place = {0};
    changes_reset(&changes, gathering->session->survey.table_count);
    bool going = true;
    for (unsigned count = 0;
         going && (atomic_load(&gathering->end) == 0 ||
                   atomic_load(&gathering->watched) < atomic_load(&gathering->end));) {
        StreamEvent event = STREAM_MORE;
        going = driver->stream_next(gathering->stream, &changes, &place, &event, err);
        if (event == STREAM_MORE && changes.arena.used_bytes < CHANGES_BYTES)
            continue;
        going = going && event_check_stop(gathering->session->abort, err) &&
                note_changes(context, &changes, err) &&
                ((event == STREAM_BOUNDARY && ++count % TRANSACTIONS_PER_ACKNOWLEDGEMENT != 0) ||
                 driver->stream_acknowledge == NULL ||
                 driver->stream_acknowledge(gathering->stream, place.position, err));
        atomic_store(&gathering->watched, place.position);
        if (going && event == STREAM_DRY)
            going = driver->stream_wait(gathering->stream, NULL, TICK_MS, err);
    }
    changes_free(&changes);
    return of_source(going, err);
}

static bool start_stream(Gathering *gathering, bool is_running, Error *err) {
    Session *session = gathering->session;
    const SourceDriver *driver = session->source_driver;
    Retention retention = {.exists = session->state.checkpoint.position != 0};
    StreamPlace from = {0};
    if (session->owner.has_no_tail)
        return true;
    if (driver->retention != NULL && !driver->retention(session->source, &retention, err))
        return false;
    if (!retention.exists || retention.is_lost)
        return !is_running || error_set(err, ERR_OUTDATED, "the pipeline has no slot");
    if (!driver->fork_log(session->source, &from.position, err) ||
        !driver->head(session->source, &gathering->start, err))
        return false;
    /* With nothing to deliver it, the backlog is a difference like any other. */
    if (!is_running)
        from.position = gathering->start;
    StreamTable *tables = session_stream_tables(session, from.position);
    for (size_t i = 0; !is_running && i < session->survey.table_count; i++)
        tables[i].from = gathering->start;
    gathering->stream =
        driver->stream_open(session->source, tables, session->survey.table_count, &from, err);
    return gathering->stream != NULL;
}

static bool wait_a_moment(Gathering *gathering, const Event *stop, Error *err) {
    event_wait(&gathering->session->wake, stop, TICK_MS / 4);
    event_clear(&gathering->session->wake);
    return event_check_stop(stop, err) && event_check_stop(gathering->session->abort, err);
}

static bool await_backlog(Gathering *gathering, const Event *stop, Error *err) {
    Session *session = gathering->session;
    while (atomic_load(&gathering->watched) < gathering->start &&
           !atomic_load(&gathering->has_backlog))
        if (!wait_a_moment(gathering, stop, err))
            return false;
    Position delivered = 0;
    int64_t patience_ms = CATCH_UP_PATIENCE_MS;
    EACH_DESTINATION(session, to)
        patience_ms += destination_interval_ms(to);
    for (int64_t moved_ms = clock_monotonic_ms(); atomic_load(&gathering->has_backlog);) {
        Position before = delivered;
        if (!state_load_position(session->job->store, session->job->plan->name,
                                 session->job->number, &delivered, err))
            return false;
        if (delivered >= gathering->start)
            return true;
        moved_ms = delivered != before ? clock_monotonic_ms() : moved_ms;
        if (clock_monotonic_ms() - moved_ms > patience_ms) {
            error_set(err, ERR_CONFIG,
                      "the pipeline is behind, and has not moved for over a minute");
            return error_hint(err, "See tailrace status.");
        }
        event_wait(stop, gathering->session->abort, 5 * TICK_MS);
        if (!wait_a_moment(gathering, stop, err))
            return false;
    }
    return true;
}

static bool plan_pieces(Gathering *gathering, size_t reader_count, Error *err) {
    Session *session = gathering->session;
    EACH_TABLE(session, carried) {
        const char **specs;
        size_t count = 0;
        if (gather_can_compare(session, carried) &&
            !of_source(session->source_driver->plan_ranges(session->source, &session->arena,
                                                           carried->surveyed, reader_count, &specs,
                                                           &count, err),
                       err))
            return false;
        for (size_t i = 0; i < count; i++)
            ARENA_PUSH(&session->arena, gathering->pieces, gathering->piece_count,
                       ((Piece){carried, specs[i]}));
    }
    return true;
}

static bool await_helpers(Gathering *gathering, size_t left_count, const Event *stop, Error *err) {
    while (atomic_load(&gathering->busy_count) > left_count)
        if (!wait_a_moment(gathering, stop, err))
            return false;
    return event_check_stop(gathering->session->abort, err);
}

static bool read_both(Gathering *gathering, bool is_running, const Event *stop, Helper **helpers,
                      Error *err) {
    Session *session = gathering->session;
    size_t reader_count = (size_t)config_int(&session->job->plan->settings, "copy_workers");
    if (!of_source(start_stream(gathering, is_running, err), err))
        return false;
    if (gathering->stream != NULL)
        *helpers++ = start_helper(gathering, watch_changes);
    if ((is_running && gathering->stream != NULL && !await_backlog(gathering, stop, err)) ||
        !plan_pieces(gathering, reader_count, err))
        return false;
    *helpers++ = start_helper(gathering, read_destination);
    for (size_t i = 0; i < reader_count && i < gathering->piece_count; i++)
        *helpers++ = start_helper(gathering, read_source);
    Position end = 0;
    if (!await_helpers(gathering, gathering->stream != NULL, stop, err) ||
        !of_source(gathering->stream == NULL ||
                       session->source_driver->head(session->source, &end, err),
                   err))
        return false;
    atomic_store(&gathering->end, end);
    return await_helpers(gathering, 0, stop, err);
}

bool gather_rows(Session *session, Tally *tally, Sighting *sightings, bool is_running,
                 const Event *stop, Error *err) {
    Gathering *gathering = &(Gathering){.session = session, .tally = tally, .sightings = sightings};
    size_t most = (size_t)config_int(&session->job->plan->settings, "copy_workers") + 2;
    Helper **helpers = ARENA_NEW(&session->arena, Helper *, most);
    bool read = read_both(gathering, is_running, stop, helpers, err);
    if (!read)
        session_fail(session, err);
    for (size_t i = 0; i < most && helpers[i] != NULL; i++)
        thread_join(&helpers[i]->thread);
    if (gathering->stream != NULL)
        session->source_driver->stream_close(gathering->stream, 0);
    if (!read)
        *err = session->failure;
    return read;
}
