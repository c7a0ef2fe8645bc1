/* One JSON object per change, on stdout. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "data/row_json.h"
#include "plan/sink.h"

enum { FLUSH_BYTES = 64 * 1024 };

struct Loader {
    const Event *stop;
    const char **names; /* by Table.index */
    Buffer lines;
};

typedef struct {
    Sink base;
    Arena arena;
    Loader stream;
} JsonSink;

static pthread_mutex_t stdout_lock = PTHREAD_MUTEX_INITIALIZER;

static void add_line(Loader *printer, const Table *table, Op op, Version version,
                     const Vector *before, const Vector *after, size_t row) {
    Buffer *out = &printer->lines;
    buffer_add_text(out, "{\"op\":");
    row_json_add_string(out, slice_of(op_name(op)));
    buffer_add_text(out, ",\"schema\":");
    row_json_add_string(out, slice_of(table->schema));
    buffer_add_text(out, ",\"table\":");
    row_json_add_string(out, slice_of(printer->names[table->index]));
    buffer_add_text(out, ",\"lsn\":\"");
    version_format(out, version);
    buffer_add_text(out, "\",\"before\":");
    row_json_add_image(out, table, before, row);
    buffer_add_text(out, ",\"after\":");
    row_json_add_image(out, table, after, row);
    buffer_add_text(out, "}\n");
}

/* Once begun, the lines are written whole even if we are told to stop. */
static bool flush_lines(Buffer *lines, const Event *stop, Error *err) {
    pthread_mutex_lock(&stdout_lock);
    while (lines->size_bytes > 0 && !event_is_set(stop) &&
           !event_wait_fd(stop, NULL, STDOUT_FILENO, POLLOUT, -1)) {
    }
    bool written = event_check_stop(stop, err);
    for (size_t done = 0; written && done < lines->size_bytes;) {
        ssize_t size = write(STDOUT_FILENO, lines->data + done, lines->size_bytes - done);
        if (size >= 0)
            done += (size_t)size;
        else if (errno == EAGAIN)
            event_wait_fd(NULL, NULL, STDOUT_FILENO, POLLOUT, -1);
        else if (errno != EINTR)
            written = error_set(err, ERR_CONFIG, "cannot write: %s", strerror(errno));
    }
    pthread_mutex_unlock(&stdout_lock);
    buffer_clear(lines);
    return written;
}

static bool make_durable(Loader *printer, Error *err) {
    /* Only a file can be synced. */
    return flush_lines(&printer->lines, printer->stop, err) &&
           (fdatasync(STDOUT_FILENO) == 0 || errno == EINVAL || errno == EROFS ||
            error_set(err, ERR_CONFIG, "cannot sync: %s", strerror(errno)));
}

static bool print_run(Loader *printer, const Run *run, Error *err) {
    const Batch *batch = run->batch;
    for (size_t row = run->first_row; row < run->first_row + run->row_count; row++) {
        Version version = batch->versions[row];
        if (batch->table->key_count > 0 && batch_row_moves(batch, row)) {
            add_line(printer, batch->table, OP_DELETE, version, batch->before, NULL, row);
            add_line(printer, batch->table, OP_INSERT, version, NULL, batch->after, row);
        } else {
            add_line(printer, batch->table, batch->ops[row], version, batch->before, batch->after,
                     row);
        }
        if (printer->lines.size_bytes >= FLUSH_BYTES &&
            !flush_lines(&printer->lines, printer->stop, err))
            return false;
    }
    return true;
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    (void)err;
    JsonSink *sink = memory_zeroed(sizeof *sink);
    sink->base.driver = sink_driver_of(node);
    sink->stream.stop = owner->stop;
    return &sink->base;
}

static void close_sink(Sink *sink) {
    buffer_free(&((JsonSink *)sink)->stream.lines);
    arena_free(&((JsonSink *)sink)->arena);
    free(sink);
}

static bool inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err) {
    (void)findings, (void)err;
    JsonSink *sink = (JsonSink *)base;
    sink->stream.names = ARENA_NEW(&sink->arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        const Table *table = targets[i].table;
        sink->stream.names[i] = naming_apply(&sink->arena, table->naming, table->name);
        targets[i].name = table->label;
        target_inspect_stream(&targets[i]);
    }
    return true;
}

static bool attach(Sink *sink, Position *position, Error *err) {
    (void)sink, (void)err;
    *position = 0;
    return true;
}

/* A reader may hold rows of an earlier copy, so tell it to forget them. */
static bool copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    JsonSink *sink = (JsonSink *)base;
    if (*generation > 0 && !target_is_shared(target))
        add_line(&sink->stream, target->table, OP_TRUNCATE, version_make(*generation + 1, 0, 0),
                 NULL, NULL, 0);
    return make_durable(&sink->stream, err);
}

static Loader *loader_open(Sink *sink, Error *err) {
    (void)err;
    Loader *loader = memory_zeroed(sizeof *loader);
    const Loader *stream = &((JsonSink *)sink)->stream;
    *loader = (Loader){stream->stop, stream->names};
    return loader;
}

static bool loader_write(Loader *loader, const Batch *batch, Error *err) {
    Run all = {(Batch *)batch, 0, (uint32_t)batch->row_count};
    return print_run(loader, &all, err);
}

static void loader_close(Loader *loader) {
    buffer_free(&loader->lines);
    free(loader);
}

static bool write_changes(Sink *base, const Changes *changes, Error *err) {
    JsonSink *sink = (JsonSink *)base;
    for (size_t i = 0; i < changes->run_count; i++)
        if (!print_run(&sink->stream, &changes->runs[i], err))
            return false;
    return true;
}

static bool commit(Sink *base, Position position, Error *err) {
    (void)position;
    JsonSink *sink = (JsonSink *)base;
    return make_durable(&sink->stream, err);
}

static bool claims(const char *address) {
    return text_equal(address, "-");
}

static bool resolve(Arena *arena, const char *text, Address *address, Error *err) {
    (void)arena, (void)text, (void)err;
    *address = (Address){"-", "-", "-"};
    return true;
}

static const Option OPTIONS[] = {{0}};

const SinkDriver sink_jsonl = {
    .base = {"jsonl_sink", ROLE_SINK, "-   (JSON lines on stdout)", OPTIONS, claims, resolve},
    .keeps_history = true,
    .is_of_process = true,
    .max_loaders = 1,
    .open = open_sink,
    .close = close_sink,
    .inspect = inspect,
    .attach = attach,
    .copy_begin = copy_begin,
    .loader_open = loader_open,
    .loader_write = loader_write,
    .loader_flush = make_durable,
    .loader_close = loader_close,
    .write = write_changes,
    .commit = commit,
};
