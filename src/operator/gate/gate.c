/* OnValueChange: passes a row if its watched values differ from the last that its key had.
 *
 * A key's memo has a hash of those values, and a token of the source row that brought them: its
 * time in a timeseries, and else a hash of its key. A delete forgets the key only if it is of that
 * row, so pruning a series' history fires nothing. A delete has only the source's key; where the
 * gate's is another, a second memo, the link, leads from each row to it.
 *
 * A later copy brings a key's older rows again. They are known by their times, or by their links.
 */
#include "base/text.h"
#include "data/cast.h"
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
    bool primes, needs_links, is_of_answer, is_keyless;
    const Column *time; /* of a timeseries, or NULL */
    size_t time_index;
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
    bool is_own = gate->key.table.column_count == 0;
    gate->name++;
    choose(setup, input, "watch", &gate->watch, &gate->name);
    for (size_t i = 0; input->is_timeseries && i < input->column_count; i++) {
        if (input->columns[i].key_part != 2)
            continue;
        gate->time = &input->columns[i];
        gate->time_index = i;
    }
    gate->is_of_answer = input->is_answer;
    gate->is_keyless = !input->has_source_key;
    gate->needs_links = !is_own && gate->time == NULL && !input->is_answer;
    if (is_own && gate->is_keyless && !input->is_partial) {
        findings_at(setup->findings, "dsl.composition", setup_path(setup, "key"),
                    "the rows that reach \"%s\" have no key of their own", setup->node->id);
        findings_hint(setup->findings, "Name the columns that identify one in \"key\".");
    }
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
    int64_t token;
    int64_t value;     /* 0 for a delete */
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
        Uint128 origin = turn->origins[view_former_row(view, row, NULL)];
        bool has_key = true;
        for (size_t j = 0; is_delete && j < gate->key.table.column_count; j++)
            has_key &= gate->key.table.columns[j].key_part > 0;
        sighting->token = gate->time           ? cast_to_order(turn->arena, gate->time,
                                                               (Image){view->columns, row}, gate->time_index)
                          : gate->is_of_answer ? 0
                                               : (int64_t)origin;
        if (gate->needs_links)
            sighting->link = memos_want(memos, ~origin);
        if (!is_delete || (has_key && !gate->needs_links))
            sighting->memo =
                memos_want(memos, gate->key.table.column_count
                                      ? row_hash(&gate->key.table, (Image){key, row}, &scratch)
                                      : origin);
        if (!is_delete)
            sighting->value =
                (int64_t)row_hash(&gate->watch.table, (Image){watched, row}, &scratch) | 1;
    }
    buffer_free(&scratch);
    return sightings;
}

static bool is_set(const Memo *link) {
    return link != NULL && (link->first != 0 || link->second != 0);
}

static Memo *follow(Memos *memos, const Memo *link) {
    return is_set(link)
               ? memos_want(memos, (Uint128)(uint64_t)link->first << 64 | (uint64_t)link->second)
               : NULL;
}

/* Without a key, every update is a delete and then the new row. */
static bool is_half_of_update(const Gate *gate, const Turn *turn, const View *view, uint32_t row) {
    size_t next = view_former_row(view, row, NULL) + 1;
    return gate->is_keyless && next < turn->batch->row_count && turn->batch->ops[next] == OP_UPDATE;
}

static void forget(Memos *memos, const Sighting *sighting, bool only_row) {
    Memo *memo = sighting->link ? follow(memos, sighting->link) : sighting->memo;
    if (!only_row && memo != NULL && memo->second == sighting->token)
        memo->first = memo->second = 0;
    if (sighting->link != NULL)
        sighting->link->first = sighting->link->second = 0;
}

static bool is_history(const Gate *gate, const Sighting *sighting) {
    const Memo *memo = sighting->memo;
    return memo->first != 0 &&
           (gate->time ? sighting->token < memo->second
                       : is_set(sighting->link) && sighting->token != memo->second);
}

/* Whether the value is news. */
static bool remember(const Sighting *sighting) {
    Memo *memo = sighting->memo;
    bool is_news = memo->first != sighting->value;
    memo->first = sighting->value;
    memo->second = sighting->token;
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
    const Memo *primed = turn->sort == ROWS_COPIED ? memos_want(&memos, gate->primed) : NULL;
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
    bool is_again = primed != NULL && primed->first != 0,
         is_silent = primed != NULL && !is_again && gate->primes;
    for (size_t i = 0; i < view->row_count; i++) {
        if (sightings[i].value == 0 || sightings[i].memo == NULL)
            forget(&memos, &sightings[i], is_half_of_update(gate, turn, view, view->rows[i]));
        else if (!(is_again && is_history(gate, &sightings[i])) && remember(&sightings[i]) &&
                 !is_silent)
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
