/* How far one leg of a pipeline has got: its checkpoint, and each table's copy. Every write is
 * guarded by the lease. */
#pragma once

#include "data/version.h"
#include "store/legs.h"

typedef struct {
    Position position; /* all before it is durable, in the destination or the spool; or 0 */

    int64_t epoch;          /* rises each time the source's log is started afresh */
    int64_t spool_count;    /* the spool's entries that are behind the position */
    const char *log_id;     /* which log the position is in */
    const char *deliveries; /* a JSON object: the position of the last commit in each destination */
    Witness witness;
    const char *bookmark; /* the source's own record of the position, or "" */
} Checkpoint;

typedef enum {
    PHASE_PENDING, /* its copy has to start from the beginning */
    PHASE_COPYING, /* its changes go to the spool */
    PHASE_LIVE,
    PHASE_REMOVED, /* no longer carried, but the destination's table is still ours */
} Phase;

/* What a finished copy does about the rows that the destination's table holds. */
typedef enum { FILL_EMPTY, FILL_REPLACE, FILL_APPEND } Fill;

typedef struct {
    const char *spec; /* the source's own description */
    bool done;
} Range;

typedef struct {
    uint32_t id;
    const char *schema, *name;
    Phase phase;
    Fill fill;
    uint32_t generation, first_generation;  /* rows of earlier ones are not ours */
    Position first_snapshot, last_snapshot; /* they differ if the copy was resumed */
    const char *origin;                     /* see Table */
    uint64_t rows_copied;                   /* in finished ranges */
    uint64_t substitutions, refused;
    const char *shape; /* in the destination; see plan/shape.h. "" before its first copy */
    const char
        *logged_origin;    /* changes that committed below logged_until may have these columns, */
    Position logged_until; /* or any that the table has had since */
    const char *place;     /* which destination it is in, and by what rule it is named there */
    uint64_t recipe;       /* of its route, when it was last looked at */
    bool wants_rows; /* its next copy is not to be skipped, even where only changes are asked for */
    bool is_unpublished; /* the copy of this generation is under way, or was given up */
    bool was_read_ahead; /* the destination may hold large values of a key's later row */
    Range *ranges;       /* while it is being copied */
    size_t range_count;
} TableState;

typedef struct PipelineState {
    Checkpoint checkpoint;
    const char *lessons; /* a JSON object: by table, those of its steps */
    TableState *tables;  /* in order of id, which counts from the leg's first */
    size_t table_count;
} PipelineState;

static inline bool state_has_run(const PipelineState *state) {
    return state->checkpoint.log_id[0] != '\0';
}

bool table_state_has_ranges_left(const TableState *table);
/* Its copy has taken its place, so from now on the destination's rows are ours to replace. */
void table_state_publish(TableState *table);

MUST_USE bool state_load(Store *store, Arena *arena, const char *pipeline, uint32_t leg,
                         PipelineState *state, Error *err);
/* The tables of all legs, without their ranges. */
MUST_USE bool state_list_tables(Store *store, Arena *arena, const char *pipeline,
                                TableState **tables, size_t *count, Error *err);
/* Only the checkpoint's; 0 if there is none. */
MUST_USE bool state_load_position(Store *store, const char *pipeline, uint32_t leg,
                                  Position *position, Error *err);
/* Stores all of it at once. Drops the spool's entries from spool_count on, and the requests and
 * dead letters of tables that are to be copied. */
MUST_USE bool state_save(const Lease *lease, const PipelineState *state, Error *err);

/* These are parts of a transaction that lease_begin has begun. */
MUST_USE bool state_put_checkpoint(const Lease *lease, const Checkpoint *checkpoint, Error *err);
MUST_USE bool state_put_lessons(const Lease *lease, const char *lessons, Error *err);
MUST_USE bool state_put_origin(const Lease *lease, const TableState *table, Error *err);
MUST_USE bool state_put_read_ahead(const Lease *lease, uint32_t table_id, Error *err);
MUST_USE bool state_put_counts(const Lease *lease, uint32_t table_id, uint64_t substitutions,
                               uint64_t refused, Error *err);
MUST_USE bool state_put_range_done(const Lease *lease, uint32_t table_id, size_t number,
                                   uint64_t row_count, Error *err);
