/* Finding what is wrong in a destination, and having the pipeline's owner put it right. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/blueprint/track.h"
#include "engine/stint.h"
#include "engine/verify.h"
#include "store/audit.h"
#include "store/letters.h"
#include "store/state.h"

enum { POLL_MS = 100, RETRY_MS = 500, PATIENCE_MS = 60000 };

static bool is_meant(Arena *arena, const TableState *table, const char *name) {
    return table->phase != PHASE_REMOVED &&
           (name == NULL ||
            text_equal(name, arena_printf(arena, "%s.%s", table->schema, table->name)));
}

static size_t request_tables(Arena *arena, const PipelineState *state, const char *name,
                             Request *requests) {
    size_t count = 0;
    for (size_t i = 0; i < state->table_count; i++)
        if (is_meant(arena, &state->tables[i], name))
            requests[count++] = (Request){state->tables[i].id, REQUEST_WHOLE_TABLE};
    return count;
}

static bool recopy_blueprint(Store *store, Arena *arena, const Pipeline *pipeline,
                             const char *table, size_t *count, Error *err) {
    Definition definition;
    size_t track_count = 0;
    bool loaded = control_load(store, pipeline, &definition, err);
    const Track *tracks = loaded ? tracks_of(arena, store, &definition.plan, &track_count) : NULL;
    Request *requests = ARENA_NEW(arena, Request, track_count);
    for (size_t i = 0; i < track_count; i++)
        if (node_is_start(tracks[i].head) &&
            (table == NULL || text_equal(table, track_label(&tracks[i]))))
            requests[(*count)++] = (Request){tracks[i].id, REQUEST_WHOLE_TABLE};
    definition_free(&definition);
    return loaded && requests_add(store, pipeline->name, requests, *count, err);
}

/* Of a name without a schema: the only one that has such a table, or else PostgreSQL's default. */
static const char *implied_schema(const PipelineState *state, const char *name) {
    const char *schema = NULL;
    for (size_t i = 0; i < state->table_count; i++)
        if (state->tables[i].phase != PHASE_REMOVED && text_equal(state->tables[i].name, name))
            schema = schema == NULL || text_equal(schema, state->tables[i].schema)
                         ? state->tables[i].schema
                         : "public";
    return schema != NULL ? schema : "public";
}

static bool recopy_mirror(Store *store, Arena *arena, const char *name, const char *table,
                          size_t *count, Error *err) {
    PipelineState state;
    if (!state_list_tables(store, arena, name, &state.tables, &state.table_count, err))
        return false;
    Request *requests = ARENA_NEW(arena, Request, state.table_count);
    *count = request_tables(arena, &state, table, requests);
    if (*count == 0 && table != NULL)
        *count = request_tables(arena, &state,
                                arena_printf(arena, "%s.%s", implied_schema(&state, table), table),
                                requests);
    return requests_add(store, name, requests, *count, err);
}

/* The rows of a nest or a join go by its id. */
static bool recopy_step(Store *store, Arena *arena, const Pipeline *pipeline, const char *id,
                        size_t *count, Error *err) {
    Definition definition;
    Stint *stints;
    size_t stint_count = 0;
    bool going =
        control_load(store, pipeline, &definition, err) &&
        stints_list(arena, &definition.plan, pipeline->uid, store, &stints, &stint_count, err);
    for (size_t i = 0; going && i < stint_count; i++) {
        if (node_is_output(stints[i].leg->head) || !text_equal(stints[i].leg->head->id, id))
            continue;
        going = leg_request_copies(store, arena, pipeline->name, stints[i].number, err);
        ++*count;
    }
    definition_free(&definition);
    return going;
}

