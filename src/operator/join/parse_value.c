/* SQL's expressions, by recursive descent from the operator that binds least. */
#include "base/text.h"
#include "expr/compare.h"
#include "operator/join/lexer.h"

static const char USE_MAP[] = "Compute it in a later step of type map or filter.";
static const char NO_OTHER_ROWS[] = "A join's row is made of one row of each table, and no others.";

static const char AGGREGATES[] = "COUNT SUM AVG MIN MAX EVERY BOOL_AND BOOL_OR STDDEV VARIANCE "
                                 "ARRAY_AGG STRING_AGG JSON_AGG JSONB_AGG GROUP_CONCAT LISTAGG";

static const struct {
    const char *names;
    SqlForm form;
    size_t fewest, most;
} FUNCTIONS[] = {
    {"COALESCE", SQL_COALESCE, 1, SIZE_MAX},
    {"UPPER", SQL_UPPER, 1, 1},
    {"LOWER", SQL_LOWER, 1, 1},
    {"CHAR_LENGTH CHARACTER_LENGTH", SQL_LENGTH, 1, 1},
    {"SUBSTRING", SQL_SUBSTRING, 2, 3},
};

static const struct {
    const char *names;
    TypeKind kind;
} TYPES[] = {
    {"BOOLEAN BOOL", TYPE_BOOL},
    {"SMALLINT", TYPE_INT16},
    {"INTEGER INT", TYPE_INT32},
    {"BIGINT", TYPE_INT64},
    {"REAL", TYPE_FLOAT32},
    {"DOUBLE FLOAT", TYPE_FLOAT64},
    {"DECIMAL NUMERIC", TYPE_DECIMAL},
    {"DATE", TYPE_DATE},
    {"TIME", TYPE_TIME},
    {"TIMESTAMP DATETIME", TYPE_TIMESTAMP},
    {"TIMESTAMPTZ", TYPE_TIMESTAMPTZ},
    {"UUID", TYPE_UUID},
    {"TEXT VARCHAR CHAR CHARACTER", TYPE_TEXT},
};

static SqlValue *make(SqlLexer *in, SqlForm form, const char *at) {
    SqlValue *value = ARENA_NEW(in->arena, SqlValue, 1);
    *value = (SqlValue){.form = form, .at = at};
    return value;
}

static void refuse_depth(SqlLexer *in) {
    query_refuse(in->query, in->text.data,
                 "an expression that is nested more than 64 deep, or chains 500 operations",
                 USE_MAP);
}

static SqlValue *add(SqlLexer *in, SqlValue *value, SqlValue *operand) {
    ARENA_PUSH(in->arena, value->operands, value->count, operand);
    if (operand->height >= value->height)
        value->height = operand->height + 1;
    if (value->height > SQL_MAX_HEIGHT)
        refuse_depth(in);
    return value;
}

static SqlValue *wrap(SqlLexer *in, SqlForm form, int variant, SqlValue *operand) {
    SqlValue *value = make(in, form, operand->at);
    value->variant = variant;
    return add(in, value, operand);
}

static SqlValue *descend(SqlLexer *in, SqlValue *(*parse)(SqlLexer *)) {
    if (in->nesting == SQL_MAX_NESTING)
        refuse_depth(in);
    if (in->query->has_failed)
        return make(in, SQL_NULL, in->text.data);
    in->nesting++;
    SqlValue *value = parse(in);
    in->nesting--;
    return value;
}

static int parse_size(SqlLexer *in, int64_t lowest, int64_t highest) {
    int64_t size = 0;
    if (in->kind != LEX_NUMBER || !text_to_int(in->text, &size) || size < lowest || size > highest)
        lex_miss(in, arena_printf(in->arena, "a size from %d to %d", (int)lowest, (int)highest));
    lex_advance(in);
    return (int)size;
}

