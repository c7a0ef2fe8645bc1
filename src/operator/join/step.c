/* join: the WHERE and the select list, over rows that a pool has matched already. */
#include "base/json.h"
#include "base/text.h"
#include "operator/join/bind.h"
#include "operator/join/functions.h"
#include "operator/join/join.h"

static const Option OPTIONS[] = {
    {"sql", OPTION_TEXT, "SQL", NULL, "One SELECT over the aliases", .is_required = true},
    {"root", OPTION_OBJECT, NULL, NULL, "The tables that it joins"},
    {0},
};

typedef struct {
    int source;       /* the input's column that it is, or -1 */
    const Term *term; /* else */
} Output;

typedef struct {
    Table *table;
    Output *outputs; /* by column */
    const Term *where;
} Join;

static void add_output(Binder *binder, Join *join, Column column, Output output, const char *at) {
    if (table_find_column(join->table, column.name) >= 0 &&
        query_fail(binder->query, SQL_INVALID, at, "the join gives two columns named \"%.100s\"",
                   column.name))
        findings_hint(binder->query->findings,
                      "List the columns, and give one another name with AS.");
    size_t count = join->table->column_count;
    ARENA_PUSH(binder->arena, join->outputs, count, output);
    table_add_column(binder->arena, join->table, column);
}

static void pass_on(Binder *binder, Join *join, size_t source, const char *name, const char *at) {
    Column column = binder->wide->columns[source];
    column.name = name ? name : strchr(column.name, '.') + 1;
    for (size_t i = 0; i < join->table->column_count; i++)
        if (join->outputs[i].source == (int)source)
            column.identity = column.number = 0; /* the engine gives it a number of its own */
    add_output(binder, join, column, (Output){(int)source}, at);
}

static void add_star(Binder *binder, Join *join, const SqlValue *star) {
    Query *query = binder->query;
    int only = star->qualifier ? query_find_relation(query, star) : -1;
    for (int n = 0; n < (int)query->relation_count; n++)
        for (size_t i = 0; (only < 0 || n == only) && i < binder->wide->column_count; i++)
            if (bind_own_name(&binder->wide->columns[i], &query->relations[n]) != NULL)
                pass_on(binder, join, i, NULL, star->at);
}

static void add_item(Binder *binder, Join *join, const SqlItem *item) {
    const SqlValue *value = item->value;
    if (value->form == SQL_STAR) {
        add_star(binder, join, value);
    } else if (value->form == SQL_COLUMN) {
        int source = bind_find_column(binder, value);
        if (source >= 0)
            pass_on(binder, join, (size_t)source, item->name, value->at);
    } else {
        Bound bound = bind_value(binder, value);
        Column column = bound.type;
        column.name = item->name
                          ? item->name
                          : arena_printf(binder->arena, "EXPR$%zu", join->table->column_count);
        column.precision = column.kind == TYPE_DECIMAL ? column.precision : 0;
        add_output(binder, join, column, (Output){-1, bound.term}, value->at);
    }
}

static void check_key(Binder *binder, const Join *join) {
    Query *query = binder->query;
    const Table *wide = binder->wide;
    if (wide->identity_count == 0 &&
        query_fail(query, "actuation.join-source-key-missing", query->relations[0].at,
                   "the join's driving table has no key"))
        findings_hint(query->findings, "Give it a primary key, or a pk in its source's tables.");
    for (size_t i = 0; i < wide->column_count; i++) {
        bool is_selected = wide->columns[i].identity == 0;
        for (size_t n = 0; n < join->table->column_count; n++)
            is_selected |= join->outputs[n].source == (int)i;
        if (!is_selected &&
            query_fail(query, "actuation.join-output-key-not-published", query->items[0].value->at,
                       "the join does not select %s, which identifies its rows",
                       wide->columns[i].name))
            findings_hint(query->findings, "Add it to the select list as it is, under any name.");
    }
}

static Query *read_query(const Setup *setup) {
    const Config *config = &setup->node->config;
    Query *query =
        query_parse(config_text(config, "sql"), setup_path(setup, "sql"), setup->findings);
    const json_t *root = json_object_get(config->values, "root"),
                 *embeds = json_object_get(root, "embed");
    const char **aliases = ARENA_NEW(setup->arena, const char *, json_array_size(embeds) + 1);
    size_t count = 0;
    for (size_t i = 0; i <= json_array_size(embeds); i++) {
        const char *alias = field_text(i == 0 ? root : json_array_get(embeds, i - 1), "from");
        int found = query_find_name(alias, aliases, count);
        if (found < 0 || !text_equal(aliases[found], alias))
            aliases[count++] = alias;
    }
    if (query != NULL)
        json_decref(query_resolve(query, aliases, count));
    return query != NULL && !query->has_failed ? query : NULL;
}

