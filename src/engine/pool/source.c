/* A pool as a source. A position is the number of a journal's entry, and a copy is loose. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/pool/groups.h"

enum { RANGE_ROWS = 50000, KEYS_AT_ONCE = 512 };

typedef struct {
    Source base;
    const PoolNode *node;
    const Owner *owner;
    Tap tap;
    Position checkpoint; /* as the session starts */
    Assembler assembler; /* for look-ups */
} Pool;

struct Copier {
    Tap tap;
    Assembler assembler;
    Arena arena;
    const Group *group;
    const Tree *tree;
    Buffer after, last; /* the links that the range is between; empty for no bound */
    Batch *batch;
    Version version;
};

static Source *open_pool(const Node *node, const Owner *owner, Error *err) {
    Pool *pool = memory_zeroed(sizeof *pool);
    (void)err;
    *pool = (Pool){{source_driver_of(node)},
                   (const PoolNode *)node,
                   owner,
                   tap_open((const PoolNode *)node, owner->stop),
                   owner->state->checkpoint.position};
    return &pool->base;
}

static void close_pool(Source *source) {
    Pool *pool = (Pool *)source;
    assembler_free(&pool->assembler);
    tap_close(&pool->tap);
    free(pool);
}

static bool survey_pool(Source *source, Survey *survey, Findings *findings, Error *err) {
    return groups_survey(&((Pool *)source)->tap, survey, findings, err);
}

static bool inspect(Source *source, const Survey *survey, Findings *findings, Error *err) {
    (void)source, (void)survey, (void)findings, (void)err;
    return true;
}

static bool compare(Source *source, Arena *arena, const char *origin, const Table *table,
                    Drift *drift, const char **what, Error *err) {
    (void)arena, (void)err;
    *drift = text_equal(origin, table->origin)                  ? DRIFT_NONE
             : ((Pool *)source)->node->stint->leg->is_of_events ? DRIFT_TYPES
                                                                : DRIFT_ROWS;
    *what = "a table that it is made of has been copied again";
    return true;
}

static bool read_log(Source *source, Position checkpoint, const char *log_id, LogState *log,
                     Error *err) {
    JournalState state;
    (void)log_id;
    if (!tap_look(&((Pool *)source)->tap, &state, err))
        return false;
    *log = (LogState){"pool",
                      checkpoint != 0 && checkpoint < (Position)state.tail
                          ? "its journal has been emptied"
                          : NULL,
                      (Position)state.head};
    return true;
}

static bool head(Source *source, Position *position, Error *err) {
    JournalState state = {0};
    bool seen = tap_look(&((Pool *)source)->tap, &state, err);
    *position = (Position)state.head;
    return seen;
}

static bool fork_log(Source *source, Position *position, Error *err) {
    const Stint *stint = ((Pool *)source)->node->stint;
    return state_load_position(stint->store, stint->plan->name, stint->number, position, err);
}

/* No entry is passed over unless a copy stands in for it, here and in all that follows. */
static bool snapshot(Source *source, const Table *const *tables, size_t table_count,
                     bool restart_log, Position *position, Error *err) {
    Pool *pool = (Pool *)source;
    JournalState state = {0};
    (void)tables;
    bool seen = tap_look(&pool->tap, &state, err);
    *position = table_count > 0 && !pool->node->stint->leg->skips_copy   ? (Position)state.head
                : restart_log || pool->checkpoint < (Position)state.tail ? (Position)state.tail
                                                                         : pool->checkpoint;
    return seen;
}

