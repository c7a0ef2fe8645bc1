/* Rows that a step or a destination refuses: finds them in their batch, and sets them aside. */
#include "base/json.h"
#include "base/text.h"
#include "data/row_json.h"
#include "engine/session.h"
#include "store/letters.h"

static const char *spell_remedy(const Session *session) {
    return session->job->plan->is_workspace ? "error_policy: dead_letter"
                                            : "--error-policy dead_letter";
}

/* All is stored before the destination commits, since the change may not come again. */
static bool set_aside(Session *session, Carried *carried, Letter *letter, const char *by,
                      Error *err) {
    const Lease *lease = session->job->lease;
    bool skips = session_setting_is(session, "error_policy", "skip");
    bool is_first = atomic_fetch_add(&carried->refused, 1) == 0;
    if (!atomic_exchange(&carried->told_of_refusal, true)) {
        Error warning;
        error_set(&warning, ERR_NONE, "%s rows of %s that %s, first for: %s",
                  skips ? "skipping" : "setting aside", carried->table->label, by, letter->reason);
        session_warn(session, warning.message,
                     skips ? ""
                           : "tailrace dead-letters lists them, and with --replay delivers them.");
    }
    letter->table_id = carried->state->id;
    return (skips || letters_add(lease, letter, err)) &&
           (!is_first || (lease_begin(lease, err) &&
                          store_end(lease->store, session_put_counts(session, carried, err), err)));
}

static bool fail(void *context, const Batch *batch, size_t row, const char *reason, Error *err) {
    (void)context;
    const char *key =
        json_finish(batch->arena, key_to_json(batch->table, batch_new_image(batch, row)));
    return error_set(err, ERR_DATA, "the row %.200s of %s was refused: %s", key,
                     batch->table->label, reason);
}

/* A replay asks the source for the row, so a letter has the key that it has there. */
static void key_by_source(Arena *arena, const Route *route, const Batch *batch, size_t row,
                          Letter *letter) {
    bool has_new = op_has_new_image(batch->ops[row]);
    json_t *key =
        route_input_key(route, has_new ? batch_new_image(batch, row) : batch_old_image(batch, row));
    json_t *old = letter->old_key[0] ? route_input_key(route, batch_old_image(batch, row)) : NULL;
    letter->is_keyed = key != NULL;
    letter->key = key ? json_finish(arena, key) : letter->key;
    letter->old_key = old ? json_finish(arena, old) : "";
}

static bool take(void *context, const Batch *batch, size_t row, const char *reason, Error *err) {
    const Refuser *refuser = context;
    Carried *carried = &refuser->to->tables[batch->table->index];
    Arena arena = {0};
    Letter letter = letter_of_row(&arena, batch, row, reason);
    if (carried->route != NULL)
        key_by_source(&arena, carried->route, batch, row, &letter);
    bool taken = set_aside(refuser->session, carried, &letter, "the destination refuses", err);
    arena_free(&arena);
    return taken;
}

Refusals refusal_policy(Refuser *refuser) {
    bool fails =
        session_setting_is(refuser->session, "error_policy", "fail") || refuser->to->holds_store;
    return (Refusals){fails ? fail : take, refuser};
}

/* It leaves out the values that the steps would have hidden. */
static Letter letter_of_input(Arena *arena, const Route *route, const Batch *batch, size_t row,
                              const char *reason) {
    Batch *shown = batch_new(arena, batch->table);
    bool hides_key = false;
    batch_borrow_row(shown, batch, row);
    for (size_t i = 0; i < batch->table->column_count; i++) {
        if (!route->is_hidden[i])
            continue;
        shown->after[i].states[0] = batch_before(shown)[i].states[0] = CELL_UNSENT;
        hides_key |= batch->table->columns[i].is_key;
    }
    Letter letter = letter_of_row(arena, shown, 0, reason);
    letter.is_keyed &= !hides_key;
    return letter;
}

static bool refuse_input(void *context, const Route *route, const Batch *batch, size_t row,
                         Error *err) {
    Session *session = context;
    Arena arena = {0};
    Letter letter = letter_of_input(&arena, route, batch, row, arena_strdup(&arena, err->message));
    bool goes_on = !session_setting_is(session, "error_policy", "fail");
    if (goes_on && session->job->lease != NULL && !session->job->is_sample)
        goes_on = set_aside(session, &session->tables[batch->table->index], &letter,
                            "a step fails on", err);
    else if (!goes_on)
        error_wrap(err, "the row %.200s of %s", letter.key, letter.table);
    if (!goes_on && err->code == ERR_DATA && err->hint[0] == '\0')
        error_hint(err, "Mend the row or the step, or set such rows aside with %s.",
                   spell_remedy(session));
    arena_free(&arena);
    return goes_on;
}

