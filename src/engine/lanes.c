/* Each write is split afresh, and all its parts commit before the next, so a key's changes stay in
 * order whichever lane has them. Lanes commit ahead of the position that the sink stores. They are
 * given only upserts and deletes by key, and a replay of those ends in the same rows. */
#include "engine/lanes.h"

#include "base/fault.h"
#include "base/memory.h"
#include "base/team.h"
#include "data/keys.h"

/* The changes of one table that go to lanes. */
typedef struct {
    const Batch *batch;
    KeyEffects effects;
    uint8_t *lanes;     /* by effect */
    bool deletes_first; /* in a round of their own */
} Share;

typedef struct {
    Sink *sink;
    Changes changes;
    bool has_failed;
    Error error;
} Lane;

struct Lanes {
    Sink *sink;
    const Target *targets;
    size_t *widths, target_count;
    Lane lanes[LANES_MOST];
    size_t lane_count;
    Team *team;
    /* A lane could wait for that transaction's locks, and it for the lane, unseen by the server. */
    bool sink_has_transaction;

    Arena arena; /* of one write, as are these */
    Share *shares;
    size_t share_count;
    bool is_first_round;
};

Lanes *lanes_open(Sink *sink, const Target *targets, const size_t *widths, size_t target_count,
                  Error *err) {
    Lanes *lanes = memory_zeroed(sizeof *lanes);
    lanes->sink = sink;
    lanes->targets = targets;
    lanes->target_count = target_count;
    lanes->widths = memory_zeroed((target_count + 1) * sizeof *widths);
    for (size_t i = 0; i < target_count; i++) {
        if (targets[i].table->key_count == 0 || targets[i].keeps_order || widths[i] < 2)
            continue;
        lanes->widths[i] = widths[i] < LANES_MOST ? widths[i] : LANES_MOST;
        while (lanes->lane_count < lanes->widths[i]) {
            Sink *lane = sink->driver->open_lane(sink, err);
            if (lane == NULL) {
                lanes_close(lanes);
                return NULL;
            }
            lanes->lanes[lanes->lane_count++].sink = lane;
        }
    }
    return lanes;
}

void lanes_close(Lanes *lanes) {
    if (lanes == NULL)
        return;
    team_close(lanes->team);
    for (Lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++) {
        lane->sink->driver->close(lane->sink);
        changes_free(&lane->changes);
    }
    arena_free(&lanes->arena);
    free(lanes->widths);
    free(lanes);
}

static bool can_split(const Lanes *lanes, const Batch *batch) {
    size_t index = batch->table->index;
    return lanes->widths[index] > 0 && lanes->targets[index].state->phase == PHASE_LIVE &&
           memchr(batch->ops, OP_TRUNCATE, batch->row_count) == NULL;
}

/* Whether keys with different bytes may be one key to a database, as 'a' and 'A', or 1.0 and 1.00.
 */
static bool has_vague_key(const Table *table) {
    for (size_t i = 0; i < table->key_count; i++) {
        TypeKind kind = table->columns[table->key[i]].kind;
        if (kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64 ||
            (type_is_blob(kind) && kind != TYPE_UUID))
            return true;
    }
    return false;
}

static KeyEffects list_effects(Arena *arena, const Batch *batch) {
    KeyEffects all = {arena_alloc(arena, 2 * batch->row_count * sizeof(KeyEffect)), 0};
    for (size_t row = 0; row < batch->row_count; row++) {
        if (batch->ops[row] == OP_DELETE || batch_row_moves(batch, row))
            all.effects[all.count++] = (KeyEffect){batch_old_image(batch, row), true};
        if (batch->ops[row] != OP_DELETE)
            all.effects[all.count++] = (KeyEffect){batch_new_image(batch, row), false};
    }
    return all;
}