static bool recopy(Store *store, Arena *arena, const char *name, const char *table, Error *err) {
    Pipeline pipeline;
    size_t count = 0;
    if (!registry_get(store, arena, name, &pipeline, err) ||
        !(pipeline.kind == KIND_BLUEPRINT
              ? recopy_blueprint(store, arena, &pipeline, table, &count, err)
              : recopy_mirror(store, arena, name, table, &count, err)))
        return false;
    if (count == 0 && table != NULL && pipeline.kind == KIND_WORKSPACE &&
        !recopy_step(store, arena, &pipeline, table, &count, err))
        return false;
    if (count > 0 || table == NULL)
        return audit_add(store, "pipeline.recopy", name, table ? table : "", err);
    error_set(err, ERR_CONFIG, "pipeline %s carries no table %s", name, table);
    return error_hint(err, "Write it as tailrace status %s does.", name);
}

bool control_recopy(Store *store, const char *name, const char *table, Error *err) {
    Arena arena = {0};
    bool requested = recopy(store, &arena, name, table, err);
    arena_free(&arena);
    return requested;
}

/* What is done to one pipeline. */
typedef struct {
    Store *store;
    const char *name;
    const Event *stop;
    Arena arena; /* of the last look */
    Pipeline pipeline;
    bool is_running, is_copying, is_stuck;
    Definition definition;
} Mending;

static bool look(Mending *mending, Error *err) {
    arena_reset(&mending->arena);
    if (!event_check_stop(mending->stop, err) ||
        !registry_get(mending->store, &mending->arena, mending->name, &mending->pipeline, err))
        return false;
    json_t *status = control_status(&mending->pipeline);
    mending->is_stuck = text_equal(field_text(status, "state"), "retrying") ||
                        text_equal(field_text(status, "state"), "failed");
    mending->is_copying = text_equal(field_text(status, "state"), "copying");
    mending->is_running =
        control_is_owned(&mending->pipeline) && mending->pipeline.enabled && !mending->is_stuck;
    json_decref(status);
    return true;
}

static bool open_mending(Mending *mending, Error *err) {
    return look(mending, err) &&
           control_load(mending->store, &mending->pipeline, &mending->definition, err);
}

static void close_mending(Mending *mending) {
    definition_free(&mending->definition);
    arena_free(&mending->arena);
}

static bool is_served(Mending *mending, bool *served, Error *err) {
    Request *requests;
    size_t count;
    PipelineState state;
    if (!requests_list(mending->store, &mending->arena, mending->name, ALL_LEGS, 1, &requests,
                       &count, err) ||
        !state_list_tables(mending->store, &mending->arena, mending->name, &state.tables,
                           &state.table_count, err))
        return false;
    *served = count == 0;
    for (size_t i = 0; i < state.table_count; i++)
        *served &= state.tables[i].phase == PHASE_LIVE || state.tables[i].phase == PHASE_REMOVED;
    return true;
}

static bool run_once(const Mending *mending, Error *err) {
    fault_point("before_mending_run");
    if (mending->pipeline.kind >= KIND_WORKSPACE)
        return control_serve(
            mending->store,
            &(ServeOptions){&mending->name, 1, true, LEASE_TTL_MS, 1, mending->stop}, err);
    /* To run a definition is to publish it, and the one that was compared may be old by now. */
    Definition latest;
    bool ran = control_load(mending->store, &mending->pipeline, &latest, err) &&
               control_run(mending->store, &latest,
                           &(RunOptions){.once = true, .stop = mending->stop}, err);
    definition_free(&latest);
    return ran;
}

/* Whether another process has the lease, which a daemon may have won since the last look. */
static bool is_taken(Mending *mending) {
    Error ignored;
    return look(mending, &ignored) && control_is_owned(&mending->pipeline);
}

/* If no process runs the pipeline, this one does, for as long as that takes. */
static bool await_requests(Mending *mending, Error *err) {
    for (int64_t well_ms = clock_monotonic_ms();; event_wait(mending->stop, NULL, POLL_MS)) {
        bool served;
        if (!look(mending, err) || !control_refuse_paused(&mending->pipeline, err) ||
            !is_served(mending, &served, err))
            return false;
        if (served)
            return true;
        if (!control_is_owned(&mending->pipeline)) {
            bool ran = run_once(mending, err);
            if (ran || !is_taken(mending))
                return ran;
        }
        well_ms = mending->is_stuck ? well_ms : clock_monotonic_ms();
        if (clock_monotonic_ms() - well_ms > PATIENCE_MS) {
            error_set(err, ERR_CONFIG,
                      "the pipeline keeps failing; it will deliver those rows when it recovers");
            return error_hint(err, "See tailrace status %s", mending->name);
        }
    }
}