static bool learn(void *context, const Route *route, const json_t *lessons, Error *err) {
    Session *session = context;
    const Lease *lease = session->job->lease;
    Arena arena = {0};
    json_t *all = json_deep_copy(session->step_lessons);
    json_object_set_new(all, session->tables[route->input->index].lesson_name,
                        json_deep_copy(lessons));
    const char *text = json_finish(&arena, all);
    if (lease == NULL || (lease_begin(lease, err) &&
                          store_end(lease->store, state_put_lessons(lease, text, err), err)))
        error_set(err, ERR_OUTDATED, "a script has given new columns for %s", route->input->label);
    arena_free(&arena);
    return false;
}

static void warn(void *context, const Route *route, const char *message) {
    Session *session = context;
    target_count_substitution(session->tables[route->input->index].target, NULL, message);
}

Routing refusal_routing(Session *session) {
    return (Routing){refuse_input,
                     learn,
                     warn,
                     .context = session,
                     .stop = session->owner.stop,
                     .stops_at_failure = session_setting_is(session, "error_policy", "fail")};
}

bool refusal_of_text(void *context, const Table *table, const char *place, Slice text, Error *err) {
    Session *session = context;
    if (session_setting_is(session, "error_policy", "fail"))
        return false;
    Arena arena = {0};
    char *printable = arena_text(&arena, text), *printable_place = arena_strdup(&arena, place);
    text_make_printable(printable);
    text_make_printable(printable_place);
    Letter letter = {.table = table->label,
                     .op = op_name(OP_SNAPSHOT),
                     .lsn = "0",
                     .key = json_finish(&arena, json_pack("{ss}", "place", printable_place)),
                     .row = json_finish(&arena, json_pack("{ss}", "text", printable)),
                     .old_key = "",
                     .reason = arena_strdup(&arena, err->message)};
    bool goes_on = true;
    /* The table is read once for each of its ways. */
    for (Carried *carried = session->firsts[table->index];
         carried != NULL && session->report != NULL; carried = carried->next)
        if (carried->state->phase == PHASE_COPYING) {
            goes_on = set_aside(session, carried, &letter, "cannot be read", err);
            break;
        }
    arena_free(&arena);
    return goes_on;
}

typedef struct {
    Refuser refuser;
    const Changes *all;
    RefusableWrite *write;
    void *context;
    Changes part;
} Hunt;

/* These rows, in source order, have been refused with err. */
static bool search_rows(Hunt *search, size_t first, size_t count, Error *err) {
    if (count == 1) {
        changes_take(&search->part, search->all, first, 1);
        Batch *batch = search->part.runs[0].batch;
        return batch->ops[0] != OP_TRUNCATE &&
               take(&search->refuser, batch, 0, arena_strdup(batch->arena, err->message), err);
    }
    size_t counts[] = {count / 2, count - count / 2};
    for (size_t half = 0; half < COUNT_OF(counts); first += counts[half++]) {
        changes_take(&search->part, search->all, first, counts[half]);
        if (!search->write(search->context, &search->part, err) &&
            (err->code != ERR_DATA || !search_rows(search, first, counts[half], err)))
            return false;
    }
    return true;
}

bool refusal_isolate(Session *session, const Destination *to, const Changes *changes,
                     RefusableWrite *write, void *context, Error *err) {
    Hunt search = {{session, to}, changes, write, context};
    bool written = search_rows(&search, 0, changes_row_count(changes), err);
    changes_free(&search.part);
    return written;
}

static bool try_write(void *context, const Changes *changes, Error *err) {
    const Destination *to = context;
    return to->driver->try_write(to->sink, changes, err);
}

bool refusal_explain(Session *session, bool succeeded, Error *err) {
    if (!succeeded && err->code == ERR_DATA && err->hint[0] == '\0')
        error_hint(err, "Make the destination take the row, or set it aside with %s.",
                   spell_remedy(session));
    return of_sink(succeeded, err);
}

bool refusal_write(Session *session, Destination *to, const Changes *changes, bool is_repair,
                   Error *err) {
    if (to->lanes != NULL && !is_repair)
        return refusal_explain(session, lanes_write(to->lanes, changes, err), err);
    if (to->driver->try_write == NULL || to->holds_store ||
        (!is_repair && session_setting_is(session, "error_policy", "fail")))
        return refusal_explain(session, to->driver->write(to->sink, changes, err), err);
    if (try_write(to, changes, err))
        return true;
    if (err->code != ERR_DATA)
        return of_sink(false, err);
    /* A new label of an enum, say, is no fault of the row. */
    Error refusal = *err;
    if (!session_watch_catalog(session, err))
        return false;
    *err = refusal;
    return of_sink(refusal_isolate(session, to, changes, try_write, to, err), err);
}
