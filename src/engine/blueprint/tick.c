/* A schedule's pass. Its mark moves in one transaction with the requests for its readers, which
 * stay until they are served. So a restart neither repeats a run nor forgets one. */
#include <inttypes.h>

#include "base/text.h"
#include "engine/blueprint/pass.h"
#include "source/schedule/schedule.h"

enum { ON_TIME_MS = 500 }; /* so little late, it keeps its rhythm */

bool tick_schedule(Pass *pass, Error *err) {
    const Track *track = pass->track;
    const Config *config = &track->head->config;
    const Cursor *cursor = &pass->errand.cursor;
    Rows clock;
    pass->has_reached_goal = true;
    if (pass->job->once && pass->memory->has_ticked)
        return true;
    if (!db_query(pass->home, &pass->arena,
                  arena_printf(&pass->arena, "SELECT %s", track->store->now_ms), NO_PARAMS, &clock,
                  err))
        return false;
    const char *version = arena_printf(&pass->arena, "{\"version\":%d}", pass->job->version);
    int64_t now_ms = rows_int(&clock, 0, 0), mark_ms;
    /* A mark in the future is from a clock that has been put back. */
    bool has_mark = text_equal(cursor->detail, version) &&
                    text_to_int(slice_of(cursor->text), &mark_ms) && mark_ms >= 0 &&
                    mark_ms <= now_ms;
    int64_t due_ms = has_mark ? schedule_next_ms(config, mark_ms) : now_ms;
    if (due_ms <= now_ms) {
        mark_ms = now_ms - due_ms < ON_TIME_MS ? due_ms : now_ms;
        Cursor next =
            cursor_make(++pass->epoch, arena_printf(&pass->arena, "%" PRId64, mark_ms), version);
        if (!pass_begin(pass, err) ||
            !tracks_request_reads(track->store, track->plan, pass->home, err) ||
            !pass_commit_part(pass, &next, err))
            return false;
        pass->has_moved = true;
        due_ms = schedule_next_ms(config, mark_ms);
    }
    pass->memory->has_ticked = true;
    pass->wait_ms = due_ms - now_ms;
    return true;
}
