/* A workspace's push. Changes are posted as they are written, so the source's log is the outbox. */
#include <inttypes.h>

#include "base/fault.h"
#include "base/json.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/fence.h"
#include "data/keys.h"
#include "plan/sink.h"
#include "sink/webhook/format.h"
#include "sink/webhook/webhook.h"

/* A failure that is passed on ends the session, and with it the range that is being copied. */
enum { MOST_TRIES = 4, FIRST_PAUSE_MS = 100, TOLD_PAUSE_MS = 5000, MAX_TOPIC_BYTES = 255 };

typedef struct {
    const char *name;
    const Table *table;
    const Format *format;
    uint64_t seed;         /* of its ids */
    uint64_t copied_count; /* numbers the copied rows of a keyless table */
} Pushed;

typedef struct Push Push;

/* One thread's requests. */
struct Loader {
    const Push *push;
    Poster *poster;
    Arena scratch; /* of one run */
    Arena arena;   /* of the messages that wait */
    Message *messages;
    size_t count, size_bytes;
    Buffer text;
};

struct Push {
    Sink base;
    const Node *node;
    const Owner *owner;
    Arena arena;
    Pushed *tables;
    Loader *stream;
};

static bool post_patiently(Loader *sender, const Message *messages, size_t count, Error *err) {
    const Push *push = sender->push;
    for (int tries = 1, pause_ms = FIRST_PAUSE_MS;; tries++, pause_ms *= 3) {
        int64_t asked_ms = 0;
        if (poster_send(sender->poster, messages, count, &asked_ms, err))
            return true;
        if (err->code != ERR_TRANSIENT || (tries == MOST_TRIES && asked_ms == 0))
            return false;
        if (asked_ms >= TOLD_PAUSE_MS)
            log_warning("the receiver of \"%s\" asks for a pause of %s", push->node->id,
                        text_duration((double)asked_ms / 1000).text);
        event_wait(push->owner->stop, NULL, asked_ms > pause_ms ? (int)asked_ms : pause_ms);
        if (!event_check_stop(push->owner->stop, err) || tries == MOST_TRIES)
            return false;
    }
}

static bool post(Loader *sender, const Message *messages, size_t count, Error *err) {
    if (post_patiently(sender, messages, count, err)) {
        fault_point("after_post");
        return true;
    }
    if (err->code != ERR_DATA)
        return false;
    if (count > 1 && poster_sent_too_much(sender->poster))
        return post(sender, messages, count / 2, err) &&
               post(sender, messages + count / 2, count - count / 2, err);
    return error_hint(err, "Correct the address or the receiver, or set what it refuses aside with "
                           "error_policy: dead_letter.");
}

static void forget_messages(Loader *sender) {
    arena_reset(&sender->arena);
    sender->messages = NULL;
    sender->count = sender->size_bytes = 0;
}

static bool flush(Loader *sender, Error *err) {
    bool posted = sender->count == 0 || post(sender, sender->messages, sender->count, err);
    forget_messages(sender);
    return posted;
}

/* A version alone is shared by a copy's rows, and by the halves of a change of key. A keyed row's
 * values are left out, since one that is looked up may be newer on a replay. */
static const char *id_of(Loader *sender, Pushed *pushed, Op op, Version version, Image image) {
    const Table *table = pushed->table;
    uint64_t part = op == OP_TRUNCATE      ? 0
                    : table->key_count > 0 ? key_hash(table, image)
                    : op == OP_SNAPSHOT    ? pushed->copied_count++
                                           : (uint64_t)row_hash(table, image, &sender->text);
    return arena_printf(&sender->arena, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64,
                        (uint64_t)(version >> 64), (uint64_t)version,
                        hash64((Slice){(const char *)&part, sizeof part}, pushed->seed + op));
}

/* made is what the format made of it. */
static bool add_change(Loader *sender, Pushed *pushed, Op op, Version version, Image image,
                       const char *made, Error *err) {
    bool is_whole = format_gives_bodies(pushed->format);
    if (is_whole && made == NULL)
        return true;
    Message message = {id_of(sender, pushed, op, version, image), made, is_whole};
    if (!is_whole) {
        Buffer *text = &sender->text;
        buffer_clear(text);
        webhook_begin_change(text, message.id, op, pushed->name);
        buffer_add_text(text, made ? made : "null");
        buffer_add_char(text, '}');
        message.body = arena_text(&sender->arena, buffer_slice(text));
        sender->size_bytes += text->size_bytes;
    }
    ARENA_PUSH(&sender->arena, sender->messages, sender->count, message);
    return (!is_whole && sender->count < WEBHOOK_MOST_MESSAGES &&
            sender->size_bytes < WEBHOOK_MOST_BYTES) ||
           flush(sender, err);
}

static bool add_run(Loader *sender, const Run *run, Error *err) {
    Arena *arena = &sender->scratch;
    const Table *table = run->batch->table;
    Pushed *pushed = &sender->push->tables[table->index];
    const uint32_t *former;
    const char **made;
    arena_reset(arena);
    const Batch *events = view_events_of(
        arena, batch_slice(arena, run->batch, table, run->first_row, run->row_count), &former);
    if (!format_apply(pushed->format, arena, events, &made, err)) {
        forget_messages(sender);
        if (err->hint[0] == '\0')
            error_hint(
                err,
                "Correct the format, or set such changes aside with error_policy: dead_letter.");
        return error_wrap(err, "the format of a change to %s", table->label);
    }
    for (size_t row = 0; row < events->row_count; row++)
        if (!add_change(sender, pushed, events->ops[row], events->versions[row],
                        batch_new_image(events, row), made[row], err))
            return false;
    return true;
}

