#include "operator/join/bind.h"

#include "base/text.h"
#include "expr/compare.h"
#include "expr/numeric.h"
#include "operator/join/functions.h"

/* IN, BETWEEN and CASE evaluate one operand several times, so a short text can stand for many. */
enum { MOST_TERMS = 1000000 };

typedef Datum Apply(Eval *eval, const Call *call);

static Bound make(Binder *binder, Form form, TypeKind kind, const char *at) {
    Term *term = ARENA_NEW(binder->arena, Term, 1);
    *term = (Term){.form = form, .name = "SQL", .size = 1, .constant.kind = KIND_SQL_NULL};
    return (Bound){term, bind_type(binder->arena, kind, 0, 0), .at = at};
}

static Bound constant(Binder *binder, Datum datum, TypeKind kind, const char *at) {
    Bound bound = make(binder, FORM_CONSTANT, kind, at);
    bound.term->constant = datum;
    return bound;
}

static Bound add(Binder *binder, Bound whole, Bound part) {
    Term *term = whole.term;
    ARENA_PUSH(binder->arena, term->operands, term->operand_count, part.term);
    term->size += part.term->size;
    if (part.term->height >= term->height)
        term->height = part.term->height + 1;
    if (term->size > MOST_TERMS || term->height > EXPR_MAX_DEPTH)
        query_refuse(binder->query, whole.at, "an expression that is so large",
                     "Compute it in a later step of type map.");
    return whole;
}

/* It gives NULL if an operand is. */
static Bound call(Binder *binder, Apply *apply, int variant, TypeKind kind, Bound first) {
    Bound bound = make(binder, FORM_CALL, kind, first.at);
    Kinds takes = apply == sql_is_null || apply == sql_is_true ? K_ANY | K_SQL_NULL : K_ANY;
    bound.term->overloads = ARENA_NEW(binder->arena, Overload, 1);
    bound.term->overloads[0] =
        (Overload){.operands = {takes, takes, takes}, .apply = apply, .variant = variant};
    bound.term->overload_count = 1;
    return add(binder, bound, first);
}

static Bound call_cel(Binder *binder, const char *name, size_t count, TypeKind kind, Bound first) {
    Bound bound = make(binder, FORM_CALL, kind, first.at);
    bound.term->overloads =
        function_overloads(binder->arena, name, false, count, &bound.term->overload_count);
    return add(binder, bound, first);
}

/* Works out what reads no column, so that a bad literal is found before any row comes. */
static Bound fold(Binder *binder, Bound bound) {
    Eval eval = {.arena = binder->arena, .others_bytes = binder->arena->used_bytes};
    Datum datum = term_eval(&eval, bound.term);
    Error err;
    if (!eval_check(&eval, datum, &err)) {
        query_fail(binder->query, SQL_INVALID, bound.at, "%s", err.message);
        datum = (Datum){.kind = KIND_SQL_NULL};
    }
    eval_free(&eval);
    bound.term = constant(binder, datum, bound.type.kind, bound.at).term;
    return bound;
}

static Bound cast(Binder *binder, Bound operand, Column type) {
    SqlCast *types = ARENA_NEW(binder->arena, SqlCast, 1);
    *types = (SqlCast){operand.type, type};
    Bound bound = call(binder, sql_cast, 0, type.kind, operand);
    bound.term->prepared = types;
    bound.type = type;
    return operand.term->form == FORM_CONSTANT && !binder->query->has_failed ? fold(binder, bound)
                                                                             : bound;
}

/* To the kind, with as many digits as it takes. */
static Bound convert(Binder *binder, Bound bound, TypeKind kind) {
    return bound.type.kind == kind ? bound
                                   : cast(binder, bound, bind_type(binder->arena, kind, 0, 0));
}

static void mismatch(Binder *binder, Bound bound, const char *wanted) {
    if (query_fail(binder->query, SQL_INVALID, bound.at,
                   "the join has a value of type %s where %s is needed", bound.type.sql_type,
                   wanted))
        findings_hint(binder->query->findings, "Convert it, as in: CAST(x AS TEXT)");
}

static Bound as_condition(Binder *binder, Bound bound) {
    /* MySQL's BOOLEAN is an integer. */
    if (sql_is_integer(bound.type.kind))
        return add(binder, call(binder, sql_compare, ORDER_LESS | ORDER_GREATER, TYPE_BOOL, bound),
                   constant(binder, datum_int(0), TYPE_INT32, bound.at));
    if (!bound.is_untyped && bound.type.kind != TYPE_BOOL)
        mismatch(binder, bound, "a condition");
    return convert(binder, bound, TYPE_BOOL);
}

