#include "expr/compile.h"

#include "base/suggest.h"
#include "base/text.h"
#include "expr/cell.h"
#include "expr/check.h"
#include "expr/dict.h"
#include "expr/lexer.h"
#include "expr/numeric.h"

enum { REFUSAL_STEPS = 1000 };

typedef struct {
    Eval *eval;
    Slice source;
    const Table *table; /* NULL when compiling for a row */
    const Dict *row;
    Binder *bind; /* may be NULL */
    void *context;
    Kinds variables[EXPR_MAX_NESTING];
    Error *err, *ignored;
} Compiler;

void compile_kinds(Term *term, Kinds kinds) {
    term->kinds = kinds;
    term->item_kinds = kinds & (K_LIST | K_MAP) ? K_ANY : 0;
}

static void make_constant(Term *term, Datum value) {
    term->form = FORM_CONSTANT;
    term->constant = value;
    term->operand_count = 0;
    term->size = 1;
    term->name = NULL;
}

void compile_constant(Term *term, Datum value) {
    make_constant(term, value);
    compile_kinds(term, datum_is(value, K_ANY) ? 1U << value.kind : K_ANY);
}

/* The error is set. For a row, the term gives it when it is evaluated. */
static bool refuse(Compiler *compiler, Term *term) {
    const Error *err = compiler->err;
    if (compiler->table != NULL)
        return false;
    compile_constant(term, datum_error(arena_printf(compiler->eval->arena, "%s%s%s", err->message,
                                                    err->hint[0] ? ". " : "", err->hint)));
    /* Wording it meant reading the source up to here, and looking for a suggestion. */
    return eval_spend(compiler->eval,
                      REFUSAL_STEPS + (size_t)(term->at - compiler->source.data) / 4, 0);
}

