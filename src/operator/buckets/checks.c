/* BucketChecks: a state machine for each bucket, entity and channel.
 *
 * Its memo has whether an incident is open, and how many samples in a row have spoken against that.
 * So a channel that is well has none. One more memo has the latest time of any sample: a copy after
 * the first cannot tell which rows have been counted, and takes only those that are later. A
 * reader's every run is a copy, so for those that time is kept by entity. */
#include "base/clock.h"
#include "base/text.h"
#include "data/calendar.h"
#include "data/cast.h"
#include "operator/buckets/bucket.h"
#include "store/memos.h"

enum { SAMPLES_AT_ONCE = 32768 };

static const Option OPTIONS[] = {
    {"table", OPTION_TEXT, "NAME", NULL, "Which table_name of x_buckets to apply",
     .is_required = true},
    {"entity", OPTION_TEXT, "COLUMN", NULL,
     "The column that tells entities apart (default: entity)"},
    {"ts", OPTION_TEXT, "COLUMN", NULL, "The column with a sample's time (default: ts)"},
    {0},
};

static const Column NUMBER = {"number", .kind = TYPE_FLOAT64}, TEXT = {"entity", .kind = TYPE_TEXT};
static const Column NOW = {"ts", .kind = TYPE_TIMESTAMPTZ};

typedef struct {
    const Bucket *bucket;
    const Bounds *range;
    size_t column, target;
    Uint128 salt;
    bool has_warned;
} Watch;

typedef struct {
    const char *name;
    bool is_broken;
} Goal;

typedef struct {
    const Table *input, *incidents;
    int entity, time; /* columns, or -1 */
    Watch *watches;
    size_t watch_count;
    Goal *targets;
    size_t target_count;
    uint64_t name;
    Uint128 latest;      /* the key of that memo */
    int64_t copy_latest; /* in the copy that is under way */
} Checks;

static int find_role(const Setup *setup, const Table *input, const char *role) {
    const char *given = config_text(&setup->node->config, role);
    return given[0] ? setup_find_column(setup, input, given, setup_path(setup, "%s", role))
                    : table_find_column(input, role);
}

static int guess_time(const Table *input) {
    int found = table_find_column(input, "timestamp");
    for (size_t i = 0; found < 0 && i < input->column_count; i++)
        if (input->columns[i].kind == TYPE_TIMESTAMP || input->columns[i].kind == TYPE_TIMESTAMPTZ)
            found = (int)i;
    return found;
}

static void warn(const Setup *setup, const char *message, const char *hint) {
    findings_at(setup->findings, "dsl.illegal-value", setup_path(setup, "table"), "%s", message);
    findings_hint(setup->findings, "%s", hint);
    setup->findings->items[setup->findings->count - 1].severity = FINDING_WARNING;
}

static bool add_bucket(const Setup *setup, Checks *checks, const Bucket *bucket, Error *err) {
    Findings unknown = {.arena = setup->arena};
    Setup aside = *setup;
    aside.findings = &unknown;
    size_t target = 0, known = checks->watch_count;
    while (target < checks->target_count &&
           !text_equal(checks->targets[target].name, bucket->target))
        target++;
    for (const Bounds *range = bucket->ranges; range < bucket->ranges + bucket->range_count;
         range++) {
        const char *salt = arena_printf(setup->arena, "%zu %s%s", strlen(bucket->name),
                                        bucket->name, range->column);
        Watch watch = {bucket, range,
                       (size_t)setup_find_column(&aside, checks->input, range->column, ""), target,
                       hash128(slice_of(salt))};
        ARENA_PUSH(setup->arena, checks->watches, checks->watch_count, watch);
    }
    if (unknown.count > 0) {
        checks->watch_count = known;
        error_set(err, ERR_CONFIG, "%s", unknown.items[0].message);
        return error_hint(err, "%s", unknown.items[0].hint);
    }
    if (target == checks->target_count)
        ARENA_PUSH(setup->arena, checks->targets, checks->target_count, ((Goal){bucket->target}));
    return true;
}