static void parse_type(SqlLexer *in, SqlValue *cast) {
    Column *type = ARENA_NEW(in->arena, Column, 1);
    cast->type = type;
    size_t i = 0;
    while (i < COUNT_OF(TYPES) && !lex_take(in, TYPES[i].names))
        i++;
    if (i == COUNT_OF(TYPES)) {
        const char *name = lex_expect_name(in);
        query_refuse(in->query, cast->at, arena_printf(in->arena, "a CAST to %.40s", name),
                     USE_MAP);
        return;
    }
    type->kind = TYPES[i].kind;
    lex_take(in, type->kind == TYPE_FLOAT64 ? "PRECISION"
                 : type->kind == TYPE_TEXT  ? "VARYING"
                                            : "");
    if (type->kind == TYPE_TIMESTAMP && lex_at(in, "WITH WITHOUT")) {
        type->kind = lex_at(in, "WITH") ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP;
        lex_advance(in);
        lex_expect(in, "TIME");
        lex_expect(in, "ZONE");
    }
    if (type->kind == TYPE_TEXT && lex_take(in, "(")) {
        cast->variant = parse_size(in, 1, INT32_MAX);
        lex_expect(in, ")");
    } else if (type->kind == TYPE_DECIMAL && lex_take(in, "(")) {
        type->precision = parse_size(in, 1, 1000);
        type->scale = lex_take(in, ",") ? parse_size(in, 0, type->precision) : 0;
        lex_expect(in, ")");
    }
}

static SqlValue *parse_cast(SqlLexer *in) {
    lex_expect(in, "(");
    SqlValue *cast = wrap(in, SQL_CAST, 0, parse_sql_value(in));
    lex_expect(in, "AS");
    parse_type(in, cast);
    lex_expect(in, ")");
    return cast;
}

static SqlValue *parse_case(SqlLexer *in, const char *at) {
    SqlValue *value = make(in, SQL_CASE, at);
    value->variant = !lex_at(in, "WHEN");
    if (value->variant)
        add(in, value, parse_sql_value(in));
    do {
        lex_expect(in, "WHEN");
        add(in, value, parse_sql_value(in));
        lex_expect(in, "THEN");
        add(in, value, parse_sql_value(in));
    } while (lex_at(in, "WHEN"));
    add(in, value, lex_take(in, "ELSE") ? parse_sql_value(in) : make(in, SQL_NULL, at));
    lex_expect(in, "END");
    return value;
}

static void refuse_function(SqlLexer *in) {
    const char *at = in->text.data, *sort = lex_at(in, AGGREGATES) ? "aggregate" : NULL;
    const char *name = lex_take_text(in);
    int depth = 0;
    do {
        depth += lex_at(in, "(") - lex_at(in, ")");
        lex_advance(in);
    } while (depth > 0 && in->kind != LEX_END);
    if (depth > 0)
        lex_expect(in, ")");
    sort = lex_at(in, "OVER") ? "window function" : sort;
    query_refuse(in->query, at,
                 arena_printf(in->arena, "the %s %.40s", sort ? sort : "function", name),
                 sort ? NO_OTHER_ROWS : USE_MAP);
}

static SqlValue *parse_call(SqlLexer *in) {
    SqlValue *call = make(in, SQL_NULL, in->text.data);
    size_t i = 0;
    while (i < COUNT_OF(FUNCTIONS) && !lex_at(in, FUNCTIONS[i].names))
        i++;
    if (i == COUNT_OF(FUNCTIONS)) {
        refuse_function(in);
        return call;
    }
    const char *name = lex_take_text(in);
    call->form = FUNCTIONS[i].form;
    lex_expect(in, "(");
    do
        add(in, call, parse_sql_value(in));
    while (lex_take(in, call->form != SQL_SUBSTRING ? "," : call->count == 1 ? ", FROM" : ", FOR"));
    lex_expect(in, ")");
    if (call->count < FUNCTIONS[i].fewest || call->count > FUNCTIONS[i].most)
        query_fail(in->query, SQL_NOT_PARSABLE, call->at, "%s does not take %zu arguments", name,
                   call->count);
    return call;
}

static void refuse_subquery(SqlLexer *in) {
    if (lex_at(in, "( EXISTS ANY SOME ALL") &&
        lex_next_is(in, lex_at(in, "(") ? "SELECT WITH" : "("))
        query_refuse(in->query, in->text.data, "a subquery", NO_OTHER_ROWS);
}

