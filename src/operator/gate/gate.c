/* OnValueChange: passes a row if its watched values differ from the last that its key had.
 *
 * A key's memo has a hash of those values, and of the source row that brought them. A delete
 * forgets the key only if it is of that row, so pruning a series' history fires nothing. A delete
 * has only the source's key; where the gate's is another, a second memo leads from the row to it.
 */
#include "base/text.h"
#include "data/keys.h"
#include "plan/operator.h"
#include "store/memos.h"

static const Option OPTIONS[] = {
    {"key", OPTION_LIST, "COLUMNS", NULL, "What has a value of its own; xid is the row's key"},
    {"watch", OPTION_LIST, "COLUMNS", NULL, "The columns whose change lets a row pass",
     .is_required = true},
    {"prime", OPTION_SWITCH, NULL, "true", "Note the existing rows' values without passing them"},
    {0},
};

typedef struct {
    Table table;
    size_t *sources; /* by column of that table */
} Choice;

typedef struct {
    Choice key, watch; /* the key has no columns if it is the row's own */
    bool primes, needs_links;
    uint64_t name;
    Uint128 primed; /* the key of the memo which says that a first copy has ended */
} Gate;

static void choose(const Setup *setup, const Table *input, const char *option, Choice *choice,
                   uint64_t *name) {
    const json_t *names = config_list(&setup->node->config, option);
    choice->sources = ARENA_NEW(setup->arena, size_t, json_array_size(names));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *column = json_string_value(json_array_get(names, i));
        if (json_array_size(names) == 1 && text_equal(option, "key") && text_equal(column, "xid") &&
            table_find_column(input, column) < 0)
            return;
        int found = setup_find_column(setup, input, column, setup_path(setup, "%s/%zu", option, i));
        if (found < 0)
            continue;
        choice->sources[choice->table.column_count] = (size_t)found;
        table_add_column(setup->arena, &choice->table, input->columns[found]);
        choice->table.columns[choice->table.column_count - 1].is_derived = false;
        /* Values of another kind have other bytes, and would all seem to have changed. */
        TypeKind kind = input->columns[found].kind;
        *name = hash64(slice_of(column), *name + (kind <= TYPE_INT64 ? TYPE_INT64 : kind));
    }
}

static const Table *open_gate(const Setup *setup, const Table *input, void **state) {
    Gate *gate = *state = ARENA_NEW(setup->arena, Gate, 1);
    gate->name = hash64(slice_of(setup->node->id), 0);
    gate->primes = config_switch(&setup->node->config, "prime");
    gate->primed = hash128(slice_of(input->label));
    choose(setup, input, "key", &gate->key, &gate->name);
    gate->name++;
    choose(setup, input, "watch", &gate->watch, &gate->name);
    for (size_t i = 0; i < gate->key.table.column_count; i++)
        gate->needs_links |= gate->key.table.columns[i].key_part == 0;
    if (gate->watch.table.column_count == 0 &&
        json_array_size(config_list(&setup->node->config, "watch")) == 0)
        findings_at(setup->findings, "dsl.illegal-value", setup_path(setup, "watch"),
                    "\"watch\" is empty");
    return input;
}

static Vector *pick(Arena *arena, const Choice *choice, const View *view) {
    Vector *columns = ARENA_NEW(arena, Vector, choice->table.column_count);
    for (size_t i = 0; i < choice->table.column_count; i++)
        columns[i] = view->columns[choice->sources[i]];
    return columns;
}

typedef struct {
    Uint128 origin;
    int64_t value;     /* never 0 */
    Memo *memo, *link; /* either may be NULL */
} Sighting;

static Sighting *look_at_rows(const Gate *gate, const Turn *turn, const View *view, Memos *memos) {
    Sighting *sightings = ARENA_NEW(turn->arena, Sighting, view->row_count);
    const Vector *key = pick(turn->arena, &gate->key, view),
                 *watched = pick(turn->arena, &gate->watch, view);
    Buffer scratch = {0};
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        Sighting *sighting = &sightings[i];
        bool is_delete = view->ops[row] == OP_DELETE;
        sighting->origin = turn->origins[view_former_row(view, row, NULL)];
        if (gate->needs_links)
            sighting->link = memos_want(memos, ~sighting->origin);
        if (!is_delete || !gate->needs_links)
            sighting->memo =
                memos_want(memos, gate->key.table.column_count
                                      ? row_hash(&gate->key.table, (Image){key, row}, &scratch)
                                      : sighting->origin);
        if (!is_delete)
            sighting->value =
                (int64_t)row_hash(&gate->watch.table, (Image){watched, row}, &scratch) | 1;
    }
    buffer_free(&scratch);
    return sightings;
}

static Memo *follow(Memos *memos, const Memo *link) {
    return link->first || link->second
               ? memos_want(memos, (Uint128)(uint64_t)link->first << 64 | (uint64_t)link->second)
               : NULL;
}

static void forget(Memos *memos, const Sighting *sighting) {
    Memo *memo = sighting->link ? follow(memos, sighting->link) : sighting->memo;
    if (memo != NULL && memo->second == (int64_t)sighting->origin)
        memo->first = memo->second = 0;
    if (sighting->link != NULL)
        sighting->link->first = sighting->link->second = 0;
}

/* Whether the value is news. */
static bool remember(const Sighting *sighting) {
    Memo *memo = sighting->memo;
    bool is_news = memo->first != sighting->value;
    memo->first = sighting->value;
    memo->second = (int64_t)sighting->origin;
    if (sighting->link != NULL) {
        sighting->link->first = (int64_t)(memo->key >> 64);
        sighting->link->second = (int64_t)memo->key;
    }
    return is_news;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    const Gate *gate = state;
    if (turn->books == NULL || view->row_count == 0)
        return true;
    Memos memos = memos_new(turn->arena, turn->books, gate->name, 2 * view->row_count + 1);
    const Memo *primed =
        turn->sort == ROWS_COPIED && gate->primes ? memos_want(&memos, gate->primed) : NULL;
    const Sighting *sightings = look_at_rows(gate, turn, view, &memos);
    if (!memos_load(&memos, err))
        return false;
    for (size_t i = 0; i < view->row_count; i++)
        if (sightings[i].memo == NULL)
            follow(&memos, sightings[i].link);
    if (!memos_load(&memos, err))
        return false;
    uint32_t *rows = arena_alloc(turn->arena, view->row_count * sizeof *rows);
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        if (sightings[i].value == 0)
            forget(&memos, &sightings[i]);
        else if (remember(&sightings[i]) && (primed == NULL || primed->first != 0))
            rows[kept++] = view->rows[i];
    }
    view->rows = rows;
    view->row_count = kept;
    return memos_save(&memos, err);
}

static bool end_copy(void *state, const Turn *turn, Error *err) {
    const Gate *gate = state;
    Memos memos = memos_new(turn->arena, turn->books, gate->name, 1);
    memos_want(&memos, gate->primed)->first = 1;
    return memos_save(&memos, err);
}

static uint64_t identity(const void *state) {
    return ((const Gate *)state)->name;
}

const OperatorDriver operator_gate = {
    .base = {"OnValueChange", ROLE_OPERATOR, .options = OPTIONS},
    .is_gate = true,
    .open = open_gate,
    .apply = apply,
    .identity = identity,
    .end_copy = end_copy,
};