static const Table *open_checks(const Setup *setup, const Table *input, void **state) {
    Arena *arena = setup->arena;
    const char *table = config_text(&setup->node->config, "table");
    Checks *checks = *state = ARENA_NEW(arena, Checks, 1);
    *checks = (Checks){input,
                       .entity = find_role(setup, input, "entity"),
                       .time = find_role(setup, input, "ts"),
                       .name = hash64(slice_of(table), 1),
                       .latest = hash128(slice_of(input->label)),
                       .copy_latest = INT64_MIN};
    checks->time = checks->time < 0 ? guess_time(input) : checks->time;
    checks->incidents =
        incidents_table(arena, checks->time < 0 ? &NOW : &input->columns[checks->time]);
    for (size_t i = 0; setup->formulas != NULL && i < setup->formulas->count; i++) {
        Bucket *bucket = ARENA_NEW(arena, Bucket, 1);
        Error err;
        if (!bucket_parse(arena, &setup->formulas->items[i], bucket, &err) ||
            (!bucket->is_inert && !add_bucket(setup, checks, bucket, &err)))
            warn(setup,
                 arena_printf(arena, "the bucket \"%s\" is not checked: %s", bucket->name,
                              err.message),
                 err.hint);
        else if (bucket->is_inert)
            warn(setup,
                 arena_printf(
                     arena, "the bucket \"%s\" is a profile, which is inert: it raises no incident",
                     bucket->name),
                 "");
    }
    if (setup->formulas != NULL && setup->formulas->count == 0)
        warn(setup, arena_printf(arena, "x_buckets has no bucket for %s", table),
             "Add one with tailrace bucket add. It checks the samples that come after it.");
    return setup_new_table(setup, input);
}

static bool inspect(void *state, const Turn *turn, Findings *warnings, Error *err) {
    Checks *checks = state;
    for (size_t i = 0; i < checks->target_count; i++) {
        Goal *target = &checks->targets[i];
        if (warnings == NULL && !target->is_broken)
            continue;
        bool is_broken = !incidents_check_target(turn->books->db, turn->arena, target->name,
                                                 checks->incidents, warnings, err);
        if (is_broken && err->code != ERR_CONFIG)
            return false;
        if (warnings == NULL && !is_broken)
            return error_set(err, ERR_OUTDATED, "the table %s has changed", target->name);
        target->is_broken = is_broken;
        for (const Watch *watch = checks->watches;
             warnings && is_broken && watch < checks->watches + checks->watch_count; watch++) {
            if (watch->target != i || watch->range != watch->bucket->ranges)
                continue;
            findings_add(warnings, FINDING_WARNING, "the bucket \"%s\" is not checked: %s",
                         watch->bucket->name, err->message);
            findings_hint(warnings, "%s", err->hint);
        }
    }
    return true;
}

static int64_t time_of(const Checks *checks, Arena *arena, const View *view, uint32_t row) {
    return checks->time < 0 ? INT64_MIN
                            : cast_to_order(arena, &checks->input->columns[checks->time],
                                            (Image){view->columns, row}, (size_t)checks->time);
}

static Uint128 entity_of(const Vector *entities, uint32_t row) {
    return entities->states[row] == CELL_PRESENT
               ? hash128(value_bytes(TYPE_TEXT, &entities->values[row]))
               : 0;
}

/* An entity has two memos: its latest time with the run that last brought it, and its latest time
 * before that run. Without times, every row is new. */
