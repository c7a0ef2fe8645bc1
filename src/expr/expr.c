/* What can be said of an expression without a table. */
#include "base/suggest.h"
#include "base/text.h"
#include "expr/lexer.h"
#include "expr/term.h"

static bool is_call_of(const Term *term, const char *name) {
    return term->form == FORM_CALL && text_equal(term->name, name);
}

static void resolve_type(Term *term, const char *name) {
    Kind kind;
    if (kind_from_type_name(name, &kind))
        *term = (Term){FORM_CONSTANT, .constant = datum_type(kind), .at = term->at, .size = 1};
}

/* Columns are called type, list and bytes too. Beside type(), such a name is the type; elsewhere it
 * is the column if there is one. */
static void resolve_types_beside(Term *term, const Term *other) {
    if (!is_call_of(other, "type"))
        return;
    if (term->form == FORM_NAME && *term->at != '`')
        resolve_type(term, term->name);
    for (size_t i = 0; term->form == FORM_LIST && i < term->operand_count; i++)
        resolve_types_beside(term->operands[i], other);
}

static void resolve_types(Arena *arena, Term *term) {
    if (is_call_of(term, "==") || is_call_of(term, "!=") || is_call_of(term, "in")) {
        resolve_types_beside(term->operands[0], term->operands[1]);
        resolve_types_beside(term->operands[1], term->operands[0]);
    } else if (is_call_of(term, ".") && is_call_of(term->operands[0], ".")) {
        Term **package = term->operands[0]->operands;
        if (package[0]->form == FORM_NAME && text_equal(package[0]->name, "google"))
            resolve_type(term, arena_printf(arena, "google.%s.%s", package[1]->name,
                                            term->operands[1]->name));
    }
}

static void collect_names(Arena *arena, Expr *expr, Term *term) {
    resolve_types(arena, term);
    for (size_t i = 0; i < term->operand_count; i++)
        collect_names(arena, expr, term->operands[i]);
    if (term->form == FORM_NAME && !expr_mentions(expr, term->name))
        ARENA_PUSH(arena, expr->names, expr->name_count, term->name);
}

const Expr *expr_parse_unchecked(Arena *arena, Slice text, Error *err) {
    if (text.size_bytes > EXPR_MAX_TEXT_BYTES) {
        error_set(err, ERR_CONFIG, "the expression is longer than the limit of 64 KiB");
        return NULL;
    }
    if (!text_is_utf8(text)) {
        error_set(err, ERR_CONFIG, "the expression is not valid UTF-8");
        return NULL;
    }
    Expr *expr = ARENA_NEW(arena, Expr, 1);
    expr->source = (Slice){arena_text(arena, text), text.size_bytes};
    expr->root = term_parse(arena, expr->source, err);
    if (expr->root == NULL)
        return NULL;
    collect_names(arena, expr, expr->root);
    return expr;
}

static const char *nearest_function(Arena *arena, const char *name) {
    size_t count;
    const char **names = function_names(arena, &count);
    ARENA_PUSH(arena, names, count, "coalesce");
    for (size_t i = 0; i < MACRO_COUNT; i++)
        ARENA_PUSH(arena, names, count, macro_names[i]);
    return suggest_nearest(name, names, count);
}

bool term_check_function(Arena *arena, Slice source, const Term *call, Error *err) {
    const char *name = call->name;
    size_t count;
    function_overloads(arena, name, call->is_method, call->operand_count, &count);
    if (count > 0)
        return true;
    const char *nearest = nearest_function(arena, name);
    if (nearest == NULL || !text_equal(nearest, name)) {
        source_error(err, source, call->at, "there is no function \"%s\"", name);
        return nearest != NULL && error_hint(err, "Did you mean \"%s\"?", nearest);
    }
    size_t given = call->operand_count - call->is_method;
    source_error(err, source, call->at, "there is no %s \"%s\" that takes %zu argument%s",
                 call->is_method ? "method" : "function", name, given, given == 1 ? "" : "s");
    function_overloads(arena, name, !call->is_method, call->operand_count, &count);
    return count > 0 &&
           error_hint(err,
                      call->is_method ? "Write %s(x), not x.%s()." : "Write x.%s(), not %s(x).",
                      name, name);
}

static bool check_functions(Arena *arena, Slice source, const Term *term, Error *err) {
    for (size_t i = 0; i < term->operand_count; i++)
        if (!check_functions(arena, source, term->operands[i], err))
            return false;
    return term->form != FORM_CALL || term_check_function(arena, source, term, err);
}

const Expr *expr_parse(Arena *arena, Slice text, Error *err) {
    const Expr *expr = expr_parse_unchecked(arena, text, err);
    return expr != NULL && check_functions(arena, expr->source, expr->root, err) ? expr : NULL;
}

const char *const *expr_names(const Expr *expr, size_t *count) {
    *count = expr->name_count;
    return expr->names;
}

bool expr_mentions(const Expr *expr, const char *name) {
    for (size_t i = 0; i < expr->name_count; i++)
        if (text_equal(expr->names[i], name))
            return true;
    return false;
}
