/* A source lists tables, copies them from a snapshot, and streams every change after it.
 *
 * The engine calls open, survey, inspect, read_log and attach; then snapshot, if anything is to be
 * copied; then opens the copiers and the stream. A Source, each Copier and the Stream belong to one
 * thread each.
 *
 * For an owner that has no tail, only these are called: open, survey, inspect, compare, snapshot,
 * snapshot_done, plan_ranges, the copiers' and close. The source then needs no log and no right to
 * read one, creates nothing, and carries any table that can be read. The position that snapshot
 * gives means nothing. */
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
    const char **skipped; /* labels of those that are selected, and cannot be carried */
    size_t skipped_count;
} Survey;

/* How a table differs from what it was, from the least to the most serious. */
typedef enum {
    DRIFT_NONE,
    DRIFT_RECORD,  /* only in what its origin records */
    DRIFT_STORAGE, /* its rows have moved, so ranges that were planned mean nothing now */
    DRIFT_TYPES,   /* a type has new values, which the destination must learn of */
    DRIFT_SHAPE,   /* its name or columns have changed, and older changes can be read as new ones */
    DRIFT_ROWS,    /* it has changed in a way that the log does not show */
} Drift;

typedef struct {
    const char *id;
    const char *gap; /* why changes since the checkpoint may be missing, or NULL */
    Position end;    /* what was read past this, the log no longer has */
    bool has_forked; /* the server is a promoted standby of the one that was read */
} LogState;

/* What the pipeline makes the source keep. */
typedef struct {
    bool exists, is_lost;
    Position acknowledged;
    int64_t retained_bytes;
    int64_t unread_bytes; /* of those, what is not acknowledged; the rest the source will let go */
    int64_t cap_bytes;    /* the server's own limit, or 0 */
} Retention;

typedef struct {
    const Table *table;
    uint32_t generation;
    Position from;             /* changes that committed below it are passed over */
    const char *logged_origin; /* see TableState */
    Position logged_until;
} StreamTable;

typedef enum {
    STREAM_MORE,     /* a message was taken in */
    STREAM_BOUNDARY, /* all before place.position has been given, and no transaction is open */
    STREAM_DRY,      /* nothing more has arrived */
} StreamEvent;

typedef struct {
    Position position;
    Witness witness;      /* of the position */
    uint32_t transaction; /* the last one before it, or 0 */
    bool in_transaction;
    int64_t committed_at_us;   /* of the latest transaction, by this host's clock; 0 at the head */
    const Table *misfit;       /* with ERR_SCHEMA: the table whose change could not be read, */
    const char *misfit_reason; /* and a literal that says why, or NULL */
    bool shuns_shortcut; /* a faster way to read a backlog has failed, and is not tried again */
} StreamPlace;

struct SourceDriver {
    Driver base;
    /* A keyed table's copy may show changes from after its snapshot's position, up to its own end.
     */
    bool copies_loosely;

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
    bool (*read_log)(Source *source, Position checkpoint, const char *log_id, LogState *log,
                     Error *err);

    /* From here to protect, all are NULL for a source that is not made to keep its log. */
    /* Makes the log carry the survey's tables, and no others. */
    bool (*attach)(Source *source, const Survey *survey, Error *err);
    /* Removes all that attach and snapshot created. */
    bool (*release)(Source *source, Error *err);
    /* Tells users how to do that by hand. */
    const char *(*leftovers)(Arena *arena, const char *pipeline);
    bool (*retention)(Source *source, Retention *retention, Error *err);
    /* Stops keeping the log, if it is lost or more than limit_bytes of it are kept. */
    bool (*drop_log)(Source *source, int64_t limit_bytes, bool *dropped, Error *err);
    bool (*is_shutting_down)(const Error *from_open);
    /* Stops carrying tables whose writes now fail because they are carried. Fails with ERR_OUTDATED
     * if the stream itself does harm. */
    bool (*protect)(Source *source, Error *err);