static Share share_out(Lanes *lanes, const Batch *batch) {
    const Table *table = batch->table;
    /* A sink that stores no position has versions, which settle the order. */
    Share share = {batch,
                   .deletes_first = lanes->sink->driver->stores_position && has_vague_key(table)};
    share.effects = share.deletes_first ? keys_merge(&lanes->arena, batch, 0)
                                        : list_effects(&lanes->arena, batch);
    share.lanes = arena_alloc(&lanes->arena, share.effects.count);
    for (size_t i = 0; i < share.effects.count; i++)
        share.lanes[i] = (uint8_t)(key_hash(table, share.effects.effects[i].image) %
                                   lanes->widths[table->index]);
    return share;
}

static void gather(const Lanes *lanes, const Share *share, size_t number, Changes *changes) {
    const Batch *from = share->batch;
    for (size_t i = 0; i < share->effects.count; i++) {
        const KeyEffect *effect = &share->effects.effects[i];
        if (share->lanes[i] != number ||
            (share->deletes_first && effect->deleted) != lanes->is_first_round)
            continue;
        /* A later change replaces or removes a row that could not be completed. */
        if (!effect->deleted && batch_row_has_gaps(from, effect->image.row))
            continue;
        Batch *batch = changes_next(changes, from->table);
        size_t row = batch_borrow_row(batch, from, effect->image.row);
        if (batch_row_moves(from, effect->image.row))
            batch->ops[row] = effect->deleted ? OP_DELETE : OP_INSERT;
    }
}

static void run_lane(void *context, size_t number) {
    Lanes *lanes = context;
    Lane *lane = &lanes->lanes[number];
    const SinkDriver *driver = lane->sink->driver;
    changes_reset(&lane->changes, lanes->target_count);
    for (size_t i = 0; i < lanes->share_count; i++)
        gather(lanes, &lanes->shares[i], number, &lane->changes);
    if (lane->changes.run_count == 0)
        return;
    lane->has_failed = !driver->write(lane->sink, &lane->changes, &lane->error) ||
                       !driver->commit(lane->sink, 0, &lane->error);
    fault_point("after_lane");
}

static bool run_round(Lanes *lanes, bool is_first, Error *err) {
    lanes->is_first_round = is_first;
    team_run(&lanes->team, "lane", lanes->lane_count, run_lane, lanes);
    for (const Lane *lane = lanes->lanes; lane < lanes->lanes + lanes->lane_count; lane++) {
        if (lane->has_failed) {
            *err = lane->error;
            return false;
        }
    }
    return true;
}

static bool write_to_sink(Lanes *lanes, const Changes *changes, Error *err) {
    lanes->sink_has_transaction = lanes->sink->driver->stores_position;
    return lanes->sink->driver->write(lanes->sink, changes, err);
}

bool lanes_write(Lanes *lanes, const Changes *changes, Error *err) {
    if (lanes->sink_has_transaction)
        return write_to_sink(lanes, changes, err);
    Arena *arena = &lanes->arena;
    arena_reset(arena);
    lanes->shares = ARENA_NEW(arena, Share, changes->batch_count);
    lanes->share_count = 0;
    bool *is_split = ARENA_NEW(arena, bool, lanes->target_count), has_two_rounds = false;
    Changes rest = {.table_count = changes->table_count};
    for (size_t i = 0; i < changes->batch_count; i++) {
        Batch *batch = changes->batches[i];
        is_split[batch->table->index] = can_split(lanes, batch);
        if (!is_split[batch->table->index]) {
            ARENA_PUSH(arena, rest.batches, rest.batch_count, batch);
            continue;
        }
        lanes->shares[lanes->share_count] = share_out(lanes, batch);
        has_two_rounds |= lanes->shares[lanes->share_count++].deletes_first;
    }
    if (lanes->share_count == 0)
        return write_to_sink(lanes, changes, err);
    for (size_t i = 0; i < changes->run_count; i++)
        if (!is_split[changes->runs[i].batch->table->index])
            ARENA_PUSH(arena, rest.runs, rest.run_count, changes->runs[i]);
    return (!has_two_rounds || run_round(lanes, true, err)) && run_round(lanes, false, err) &&
           (rest.run_count == 0 || write_to_sink(lanes, &rest, err));
}

void lanes_note_commit(Lanes *lanes) {
    lanes->sink_has_transaction = false;
}
