/* Types as the catalog names them, and values in SQL. */
#include "source/mysql/columns.h"

#include "base/text.h"
#include "client/pg_value.h"

typedef struct {
    const char *name;
    MyFamily family;
    TypeKind kind; /* unless it depends on the bits */
    unsigned bits;
} Type;

static const Type TYPES[] = {
    {"tinyint", MY_INTEGER, .bits = 8},
    {"smallint", MY_INTEGER, .bits = 16},
    {"mediumint", MY_INTEGER, .bits = 24},
    {"int", MY_INTEGER, .bits = 32},
    {"bigint", MY_INTEGER, .bits = 64},
    {"bit", MY_BIT},
    {"year", MY_YEAR, TYPE_INT16},
    {"float", MY_REAL, TYPE_FLOAT32},
    {"double", MY_REAL, TYPE_FLOAT64},
    {"decimal", MY_DECIMAL, TYPE_DECIMAL},
    {"date", MY_DATE, TYPE_DATE},
    {"datetime", MY_DATE, TYPE_TIMESTAMP},
    {"timestamp", MY_DATE, TYPE_TIMESTAMPTZ},
    {"time", MY_TIME, TYPE_OTHER},
    {"char", MY_TEXT, TYPE_TEXT},
    {"varchar", MY_TEXT, TYPE_TEXT},
    {"tinytext", MY_TEXT, TYPE_TEXT, 8},
    {"text", MY_TEXT, TYPE_TEXT, 16},
    {"mediumtext", MY_TEXT, TYPE_TEXT, 24},
    {"longtext", MY_TEXT, TYPE_TEXT, 32},
    {"enum", MY_LABELS, TYPE_TEXT},
    {"set", MY_LABELS, TYPE_TEXT},
    {"binary", MY_BYTES, TYPE_BYTES},
    {"varbinary", MY_BYTES, TYPE_BYTES},
    {"tinyblob", MY_BYTES, TYPE_BYTES, 8},
    {"blob", MY_BYTES, TYPE_BYTES, 16},
    {"mediumblob", MY_BYTES, TYPE_BYTES, 24},
    {"longblob", MY_BYTES, TYPE_BYTES, 32},
    {"vector", MY_BYTES, TYPE_BYTES},
    {"geometry", MY_BYTES, TYPE_BYTES},
    {"point", MY_BYTES, TYPE_BYTES},
    {"linestring", MY_BYTES, TYPE_BYTES},
    {"polygon", MY_BYTES, TYPE_BYTES},
    {"multipoint", MY_BYTES, TYPE_BYTES},
    {"multilinestring", MY_BYTES, TYPE_BYTES},
    {"multipolygon", MY_BYTES, TYPE_BYTES},
    {"geomcollection", MY_BYTES, TYPE_BYTES},
    {"geometrycollection", MY_BYTES, TYPE_BYTES},
    {"json", MY_JSON, TYPE_JSON},
    {"uuid", MY_UUID, TYPE_UUID},
    {"inet4", MY_INET4, TYPE_TEXT},
    {"inet6", MY_INET6, TYPE_TEXT},
};

/* By the first word of text. *rest is what follows that. */
static const Type *find_type(const char *text, const char **rest) {
    Slice word = {text, strcspn(text, "( ")};
    *rest = text + word.size_bytes;
    for (const Type *type = TYPES; type < TYPES + COUNT_OF(TYPES); type++)
        if (slice_is(word, type->name))
            return type;
    return NULL;
}

static bool refuse(const MyColumnFacts *facts, const char *hint, Error *err) {
    error_set(err, ERR_CONFIG, "the column \"%s\" is of the type %s, which cannot be carried",
              facts->name, facts->column_type);
    return error_hint(err, "%s", hint);
}

bool my_column_describe(Arena *arena, const MyColumnFacts *facts, Column *column, Error *err) {
    const char *rest;
    const Type *type = find_type(facts->column_type, &rest);
    if (type == NULL || (type->family == MY_YEAR && text_after(rest, "(2)") != NULL))
        return refuse(facts, "Give it another type, or leave the table out with --exclude.", err);
    char *end = NULL;
    int size = rest[0] == '(' ? (int)strtol(rest + 1, &end, 10) : 0;
    int scale = end != NULL && end[0] == ',' ? (int)strtol(end + 1, NULL, 10) : 0;
    /* The log does not tell how long such a value is. */
    if ((type->family == MY_DATE || type->family == MY_TIME) && size > 0 &&
        strstr(rest, "mariadb-5.3") != NULL)
        return refuse(facts, "With mysql56_temporal_format on, run ALTER TABLE ... FORCE.", err);

    MyColumn *detail = ARENA_NEW(arena, MyColumn, 1);
    *detail = (MyColumn){type->family,
                         type->family <= MY_DECIMAL &&
                             (strstr(rest, "zerofill") != NULL || type->kind == TYPE_FLOAT32 ||
                              (type->kind == TYPE_FLOAT64 && size > 0))};
    column->name = arena_strdup(arena, facts->name);
    column->detail = detail;
    column->comparable = "";
    column->kind = type->family == MY_BIT ? my_integer_kind((unsigned)size)
                   : type->family == MY_INTEGER
                       ? my_integer_kind(type->bits - (strstr(rest, "unsigned") == NULL))
                       : type->kind;
    column->sql_type = column->kind == TYPE_OTHER ? "interval" : pg_type_of(column->kind);
    if (column->kind == TYPE_DECIMAL) {
        column->precision = type->family == MY_DECIMAL ? size : 20;
        column->scale = scale;
        column->sql_type = arena_printf(arena, "numeric(%d,%d)", column->precision, scale);
    }
    column->native_type = arena_strdup(arena, facts->column_type);
    if (type->family == MY_TEXT || type->family == MY_LABELS) {
        bool is_binary = facts->charset[0] == '\0';
        detail->charset = is_binary ? "binary" : arena_strdup(arena, facts->charset);
        detail->collation = is_binary ? "binary" : arena_strdup(arena, facts->collation);
        detail->is_utf8 = text_after(detail->charset, "utf8") != NULL;
        column->native_type = arena_printf(arena, "%s CHARACTER SET %s COLLATE %s",
                                           facts->column_type, detail->charset, detail->collation);
    }
    return true;
}

