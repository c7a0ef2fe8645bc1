/* Looks at the source's catalog for what the log does not tell. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "engine/session.h"

static bool note_origin(Session *session, Carried *carried, const char *origin, Drift drift,
                        Error *err) {
    /* The ranges of a copy go with the old storage, and a restart has to see that. */
    if (!session->is_attached || (drift == DRIFT_STORAGE && carried->state->phase != PHASE_LIVE))
        return true;
    const Lease *lease = session->job->lease;
    if (carried->origin != carried->table->origin)
        free((char *)carried->origin);
    carried->state->origin = carried->origin = memory_strdup(origin);
    return carried->state->phase == PHASE_PENDING ||
           (destinations_yield_store(session, err) && lease_begin(lease, err) &&
            store_end(lease->store, state_put_origin(lease, carried->state, err), err));
}

static bool compare_survey(Session *session, Arena *arena, const Survey *now, Error *err) {
    bool all_live = true;
    const Table **tables = ARENA_NEW(arena, const Table *, session->survey.table_count);
    for (size_t i = 0, next = 0; i < session->survey.table_count; i++) {
        while (next < now->table_count &&
               !text_equal(now->tables[next].id, session->survey.tables[i].id))
            next++;
        if (next == now->table_count)
            return error_set(err, ERR_OUTDATED, "the table %s is gone",
                             session->survey.tables[i].label);
        tables[i] = &now->tables[next];
    }
    EACH_TABLE(session, carried) {
        const Table *table = tables[carried->surveyed->index];
        all_live &= carried->state->phase == PHASE_LIVE;
        Drift drift;
        const char *what;
        if (!of_source(session->source_driver->compare(session->source, arena, carried->origin,
                                                       table, &drift, &what, err),
                       err))
            return false;
        if (drift > (carried->state->phase == PHASE_PENDING ? DRIFT_RECORD : DRIFT_STORAGE))
            return error_set(err, ERR_OUTDATED, "the table %s has changed: %s",
                             carried->table->label, what);
        if (drift != DRIFT_NONE && !note_origin(session, carried, table->origin, drift, err))
            return false;
    }
    /* A new table waits for the copy under way, which a restart would set back. */
    return !all_live || now->table_count == session->survey.table_count ||
           error_set(err, ERR_OUTDATED, "the source has a new table");
}

bool session_watch_catalog(Session *session, Error *err) {
    Arena arena = {0};
    Findings findings = {.arena = &arena};
    Survey now;
    bool same =
        of_source(session->source_driver->survey(session->source, &now, &findings, err), err) &&
        compare_survey(session, &arena, &now, err) &&
        (!findings_have_problem(&findings) ||
         error_set(err, ERR_OUTDATED, "the source's set-up has changed"));
    /* Such as a new table that has to be skipped. */
    for (size_t i = 0; same && i < findings.count; i++)
        if (findings.items[i].severity == FINDING_WARNING)
            session_warn(session, findings.items[i].message, findings.items[i].hint);
    arena_free(&arena);
    return same;
}