static Bound as_number(Binder *binder, Bound bound) {
    if (bound.is_untyped)
        return convert(binder, bound, TYPE_DECIMAL);
    if (!sql_is_number(bound.type.kind))
        mismatch(binder, bound, "a number");
    return bound;
}

static Bound bind_text(Binder *binder, const SqlValue *value) {
    Bound bound = bind_value(binder, value);
    if (bound.type.kind != TYPE_TEXT)
        mismatch(binder, bound, "text");
    return bound;
}

/* Brings some values to one type, which it gives. */
static Column unite(Binder *binder, Bound *values, size_t count) {
    Column type = bind_type(binder->arena, TYPE_TEXT, 0, 0);
    bool has_type = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i].is_untyped)
            continue;
        if (!has_type)
            type = values[i].type;
        else if (!bind_unite(binder->arena, &type, &values[i].type))
            mismatch(binder, values[i],
                     arena_printf(binder->arena, "one of type %s", type.sql_type));
        has_type = true;
    }
    for (size_t i = 0; i < count; i++) {
        if (values[i].term->form == FORM_CONSTANT && values[i].term->constant.kind == KIND_SQL_NULL)
            continue;
        if (values[i].is_untyped || values[i].type.kind == TYPE_DATE) {
            values[i] = convert(binder, values[i], type.kind);
            if (sql_is_number(type.kind))
                bind_unite(binder->arena, &type, &values[i].type);
        }
    }
    return type;
}

static Bound compare(Binder *binder, int orders, Bound a, Bound b) {
    Bound sides[] = {a, b};
    for (size_t i = 0; i < 2; i++)
        if (sides[i].type.kind == TYPE_BOOL && sql_is_integer(sides[!i].type.kind))
            sides[i] = convert(binder, sides[i], TYPE_INT32);
    /* The text of these says neither their order nor whether two are equal. */
    if (unite(binder, sides, 2).kind > TYPE_TEXT)
        mismatch(binder, a.is_untyped ? b : a, "one that can be compared");
    return add(binder, call(binder, sql_compare, orders, TYPE_BOOL, sides[0]), sides[1]);
}

const char *bind_own_name(const Column *column, const SqlRelation *relation) {
    const char *rest = text_after(column->name, relation->name);
    return rest != NULL && *rest == '.' ? rest + 1 : NULL;
}

int bind_find_column(Binder *binder, const SqlValue *column) {
    Query *query = binder->query;
    int only = column->qualifier ? query_find_relation(query, column) : -1;
    size_t count = binder->wide->column_count, listed = 0;
    Arena scratch = {0};
    const char **names = ARENA_NEW(&scratch, const char *, count);
    int *indexes = ARENA_NEW(&scratch, int, count);
    for (size_t i = 0; i < count; i++) {
        for (int n = 0; n < (int)query->relation_count && names[listed] == NULL; n++)
            if (only < 0 || n == only)
                names[listed] = bind_own_name(&binder->wide->columns[i], &query->relations[n]);
        indexes[listed] = (int)i;
        listed += names[listed] != NULL;
    }
    int found = query_find_name(column->text, names, listed);
    if (found == NAME_AMBIGUOUS &&
        query_fail(query, SQL_INVALID, column->at, "the join has several columns \"%.100s\"",
                   column->text))
        findings_hint(query->findings, "Write it as alias.column, in its own case.");
    if (found == NAME_UNKNOWN &&
        query_fail(query, SQL_INVALID, column->at, "%s has no column \"%.100s\"",
                   only < 0 ? "the join" : query->relations[only].name, column->text))
        findings_suggest(query->findings, column->text, names, listed);
    found = found < 0 ? -1 : indexes[found];
    arena_free(&scratch);
    return found;
}

static Bound bind_column(Binder *binder, const SqlValue *value) {
    int index = bind_find_column(binder, value);
    if (index < 0)
        return make(binder, FORM_CONSTANT, TYPE_TEXT, value->at);
    const Column *column = &binder->wide->columns[index];
    Column *read = ARENA_NEW(binder->arena, Column, 1);
    *read = (Column){column->name, .kind = sql_read_as(column->kind)};
    Bound bound = make(binder, FORM_COLUMN, column->kind, value->at);
    bound.term->column = read;
    bound.term->index = (size_t)index;
    bound.type = bind_type_of_column(binder->arena, column);
    bool is_padded = column->kind == TYPE_TEXT && column->sql_type != NULL &&
                     text_after(column->sql_type, "character(") != NULL;
    return is_padded ? call(binder, sql_unpad, 0, TYPE_TEXT, bound) : bound;
}

static Datum read_decimal(Eval *eval, const Call *given) {
    return numeric_parse(eval, datum_slice(given->operands[0]));
}

