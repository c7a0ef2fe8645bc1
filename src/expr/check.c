#include "expr/check.h"

#include "base/text.h"

static const Datum FITS = {.kind = KIND_NULL};

static Datum require(Eval *eval, const Term *term, size_t index, Kinds wanted) {
    Kinds kinds = term->operands[index]->kinds;
    return kinds & wanted ? FITS : function_mismatch(eval, term->name, &kinds, 1);
}

/* Comparing a string with a number is always false, which nobody means. */
static bool may_be_equal(Kinds a, Kinds b) {
    return (a & b) != 0 || ((a | b) & K_NULL) != 0 || ((a & K_NUMBER) != 0 && (b & K_NUMBER) != 0);
}

/* Keeps the overloads that may be reached, and returns the kinds of their results. */
static Kinds narrow_overloads(Term *call) {
    Kinds result = 0;
    size_t kept = 0;
    for (size_t n = 0; n < call->overload_count; n++) {
        const Overload *overload = &call->overloads[n];
        bool may_fit = true, takes_all = true;
        for (size_t i = 0; i < call->operand_count; i++) {
            Kinds kinds = call->operands[i]->kinds;
            may_fit &= (kinds & overload->operands[i]) != 0;
            takes_all &= (kinds & ~overload->operands[i]) == 0;
        }
        if (!may_fit)
            continue;
        result |= overload->result == K_ITEM ? call->operands[0]->item_kinds : overload->result;
        call->overloads[kept++] = *overload;
        if (takes_all)
            break;
    }
    call->overload_count = kept;
    return result;
}

static Datum check_call(Eval *eval, Term *call) {
    Kinds kinds[CALL_MAX_OPERANDS] = {0};
    for (size_t i = 0; i < call->operand_count; i++)
        kinds[i] = call->operands[i]->kinds;
    call->kinds = narrow_overloads(call);
    if (text_equal(call->name, "split"))
        call->item_kinds = K_STRING;
    else if (text_equal(call->name, "+"))
        call->item_kinds = call->operands[0]->item_kinds | call->operands[1]->item_kinds;

    if (text_equal(call->name, "in") && call->overload_count > 0)
        kinds[1] = check_variable_kinds(call->operands[1]);
    bool compares = text_equal(call->name, "==") || text_equal(call->name, "!=") ||
                    text_equal(call->name, "in");
    if (call->overload_count == 0)
        return function_mismatch(eval, call->name, kinds, call->operand_count);
    if (compares && !may_be_equal(kinds[0], kinds[1]))
        return eval_fail(eval, "values of type %s and %s are never equal", kinds_name(kinds[0]),
                         kinds_name(kinds[1]));
    return FITS;
}

static Datum check_collection(Eval *eval, Term *term) {
    bool is_map = term->form == FORM_MAP;
    Datum verdict = FITS;
    term->kinds = is_map ? K_MAP : K_LIST;
    for (size_t i = 0; i < term->operand_count; i++) {
        Kinds kinds = term->operands[i]->kinds;
        if (!is_map || i % 2 == 1)
            term->item_kinds |= kinds;
        else if ((kinds & K_KEY) == 0)
            verdict = eval_fail(eval, "a map's key cannot be of type %s", kinds_name(kinds));
    }
    return verdict;
}

static Datum check_logic(Eval *eval, Term *term) {
    Datum verdict = FITS;
    term->kinds = K_BOOL;
    for (size_t i = 0; i < term->operand_count && !datum_failed(verdict); i++)
        verdict = require(eval, term, i, K_BOOL);
    return verdict;
}

static size_t first_branch(const Term *term) {
    return term->form == FORM_CHOICE ? 1 : 0;
}

static Datum check_branches(Eval *eval, Term *term) {
    for (size_t i = first_branch(term); i < term->operand_count; i++) {
        term->kinds |= term->operands[i]->kinds;
        term->item_kinds |= term->operands[i]->item_kinds;
    }
    return term->form == FORM_CHOICE ? require(eval, term, 0, K_BOOL) : FITS;
}

Kind check_widening(const Term *term) {
    if ((term->form != FORM_CHOICE && term->form != FORM_COALESCE) ||
        (term->kinds & ~(Kinds)(K_SIGNED | K_NULL)) != 0)
        return KIND_NULL;
    /* A branch whose kind varies by row, as JSON's numbers do, keeps it. */
    for (size_t i = first_branch(term); i < term->operand_count; i++)
        if (__builtin_popcount(term->operands[i]->kinds & K_SIGNED) > 1)
            return KIND_NULL;
    return __builtin_popcount(term->kinds & K_SIGNED) > 1 ? kinds_widest(term->kinds) : KIND_NULL;
}

Kinds check_variable_kinds(const Term *range) {
    return (range->kinds & K_LIST ? range->item_kinds : 0) | (range->kinds & K_MAP ? K_KEY : 0);
}

static Datum check_macro(Eval *eval, Term *macro) {
    bool transforms = macro->form == FORM_TRANSFORM;
    macro->kinds = transforms || macro->form == FORM_FILTER ? K_LIST : K_BOOL;
    macro->item_kinds = transforms ? macro->operands[macro->operand_count - 1]->kinds
                                   : check_variable_kinds(macro->operands[0]);
    Datum verdict = require(eval, macro, 0, K_LIST | K_MAP);
    if (datum_failed(verdict) || (transforms && macro->operand_count == 2))
        return verdict;
    return require(eval, macro, 1, K_BOOL);
}

static Datum check_by_form(Eval *eval, Term *term) {
    switch (term->form) {
    case FORM_CALL:
        return check_call(eval, term);
    case FORM_LIST:
    case FORM_MAP:
        return check_collection(eval, term);
    case FORM_AND:
    case FORM_OR:
        return check_logic(eval, term);
    case FORM_COALESCE:
    case FORM_CHOICE:
        return check_branches(eval, term);
    default:
        return check_macro(eval, term);
    }
}

Datum check_term(Eval *eval, Term *term) {
    Datum verdict = check_by_form(eval, term);
    if ((term->kinds & (K_LIST | K_MAP)) == 0)
        term->item_kinds = 0;
    else if (term->item_kinds == 0)
        term->item_kinds = K_ANY;
    return verdict;
}