static bool compare(Mending *mending, Verdict *verdict, Error *err) {
    int64_t deadline = clock_monotonic_ms() + PATIENCE_MS;
    if (mending->pipeline.kind == KIND_BLUEPRINT) {
        error_set(err, ERR_CONFIG, "%s is a blueprint, which cannot be verified", mending->name);
        return error_hint(err, "tailrace recopy makes its sinks equal to their sources.");
    }
    for (bool told = false;; told = true) {
        *verdict = (Verdict){0};
        if (!look(mending, err))
            return false;
        Trial trial = {&mending->definition.plan, mending->store, mending->pipeline.uid,
                       mending->stop};
        if (verify_pipeline(&trial, mending->is_running, verdict, err))
            return true;
        if (mending->is_copying)
            deadline = clock_monotonic_ms() + PATIENCE_MS;
        if (err->code != ERR_OUTDATED || clock_monotonic_ms() > deadline)
            return false;
        if (!told)
            log_info("waiting, since %s", err->message);
        verdict_free(verdict);
        event_wait(mending->stop, NULL, RETRY_MS);
    }
}

static int64_t difference_count(const json_t *table) {
    return field_int(table, "missing") + field_int(table, "extra") + field_int(table, "differing");
}

static void note_repairs(const json_t *before, json_t *after) {
    size_t i, j;
    json_t *was, *is;
    json_array_foreach(before, i, was) {
        json_array_foreach(after, j, is) {
            if (!text_equal(field_text(was, "name"), field_text(is, "name")) ||
                !text_equal(field_text(was, "to"), field_text(is, "to")) ||
                difference_count(was) <= difference_count(is))
                continue;
            json_object_set_new(is, "repaired",
                                json_integer(difference_count(was) - difference_count(is)));
            json_object_set(is, "keys_before_repair", json_object_get(was, "keys"));
        }
    }
}

json_t *control_verify(Store *store, const char *name, bool repair, const Event *stop, Error *err) {
    Mending mending = {.store = store, .name = name, .stop = stop};
    Verdict first = {0}, second = {0}, *last = &first;
    bool going = open_mending(&mending, err) && compare(&mending, &first, err);
    if (going && repair && !first.is_equal) {
        last = &second;
        going = control_refuse_paused(&mending.pipeline, err) &&
                audit_add(store, "pipeline.repair", name, "", err) &&
                requests_add(store, name, first.repairs, first.repair_count, err) &&
                await_requests(&mending, err) && compare(&mending, &second, err);
        note_repairs(first.tables, second.tables);
    }
    json_t *report = going ? json_pack("{ss sb sb sO sO}", "id", name, "equal", last->is_equal,
                                       "running", mending.is_running, "tables", last->tables,
                                       "not_carried", last->not_carried)
                           : NULL;
    verdict_free(&first);
    verdict_free(&second);
    close_mending(&mending);
    return report;
}

bool control_replay(Store *store, const char *name, const Event *stop, size_t *count,
                    size_t *left_count, Error *err) {
    Mending mending = {.store = store, .name = name, .stop = stop};
    bool replayed = open_mending(&mending, err) && control_refuse_paused(&mending.pipeline, err) &&
                    audit_add(store, "pipeline.replay", name, "", err) &&
                    letters_request_replay(store, name, count, err) &&
                    (*count == 0 || await_requests(&mending, err)) && look(&mending, err);
    *left_count = (size_t)mending.pipeline.dead_letter_count;
    close_mending(&mending);
    return replayed;
}
