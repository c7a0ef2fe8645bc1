/* A webhook's pass: sends the oldest messages of its outbox, and removes each once it has been
 * taken. So they arrive in order, and one may arrive again after a crash. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/blueprint/pass.h"
#include "sink/webhook/webhook.h"

enum { TURN_MS = 1000 };

typedef struct {
    Pass *pass;
    Outbox outbox;
    Poster *poster;
} Courier;

/* With a letter, it is one message, which has been refused. */
static bool take_out(Courier *courier, const Message *messages, size_t count, Letter *letter,
                     Error *err) {
    Pass *pass = courier->pass;
    pass->refused_count = 0;
    if (!pass_begin(pass, err) ||
        (letter != NULL && !pass_set_aside(pass, pass_policy(pass), letter, err)) ||
        !outbox_remove_through(&courier->outbox, messages[count - 1].number, err) ||
        !pass_commit_part(pass, NULL, err))
        return false;
    atomic_fetch_add(letter ? &pass->memory->refused : &pass->memory->changes, (int64_t)count);
    pass->has_moved = true;
    return true;
}

/* Halves a list until the messages that are refused stand alone. */
static bool send_some(Courier *courier, const Message *messages, size_t count, Error *err) {
    Pass *pass = courier->pass;
    Arena *arena = &pass->arena;
    if (poster_send(courier->poster, messages, count, &pass->wait_ms, err)) {
        fault_point("after_post");
        return take_out(courier, messages, count, NULL, err);
    }
    if (err->code == ERR_DATA && count > 1)
        return send_some(courier, messages, count / 2, err) &&
               send_some(courier, messages + count / 2, count - count / 2, err);
    if (err->code != ERR_DATA || text_equal(pass_policy(pass), "fail")) {
        err->code = err->code == ERR_DATA ? ERR_CONFIG : err->code;
        return error_wrap(err, "node \"%s\"", pass->track->head->id);
    }
    Letter letter = {
        .table = pass->track->head->id,
        .op = op_name(OP_INSERT),
        .lsn = messages->id,
        .key = json_finish(arena, json_pack("{ss}", "id", messages->id)),
        .row = json_finish(
            arena, json_pack("{ss}", messages->is_whole ? "body" : "change", messages->body)),
        .old_key = "",
        .is_keyed = true,
        .reason = arena_strdup(arena, err->message)};
    return take_out(courier, messages, 1, &letter, err);
}

/* Dead letters that are asked for go to the end of the outbox. */
static bool put_back(Courier *courier, Error *err) {
    Pass *pass = courier->pass;
    const Errand *errand = &pass->errand;
    Arena *arena = &pass->arena;
    Message *messages = NULL;
    size_t count = 0;
    for (size_t i = 0; i < errand->request_count; i++) {
        const char *text;
        if (!letters_row_of(pass->home, arena, courier->outbox.pipeline, pass->track->id,
                            errand->requests[i].key, &text, err))
            return false;
        json_t *key = json_loads(errand->requests[i].key, 0, NULL),
               *row = json_loads(text, 0, NULL);
        bool is_whole = json_object_get(row, "body") != NULL;
        Message message = {arena_strdup(arena, field_text(key, "id")),
                           arena_strdup(arena, field_text(row, is_whole ? "body" : "change")),
                           is_whole};
        if (row != NULL)
            ARENA_PUSH(arena, messages, count, message);
        json_decref(key);
        json_decref(row);
    }
    return pass_begin(pass, err) && outbox_add(&courier->outbox, arena, messages, count, err) &&
           requests_remove(pass->home, courier->outbox.pipeline, errand->requests,
                           errand->request_count, errand->last_letter, err) &&
           pass_commit_part(pass, NULL, err);
}

bool courier_send(Pass *pass, Error *err) {
    const char *name = pass->track->plan->name;
    Courier courier = {pass, {pass->home, name, pass->track->id}};
    Message *messages;
    size_t count;
    if ((pass->errand.request_count > 0 && !put_back(&courier, err)) ||
        !outbox_read(&courier.outbox, &pass->arena, WEBHOOK_MOST_MESSAGES, WEBHOOK_MOST_BYTES,
                     &messages, &count, err))
        return false;
    pass->has_more = count > 0;
    pass->has_reached_goal = count == 0;
    if (count == 0)
        return true;
    courier.poster = poster_open(pass->track->head, name, pass->links->stop);
    bool going = lease_pin(pass->job->lease, pass->home, err);
    int64_t until_ms = clock_monotonic_ms() + TURN_MS;
    for (size_t i = 0, end; going && i < count && clock_monotonic_ms() < until_ms; i = end) {
        for (end = i + 1; end < count && !messages[i].is_whole && !messages[end].is_whole;)
            end++;
        going = send_some(&courier, messages + i, end - i, err);
    }
    poster_close(courier.poster);
    return going;
}
