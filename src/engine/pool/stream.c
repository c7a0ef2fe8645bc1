/* Reads a pool's journal. Marks are followed up from level to level until they name roots, whose
 * rows are then built from the shelves as they are now. A row that changes meanwhile has a later
 * mark, so the last that is given is right. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "engine/pool/groups.h"

enum {
    ROUND_BYTES = 2 << 20,
    KEYS_AT_ONCE = 512,
    PARENTS_AT_ONCE = 8192,
    CROWDED_MARKS = 65536, /* a level with so many is worked off before it gets more */
    POLL_MS = 1000,
    TRIM_MS = 1000,
    KEPT_MS = 10000, /* for a verify, which reads along */
};

/* The marks of one branch that are still to be followed. */
typedef struct {
    const Group *group;
    const Tree *tree;
    const Branch *branch;
    Arena arena;
    Mark *marks;
    size_t count, next;
    bool is_sorted;     /* and being worked off */
    Buffer last_origin; /* of the parents of the next mark, if some have been seen */
    int32_t last_number;
} Backlog;

struct Stream {
    const PoolNode *node;
    const Owner *owner;
    Tap tap;
    Arena arena, round;
    const StreamTable *tables;
    Backlog *backlogs; /* each after its parent's */
    size_t backlog_count;
    Assembler assembler;
    Changes *changes, events;
    JournalEntry *entries;
    size_t entry_count, next_entry;
    Position position; /* of the next entry */
    uint64_t ordinal;
    int64_t revision, tail, time_ms, polled_ms, trimmed_ms;
    bool in_round, is_dry;
};

static Batch *add_change(void *context, const Group *group, Op op) {
    Stream *stream = context;
    Batch *batch = changes_next(stream->changes, group->table);
    batch_add_row(batch, op,
                  version_make(stream->tables[group->table->index].generation, stream->position - 1,
                               ++stream->ordinal),
                  0);
    return batch;
}

Stream *pool_stream_open(const PoolNode *node, const Owner *owner, const StreamTable *tables,
                         size_t table_count, const StreamPlace *from) {
    Stream *stream = memory_zeroed(sizeof *stream);
    *stream = (Stream){node,
                       owner,
                       tap_open(node, owner->stop),
                       .tables = tables,
                       .position = from->position,
                       .revision = -1};
    stream->assembler = (Assembler){&stream->tap, owner, .add = add_change, .context = stream};
    for (size_t i = 0; i < table_count; i++) {
        const Group *group = tables[i].table->detail;
        stream->revision = group->revision;
        for (const Tree *tree = group->trees; tree < group->trees + group->tree_count; tree++)
            for (size_t j = 0; j < tree->branch_count; j++)
                ARENA_PUSH(&stream->arena, stream->backlogs, stream->backlog_count,
                           ((Backlog){group, tree, &tree->branches[j]}));
    }
    return stream;
}

/* NULL if its table is to pass over the entry that has just been taken. */
static Backlog *find_backlog(const Stream *stream, uint32_t table_id) {
    for (Backlog *backlog = stream->backlogs; backlog < stream->backlogs + stream->backlog_count;
         backlog++)
        if (backlog->branch->table_id == table_id)
            return stream->position > stream->tables[backlog->group->table->index].from ? backlog
                                                                                        : NULL;
    return NULL;
}

static bool damaged(const Stream *stream, Error *err) {
    return error_set(err, ERR_CONFIG, "an entry of x_journal_entries for \"%s\" is damaged",
                     stream->tap.journal.node);
}

static bool take_marks(Stream *stream, Slice entry, Error *err) {
    Scanner in = scanner_of(entry);
    while (scanner_left(&in) > 0) {
        Mark mark = mark_decode(&in);
        Backlog *backlog = find_backlog(stream, mark.table_id);
        if (backlog != NULL)
            ARENA_PUSH(&backlog->arena, backlog->marks, backlog->count, mark);
    }
    return !in.failed || damaged(stream, err);
}

