/* A source lists tables, copies them from a snapshot, and streams every change after it.
 *
 * The engine calls open, survey, inspect, read_log and attach; then snapshot, if anything is to be
 * copied; then opens the copiers and the stream. A Source, each Copier and the Stream belong to one
 * thread each. */
#pragma once

#include "data/changes.h"
#include "plan/driver.h"
#include "plan/findings.h"

typedef struct SourceDriver SourceDriver;
typedef struct Copier Copier;
typedef struct Stream Stream;

/* The first member of a driver's own state. */
typedef struct {
    const SourceDriver *driver;
    const char *fingerprint; /* equal to a Sink's if both are the same database */
} Source;

typedef struct {
    Table *tables;
    size_t table_count;
} Survey;

/* How a table differs from what it was, from the least to the most serious. */
typedef enum {
    DRIFT_NONE,
    DRIFT_STORAGE, /* its rows have moved, so ranges that were planned mean nothing now */
    DRIFT_TYPES,   /* a type has new values, which the destination must learn of */
    DRIFT_ROWS,    /* its rows have changed in a way that the log does not show */
    DRIFT_SHAPE,   /* its columns or its key have changed */
} Drift;

typedef struct {
    const char *id;
    const char *gap; /* why changes since the checkpoint may be missing, or NULL */
    bool *carries;   /* by table; the caller's array */
} LogState;

typedef struct {
    const Table *table;
    uint32_t generation;
    Position from; /* changes that committed below it are passed over */
} StreamTable;

typedef enum {
    STREAM_MORE,     /* a message was taken in */
    STREAM_BOUNDARY, /* all before place.position has been given, and no transaction is open */
    STREAM_DRY,      /* nothing more has arrived */
} StreamEvent;

typedef struct {
    Position position;
    bool in_transaction;
    int64_t committed_at_us; /* of the latest transaction, by this host's clock; 0 at the head */
} StreamPlace;

struct SourceDriver {
    Driver base;

    Source *(*open)(const Node *node, const Owner *owner, Error *err);
    void (*close)(Source *source);
    /* Lists the selected tables that can be carried. Changes nothing, and may be repeated. The
     * findings' arena owns the survey. */
    bool (*survey)(Source *source, Survey *survey, Findings *findings, Error *err);
    /* Looks for what would keep attach and snapshot from working. Changes nothing. */
    bool (*inspect)(Source *source, const Survey *survey, Findings *findings, Error *err);
    /* Compares a table with the origin that it had earlier, and says what changed. */
    bool (*compare)(Source *source, Arena *arena, const char *origin, const Table *table,
                    Drift *drift, const char **what, Error *err);
    /* Ends a predecessor's use of the log, and tells whether it can be read from checkpoint, a
     * position in log_id. */
    bool (*read_log)(Source *source, const Survey *survey, Position checkpoint, const char *log_id,
                     LogState *log, Error *err);
    /* Makes the log carry the survey's tables, and no others. */
    bool (*attach)(Source *source, const Survey *survey, Error *err);
    /* Removes all that attach and snapshot created. */
    bool (*release)(Source *source, Error *err);
    /* Tells users how to do that by hand. */
    const char *(*leftovers)(Arena *arena, const char *pipeline);
    /* A position behind which is everything that has committed so far. */
    bool (*head)(Source *source, Position *position, Error *err);

    /* Takes a snapshot that sees exactly what is behind *position. With restart_log, the log is
     * kept from there on, in place of what was kept before. */
    bool (*snapshot)(Source *source, bool restart_log, Position *position, Error *err);
    /* Splits a table into ranges, with work for about that many copiers. */
    bool (*plan_ranges)(Source *source, Arena *arena, const Table *table, size_t copier_count,
                        const char ***specs, size_t *count, Error *err);
    /* These two may be called from any thread. */
    Copier *(*copier_open)(Source *source, Error *err);
    /* No more copiers will be opened on the snapshot. */
    void (*snapshot_done)(Source *source);
    bool (*copier_start)(Copier *copier, const Table *table, const char *spec, Error *err);
    /* Adds rows of the range until the batch is at its capacity, its arena holds limit_bytes,
     * or *done. */
    bool (*copier_read)(Copier *copier, Batch *batch, Version version, size_t limit_bytes,
                        bool *done, Error *err);
    void (*copier_close)(Copier *copier);

    Stream *(*stream_open)(Source *source, const StreamTable *tables, size_t table_count,
                           Position from, Error *err);
    /* Takes in one message, without waiting. */
    bool (*stream_next)(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                        Error *err);
    /* Waits for input, for wake, or for timeout_ms. */
    bool (*stream_wait)(Stream *stream, const Event *wake, int timeout_ms, Error *err);
    /* Lets the source forget what is behind durable, and keeps the connection alive. To be called
     * several times a second, whether or not input is being read. */
    bool (*stream_acknowledge)(Stream *stream, Position durable, Error *err);
    /* Acknowledges once more, as far as that can be done promptly. */
    void (*stream_close)(Stream *stream, Position durable);

    /* Starts reading the present state of the given rows' keys, as of no earlier than their own
     * commits. lookup_next must follow once for each, in order. */
    bool (*lookup_start)(Source *source, const Batch *batch, const uint32_t *rows, size_t count,
                         Error *err);
    /* Fills the gaps of a row. They stay if the key is gone: a later change will say so. */
    bool (*lookup_next)(Source *source, Batch *batch, size_t row, Error *err);
    /* Computes the derived columns of each row that has a new image and no gaps. */
    bool (*derive)(Source *source, Batch *batch, Error *err);
};

static inline const SourceDriver *source_driver_of(const Node *node) {
    return (const SourceDriver *)node->driver;
}
