/* Evaluates a compiled tree for one row. */
#include "expr/term.h"

#include "expr/cell.h"
#include "expr/dict.h"
#include "expr/numeric.h"

/* Most operands are leaves, which are not worth a call. */
static inline Datum operand_value(Eval *eval, const Term *term, size_t index) {
    const Term *operand = term->operands[index];
    return operand->form == FORM_CONSTANT ? operand->constant
           : operand->form == FORM_COLUMN ? cell_read(eval, operand->column, operand->index)
                                          : term_eval(eval, operand);
}

/* The result of a term whose operands are not of the kinds that it takes. */
static Datum misfit(Eval *eval, const Term *term, const Datum *operands, size_t count) {
    Kinds kinds[CALL_MAX_OPERANDS] = {0}, all = 0;
    for (size_t i = 0; i < count; i++) {
        if (datum_failed(operands[i]))
            return operands[i];
        kinds[i] = 1U << operands[i].kind;
        all |= kinds[i];
    }
    return all & K_SQL_NULL ? (Datum){.kind = KIND_SQL_NULL}
                            : function_mismatch(eval, term->name, kinds, count);
}

static Datum eval_call(Eval *eval, const Term *term) {
    Call call;
    call.count = term->operand_count;
    call.prepared = term->prepared;
    for (size_t i = 0; i < call.count; i++)
        call.operands[i] = operand_value(eval, term, i);
    for (size_t n = 0; n < term->overload_count; n++) {
        const Overload *overload = &term->overloads[n];
        size_t fitting = 0;
        while (fitting < call.count &&
               datum_is(call.operands[fitting], overload->operands[fitting]))
            fitting++;
        if (fitting == call.count) {
            call.variant = overload->variant;
            return overload->apply(eval, &call);
        }
    }
    return misfit(eval, term, call.operands, call.count);
}

static Datum eval_list(Eval *eval, const Term *term) {
    Datum *items = arena_alloc(eval->arena, term->operand_count * sizeof *items);
    for (size_t i = 0; i < term->operand_count; i++) {
        items[i] = operand_value(eval, term, i);
        if (datum_failed(items[i]))
            return items[i];
    }
    return datum_list(items, term->operand_count);
}

static Datum eval_map(Eval *eval, const Term *term) {
    Dict *dict = dict_new(eval, term->operand_count / 2);
    if (dict == NULL)
        return eval_exceeded(eval);
    for (size_t i = 0; i < term->operand_count; i += 2) {
        Datum key = operand_value(eval, term, i);
        if (datum_failed(key) || key.kind == KIND_SQL_NULL)
            return key;
        if (!datum_is(key, K_KEY))
            return eval_fail(eval, "a map's key cannot be of type %s", kind_name(key.kind));
        Datum value = operand_value(eval, term, i + 1);
        if (datum_failed(value))
            return value;
        if (!dict_put(eval, dict, key, value))
            return eval_fail(eval, "the map has the key %s twice", eval_quote(eval, key));
    }
    return datum_map(dict);
}

static Datum eval_whole_row(Eval *eval, const Term *term) {
    Dict *dict = dict_new(eval, term->operand_count / 3);
    if (dict == NULL)
        return eval_exceeded(eval);
    for (size_t i = 0; i < term->operand_count; i += 3) {
        Datum is_there = operand_value(eval, term, i + 1);
        if (datum_failed(is_there))
            return is_there;
        if (!is_there.integer)
            continue;
        Datum value = operand_value(eval, term, i + 2);
        if (datum_failed(value))
            return value;
        dict_put(eval, dict, term->operands[i]->constant, value);
    }
    return datum_map(dict);
}

/* A bool, a NULL column or an error. */
static Datum condition(Eval *eval, const Term *term, size_t index) {
    Datum truth = operand_value(eval, term, index);
    return truth.kind == KIND_BOOL ? truth : misfit(eval, term, &truth, 1);
}

/* Takes in one operand of && or ||, and is true if that settles it. Until one does, an error
 * outranks NULL, which outranks the other truth value, whatever their order. */
static bool settles(Datum *result, Datum truth, bool decisive) {
    bool settled = truth.kind == KIND_BOOL && (truth.integer != 0) == decisive;
    if (settled || (truth.kind != KIND_BOOL && !datum_failed(*result)))
        *result = truth;
    return settled;
}

static Datum eval_logic(Eval *eval, const Term *term) {
    bool decisive = term->form == FORM_OR;
    Datum result = datum_bool(!decisive);
    for (size_t i = 0; i < term->operand_count; i++)
        if (settles(&result, condition(eval, term, i), decisive))
            break;
    return result;
}