static bool find_new_rows(const Checks *checks, const Turn *turn, const Vector *entities,
                          View *view, Error *err) {
    Memos memos = memos_new(turn->arena, turn->books, checks->name, 2 * view->row_count);
    for (size_t i = 0; i < 2 * view->row_count; i++)
        memos_want(&memos, entity_of(entities, view->rows[i / 2]) + checks->latest + i % 2 + 1);
    if (!memos_load(&memos, err))
        return false;
    uint32_t *rows = arena_alloc(turn->arena, view->row_count * sizeof *rows);
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        Uint128 key = entity_of(entities, view->rows[i]) + checks->latest;
        Memo *latest = memos_want(&memos, key + 1), *before = memos_want(&memos, key + 2);
        int64_t time = time_of(checks, turn->arena, view, view->rows[i]);
        if (latest->second != turn->epoch) {
            before->first = latest->first;
            before->second = latest->second;
        }
        latest->first = latest->second == 0 || time > latest->first ? time : latest->first;
        latest->second = turn->epoch;
        if (before->second == 0 || time > before->first)
            rows[kept++] = view->rows[i];
    }
    view->rows = rows;
    view->row_count = kept;
    return memos_save(&memos, err);
}

/* Narrows the view to the rows that are samples. */
static bool find_samples(Checks *checks, const Turn *turn, View *view, Error *err) {
    Memos memos = memos_new(turn->arena, turn->books, checks->name, 1);
    Memo *latest = memos_want(&memos, checks->latest);
    if (!memos_load(&memos, err))
        return false;
    bool is_copy = turn->sort == ROWS_COPIED, has_seen = latest->second != 0;
    int64_t highest = has_seen ? latest->first : INT64_MIN;
    uint32_t *rows = arena_alloc(turn->arena, view->row_count * sizeof *rows);
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        Op op = view->ops[view->rows[i]];
        if (!op_has_new_image(op) ||
            (op == OP_UPDATE && (turn->is_echo || view->table->is_timeseries)))
            continue;
        int64_t time = time_of(checks, turn->arena, view, view->rows[i]);
        highest = time > highest ? time : highest;
        if (!is_copy || !has_seen || time > latest->first)
            rows[kept++] = view->rows[i];
    }
    view->rows = rows;
    view->row_count = kept;
    if (is_copy) {
        checks->copy_latest = highest > checks->copy_latest ? highest : checks->copy_latest;
        return true;
    }
    latest->first = highest;
    latest->second = 1;
    return memos_save(&memos, err);
}

static bool end_copy(void *state, const Turn *turn, Error *err) {
    Checks *checks = state;
    Memos memos = memos_new(turn->arena, turn->books, checks->name, 1);
    Memo *latest = memos_want(&memos, checks->latest);
    if (!memos_load(&memos, err))
        return false;
    if (latest->second == 0 || checks->copy_latest > latest->first)
        latest->first = checks->copy_latest;
    latest->second = 1;
    checks->copy_latest = INT64_MIN;
    return memos_save(&memos, err);
}

/* One turn's work. */
typedef struct {
    const Checks *checks;
    const Turn *turn;
    const View *view;
    Vector entities;
    Vector *values;    /* by column of the input: as numbers */
    Batch **incidents; /* by target */
    Batch *all;        /* of a step, in their order; else NULL */
} Round;

/* What is no number is no sample, so that it holds up no other bucket. */
static void cast_channel(Round *round, Watch *watch) {
    Arena *arena = round->turn->arena;
    const View *view = round->view;
    const Column *column = &round->checks->input->columns[watch->column];
    const Vector *given = &view->columns[watch->column];
    Vector *values = &round->values[watch->column];
    bool casts = cast_is_needed(column, &NUMBER);
    Error ignored;
    *values = view_new_vector(arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        values->states[row] = given->states[row];
        if (given->states[row] == CELL_PRESENT)
            values->values[row] = given->values[row];
        if (given->states[row] == CELL_PRESENT && casts &&
            !cast_value(arena, column, &NUMBER, &values->values[row], &values->states[row],
                        &ignored))
            values->states[row] = CELL_UNSENT;
        if (values->states[row] != CELL_UNSENT || watch->has_warned)
            continue;
        watch->has_warned = true;
        findings_add(round->turn->warnings, FINDING_WARNING,
                     "the bucket \"%s\" passes over values of \"%s\" that are no numbers",
                     watch->bucket->name, watch->range->column);
    }
}