static Bound bind_number(Binder *binder, const SqlValue *value) {
    Slice text = slice_of(value->text);
    int64_t integer;
    if (text_to_int(text, &integer)) {
        Bound bound = constant(binder, datum_int(integer),
                               integer > INT32_MAX ? TYPE_INT64 : TYPE_INT32, value->at);
        bound.type.precision = (int)text.size_bytes;
        return bound;
    }
    Bound digits_as_text = constant(binder, datum_string(text), TYPE_TEXT, value->at);
    Bound bound = fold(binder, call(binder, read_decimal, 0, TYPE_DECIMAL, digits_as_text));
    if (bound.term->constant.kind == KIND_DECIMAL) {
        const Numeric *number = bound.term->constant.numeric;
        int digits = natural_digit_count(number->digits);
        digits = digits > number->scale ? digits : number->scale + 1;
        bool is_long = digits > 38;
        bound.type = bind_type(binder->arena, TYPE_DECIMAL, is_long ? 0 : digits,
                               is_long ? 0 : number->scale);
    }
    return bound;
}

static Bound bind_arithmetic(Binder *binder, const SqlValue *value) {
    Bound a = as_number(binder, bind_value(binder, value->operands[0]));
    Bound b = as_number(binder, bind_value(binder, value->operands[1]));
    Bound bound = add(binder, call(binder, sql_arithmetic, value->variant, TYPE_DECIMAL, a), b);
    bound.type = bind_type_of_arithmetic(binder->arena, value->variant, &a.type, &b.type);
    return bound;
}

/* IN and BETWEEN. */
static Bound bind_comparisons(Binder *binder, const SqlValue *value) {
    bool is_in = value->form == SQL_IN;
    Bound subject = bind_value(binder, value->operands[0]);
    Bound bound = make(binder, is_in ? FORM_OR : FORM_AND, TYPE_BOOL, value->at);
    for (size_t i = 1; i < value->count; i++) {
        int orders = ORDER_EQUAL | (is_in ? 0 : i == 1 ? ORDER_GREATER : ORDER_LESS);
        add(binder, bound,
            compare(binder, orders, subject, bind_value(binder, value->operands[i])));
    }
    return bound;
}

static Bound bind_case(Binder *binder, const SqlValue *value) {
    SqlValue *const *arms = value->operands + value->variant;
    size_t count = (value->count - (size_t)value->variant) / 2;
    Bound subject = value->variant ? bind_value(binder, value->operands[0]) : (Bound){0};
    Bound *results = ARENA_NEW(binder->arena, Bound, count + 1);
    for (size_t i = 0; i <= count; i++)
        results[i] = bind_value(binder, arms[2 * i + (i < count)]);
    Column type = unite(binder, results, count + 1);
    Bound rest = results[count];
    for (size_t i = count; i-- > 0;) {
        Bound test = bind_value(binder, arms[2 * i]);
        test = value->variant ? compare(binder, ORDER_EQUAL, subject, test)
                              : as_condition(binder, test);
        Bound choice = make(binder, FORM_CHOICE, type.kind, value->at);
        add(binder, choice, call(binder, sql_is_true, 0, TYPE_BOOL, test));
        rest = add(binder, add(binder, choice, results[i]), rest);
    }
    rest.type = type;
    return rest;
}

static Bound bind_coalesce(Binder *binder, const SqlValue *value) {
    Bound *operands = ARENA_NEW(binder->arena, Bound, value->count);
    for (size_t i = 0; i < value->count; i++)
        operands[i] = bind_value(binder, value->operands[i]);
    Bound bound = make(binder, FORM_COALESCE, TYPE_TEXT, value->at);
    bound.type = unite(binder, operands, value->count);
    for (size_t i = 0; i < value->count; i++)
        add(binder, bound, operands[i]);
    return bound;
}

static Bound bind_cast(Binder *binder, const SqlValue *value) {
    Bound bound = bind_value(binder, value->operands[0]);
    Column type =
        bind_type(binder->arena, value->type->kind, value->type->precision, value->type->scale);
    if (!bind_can_cast(bound.type.kind, type.kind))
        query_fail(binder->query, SQL_INVALID, value->at, "a join cannot cast %s to %s",
                   bound.type.sql_type, type.sql_type);
    bound = cast(binder, bound, type);
    if (value->variant == 0)
        return bound;
    bound = call(binder, sql_substring, 0, TYPE_TEXT, bound);
    add(binder, bound, constant(binder, datum_int(1), TYPE_INT32, value->at));
    return add(binder, bound, constant(binder, datum_int(value->variant), TYPE_INT32, value->at));
}