static bool take_events(Stream *stream, Slice entry, Error *err) {
    uint32_t table_id;
    const Batch *events = events_decode(&stream->events, entry, &table_id);
    const Backlog *backlog = events ? find_backlog(stream, table_id) : NULL;
    if (backlog == NULL)
        return events != NULL || damaged(stream, err);
    const Table *table = backlog->group->table;
    int *sources = ARENA_NEW(&stream->events.arena, int, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        sources[i] = table_find_column(events->table, table->columns[i].name);
    for (size_t from = 0; from < events->row_count; from++) {
        Batch *batch = add_change(stream, backlog->group,
                                  table->key_count > 0 ? events->ops[from] : OP_INSERT);
        size_t row = batch->row_count - 1;
        batch->times_ms[row] =
            events->times_ms[from] ? events->times_ms[from] : batch->times_ms[row];
        for (size_t i = 0; i < table->column_count; i++) {
            batch->after[i].states[row] = CELL_NULL;
            if (backlog->tree->fields[i].sort == FIELD_MARK)
                vector_set(&batch->after[i], row,
                           value_of_bytes(batch->arena, slice_of(backlog->branch->layout->mark)));
            else if (sources[i] >= 0 &&
                     !assemble_cell(batch, i, &events->table->columns[sources[i]],
                                    batch_new_image(events, from), (size_t)sources[i], err))
                return false;
        }
    }
    return true;
}

static int compare_marks(const void *a, const void *b) {
    const Mark *x = a, *y = b;
    int order = link_compare(x->link, y->link);
    return order != 0
               ? order
               : (x->key.size_bytes < y->key.size_bytes) - (x->key.size_bytes > y->key.size_bytes);
}

static Backlog *choose_backlog(Stream *stream) {
    Backlog *chosen = NULL;
    for (Backlog *backlog = stream->backlogs; backlog < stream->backlogs + stream->backlog_count;
         backlog++) {
        chosen = backlog->count > 0 ? backlog : chosen;
        if (backlog->is_sorted || backlog->count >= CROWDED_MARKS)
            break;
    }
    if (chosen == NULL || chosen->is_sorted)
        return chosen;
    qsort(chosen->marks, chosen->count, sizeof(Mark), compare_marks);
    size_t kept = 1;
    for (size_t i = 1; i < chosen->count; i++)
        if (!slice_equal(chosen->marks[i].link, chosen->marks[kept - 1].link))
            chosen->marks[kept++] = chosen->marks[i];
    chosen->count = kept;
    chosen->is_sorted = true;
    return chosen;
}

typedef struct {
    Backlog *child, *parent;
    size_t found_count, last_index;
} Climb;

static void add_link(Backlog *backlog, Slice link) {
    Mark mark = {.link = {arena_text(&backlog->arena, link), link.size_bytes}};
    ARENA_PUSH(&backlog->arena, backlog->marks, backlog->count, mark);
}

static bool take_parent(void *context, const Found *found) {
    Climb *climb = context;
    if (found->first_link.data != NULL)
        add_link(climb->parent, found->first_link);
    climb->last_index = found->index;
    if (++climb->found_count == PARENTS_AT_ONCE) {
        climb->child->last_origin.size_bytes = 0;
        buffer_add_slice(&climb->child->last_origin, found->origin);
        climb->child->last_number = found->number;
    }
    return true;
}

/* Marks the parents of some marks, and lowers *count to how many have had all theirs. */
static bool climb_up(Stream *stream, Backlog *backlog, size_t *count, Error *err) {
    const Branch *branch = backlog->branch;
    Climb climb = {backlog, backlog - (branch - backlog->tree->branches) + branch->level->parent};
    const Shelf *shelf = &climb.parent->branch->shelf;
    Slice values[KEYS_AT_ONCE];
    for (size_t i = 0; i < *count; i++)
        values[i] = backlog->marks[backlog->next + i].link;
    if (branch->parent_link == shelf->first_link) {
        for (size_t i = 0; i < *count; i++)
            add_link(climb.parent, values[i]);
        return true;
    }
    Slice last = buffer_slice(&backlog->last_origin);
    Search search = {branch->parent_link,
                     values,
                     *count,
                     PARENTS_AT_ONCE,
                     .after_origin = {last.size_bytes ? arena_text(&backlog->arena, last) : NULL,
                                      last.size_bytes},
                     .after_number = backlog->last_number};
    backlog->last_origin.size_bytes = 0;
    if (!shelf_find(stream->tap.db, shelf, &search, take_parent, &climb, err))
        return false;
    *count = climb.found_count == PARENTS_AT_ONCE ? climb.last_index : *count;
    return true;
}

static bool work_off(Stream *stream, Backlog *backlog, Error *err) {
    JournalState state;
    size_t count = backlog->count - backlog->next;
    count = count < KEYS_AT_ONCE ? count : KEYS_AT_ONCE;
    if (!tap_begin_reading(&stream->tap, stream->revision, &state, err) ||
        !store_end(stream->tap.store,
                   backlog->branch->level->shape == SHAPE_ROOT
                       ? assemble(&stream->assembler, backlog->group, backlog->tree,
                                  backlog->marks + backlog->next, &count, false, err)
                       : climb_up(stream, backlog, &count, err),
                   err))
        return false;
    backlog->next += count;
    if (backlog->next < backlog->count)
        return true;
    arena_reset(&backlog->arena);
    backlog->marks = NULL;
    backlog->count = backlog->next = 0;
    backlog->is_sorted = false;
    return true;
}

static bool read_entries(Stream *stream, Error *err) {
    Event *news = tap_news(&stream->tap);
    JournalState state;
    stream->entry_count = stream->next_entry = 0;
    if (news != NULL && stream->is_dry && !event_is_set(news) &&
        clock_monotonic_ms() - stream->polled_ms < POLL_MS)
        return true;
    if (news != NULL)
        event_clear(news);
    stream->polled_ms = clock_monotonic_ms();
    arena_reset(&stream->round);
    if (!tap_begin_reading(&stream->tap, stream->revision, &state, err))
        return false;
    stream->tail = state.tail;
    bool read = ((Position)state.tail <= stream->position ||
                 error_set(err, ERR_OUTDATED, "the journal of \"%s\" has moved on",
                           stream->tap.journal.node)) &&
                ((Position)state.head <= stream->position ||
                 journal_read(&stream->tap.journal, &stream->round, (int64_t)stream->position,
                              ROUND_BYTES, &stream->entries, &stream->entry_count, err));
    stream->is_dry = stream->position + stream->entry_count >= (Position)state.head;
    return store_end(stream->tap.store, read, err);
}

/* Events are given an entry at a time, so that a replay has the same versions. */
static bool start_round(Stream *stream, StreamPlace *place, Error *err) {
    bool is_of_events = stream->node->stint->leg->is_of_events;
    place->committed_at_us = stream->entries[stream->next_entry].written_at_ms * 1000;
    stream->ordinal = 0;
    stream->in_round = true;
    do {
        const JournalEntry *entry = &stream->entries[stream->next_entry++];
        stream->position = (Position)entry->number + 1;
        stream->time_ms = stream->changes->time_ms = entry->written_at_ms;
        Scanner in = scanner_of(entry->bytes);
        if (scan_if(&in, is_of_events ? ENTRY_OF_EVENTS : ENTRY_OF_MARKS) &&
            !(is_of_events ? take_events : take_marks)(stream, scan_bytes(&in, scanner_left(&in)),
                                                       err))
            return false;
    } while (!is_of_events && stream->next_entry < stream->entry_count);
    return true;
}

bool pool_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                      Error *err) {
    stream->changes = changes;
    changes->time_ms = stream->time_ms;
    if (!stream->in_round && stream->next_entry == stream->entry_count &&
        !read_entries(stream, err))
        return false;
    if (!stream->in_round && stream->next_entry == stream->entry_count) {
        place->position = stream->position;
        place->committed_at_us = 0;
        *event = STREAM_DRY;
        return true;
    }
    if (!stream->in_round && !start_round(stream, place, err))
        return false;
    Backlog *backlog = choose_backlog(stream);
    place->in_transaction = stream->in_round = backlog != NULL;
    place->position = backlog ? place->position : stream->position;
    *event = backlog ? STREAM_MORE : STREAM_BOUNDARY;
    return backlog == NULL || work_off(stream, backlog, err);
}

bool pool_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err) {
    event_wait(tap_news(&stream->tap) ? tap_news(&stream->tap) : stream->owner->stop, wake,
               timeout_ms);
    return event_check_stop(stream->owner->stop, err);
}

bool pool_stream_acknowledge(Stream *stream, Position durable, Error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (stream->node->stint->lease == NULL || (int64_t)durable <= stream->tail ||
        now_ms - stream->trimmed_ms < TRIM_MS)
        return true;
    stream->trimmed_ms = now_ms;
    return tap_begin_writing(&stream->tap, err) &&
           store_end(stream->tap.store,
                     journal_trim(&stream->tap.journal, (int64_t)durable, clock_wall_ms() - KEPT_MS,
                                  &stream->tail, err),
                     err);
}

void pool_stream_close(Stream *stream, Position durable) {
    (void)durable;
    for (size_t i = 0; i < stream->backlog_count; i++) {
        arena_free(&stream->backlogs[i].arena);
        buffer_free(&stream->backlogs[i].last_origin);
    }
    assembler_free(&stream->assembler);
    changes_free(&stream->events);
    tap_close(&stream->tap);
    arena_free(&stream->round);
    arena_free(&stream->arena);
    free(stream);
}