static bool find_inputs(Checks *checks, Round *round, View *view, Error *err) {
    const Turn *turn = round->turn;
    bool is_answer = checks->input->is_answer;
    if (!is_answer && !find_samples(checks, turn, view, err))
        return false;
    round->entities =
        checks->entity < 0 ? view_new_vector(turn->arena, view) : view->columns[checks->entity];
    if ((checks->entity >= 0 &&
         !view_cast(turn->arena, view, &checks->input->columns[checks->entity], &TEXT,
                    &round->entities, err)) ||
        (is_answer && checks->time >= 0 &&
         !find_new_rows(checks, turn, &round->entities, view, err)))
        return false;
    for (Watch *watch = checks->watches; watch < checks->watches + checks->watch_count; watch++)
        if (round->values[watch->column].states == NULL)
            cast_channel(round, watch);
    return true;
}

static void set_cell(Batch *batch, size_t column, bool is_present, Value value) {
    batch->after[column].states[batch->row_count - 1] = is_present ? CELL_PRESENT : CELL_NULL;
    batch->after[column].values[batch->row_count - 1] = value;
}

static void add_incident(Round *round, const Watch *watch, uint32_t row, bool opens) {
    const Checks *checks = round->checks;
    Arena *arena = round->turn->arena;
    Batch **batch = &round->incidents[watch->target];
    *batch = *batch ? *batch : batch_new(arena, checks->incidents);
    batch_add_row(*batch, OP_INSERT, 0, 0);
    const Vector *times = checks->time < 0 ? NULL : &round->view->columns[checks->time];
    bool has_entity = round->entities.states[row] == CELL_PRESENT,
         has_time = !times || times->states[row] == CELL_PRESENT;
    set_cell(*batch, INCIDENT_ENTITY, has_entity || checks->entity < 0,
             has_entity ? round->entities.values[row] : value_of_bytes(arena, slice_of("")));
    set_cell(*batch, INCIDENT_TS, has_time,
             times && has_time ? times->values[row]
                               : (Value){.integer = clock_wall_us() - CALENDAR_UNIX_US});
    set_cell(*batch, INCIDENT_BUCKET, true, value_of_bytes(arena, slice_of(watch->bucket->name)));
    set_cell(*batch, INCIDENT_CHANNEL, true, value_of_bytes(arena, slice_of(watch->range->column)));
    set_cell(*batch, INCIDENT_EVENT, true,
             value_of_bytes(arena, slice_of(opens ? "open" : "close")));
    set_cell(*batch, INCIDENT_VALUE, true, round->values[watch->column].values[row]);
    set_cell(*batch, INCIDENT_LO, isfinite(watch->range->lo), value_of_real(watch->range->lo));
    set_cell(*batch, INCIDENT_HI, isfinite(watch->range->hi), value_of_real(watch->range->hi));
    if (round->all != NULL)
        batch_borrow_row(round->all, *batch, (*batch)->row_count - 1);
}

/* True at a transition. */
static bool step(const Watch *watch, Memo *memo, double value) {
    bool is_breach = value < watch->range->lo || value > watch->range->hi,
         is_open = memo->first != 0;
    memo->second = is_breach == is_open ? 0 : memo->second + 1;
    if (memo->second < (is_open ? watch->bucket->close_after : watch->bucket->open_after))
        return false;
    memo->first = !is_open;
    memo->second = 0;
    return true;
}

