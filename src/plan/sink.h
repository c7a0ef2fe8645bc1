/* A sink keeps a destination's tables current.
 *
 * The engine calls open, inspect and attach. A table's copy is begun with copy_begin, filled
 * through loaders and sealed; the changes that waited meanwhile are written, and copy_publish and
 * commit make it live. The Sink belongs to one thread, and each Loader to another.
 *
 * A sink that stores no position gets changes again after a restart, with the same versions. */
#pragma once

#include "data/changes.h"
#include "plan/driver.h"
#include "plan/findings.h"
#include "plan/shape.h"
#include "store/state.h"

typedef struct SinkDriver SinkDriver;
typedef struct Loader Loader;

/* The first member of a driver's own state. */
typedef struct {
    const SinkDriver *driver;
    const char *fingerprint; /* see Source; may be NULL */
} Sink;

/* A table on its way to the sink. */
typedef struct {
    const Table *table;
    TableState *state; /* read-only to the sink */

    bool copy_is_loose;     /* see SourceDriver */
    bool may_lack_rows;     /* it is sent deletes of rows that it never had */
    bool may_repeat_keys;   /* in one copy, where the last of those rows is to stay */
    const Reshape *reshape; /* if not NULL, attach is to alter the destination's table to fit */

    /* Set by inspect. */
    const char *name; /* in the destination, for people */
    bool exists, has_rows;
    bool was_emptied;   /* by someone else, for certain */
    bool keeps_order;   /* its changes must stay in order with those of other tables */
    bool copy_survives; /* the rows that an unfinished copy wrote are still there */

    /* Set by inspect or by attach. */
    bool is_claimed; /* by another pipeline's copy, even one of no rows */

    /* Set by attach, which may also bring the above up to date. */
    bool was_joined;               /* another pipeline has appended to our rows; see scan too */
    uint32_t published_generation; /* of the last copy_publish that committed; 0 if unknown */

    bool needs_copy;        /* altering could not give the rows that it holds their right values */
    bool needs_rebuild;     /* it gets its new types or key as its copy is published */
    const char *why_copied; /* with needs_copy, if the reshape is not the reason */

    /* Set for copy_begin. */
    bool replaces_only_own; /* the copy replaces earlier ones, and may not clear the table */

    atomic_uint_fast64_t substitutions;
    atomic_bool warned;
} Target;

/* Takes a row that the destination has refused, as the error policy says. */
typedef struct {
    bool (*take)(void *context, const Batch *batch, size_t row, const char *reason, Error *err);
    void *context;
} Refusals;

struct SinkDriver {
    Driver base;
    bool stores_position;  /* commit is atomic, and stores the position with the rows */
    bool updates_in_place; /* it can keep the value that it holds for an unsent column */
    bool keeps_history;    /* it wants a change even if a later one replaces it */
    bool hashes_rows;      /* a keyless table's rows are known by all their values */
    bool wants_old_rows;   /* as far as they are known, and not only their keys */
    bool is_of_process;    /* it writes to the process's own output */
    bool stages_copies; /* no row of a copy shows before it is published, and highest_version gives
                           each table's position */
    int commit_interval_ms; /* commits come no more often; an option commit_interval overrides it */
    size_t max_loaders;     /* 0 for any number */

    Sink *(*open)(const Node *node, const Owner *owner, Error *err);
    /* Abandons what is not committed. */
    void (*close)(Sink *sink);
    /* Checks names, rights and existing tables, and changes nothing. Keeps the targets, which are
     * indexed by Table.index. */
    bool (*inspect)(Sink *sink, Target *targets, size_t count, Findings *findings, Error *err);
    /* Shuts out earlier owners. Gives the last committed position, if it stores one, else 0. */
    bool (*attach)(Sink *sink, Position *position, Error *err);
    /* For a dry run, in place of attach and copy_begin. May be NULL. */
    bool (*rehearse)(Sink *sink, Error *err);
    /* Removes its bookkeeping and unfinished copies, and leaves the tables. May be NULL. */
    bool (*release)(Sink *sink, Error *err);

    /* Discards an earlier unfinished copy, and raises *generation to any that the table holds. */
    bool (*copy_begin)(Sink *sink, Target *target, uint32_t *generation, Error *err);
    Loader *(*loader_open)(Sink *sink, Error *err);
    /* All batches between two flushes are of one table. Rows of a keyed table may be repeated. */
    bool (*loader_write)(Loader *loader, const Batch *batch, Error *err);
    /* True: all that was written is durable. */
    bool (*loader_flush)(Loader *loader, Error *err);
    /* Every range is flushed. May be repeated. May be NULL. */
    bool (*loader_seal)(Loader *loader, Target *target, Error *err);
    void (*loader_close)(Loader *loader);
    /* With the next commit, every table in PHASE_COPYING takes its place. May be NULL. */
    bool (*copy_publish)(Sink *sink, const Refusals *refusals, Error *err);