static const char *nearest_name(const Compiler *compiler, const char *name) {
    Arena arena = {0};
    size_t count = compiler->table ? compiler->table->column_count : compiler->row->count;
    const char **names = ARENA_NEW(&arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = compiler->table ? compiler->table->columns[i].name : compiler->row->keys[i].data;
    const char *nearest =
        eval_spend(compiler->eval, count, 0) ? suggest_nearest(name, names, count) : NULL;
    arena_free(&arena);
    return nearest;
}

static bool bind_name(Compiler *compiler, Term *term) {
    if (compiler->table == NULL) {
        const Datum *value =
            dict_find(compiler->eval, compiler->row, datum_string(slice_of(term->name)));
        if (value != NULL)
            compile_constant(term, *value);
        return value != NULL;
    }
    int index = table_find_column(compiler->table, term->name);
    if (index < 0)
        return false;
    term->form = FORM_COLUMN;
    term->index = (size_t)index;
    term->column = &compiler->table->columns[index];
    compile_kinds(term, cell_kinds(term->column->kind));
    return true;
}

static bool compile_name(Compiler *compiler, Term *term) {
    Kind kind;
    if (bind_name(compiler, term))
        return true;
    if (*term->at != '`' && kind_from_type_name(term->name, &kind)) {
        compile_constant(term, datum_type(kind));
        return true;
    }
    source_error(compiler->err, compiler->source, term->at, "there is no column \"%s\"",
                 term->name);
    const char *nearest = nearest_name(compiler, term->name);
    if (nearest != NULL)
        error_hint(compiler->err, "Did you mean \"%s\"?", nearest);
    return refuse(compiler, term);
}

/* Beside a decimal, 1.10 is the decimal that it spells, however many digits it has. */
static void respell_doubles(Eval *eval, Term *term) {
    bool wanted = term->form == FORM_CALL && text_equal(term->name, "decimal");
    for (size_t i = 0; i < term->operand_count; i++)
        wanted |= (term->operands[i]->kinds & ~(Kinds)K_NULL) == K_DECIMAL;
    if (!wanted || term->form == FORM_LIST || term->form == FORM_MAP || form_is_macro(term->form))
        return;
    for (size_t i = 0; i < term->operand_count; i++) {
        Term *operand = term->operands[i];
        if (operand->form == FORM_CONSTANT && operand->kinds == K_DOUBLE && operand->name != NULL) {
            Datum decimal = numeric_parse(eval, slice_of(operand->name));
            if (!datum_failed(decimal))
                compile_constant(operand, decimal);
        }
    }
}

/* Asking whether a column is NULL must not fail on a value that CEL cannot hold, such as an
 * infinite date. A JSON column is still read, since it may hold a null of its own. */
static void skip_unneeded_reads(Term *call) {
    bool compares = text_equal(call->name, "==") || text_equal(call->name, "!=");
    for (size_t i = 0; i < call->operand_count; i++) {
        Term *operand = call->operands[i];
        bool asks = compares ? call->operands[1 - i]->kinds == K_NULL && !(operand->kinds & K_NULL)
                             : text_equal(call->name, "has") && call->operand_count == 1;
        if (asks && operand->form == FORM_COLUMN)
            operand->form = FORM_PRESENCE;
    }
}

static Datum prepare_call(Eval *eval, Term *call) {
    Datum failure = {.kind = KIND_NULL};
    const Term *last = call->operands[call->operand_count - 1];
    if (last->form == FORM_CONSTANT && call->overloads[0].prepare != NULL)
        call->prepared = call->overloads[0].prepare(eval, last->constant, &failure);
    return failure;
}

/* Gives an error if the term always fails. */
static Datum precompute(Eval *eval, Term *term) {
    bool is_call = term->form == FORM_CALL;
    if (is_call && term->operand_count == 0)
        return (Datum){.kind = KIND_NULL}; /* now() */
    for (size_t i = 0; i < term->operand_count; i++)
        if (term->operands[i]->form != FORM_CONSTANT)
            return is_call ? prepare_call(eval, term) : (Datum){.kind = KIND_NULL};
    make_constant(term, term_eval(eval, term));
    return term->constant;
}

static bool compile_operation(Compiler *compiler, Term *term) {
    Eval *eval = compiler->eval;
    if (term->form == FORM_CALL) {
        term->overloads = function_overloads(eval->arena, term->name, term->is_method,
                                             term->operand_count, &term->overload_count);
        if (term->overload_count == 0 &&
            !term_check_function(eval->arena, compiler->source, term, compiler->err))
            return refuse(compiler, term);
    }
    respell_doubles(eval, term);
    Datum verdict = check_term(eval, term);
    if (compiler->table == NULL) {
        if (datum_failed(verdict))
            compile_kinds(term, K_ANY);
        return true;
    }
    if (term->form == FORM_CALL)
        skip_unneeded_reads(term);
    term->widened = check_widening(term);
    if (term->widened != KIND_NULL)
        term->kinds = (term->kinds & K_NULL) | 1U << term->widened;
    if (!datum_failed(verdict))
        verdict = precompute(eval, term);
    if (eval->excess != NULL)
        verdict = eval_exceeded(eval);
    return !datum_failed(verdict) ||
           source_fail(compiler->err, compiler->source, term->at, "%s", verdict.data);
}

static Term *compile(Compiler *compiler, const Term *parsed);

static bool compile_operands(Compiler *compiler, Term *term) {
    Term **parsed = term->operands;
    term->operands = ARENA_NEW(compiler->eval->arena, Term *, term->operand_count);
    term->size = 1;
    for (size_t i = 0; i < term->operand_count; i++) {
        term->operands[i] = compile(compiler, parsed[i]);
        if (term->operands[i] == NULL)
            return false;
        term->size += term->operands[i]->size;
        if (i == 0 && form_is_macro(term->form)) {
            /* A range that is no list is reported with its macro, and not in the body. */
            Kinds kinds = check_variable_kinds(term->operands[0]);
            compiler->variables[term->index] = kinds != 0 ? kinds : K_ANY;
        }
    }
    return true;
}

static bool is_truth(const Term *term, bool truth) {
    return term->form == FORM_CONSTANT && term->constant.kind == KIND_BOOL &&
           (term->constant.integer != 0) == truth;
}

/* One constant operand may settle it, whatever is wrong with the others. */
static bool compile_logic(Compiler *compiler, Term *term) {
    Term **parsed = term->operands;
    Error *err = compiler->err;
    bool decisive = term->form == FORM_OR, is_sound = true, is_settled = false;
    term->operands = ARENA_NEW(compiler->eval->arena, Term *, term->operand_count);
    for (size_t i = 0; i < term->operand_count; i++) {
        Term *operand = term->operands[i] = compile(compiler, parsed[i]);
        is_settled |= operand != NULL && is_truth(operand, decisive);
        is_sound &= operand != NULL;
        if (!is_sound)
            compiler->err = compiler->ignored; /* the first mistake is the one to report */
    }
    compiler->err = err;
    if (is_settled)
        compile_constant(term, datum_bool(decisive));
    return is_settled || (is_sound && compile_operation(compiler, term));
}

/* A branch that is ruled out still counts for the type if it can, which is then the same for all
 * the tables. */
static Term *compile_choice(Compiler *compiler, Term *term) {
    Term **parsed = term->operands;
    Term **operands = term->operands = ARENA_NEW(compiler->eval->arena, Term *, 3);
    operands[0] = compile(compiler, parsed[0]);
    if (operands[0] == NULL)
        return NULL;
    size_t live = is_truth(operands[0], false) ? 2 : 1, other = 3 - live;
    bool is_ruled_out = is_truth(operands[0], live == 1);
    operands[live] = compile(compiler, parsed[live]);
    if (operands[live] == NULL)
        return NULL;
    operands[other] = compile(compiler, parsed[other]);
    if (operands[other] == NULL)
        return is_ruled_out ? operands[live] : NULL;
    return compile_operation(compiler, term) ? term : NULL;
}

static Term *compile(Compiler *compiler, const Term *parsed) {
    Term *term = ARENA_NEW(compiler->eval->arena, Term, 1);
    *term = *parsed;
    if (compiler->bind != NULL) {
        Binding binding = compiler->bind(compiler->context, term, compiler->err);
        if (binding != BIND_PASSED)
            return binding == BIND_DONE ? term : NULL;
        if (term->form == FORM_AND || term->form == FORM_OR)
            return compile_logic(compiler, term) ? term : NULL;
        if (term->form == FORM_CHOICE)
            return compile_choice(compiler, term);
    }
    switch (term->form) {
    case FORM_CONSTANT:
        compile_kinds(term, 1U << term->constant.kind);
        return term;
    case FORM_VARIABLE:
        compile_kinds(term, compiler->variables[term->index]);
        return term;
    case FORM_NAME:
        return compile_name(compiler, term) ? term : NULL;
    default:
        return compile_operands(compiler, term) && compile_operation(compiler, term) ? term : NULL;
    }
}

const Term *compile_for_table(Eval *eval, const Expr *expr, const Table *table, Error *err) {
    Compiler compiler = {.eval = eval, .source = expr->source, .table = table, .err = err};
    return compile(&compiler, expr->root);
}

const Term *compile_with(Eval *eval, const Expr *expr, Binder *bind, void *context, Error *err) {
    static const Table no_columns = {0};
    Error met = {0}, ignored;
    Compiler compiler = {.eval = eval,
                         .source = expr->source,
                         .table = &no_columns,
                         .bind = bind,
                         .context = context,
                         .err = &met,
                         .ignored = &ignored};
    const Term *root = compile(&compiler, expr->root);
    if (root == NULL)
        *err = met;
    return root;
}

const Term *compile_for_row(Eval *eval, const Expr *expr, const Dict *row) {
    Error err;
    Compiler compiler = {.eval = eval, .source = expr->source, .row = row, .err = &err};
    return compile(&compiler, expr->root);
}
