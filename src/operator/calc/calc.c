/* CalcColumns: adds the formulas of x_calc_columns, each after those that it reads. */
#include "base/suggest.h"
#include "base/text.h"
#include "plan/operator.h"

static const Option OPTIONS[] = {
    {"table", OPTION_TEXT, "NAME", NULL, "Which table_name of x_calc_columns to apply",
     .is_required = true},
    {0},
};

typedef struct {
    const char *name;
    const Program *program;
    size_t column; /* of the output */
} Step;

typedef struct {
    Table *output;
    Step *steps;
    size_t step_count;
} Calc;

typedef enum { UNSEEN, ENTERED, COMPILED, BROKEN } Progress;

typedef struct {
    const Setup *setup;
    Calc *calc;
    Progress *progress; /* by formula */
    const char **trail;
    size_t depth;
} Builder;

/* The formulas are data, which may be mended after the blueprint is published. */
static void report(const Builder *builder, const char *name, const Error *err) {
    const Setup *setup = builder->setup;
    findings_at(setup->findings, "dsl.illegal-expression", setup_path(setup, "table"),
                "the formula \"%s\" of %s: %s", name, config_text(&setup->node->config, "table"),
                err->message);
    findings_hint(setup->findings, "%s",
                  err->hint[0] ? err->hint : "Correct it in x_calc_columns.");
    if (!setup->is_running)
        setup->findings->items[setup->findings->count - 1].severity = FINDING_WARNING;
}

static bool refuse_cycle(const Builder *builder, const char *name, Error *err) {
    Buffer names = {0};
    for (size_t i = 0; i < builder->depth; i++)
        if (names.size_bytes > 0 || text_equal(builder->trail[i], name))
            buffer_printf(&names, "%s -> ", builder->trail[i]);
    error_set(err, ERR_CONFIG, "it is part of a cycle: %s%s", buffer_text(&names), name);
    buffer_free(&names);
    return false;
}

static bool refuse_unknown(const Builder *builder, const char *name, Error *err) {
    const Table *table = builder->calc->output;
    const Formulas *formulas = builder->setup->formulas;
    const char **names = NULL;
    size_t count = 0;
    setup_wish_for(builder->setup, table, name);
    for (size_t i = 0; i < table->column_count; i++)
        ARENA_PUSH(builder->setup->arena, names, count, table->columns[i].name);
    for (size_t i = 0; i < formulas->count; i++)
        if (builder->progress[i] != ENTERED)
            ARENA_PUSH(builder->setup->arena, names, count, formulas->items[i].name);
    const char *nearest = suggest_nearest(name, names, count);
    return error_set(err, ERR_CONFIG, "there is no column or formula \"%.100s\"%s%s%s", name,
                     nearest ? "; did you mean \"" : "", nearest ? nearest : "",
                     nearest ? "\"?" : "");
}

static bool build(Builder *builder, size_t number);

/* False with no error if that has been reported for another formula. */
static bool build_inputs(Builder *builder, size_t number, const Expr *expr, Error *err) {
    const Formulas *formulas = builder->setup->formulas;
    const Table *table = builder->calc->output;
    size_t count;
    const char *const *names = expr_names(expr, &count);
    for (size_t i = 0; i < count; i++) {
        size_t other = 0;
        while (other < formulas->count && !text_equal(formulas->items[other].name, names[i]))
            other++;
        bool may_be_column = table->is_partial || table_find_column(table, names[i]) >= 0;
        if (may_be_column && (other == number || other == formulas->count))
            continue;
        if (other == formulas->count)
            return refuse_unknown(builder, names[i], err);
        if (builder->progress[other] == ENTERED)
            return refuse_cycle(builder, names[i], err);
        if (!build(builder, other))
            return false;
    }
    return true;
}