static Loader *loader_open(Sink *base, Error *err) {
    (void)err;
    const Push *push = (Push *)base;
    Loader *sender = memory_zeroed(sizeof *sender);
    sender->push = push;
    sender->poster = poster_open(push->node, push->owner->pipeline, push->owner->stop);
    return sender;
}

static bool loader_write(Loader *loader, const Batch *batch, Error *err) {
    return add_run(loader, &(Run){(Batch *)batch, 0, (uint32_t)batch->row_count}, err);
}

static void loader_close(Loader *loader) {
    poster_close(loader->poster);
    buffer_free(&loader->text);
    arena_free(&loader->scratch);
    arena_free(&loader->arena);
    free(loader);
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    Push *push = memory_zeroed(sizeof *push);
    *push = (Push){{sink_driver_of(node)}, node, owner};
    push->stream = loader_open(&push->base, err);
    return &push->base;
}

static void close_sink(Sink *base) {
    Push *push = (Push *)base;
    loader_close(push->stream);
    arena_free(&push->arena);
    free(push);
}

static bool inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err) {
    (void)err;
    Push *push = (Push *)base;
    push->tables = ARENA_NEW(&push->arena, Pushed, count);
    for (size_t i = 0; i < count; i++) {
        const Table *table = targets[i].table;
        const char *name = targets[i].name =
            naming_apply(&push->arena, table->naming, table->src ? table->src : table->label);
        push->tables[i] =
            (Pushed){name, table, format_open(&push->arena, push->node, table, findings),
                     hash64(slice_of(name), hash64(slice_of(push->owner->uid), 0))};
        target_inspect_stream(&targets[i]);
    }
    return true;
}

static bool attach(Sink *sink, Position *position, Error *err) {
    (void)sink, (void)err;
    *position = 0;
    return true;
}

/* The receiver may hold rows of an earlier copy, so tell it to forget them. */
static bool copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    Push *push = (Push *)base;
    return *generation == 0 || target_is_shared(target) ||
           (add_change(push->stream, &push->tables[target->table->index], OP_TRUNCATE,
                       version_make(*generation + 1, 0, 0), (Image){0}, NULL, err) &&
            flush(push->stream, err));
}

static bool write_changes(Sink *base, const Changes *changes, Error *err) {
    Loader *stream = ((Push *)base)->stream;
    for (size_t i = 0; i < changes->run_count; i++)
        if (!add_run(stream, &changes->runs[i], err))
            return false;
    return flush(stream, err);
}

static bool commit(Sink *sink, Position position, Error *err) {
    (void)sink, (void)position, (void)err;
    return true;
}

/* All but the host may be a credential. The front end adds the secret options to the object. */
static bool resolve(Arena *arena, const char *text, Address *address, Error *err) {
    if (!webhook_is_address(text))
        return error_set(err, ERR_CONFIG,
                         "\"url\" takes an http:// or https:// address, without spaces");
    const char *host = strstr(text, "://") + strlen("://"), *end = host + strcspn(host, "/?#");
    int scheme_bytes = (int)(host - text);
    for (const char *c = host; c < end; c++)
        host = *c == '@' ? c + 1 : host;
    const char *shown =
        arena_printf(arena, "%.*s%.*s", scheme_bytes, text, (int)(end - host), host);
    *address = (Address){json_finish(arena, json_pack("{ss}", "url", text)), shown, shown};
    return true;
}

static bool resolve_guest(Arena *arena, const char *text, Address *address, Error *err) {
    if (!resolve(arena, text, address, err))
        return false;
    address->secret = json_finish(arena, json_pack("{ss sb}", "url", text, FENCE_MEMBER, true));
    return true;
}

static void check(const Config *config, const char *path, Findings *findings) {
    const char *topic = config_text(config, "topic");
    webhook_check(config, path, findings);
    format_check(config, path, findings);
    if (topic[0] != '\0' && !text_is_name(topic, MAX_TOPIC_BYTES))
        findings_at(findings, "dsl.illegal-value", arena_printf(findings->arena, "%s/topic", path),
                    "a topic is up to %d bytes of printable text", MAX_TOPIC_BYTES);
}

static const Option OPTIONS[] = {
    WEBHOOK_OPTIONS,
    {"topic", OPTION_TEXT, "TEXT", NULL, "Sent with each request, for the receiver to route by"},
    {"format", OPTION_ANY, NULL, NULL,
     "An expression to post for each change, or a map's rules for the row of each"},
    {0},
};

const SinkDriver sink_push = {
    .base = {"webhook_push", ROLE_SINK, "https://host/path", OPTIONS, webhook_is_address, resolve,
             check, resolve_guest},
    .keeps_history = true,
    .wants_old_rows = true,
    .max_loaders = 1,
    .open = open_sink,
    .close = close_sink,
    .inspect = inspect,
    .attach = attach,
    .copy_begin = copy_begin,
    .loader_open = loader_open,
    .loader_write = loader_write,
    .loader_flush = flush,
    .loader_close = loader_close,
    .write = write_changes,
    .try_write = write_changes,
    .commit = commit,
};