static Datum eval_coalesce(Eval *eval, const Term *term) {
    Datum result = operand_value(eval, term, 0);
    for (size_t i = 1; i < term->operand_count && datum_is(result, K_NULL | K_SQL_NULL); i++)
        result = operand_value(eval, term, i);
    return number_widen(eval, result, term->widened);
}

static Datum eval_choice(Eval *eval, const Term *term) {
    Datum truth = condition(eval, term, 0);
    if (truth.kind != KIND_BOOL)
        return truth;
    return number_widen(eval, operand_value(eval, term, truth.integer ? 1 : 2), term->widened);
}

/* Starts a macro's turn for one item. */
static bool bind(Eval *eval, const Term *macro, Datum item) {
    eval->variables[macro->index] = item;
    return eval_spend(eval, macro->size - macro->operands[0]->size, 0);
}

static Datum quantify(Eval *eval, const Term *macro, Datum list) {
    bool decisive = macro->form == FORM_EXISTS;
    Datum result = datum_bool(!decisive);
    for (size_t i = 0; i < list.size; i++) {
        if (!bind(eval, macro, list.items[i]))
            return eval_exceeded(eval);
        if (settles(&result, condition(eval, macro, 1), decisive))
            break;
    }
    return result;
}

/* The items for which the condition is true, transformed if the macro does that. */
static Datum gather(Eval *eval, const Term *macro, Datum list) {
    bool transforms = macro->form == FORM_TRANSFORM;
    bool selects = !transforms || macro->operand_count == 3;
    Datum *kept = eval_alloc(eval, list.size * sizeof *kept);
    if (kept == NULL)
        return eval_exceeded(eval);
    size_t count = 0;
    for (size_t i = 0; i < list.size; i++) {
        if (!bind(eval, macro, list.items[i]))
            return eval_exceeded(eval);
        Datum truth = selects ? condition(eval, macro, 1) : datum_bool(true);
        if (datum_failed(truth))
            return truth;
        if (truth.kind != KIND_BOOL || !truth.integer)
            continue;
        Datum item =
            transforms ? operand_value(eval, macro, macro->operand_count - 1) : list.items[i];
        if (datum_failed(item))
            return item;
        kept[count++] = item;
    }
    return datum_list(kept, count);
}

static Datum eval_macro(Eval *eval, const Term *macro) {
    Datum range = operand_value(eval, macro, 0);
    if (range.kind == KIND_MAP)
        range = datum_list(range.dict->keys, range.dict->count);
    if (range.kind != KIND_LIST)
        return misfit(eval, macro, &range, 1);
    if (macro->form == FORM_ALL || macro->form == FORM_EXISTS)
        return quantify(eval, macro, range);
    Datum kept = gather(eval, macro, range);
    return macro->form == FORM_EXISTS_ONE && !datum_failed(kept) ? datum_bool(kept.size == 1)
                                                                 : kept;
}

static Datum eval_constant(Eval *eval, const Term *term) {
    (void)eval;
    return term->constant;
}

static Datum eval_column(Eval *eval, const Term *term) {
    return cell_read(eval, term->column, term->index);
}

static Datum eval_presence(Eval *eval, const Term *term) {
    return image_state(eval->image, term->index) == CELL_PRESENT ? datum_bool(true)
                                                                 : eval_column(eval, term);
}

static Datum eval_variable(Eval *eval, const Term *term) {
    return eval->variables[term->index];
}

Datum term_eval(Eval *eval, const Term *term) {
    /* With a switch, the compiler merges these into one function that has a large frame. */
    static Datum (*const evaluators[])(Eval *, const Term *) = {
        [FORM_CONSTANT] = eval_constant, [FORM_COLUMN] = eval_column,
        [FORM_PRESENCE] = eval_presence, [FORM_VARIABLE] = eval_variable,
        [FORM_CALL] = eval_call,         [FORM_LIST] = eval_list,
        [FORM_MAP] = eval_map,           [FORM_AND] = eval_logic,
        [FORM_OR] = eval_logic,          [FORM_COALESCE] = eval_coalesce,
        [FORM_CHOICE] = eval_choice,     [FORM_ALL] = eval_macro,
        [FORM_EXISTS] = eval_macro,      [FORM_EXISTS_ONE] = eval_macro,
        [FORM_FILTER] = eval_macro,      [FORM_TRANSFORM] = eval_macro,
        [FORM_ROW] = eval_whole_row};
    return evaluators[term->form](eval, term);
}