static const Table *open_join(const Setup *setup, const Table *input, void **state) {
    Join *join = ARENA_NEW(setup->arena, Join, 1);
    *state = join;
    join->table = setup_new_table(setup, input);
    Binder binder = {read_query(setup), setup->arena, input};
    Query *query = binder.query;
    if (query == NULL || input->is_partial || input->has_untyped) {
        join->table->is_partial = true;
        return join->table;
    }
    for (size_t i = 0; i < query->item_count && !query->has_failed; i++)
        add_item(&binder, join, &query->items[i]);
    if (query->where != NULL)
        join->where = bind_condition(&binder, query->where).term;
    check_key(&binder, join);
    join->table->is_partial = query->has_failed;
    return join->table;
}

static Datum evaluate(Eval *eval, const Term *term, Image image) {
    if (eval->arena->used_bytes > 0)
        arena_reset(eval->arena);
    eval->steps = 0;
    eval->excess = NULL;
    eval->image = image;
    return term_eval(eval, term);
}

static bool filter_rows(const Join *join, Eval *eval, Arena *arena, View *view, Error *err) {
    uint8_t *ops = arena_alloc(arena, view->capacity);
    uint32_t *rows = arena_alloc(arena, view->row_count * sizeof *rows);
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        Op op = view->ops[row];
        Datum truth = op_has_new_image(op)
                          ? evaluate(eval, join->where, (Image){view->columns, row})
                          : datum_bool(false);
        if (!eval_check(eval, truth, err))
            return error_wrap(err, "WHERE");
        bool is_match = truth.kind == KIND_BOOL && truth.integer;
        ops[row] = (uint8_t)(is_match ? op : OP_DELETE);
        if (is_match || op != OP_SNAPSHOT)
            rows[kept++] = row;
    }
    view->ops = ops;
    view->rows = rows;
    view->row_count = kept;
    return true;
}

static bool compute(Eval *eval, const Term *term, const Column *column, Image image, Arena *arena,
                    Vector *vector, Error *err) {
    Datum datum = evaluate(eval, term, image);
    bool is_null = datum.kind == KIND_SQL_NULL;
    if (!is_null && !datum_failed(datum))
        datum = sql_store(eval, datum, column, arena, &vector->values[image.row]);
    if (!eval_check(eval, datum, err))
        return error_wrap(err, "column \"%s\"", column->name);
    vector->states[image.row] = is_null ? CELL_NULL : CELL_PRESENT;
    return true;
}

/* What WHERE has kept out must not go downstream as a delete's old row. */
static Vector without_deletes(Arena *arena, const View *images, Vector vector) {
    uint8_t *states = arena_zeroed(arena, images->capacity);
    for (size_t i = 0; i < images->row_count; i++)
        states[images->rows[i]] = vector.states[images->rows[i]];
    return (Vector){states, vector.values};
}

static bool project_rows(const Join *join, Eval *eval, Arena *arena, View *view, Error *err) {
    View images = view_of_images(arena, view);
    Vector *columns = ARENA_NEW(arena, Vector, join->table->column_count);
    for (size_t n = 0; n < join->table->column_count; n++) {
        const Output *output = &join->outputs[n];
        const Column *column = &join->table->columns[n];
        columns[n] = output->term ? view_new_vector(arena, view) : view->columns[output->source];
        if (output->term == NULL && column->identity == 0 && images.row_count < view->row_count)
            columns[n] = without_deletes(arena, &images, columns[n]);
        for (size_t i = 0; output->term != NULL && i < images.row_count; i++)
            if (!compute(eval, output->term, column, (Image){view->columns, images.rows[i]}, arena,
                         &columns[n], err))
                return false;
    }
    view->columns = columns;
    return true;
}

/* A value that cannot be computed from what is known of the old row stays unsent. */
static void project_old_rows(const Join *join, Eval *eval, Arena *arena, View *view) {
    Vector *columns = ARENA_NEW(arena, Vector, join->table->column_count);
    Error ignored;
    for (size_t n = 0; n < join->table->column_count; n++) {
        const Output *output = &join->outputs[n];
        columns[n] = output->term ? view_new_vector(arena, view) : view->before[output->source];
        for (size_t i = 0; output->term != NULL && i < view->row_count; i++)
            if (view->ops[view->rows[i]] == OP_UPDATE)
                compute(eval, output->term, &join->table->columns[n],
                        (Image){view->before, view->rows[i]}, arena, &columns[n], &ignored);
    }
    view->before = columns;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    const Join *join = state;
    Arena scratch = {0};
    Eval eval = {.arena = &scratch};
    bool going = (join->where == NULL || filter_rows(join, &eval, turn->arena, view, err)) &&
                 project_rows(join, &eval, turn->arena, view, err);
    if (going && view->before != NULL)
        project_old_rows(join, &eval, turn->arena, view);
    view->table = join->table;
    eval_free(&eval);
    arena_free(&scratch);
    return going;
}

const OperatorDriver step_join = {
    .base = {"join", ROLE_OPERATOR, .options = OPTIONS},
    .open = open_join,
    .apply = apply,
};