static bool at_typed_literal(const SqlLexer *in) {
    SqlLexer ahead = *in;
    return lex_take(&ahead, "DATE TIME TIMESTAMP TIMESTAMPTZ INTERVAL") &&
           (ahead.kind == LEX_STRING || lex_at(&ahead, "WITH WITHOUT"));
}

static SqlValue *parse_literal(SqlLexer *in, SqlForm form) {
    SqlValue *value = make(in, form, in->text.data);
    value->variant = lex_at(in, "TRUE");
    value->text = lex_take_text(in);
    return value;
}

static SqlValue *parse_typed_literal(SqlLexer *in) {
    SqlValue *cast = make(in, SQL_CAST, in->text.data);
    if (lex_at(in, "INTERVAL"))
        query_refuse(in->query, cast->at, "INTERVAL", USE_MAP);
    parse_type(in, cast);
    if (in->kind != LEX_STRING)
        lex_miss(in, "a string");
    return add(in, cast, parse_literal(in, SQL_STRING));
}

static SqlValue *parse_column(SqlLexer *in) {
    SqlValue *column = make(in, SQL_COLUMN, in->text.data);
    if (lex_at(in, "CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP"))
        query_refuse(in->query, column->at, arena_text(in->arena, in->text), USE_MAP);
    if (!lex_at_name(in))
        lex_miss(in, "a value");
    column->text = lex_take_text(in);
    if (lex_take(in, ".")) {
        column->qualifier = column->text;
        column->text = lex_expect_name(in);
    }
    if (lex_at(in, "."))
        query_refuse(in->query, column->at, "a name of three parts", "Write alias.column.");
    return column;
}

static SqlValue *parse_primary(SqlLexer *in) {
    const char *at = in->text.data;
    refuse_subquery(in);
    if (in->kind == LEX_NUMBER || in->kind == LEX_STRING)
        return parse_literal(in, in->kind == LEX_NUMBER ? SQL_NUMBER : SQL_STRING);
    if (lex_at(in, "TRUE FALSE NULL"))
        return parse_literal(in, lex_at(in, "NULL") ? SQL_NULL : SQL_TRUTH);
    if (lex_take(in, "(")) {
        SqlValue *value = parse_sql_value(in);
        if (lex_at(in, ","))
            query_refuse(in->query, at, "a row of values", "Compare them one by one, with AND.");
        lex_expect(in, ")");
        return value;
    }
    if (lex_take(in, "CASE"))
        return parse_case(in, at);
    if (at_typed_literal(in))
        return parse_typed_literal(in);
    if (in->kind == LEX_WORD && (lex_at_name(in) || lex_at(in, "LEFT RIGHT")) &&
        lex_next_is(in, "("))
        return lex_take(in, "CAST") ? parse_cast(in) : parse_call(in);
    return parse_column(in);
}

static SqlValue *parse_signed(SqlLexer *in) {
    if (lex_at(in, "+ -")) {
        SqlValue *zero = make(in, SQL_NUMBER, in->text.data);
        zero->text = "0";
        SqlValue *value = wrap(in, SQL_ARITHMETIC, lex_take_text(in)[0], zero);
        return add(in, value, descend(in, parse_signed));
    }
    SqlValue *value = parse_primary(in);
    while (lex_take(in, "::")) {
        value = wrap(in, SQL_CAST, 0, value);
        parse_type(in, value);
    }
    if (lex_at(in, "% ^ & | ~ [ -> <=> COLLATE"))
        query_refuse(in->query, in->text.data,
                     arena_printf(in->arena, "the operator %s", arena_text(in->arena, in->text)),
                     USE_MAP);
    return value;
}

static SqlValue *parse_chain(SqlLexer *in, const char *marks, SqlForm form,
                             SqlValue *(*parse)(SqlLexer *)) {
    SqlValue *value = parse(in);
    while (lex_at(in, marks)) {
        value = wrap(in, form, lex_take_text(in)[0], value);
        add(in, value, parse(in));
    }
    return value;
}

static SqlValue *parse_product(SqlLexer *in) {
    return parse_chain(in, "* /", SQL_ARITHMETIC, parse_signed);
}

static SqlValue *parse_sum(SqlLexer *in) {
    return parse_chain(in, "+ -", SQL_ARITHMETIC, parse_product);
}