/* Each is "('a','b')" and then the character set. */
static bool only_adds_labels(const char *former, const char *now) {
    const char *former_end = strrchr(former, ')'), *end = strrchr(now, ')');
    if (former_end == NULL || end == NULL)
        return false;
    size_t size_bytes = (size_t)(former_end - former);
    return strncmp(former, now, size_bytes) == 0 && now[size_bytes] == ',' &&
           text_equal(former_end, end);
}

bool my_type_keeps_values(const char *former, const char *native_type) {
    if (text_equal(former, native_type))
        return true;
    const char *old_rest, *rest;
    const Type *old = find_type(former, &old_rest), *type = find_type(native_type, &rest);
    if (old == NULL || type == NULL || old->family != type->family)
        return false;
    if (type->family == MY_LABELS)
        return old == type && only_adds_labels(old_rest, rest);
    if (type->family != MY_TEXT && type->family != MY_BYTES)
        return false;
    if (old->bits > 0)
        return type->bits > old->bits && text_equal(old_rest, rest);
    char *old_end, *end;
    if (text_after(old->name, "var") && type->bits >= 16)
        return strchr(old_rest, ')') != NULL && text_equal(strchr(old_rest, ')') + 1, rest);
    return old == type && text_after(type->name, "var") && old_rest[0] == '(' && rest[0] == '(' &&
           strtol(old_rest + 1, &old_end, 10) < strtol(rest + 1, &end, 10) &&
           text_equal(old_end, end);
}

/* Text comes as it is stored, so that it is converted by the same code as the log's. */
const char *my_column_select(Arena *arena, const Column *column, const char *expression) {
    const MyColumn *detail = my_column(column);
    if (detail->prints_inexactly && detail->family == MY_REAL)
        return arena_printf(arena, "CAST(%s AS DOUBLE)", expression);
    if (detail->prints_inexactly || detail->family == MY_BIT)
        return arena_printf(arena, "%s + 0", expression);
    if (detail->family == MY_INET4 || detail->family == MY_INET6)
        return arena_printf(arena, "CAST(%s AS BINARY)", expression);
    if (detail->charset != NULL && !detail->is_utf8)
        return arena_printf(arena, "CONVERT(%s USING binary)", expression);
    return expression;
}

static void add_hex_literal(Buffer *out, Slice bytes) {
    buffer_add_text(out, "X'");
    buffer_add_hex(out, bytes);
    buffer_add_char(out, '\'');
}

const char *my_column_literal(Arena *arena, const Column *column, Value value) {
    enum { FIRST_YEAR = 1901 };
    const MyColumn *detail = my_column(column);
    Buffer out = {0};
    switch (detail->family) {
    case MY_YEAR: /* 50 would be taken for 2050 */
        buffer_add_int(&out, value.integer > 0 && value.integer < FIRST_YEAR ? FIRST_YEAR
                                                                             : value.integer);
        break;
    case MY_INTEGER:
    case MY_BIT:
    case MY_DECIMAL:
        value_format(&out, column->kind, value);
        break;
    case MY_REAL:
        buffer_printf(&out, "%.16e", value.real);
        break;
    case MY_BYTES:
        add_hex_literal(&out, value_bytes(column->kind, &value));
        break;
    case MY_TEXT:
    case MY_LABELS:
        buffer_add_text(&out, "CONVERT(_utf8mb4 ");
        add_hex_literal(&out, value_bytes(column->kind, &value));
        buffer_printf(&out, " USING %s) COLLATE %s", sql_name(arena, detail->charset),
                      sql_name(arena, detail->collation));
        break;
    default:
        value_format(&out, column->kind == TYPE_TIMESTAMPTZ ? TYPE_TIMESTAMP : column->kind, value);
        return sql_literal(arena, buffer_finish(&out, arena));
    }
    return buffer_finish(&out, arena);
}

/* ENUM and SET sort by their numbers, and compare with text as text. */
bool my_column_has_ranges(const Column *column) {
    return my_column(column)->family != MY_LABELS;
}