/* A range is its tree's index, and the links after which it starts and with which it ends. */
static bool split_tree(Pool *pool, Arena *arena, const Group *group, size_t tree,
                       const char ***specs, size_t *count, Error *err) {
    const Shelf *shelf = &group->trees[tree].branches->shelf;
    Slice after = {0}, *found;
    for (size_t found_count = 1; found_count > 0;) {
        if (!shelf_list(pool->tap.db, arena, shelf, shelf->first_link, after, (Slice){0},
                        RANGE_ROWS, 1, &found, &found_count, err))
            return false;
        Buffer spec = {0};
        buffer_printf(&spec, "%zu ", tree);
        buffer_add_hex(&spec, after);
        after = found_count > 0 ? *found : (Slice){0};
        buffer_add_char(&spec, ' ');
        buffer_add_hex(&spec, after);
        ARENA_PUSH(arena, *specs, *count, buffer_finish(&spec, arena));
    }
    return true;
}

static bool plan_ranges(Source *source, Arena *arena, const Table *table, size_t copier_count,
                        const char ***specs, size_t *count, Error *err) {
    Pool *pool = (Pool *)source;
    const Group *group = table->detail;
    JournalState state;
    (void)copier_count;
    *specs = NULL;
    *count = 0;
    if (!tap_begin_reading(&pool->tap, group->revision, &state, err))
        return false;
    bool going = true;
    for (size_t i = 0; going && i < group->tree_count; i++)
        going = split_tree(pool, arena, group, i, specs, count, err);
    return store_end(pool->tap.store, going, err);
}

static Batch *add_copied(void *context, const Group *group, Op op) {
    Copier *copier = context;
    (void)group;
    batch_add_row(copier->batch, op, copier->version, 0);
    return copier->batch;
}

static Copier *copier_open(Source *source, Error *err) {
    Pool *pool = (Pool *)source;
    Copier *copier = memory_zeroed(sizeof *copier);
    (void)err;
    copier->tap = tap_open(pool->node, pool->owner->stop);
    copier->assembler =
        (Assembler){&copier->tap, pool->owner, .add = add_copied, .context = copier};
    return copier;
}

static const char *read_bound(const char *text, Buffer *bound) {
    bound->size_bytes = 0;
    for (text += *text == ' '; text_hex_digit(text[0]) >= 0 && text_hex_digit(text[1]) >= 0;
         text += 2)
        buffer_add_char(bound, (char)(text_hex_digit(text[0]) << 4 | text_hex_digit(text[1])));
    return text;
}

static bool copier_start(Copier *copier, const Table *table, const char *spec, Error *err) {
    char *rest;
    size_t tree = strtoul(spec, &rest, 10);
    copier->group = table->detail;
    if (*read_bound(read_bound(rest, &copier->after), &copier->last) != '\0' ||
        tree >= copier->group->tree_count)
        return error_set(err, ERR_CONFIG, "a range in x_copy_ranges is damaged");
    copier->tree = &copier->group->trees[tree];
    return true;
}

static bool copy_some(Copier *copier, bool *done, Error *err) {
    const Shelf *shelf = &copier->tree->branches->shelf;
    size_t room = copier->batch->capacity - copier->batch->row_count, count;
    Slice *links;
    arena_reset(&copier->arena);
    if (!shelf_list(copier->tap.db, &copier->arena, shelf, shelf->first_link,
                    buffer_slice(&copier->after),
                    copier->last.size_bytes ? buffer_slice(&copier->last) : (Slice){0}, 0,
                    room < KEYS_AT_ONCE ? room : KEYS_AT_ONCE, &links, &count, err))
        return false;
    *done = count == 0;
    if (*done)
        return true;
    Mark *marks = ARENA_NEW(&copier->arena, Mark, count);
    for (size_t i = 0; i < count; i++)
        marks[i].link = links[i];
    if (!assemble(&copier->assembler, copier->group, copier->tree, marks, &count, true, err))
        return false;
    copier->after.size_bytes = 0;
    buffer_add_slice(&copier->after, links[count - 1]);
    return true;
}

static bool copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err) {
    JournalState state;
    copier->batch = batch;
    copier->version = version;
    batch->time_ms = clock_wall_ms();
    for (*done = false; !*done && !batch_is_full(batch);)
        if (!tap_begin_reading(&copier->tap, copier->group->revision, &state, err) ||
            !store_end(copier->tap.store, copy_some(copier, done, err), err))
            return false;
    return true;
}