    /* Makes the next stream a bystander's: it starts where the pipeline has acknowledged, and
     * leaves the pipeline's log alone. */
    bool (*fork_log)(Source *source, Position *position, Error *err);
    /* A position behind which is everything that has committed so far. */
    bool (*head)(Source *source, Position *position, Error *err);

    /* Tells why a snapshot beside the stream would fail now (*is_lasting) or wait; or NULL. May be
     * NULL. */
    bool (*snapshot_obstacle)(Source *source, const char **why, bool *is_lasting, Error *err);
    /* Takes a snapshot of those tables that sees exactly what is behind *position. With
     * restart_log, the log is kept from there on, in place of what was kept before. */
    bool (*snapshot)(Source *source, const Table *const *tables, size_t table_count,
                     bool restart_log, Position *position, Error *err);
    /* In place of a first snapshot, where nothing is copied: the position of the oldest change that
     * the log has, or with since_us not 0, of the first that committed no earlier than that time
     * after 1970. Fails with the reason if there may be changes since then that it lacks. May be
     * NULL. */
    bool (*rewind)(Source *source, int64_t since_us, Position *position, Error *err);
    /* Splits a table into ranges, with work for about that many copiers. */
    bool (*plan_ranges)(Source *source, Arena *arena, const Table *table, size_t copier_count,
                        const char ***specs, size_t *count, Error *err);
    /* These two may be called from any thread. Without a snapshot, a copier takes its own. */
    Copier *(*copier_open)(Source *source, Error *err);
    /* No more copiers will be opened on the snapshot. May be NULL. */
    void (*snapshot_done)(Source *source);
    /* After ERR_OUTDATED, which says that the ranges are void, the copier can go on to others. */
    bool (*copier_start)(Copier *copier, const Table *table, const char *spec, Error *err);
    /* Adds rows of the range until the batch is full, or *done. */
    bool (*copier_read)(Copier *copier, Batch *batch, Version version, bool *done, Error *err);
    void (*copier_close)(Copier *copier);

    /* Starts at from's position. Reading fails with ERR_DIVERGED if the log has another witness. */
    Stream *(*stream_open)(Source *source, const StreamTable *tables, size_t table_count,
                           const StreamPlace *from, Error *err);
    /* Takes in one message, without waiting. */
    bool (*stream_next)(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                        Error *err);
    /* What a stream needs beside a position to start there. It is stored with the checkpoint. These
     * add that of the last snapshot, and of a stream outside a transaction. They may be NULL. */
    void (*snapshot_bookmark)(Source *source, Buffer *out);
    void (*stream_bookmark)(Stream *stream, Buffer *out);
    /* Waits for input, for wake, or for timeout_ms. */
    bool (*stream_wait)(Stream *stream, const Event *wake, int timeout_ms, Error *err);
    /* Lets the source forget what is behind durable, and keeps the connection alive. To be called
     * several times a second, whether or not input is being read. May be NULL. */
    bool (*stream_acknowledge)(Stream *stream, Position durable, Error *err);
    /* Acknowledges once more, as far as that can be done promptly. */
    void (*stream_close)(Stream *stream, Position durable);

    /* Starts reading the present state of the given rows' keys, as of no earlier than their own
     * commits. lookup_next must follow once for each, in order. */
    bool (*lookup_start)(Source *source, const Batch *batch, const uint32_t *rows, size_t count,
                         Error *err);
    /* Fills the gaps of a row. They stay if the key is gone: a later change will say so. */
    bool (*lookup_next)(Source *source, Batch *batch, size_t row, bool *found, Error *err);
    /* Computes the derived columns of each new image that has the columns which feed them. NULL if
     * there are none. */
    bool (*derive)(Source *source, Batch *batch, Error *err);
};

static inline const SourceDriver *source_driver_of(const Node *node) {
    return (const SourceDriver *)node->driver;
}
