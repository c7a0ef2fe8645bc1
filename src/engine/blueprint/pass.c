#include "engine/blueprint/pass.h"

#include "base/fault.h"
#include "base/json.h"
#include "base/text.h"
#include "plan/meter.h"
#include "store/memos.h"

enum { MAX_TRIES = 8 };

bool pass_start_over(Error *err) {
    return error_set(err, ERR_OUTDATED, "its tables keep changing");
}

bool pass_begin(Pass *pass, Error *err) {
    pass->trail = 0;
    return links_begin(pass->links, pass->writer, pass->lock_sql, err);
}

/* A request for a copy stays if the formulas have changed since it was read. */
static bool record(Pass *pass, const Cursor *next, bool serves, Error *err) {
    const Errand *errand = &pass->errand;
    Formulas *formulas;
    uint64_t hash = pass->formulas_hash;
    bool must_match = serves && errand->is_asked_for && track_role(pass->track) == ROLE_TRIGGER;
    return cursors_move(pass->home, &errand->subscription, next, err) &&
           (!must_match || graph_load_formulas(pass->home, &pass->arena, pass->track->plan,
                                               &formulas, &hash, err)) &&
           (!serves || hash != pass->formulas_hash ||
            requests_remove(pass->home, pass->track->plan->name, errand->requests,
                            errand->is_asked_for ? 1 : errand->request_count, errand->last_letter,
                            err));
}

bool pass_record(Pass *pass, const Cursor *next, bool serves, Error *err) {
    return db_begin(pass->home, err) && lease_pin(pass->job->lease, pass->home, err) &&
           record(pass, next, serves, err) && db_commit(pass->home, err);
}

static bool commit(Pass *pass, const Cursor *next, bool serves, Error *err) {
    const Job *job = pass->job;
    if (!deliver_set_trail(pass, 0, err) || !lease_pin(job->lease, pass->home, err) ||
        !(track_is_local(pass->track)
              ? next == NULL || record(pass, next, serves, err)
              : remote_move_cursor(pass->writer, pass->track, job->uid, job->lease->token,
                                   &pass->errand.subscription.cursor, next, err)))
        return false;
    bool committed = links_commit(pass->links, pass->writer, err);
    if (committed)
        meter_add(job->plan, pass->metered_rows, pass->metered_bytes);
    pass->metered_rows = pass->metered_bytes = 0;
    pass->commit_was_refused =
        !committed && err->code == ERR_DATA && pass->writer->kind == DB_POSTGRES;
    return committed;
}

bool pass_commit_part(Pass *pass, const Cursor *next, Error *err) {
    return commit(pass, next, false, err);
}

bool pass_commit(Pass *pass, const Cursor *next, bool serves, Error *err) {
    fault_point("before_commit");
    if (!commit(pass, next, serves, err))
        return false;
    fault_point("after_commit");
    pass->has_moved = true;
    pass->has_copied = atomic_load(&pass->memory->is_copying);
    atomic_fetch_add(&pass->memory->changes, pass->change_count);
    atomic_fetch_add(&pass->memory->refused, pass->refused_count);
    return track_is_local(pass->track) || pass_record(pass, next, serves, err);
}

const char *pass_policy(const Pass *pass) {
    return config_text(&pass->track->plan->settings, "error_policy");
}

bool pass_set_aside(Pass *pass, const char *policy, Letter *letter, Error *err) {
    bool skips = text_equal(policy, "skip");
    if (pass->refused_count++ == 0 && atomic_load(&pass->memory->refused) == 0) {
        findings_add(&pass->events, FINDING_WARNING, "%s rows of %s, first for: %s",
                     skips ? "skipping" : "setting aside", letter->table, letter->reason);
        findings_hint(&pass->events, "%s",
                      skips ? ""
                            : "tailrace dead-letters lists them, and with --replay delivers them.");
    }
    letter->table_id = pass->track->id;
    return skips || letters_put(pass->home, pass->track->plan->name, letter, err);
}

/* A frozen predecessor may hold locks on the rows that we are about to write. Our other tracks
 * may be at work already. */
static bool take_over(Pass *pass, Error *err) {
    const Job *job = pass->job;
    Db *ends[] = {pass->home, pass->reader, pass->writer};
    if (!lease_pin(job->lease, pass->home, err))
        return false;
    for (size_t i = 0; track_role(pass->track) != ROLE_HOOK && i < COUNT_OF(ends); i++)
        if (ends[i]->kind == DB_POSTGRES &&
            !pg_evict_owner(&ends[i]->pg, job->uid, job->lease->token, err))
            return false;
    pass->memory->has_taken_over =
        track_is_local(pass->track) ||
        remote_take_over(pass->writer, pass->track, job->uid, job->lease->token, err);
    return pass->memory->has_taken_over;
}

static bool connect_ends(Pass *pass, Error *err) {
    const Track *track = pass->track;
    if (links_are_worn(pass->links)) {
        pass->forget_flows(pass->context);
        links_close(pass->links);
    }
    pass->home = links_get(pass->links, &track->store->address, LINK_WRITER, err);
    pass->reader = pass->home && node_is_start(track->head)
                       ? track_reader_of(track->store, track->head, pass->links, err)
                       : pass->home;
    pass->writer = pass->reader ? links_get(pass->links, track->to, LINK_WRITER, err) : NULL;
    pass->books = (Books){pass->writer, track_is_local(track), track->plan->name,
                          track_writer_name(&pass->arena, track->store, track->plan->name),
                          memos_start_censuses(&pass->arena)};
    return pass->writer != NULL && (pass->memory->has_taken_over || take_over(pass, err));
}