    /* Borrows the changes for this call. Unless the sink updates in place, a row has gaps only if
     * a later change replaces or removes it. */
    bool (*write)(Sink *sink, const Changes *changes, Error *err);
    /* The same, but after ERR_DATA it can go on: no row is written, or repeating them is harmless.
     * NULL if it refuses none. */
    bool (*try_write)(Sink *sink, const Changes *changes, Error *err);
    /* True: all writes are durable. They end on a source commit, behind position. */
    bool (*commit)(Sink *sink, Position position, Error *err);
    /* The same, but a crash of the destination may undo it, with its position, until a commit has
     * followed. May be NULL. */
    bool (*commit_lazily)(Sink *sink, Position position, Error *err);

    /* Reads a table's current rows, and sets was_joined as of those. A cell that is no value of its
     * column is unsent. May be NULL. */
    bool (*scan)(Sink *sink, const Target *target, BatchVisitor *visit, void *context, Error *err);
    /* Changes a source's values to what scan would give for them. From any thread. May be NULL. */
    void (*approximate)(const Sink *sink, Batch *batch);

    /* A further writer of the attached sink's live, keyed tables, for another thread. Of its
     * methods only write, commit and close are called, and its commit stores no position. May be
     * NULL. */
    Sink *(*open_lane)(Sink *sink, Error *err);

    /* Only a sink of versions has both of these. */
    bool (*highest_version)(Sink *sink, const Target *target, Version *version, Error *err);
    /* Removes what would outrank the batch's rows, all of one version, which no change has reached.
     */
    bool (*make_way)(Sink *sink, const Batch *batch, Error *err);
};

static inline const SinkDriver *sink_driver_of(const Node *node) {
    return (const SinkDriver *)node->driver;
}

/* Its table holds rows from elsewhere too. */
static inline bool target_is_shared(const Target *target) {
    return target->state->fill == FILL_APPEND;
}

/* A resumed copy mixes snapshots, so the changes that waited for it may meet their own results. */
static inline bool target_was_resumed(const Target *target) {
    return target->state->first_snapshot != target->state->last_snapshot;
}

/* What it takes to give a destination's table the columns of a target that is reshaped. */
typedef struct {
    const char **rename_from; /* by column, or NULL; to be done in order, and first */
    bool *add;                /* by column */
} ColumnSteps;

/* columns has the names that the table has now, in its first column. Sets needs_copy. */
ColumnSteps target_plan_columns(Arena *arena, Target *target, const Rows *columns,
                                int (*compare)(const char *, const char *));
/* All that inspect finds but the name, for a sink that passes changes on and holds no table. */
void target_inspect_stream(Target *target);
/* For a renamed table whose former and new name both exist in the destination. Returns false. */
bool target_name_is_taken(const Target *target, Error *err);
/* For one that was empty when its copy began, and is not at its end. Returns false. */
bool target_was_filled(const Target *target, Error *err);
/* For one that another pipeline has copied into since attach: ERR_OUTDATED. Returns false. */
bool target_was_claimed(const Target *target, Error *err);
/* For a shared table that needs a rebuild. Returns false. */
bool target_cannot_be_rebuilt(const Target *target, Error *err);
/* For a copy whose range of generations would take in a later pipeline's. Returns false. */
bool target_would_hide_others(const Target *target, Error *err);
/* Counts a value or row that the destination does not hold as the source does, and warns once. */
void target_count_substitution(Target *target, const char *column, const char *what);
/* The same, for updates and deletes that found no row. */
void target_count_missing(Target *target, size_t count);
/* And for a truncate of a shared table. */
void target_count_truncate(Target *target);
/* It is a problem if two targets' names, or two columns of one, are equal as compare sees them.
 * reserved lists the sink's own columns, and ends with NULL. */
void targets_check_names(const Target *targets, size_t count, const char *const *reserved,
                         int (*compare)(const char *, const char *), Findings *findings);

#define SINK_PREFIX_OPTION                                                                         \
    { "prefix", OPTION_TEXT, "TEXT", NULL, "Put this before each destination table's name" }
extern const Option sink_naming_options[];
const char *sink_prefix(const Node *node);
/* <prefix><schema>_<table>, as a destination without schemas has it. */
const char *sink_flat_name(Arena *arena, const Node *node, const Table *table);