static SqlValue *parse_concat(SqlLexer *in) {
    return parse_chain(in, "||", SQL_CONCAT, parse_sum);
}

/* IN, BETWEEN and LIKE. */
static SqlValue *parse_match(SqlLexer *in) {
    SqlValue *value = parse_concat(in);
    bool negates = lex_take(in, "NOT");
    if (lex_at(in, "ILIKE SIMILAR REGEXP RLIKE"))
        query_refuse(in->query, in->text.data, arena_text(in->arena, in->text),
                     "Use LIKE, perhaps with LOWER.");
    if (lex_take(in, "IN")) {
        value = wrap(in, SQL_IN, 0, value);
        refuse_subquery(in);
        lex_expect(in, "(");
        do
            add(in, value, parse_sql_value(in));
        while (lex_take(in, ","));
        lex_expect(in, ")");
    } else if (lex_take(in, "BETWEEN")) {
        value = add(in, wrap(in, SQL_BETWEEN, 0, value), parse_concat(in));
        lex_expect(in, "AND");
        add(in, value, parse_concat(in));
    } else if (lex_take(in, "LIKE")) {
        value = add(in, wrap(in, SQL_LIKE, 0, value), parse_concat(in));
        if (lex_take(in, "ESCAPE"))
            add(in, value, parse_concat(in));
    } else if (negates) {
        lex_miss(in, "IN, BETWEEN or LIKE");
    }
    return negates ? wrap(in, SQL_NOT, 0, value) : value;
}

static SqlValue *parse_comparison(SqlLexer *in) {
    SqlValue *value = parse_match(in);
    int orders = (lex_at(in, "< <= <> !=") ? ORDER_LESS : 0) |
                 (lex_at(in, "= <= >=") ? ORDER_EQUAL : 0) |
                 (lex_at(in, "> >= <> !=") ? ORDER_GREATER : 0);
    if (orders == 0)
        return value;
    lex_advance(in);
    return add(in, wrap(in, SQL_COMPARE, orders, value), parse_match(in));
}

static SqlValue *parse_negation(SqlLexer *in) {
    if (lex_take(in, "NOT"))
        return wrap(in, SQL_NOT, 0, descend(in, parse_negation));
    SqlValue *value = parse_comparison(in);
    while (lex_take(in, "IS")) {
        bool negates = lex_take(in, "NOT");
        if (lex_at(in, "DISTINCT"))
            query_refuse(in->query, in->text.data, "IS DISTINCT FROM", "Use = and IS NULL.");
        if (lex_take(in, "TRUE")) {
            value = wrap(in, SQL_IS_TRUE, 0, value);
        } else if (lex_take(in, "FALSE")) {
            value = wrap(in, SQL_IS_TRUE, 0, wrap(in, SQL_NOT, 0, value));
        } else {
            lex_expect(in, "NULL");
            value = wrap(in, SQL_IS_NULL, 0, value);
        }
        value = negates ? wrap(in, SQL_NOT, 0, value) : value;
    }
    return value;
}

static SqlValue *parse_list(SqlLexer *in, const char *word, SqlForm form,
                            SqlValue *(*parse)(SqlLexer *)) {
    SqlValue *value = parse(in);
    if (lex_at(in, word))
        value = wrap(in, form, 0, value);
    while (lex_take(in, word))
        add(in, value, parse(in));
    return value;
}

static SqlValue *parse_and(SqlLexer *in) {
    return parse_list(in, "AND", SQL_AND, parse_negation);
}

static SqlValue *parse_or(SqlLexer *in) {
    return parse_list(in, "OR", SQL_OR, parse_and);
}

SqlValue *parse_sql_value(SqlLexer *in) {
    return descend(in, parse_or);
}

SqlValue *parse_sql_item(SqlLexer *in) {
    SqlLexer ahead = *in;
    SqlValue *star = make(in, SQL_STAR, in->text.data);
    if (lex_at_name(in) && lex_next_is(in, ".")) {
        star->qualifier = lex_take_text(&ahead);
        lex_advance(&ahead);
    }
    if (!lex_take(&ahead, "*"))
        return parse_sql_value(in);
    *in = ahead;
    return star;
}