static Bound bind_substring(Binder *binder, const SqlValue *value) {
    Bound bound = call(binder, sql_substring, 0, TYPE_TEXT, bind_text(binder, value->operands[0]));
    for (size_t i = 1; i < value->count; i++)
        add(binder, bound,
            cast(binder, as_number(binder, bind_value(binder, value->operands[i])),
                 bind_type(binder->arena, TYPE_INT64, 0, 0)));
    return bound;
}

static Bound bind_like(Binder *binder, const SqlValue *value) {
    Bound bound = call(binder, sql_like, 0, TYPE_BOOL, bind_text(binder, value->operands[0]));
    for (size_t i = 1; i < value->count; i++)
        add(binder, bound, bind_text(binder, value->operands[i]));
    return bound;
}

static Bound bind_logic(Binder *binder, const SqlValue *value) {
    Bound bound = make(binder, value->form == SQL_AND ? FORM_AND : FORM_OR, TYPE_BOOL, value->at);
    for (size_t i = 0; i < value->count; i++)
        add(binder, bound, bind_condition(binder, value->operands[i]));
    return bound;
}

static Bound bind_pair(Binder *binder, const SqlValue *value) {
    Bound a = bind_value(binder, value->operands[0]), b = bind_value(binder, value->operands[1]);
    if (value->form == SQL_COMPARE)
        return compare(binder, value->variant, a, b);
    /* PostgreSQL would join two arrays, documents or byte strings into one of their own type. */
    if (a.type.kind != TYPE_TEXT && b.type.kind != TYPE_TEXT &&
        (a.type.kind >= TYPE_BYTES || b.type.kind >= TYPE_BYTES))
        mismatch(binder, a, "text");
    return add(binder, call_cel(binder, "+", 2, TYPE_TEXT, convert(binder, a, TYPE_TEXT)),
               convert(binder, b, TYPE_TEXT));
}

static Bound bind_untyped(Binder *binder, const SqlValue *value) {
    Bound bound = make(binder, FORM_CONSTANT, TYPE_TEXT, value->at);
    if (value->form == SQL_STRING)
        bound.term->constant = datum_string(slice_of(value->text));
    bound.is_untyped = true;
    return bound;
}

static Bound bind_unary(Binder *binder, const SqlValue *value) {
    const SqlValue *operand = value->operands[0];
    switch (value->form) {
    case SQL_NOT:
        return call_cel(binder, "!", 1, TYPE_BOOL, bind_condition(binder, operand));
    case SQL_IS_NULL:
        return call(binder, sql_is_null, 0, TYPE_BOOL, bind_value(binder, operand));
    case SQL_IS_TRUE:
        return call(binder, sql_is_true, 0, TYPE_BOOL, bind_condition(binder, operand));
    case SQL_LENGTH:
        return call_cel(binder, "size", 1, TYPE_INT32, bind_text(binder, operand));
    default:
        return call_cel(binder, value->form == SQL_UPPER ? "upper" : "lower", 1, TYPE_TEXT,
                        bind_text(binder, operand));
    }
}

static Bound bind_truth(Binder *binder, const SqlValue *value) {
    return constant(binder, datum_bool(value->variant), TYPE_BOOL, value->at);
}

Bound bind_value(Binder *binder, const SqlValue *value) {
    static Bound (*const binders[])(Binder *, const SqlValue *) = {
        [SQL_COLUMN] = bind_column,      [SQL_NUMBER] = bind_number,
        [SQL_STRING] = bind_untyped,     [SQL_TRUTH] = bind_truth,
        [SQL_NULL] = bind_untyped,       [SQL_AND] = bind_logic,
        [SQL_OR] = bind_logic,           [SQL_NOT] = bind_unary,
        [SQL_IS_NULL] = bind_unary,      [SQL_IS_TRUE] = bind_unary,
        [SQL_COMPARE] = bind_pair,       [SQL_ARITHMETIC] = bind_arithmetic,
        [SQL_IN] = bind_comparisons,     [SQL_BETWEEN] = bind_comparisons,
        [SQL_LIKE] = bind_like,          [SQL_CASE] = bind_case,
        [SQL_COALESCE] = bind_coalesce,  [SQL_CAST] = bind_cast,
        [SQL_CONCAT] = bind_pair,        [SQL_UPPER] = bind_unary,
        [SQL_LOWER] = bind_unary,        [SQL_LENGTH] = bind_unary,
        [SQL_SUBSTRING] = bind_substring};
    return binders[value->form](binder, value);
}

Bound bind_condition(Binder *binder, const SqlValue *value) {
    return as_condition(binder, bind_value(binder, value));
}