static bool check_rows(Round *round, Arena *arena, const uint32_t *rows, size_t count, Error *err) {
    const Checks *checks = round->checks;
    size_t width = checks->watch_count;
    Memos memos = memos_new(arena, round->turn->books, checks->name, count * width);
    Memo **found = ARENA_NEW(arena, Memo *, count * width);
    for (size_t i = 0; i < count; i++) {
        uint32_t row = rows[i];
        Uint128 entity = entity_of(&round->entities, row);
        for (size_t j = 0; j < width; j++) {
            const Watch *watch = &checks->watches[j];
            const Vector *values = &round->values[watch->column];
            if (!checks->targets[watch->target].is_broken && values->states[row] == CELL_PRESENT &&
                !isnan(values->values[row].real))
                found[i * width + j] = memos_want(&memos, entity + 3 * watch->salt);
        }
    }
    if (!memos_load(&memos, err))
        return false;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < width; j++) {
            const Watch *watch = &checks->watches[j];
            Memo *memo = found[i * width + j];
            if (memo != NULL &&
                step(watch, memo, round->values[watch->column].values[rows[i]].real))
                add_incident(round, watch, rows[i], memo->first != 0);
        }
    return memos_save(&memos, err);
}

static bool check_view(Checks *checks, const Turn *turn, View *view, Batch *all, Error *err) {
    View samples = *view;
    view->row_count = 0;
    if (turn->books == NULL || turn->sort == ROWS_REPLAYED || samples.row_count == 0)
        return true;
    Round round = {checks,
                   turn,
                   &samples,
                   .values = ARENA_NEW(turn->arena, Vector, checks->input->column_count),
                   .incidents = ARENA_NEW(turn->arena, Batch *, checks->target_count),
                   .all = all};
    bool going = find_inputs(checks, &round, &samples, err);
    Arena arena = {0};
    size_t most = SAMPLES_AT_ONCE / (checks->watch_count + 1) + 1;
    for (size_t i = 0; going && i < samples.row_count; i += most, arena_reset(&arena))
        going = check_rows(&round, &arena, samples.rows + i,
                           samples.row_count - i < most ? samples.row_count - i : most, err);
    arena_free(&arena);
    for (size_t i = 0; going && i < checks->target_count; i++)
        going = round.incidents[i] == NULL ||
                incidents_write(turn->books->db, checks->targets[i].name, round.incidents[i], err);
    return going;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    return check_view(state, turn, view, NULL, err);
}

/* A workspace's step also passes its incidents on. */
static const Table *open_step(const Setup *setup, const Table *input, void **state) {
    Table *table = (Table *)open_checks(setup, input, state);
    const Table *incidents = ((const Checks *)*state)->incidents;
    for (size_t i = 0; i < INCIDENT_COLUMNS; i++) {
        table_add_column(setup->arena, table, incidents->columns[i]);
        table->columns[i].identity = i <= INCIDENT_EVENT ? (int)i + 1 : 0;
    }
    table->identity_count = INCIDENT_EVENT + 1;
    return table;
}

static bool apply_step(void *state, const Turn *turn, View *view, Error *err) {
    Batch *all = batch_new(turn->arena, ((const Checks *)state)->incidents);
    bool checked = check_view(state, turn, view, all, err);
    *view = view_of(turn->arena, all, 0, all->row_count);
    return checked;
}

static uint64_t identity(const void *state) {
    return ((const Checks *)state)->name;
}

static const char *time_column(const void *state) {
    const Checks *checks = state;
    return checks->time < 0 ? NULL : checks->input->columns[checks->time].born_as;
}

const OperatorDriver operator_buckets = {
    .base = {"BucketChecks", ROLE_END, .options = OPTIONS},
    .formulas = FORMULAS_BUCKETS,
    .open = open_checks,
    .apply = apply,
    .identity = identity,
    .time_column = time_column,
    .inspect = inspect,
    .end_copy = end_copy,
};

const OperatorDriver step_buckets = {
    .base = {"BucketChecks", ROLE_OPERATOR, .options = OPTIONS},
    .formulas = FORMULAS_BUCKETS,
    .is_gate = true,
    .open = open_step,
    .apply = apply_step,
    .identity = identity,
    .time_column = time_column,
    .inspect = inspect,
    .end_copy = end_copy,
};