static void copier_close(Copier *copier) {
    assembler_free(&copier->assembler);
    tap_close(&copier->tap);
    buffer_free(&copier->after);
    buffer_free(&copier->last);
    arena_free(&copier->arena);
    free(copier);
}

static Stream *stream_open(Source *source, const StreamTable *tables, size_t table_count,
                           const StreamPlace *from, Error *err) {
    (void)err;
    return pool_stream_open(((Pool *)source)->node, ((Pool *)source)->owner, tables, table_count,
                            from);
}

static bool lookup_start(Source *source, const Batch *batch, const uint32_t *rows, size_t count,
                         Error *err) {
    (void)source, (void)batch, (void)rows, (void)count, (void)err;
    return true;
}

static Batch *add_looked_up(void *context, const Group *group, Op op) {
    (void)group;
    batch_add_row(context, op, 0, 0);
    return context;
}

static bool lookup_next(Source *source, Batch *batch, size_t row, bool *found, Error *err) {
    Pool *pool = (Pool *)source;
    const Table *table = batch->table;
    const Group *group = table->detail;
    Image image = batch_new_image(batch, row);
    bool is_merged = group->trees->branches->layout->mark[0] != '\0';
    Link key = {table->key, table->key_count - is_merged};
    Mark mark = {.link = link_value(batch->arena, &pool->assembler.bytes, table, key, image, true)};
    Batch *built = batch_new(batch->arena, table);
    pool->assembler.tap = &pool->tap;
    pool->assembler.owner = pool->owner;
    pool->assembler.add = add_looked_up;
    pool->assembler.context = built;
    for (const Tree *tree = group->trees;
         !pool->node->stint->leg->is_of_events && tree < group->trees + group->tree_count; tree++) {
        JournalState state;
        size_t count = 1;
        if (is_merged &&
            (image_state(image, key.columns[key.count]) != CELL_PRESENT ||
             !slice_is(value_bytes(TYPE_TEXT, image_value(image, key.columns[key.count])),
                       tree->branches->layout->mark)))
            continue;
        if (!tap_begin_reading(&pool->tap, group->revision, &state, err) ||
            !store_end(pool->tap.store,
                       assemble(&pool->assembler, group, tree, &mark, &count, true, err), err))
            return false;
    }
    *found = built->row_count > 0;
    for (size_t i = 0; *found && i < table->column_count; i++)
        if ((batch->after[i].states[row] = built->after[i].states[0]) == CELL_PRESENT)
            batch->after[i].values[row] = built->after[i].values[0];
    return true;
}

static const SourceDriver DRIVER = {
    .base = {"pool", ROLE_SOURCE},
    .copies_loosely = true,
    .open = open_pool,
    .close = close_pool,
    .survey = survey_pool,
    .inspect = inspect,
    .compare = compare,
    .read_log = read_log,
    .fork_log = fork_log,
    .head = head,
    .snapshot = snapshot,
    .plan_ranges = plan_ranges,
    .copier_open = copier_open,
    .copier_start = copier_start,
    .copier_read = copier_read,
    .copier_close = copier_close,
    .stream_open = stream_open,
    .stream_next = pool_stream_next,
    .stream_wait = pool_stream_wait,
    .stream_acknowledge = pool_stream_acknowledge,
    .stream_close = pool_stream_close,
    .lookup_start = lookup_start,
    .lookup_next = lookup_next,
};

const Node *pool_source_node(Arena *arena, const Stint *stint) {
    const Node *own = stint->leg->head;
    PoolNode *node = ARENA_NEW(arena, PoolNode, 1);
    *node = (PoolNode){
        {own->id, &DRIVER.base, {"", arena_printf(arena, "the state of \"%s\"", own->id), ""}},
        stint,
        own};
    return &node->base;
}