static bool read_errand(Pass *pass, Error *err) {
    const Track *track = pass->track;
    Errand *errand = &pass->errand;
    Formulas *formulas;
    *errand = (Errand){.subscription.key = track->key};
    if (!cursors_load(pass->home, &pass->arena, &errand->subscription, err) ||
        (errand->subscription.has_requests &&
         !requests_of_table(pass->home, &pass->arena, track->plan->name, track->id,
                            &errand->requests, &errand->request_count, &errand->last_letter,
                            err)) ||
        (track_role(track) == ROLE_TRIGGER &&
         !graph_load_formulas(pass->home, &pass->arena, track->plan, &formulas,
                              &pass->formulas_hash, err)))
        return false;
    errand->is_asked_for =
        errand->request_count > 0 && text_equal(errand->requests[0].key, REQUEST_WHOLE_TABLE);
    errand->cursor = errand->subscription.cursor;
    return track_is_local(track) || remote_load_cursor(pass->writer, &pass->arena, track,
                                                       pass->job->uid, &errand->cursor, err);
}

static bool run_try(Pass *pass, Error *err) {
    Role role = track_role(pass->track);
    pass->keeps_flow = pass->has_started = false;
    pass->change_count = pass->refused_count = 0;
    pass->metered_rows = pass->metered_bytes = 0;
    if (!connect_ends(pass, err) || !read_errand(pass, err))
        return false;
    pass->epoch = pass->errand.cursor.epoch;
    if (role != ROLE_TRIGGER && !pass->errand.subscription.exists)
        return track_register(pass->track, pass->home, &(Feed){0}, pass->job->version, true, err) &&
               pass_start_over(err);
    return (role == ROLE_TRIGGER    ? follow_feed
            : role == ROLE_READER   ? load_rows
            : role == ROLE_SCHEDULE ? tick_schedule
                                    : courier_send)(pass, err);
}

/* They hold whatever becomes of the rows that taught them. */
static void keep_lessons(Pass *pass, Error *err) {
    Error worse;
    if (err->code == ERR_SCHEMA && pass->flow->graph.count > 0 &&
        !(lease_pin(pass->job->lease, pass->home, &worse) &&
          cursors_put_lessons(pass->home, pass->track->key,
                              json_finish(&pass->arena, graph_lessons(&pass->flow->graph)),
                              &worse)))
        *err = worse;
}

/* Readies another try, if that is worth it. */
static bool may_do_better(Pass *pass, const Error *err) {
    if (err->code == ERR_DIVERGED)
        pass->why_lost = arena_strdup(&pass->arena, err->message);
    if (err->code == ERR_CONFIG && !pass->is_waiting && !track_is_local(pass->track))
        pass->memory->has_taken_over = false; /* its books may be gone */
    if (pass->commit_was_refused && !pass->checks_at_once) {
        pass->checks_at_once = pass->memory->is_careful = true;
        return true;
    }
    if (err->code != ERR_DATA || pass->memory->is_careful)
        return err->code == ERR_DIVERGED || err->code == ERR_OUTDATED || err->code == ERR_SCHEMA;
    pass->memory->is_careful = true;
    return true;
}

/* Once for each spell of failures. */
static void cue_error(Pass *pass, const Error *err) {
    Error worse;
    if ((err->code != ERR_DATA && err->code != ERR_CONFIG) || pass->is_waiting ||
        pass->memory->has_cued_error || pass->writer == NULL || !cues_exist(pass))
        return;
    pass->memory->has_cued_error = true;
    if (!pass_begin(pass, &worse) || !cues_fire(pass, CUE_ERROR, &worse) ||
        !pass_commit_part(pass, NULL, &worse))
        findings_add(&pass->standing, FINDING_WARNING, "onError: %s", worse.message);
    links_roll_back(pass->links);
}

bool pass_run(Pass *pass, Error *err) {
    pass->standing.arena = pass->events.arena = &pass->arena;
    pass->lock_sql =
        arena_printf(&pass->arena, "SELECT pg_advisory_xact_lock_shared(%s)",
                     pg_owner_lock(&pass->arena, pass->job->uid, pass->job->lease->token));
    for (int tries = 1;; tries++) {
        bool succeeded = run_try(pass, err);
        links_roll_back(pass->links);
        atomic_store(&pass->memory->is_copying, false);
        if (succeeded) {
            pass->memory->is_careful = pass->memory->has_cued_error = false;
            atomic_store(&pass->memory->epoch, pass->epoch);
            follow_trim(pass);
            return true;
        }
        keep_lessons(pass, err);
        if (!pass->keeps_flow)
            flow_clear(pass->flow);
        if (!may_do_better(pass, err)) {
            cue_error(pass, err);
            return false;
        }
        if (tries == MAX_TRIES) {
            err->code = ERR_TRANSIENT;
            return false;
        }
    }
}