static bool compile(Builder *builder, size_t number, Error *err) {
    Arena *arena = builder->setup->arena;
    const Formula *formula = &builder->setup->formulas->items[number];
    const Expr *expr = expr_parse(arena, slice_of(formula->text), err);
    if (expr == NULL || !build_inputs(builder, number, expr, err))
        return false;
    Table *output = builder->calc->output; /* an input may have replaced it */
    if (output->is_partial || output->has_untyped)
        return false;
    const Program *program = expr_compile(arena, expr, output, err);
    if (program == NULL)
        return false;
    int replaced = table_find_column(output, formula->name);
    Column column = {.name = formula->name,
                     .kind = program_kind(program),
                     .is_loose = program_kind(program) == TYPE_JSON,
                     .key_part = replaced >= 0 ? output->columns[replaced].key_part : 0,
                     .blurs_key = true};
    if (column.is_loose) {
        column.sql_type = "jsonb";
        column.declared = "";
    }
    /* The program has kept the table, so the next one gets a copy if a column is to change. */
    if (replaced >= 0)
        output = builder->calc->output = setup_copy_table(builder->setup, output);
    Step step = {formula->name, program, table_put_column(arena, output, column)};
    ARENA_PUSH(arena, builder->calc->steps, builder->calc->step_count, step);
    return true;
}

static bool build(Builder *builder, size_t number) {
    const char *name = builder->setup->formulas->items[number].name;
    if (builder->progress[number] == UNSEEN) {
        Error *err = ARENA_NEW(builder->setup->arena, Error, 1); /* chains are long */
        builder->progress[number] = ENTERED;
        builder->trail[builder->depth++] = name;
        builder->progress[number] = compile(builder, number, err) ? COMPILED : BROKEN;
        builder->depth--;
        if (err->code != ERR_NONE)
            report(builder, name, err);
    }
    return builder->progress[number] == COMPILED;
}

static const Table *open_calc(const Setup *setup, const Table *input, void **state) {
    const Formulas *formulas = setup->formulas;
    size_t count = formulas ? formulas->count : 0;
    Calc *calc = *state = ARENA_NEW(setup->arena, Calc, 1);
    calc->output = setup_copy_table(setup, input);
    Builder builder = {setup, calc, ARENA_NEW(setup->arena, Progress, count),
                       ARENA_NEW(setup->arena, const char *, count)};
    for (size_t i = 0; i < count; i++)
        build(&builder, i);
    for (size_t i = 0; i < count; i++) {
        if (builder.progress[i] == COMPILED)
            continue;
        table_put_column(setup->arena, calc->output, (Column){.name = formulas->items[i].name});
        calc->output->has_untyped = true;
    }
    if (formulas != NULL && count == 0) {
        const char *table = config_text(&setup->node->config, "table");
        findings_at(setup->findings, "dsl.missing-reference", setup_path(setup, "table"),
                    "x_calc_columns has no formula for %s", table);
        findings_hint(setup->findings, "Add one with tailrace formula add.");
        setup->findings->items[setup->findings->count - 1].severity = FINDING_WARNING;
    }
    calc->output->is_partial |= count == 0 && !setup->is_running;
    return calc->output;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    Arena *arena = turn->arena;
    const Calc *calc = state;
    Vector *columns = ARENA_NEW(arena, Vector, calc->output->column_count);
    memcpy(columns, view->columns, view->table->column_count * sizeof *columns);
    view->table = calc->output;
    view->columns = columns;
    View images = view_of_images(arena, view);
    for (const Step *step = calc->steps; step < calc->steps + calc->step_count; step++) {
        Vector results = view_new_vector(arena, view);
        size_t done;
        if (!program_run(step->program, view_image_set(&images), arena, &results, &done, err))
            return error_wrap(err, "the formula \"%s\"", step->name);
        columns[step->column] = results;
    }
    return true;
}

const OperatorDriver operator_calc = {
    .base = {"CalcColumns", ROLE_OPERATOR, .options = OPTIONS},
    .formulas = FORMULAS_CALC,
    .open = open_calc,
    .apply = apply,
};
