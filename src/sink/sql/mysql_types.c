/* Which type a column gets in MySQL, and which others would do. */
#include <inttypes.h>

#include "base/text.h"
#include "sink/sql/mysql.h"

enum {
    MAX_KEY_BYTES = 3072,
    MAX_ROW_BYTES = 65000,
    MAX_PAGE_ROW_BYTES = 7800, /* of what InnoDB cannot move out of the row's page */
    MAX_INLINE_BYTES = 255,
    POINTER_BYTES = 41, /* what stays in the page of a longer string */
    CHARACTER_BYTES = 4,
    MAX_PRECISION = 65,
    MAX_SCALE = 30,
};

static const struct {
    const char *word;
    Family family;
    int64_t bytes;
} WORDS[] = {
    {"tinyint", FAMILY_INTEGER, 1},
    {"smallint", FAMILY_INTEGER, 2},
    {"mediumint", FAMILY_INTEGER, 3},
    {"int", FAMILY_INTEGER, 4},
    {"bigint", FAMILY_INTEGER, 8},
    {"bit", FAMILY_BITS, 8},
    {"year", FAMILY_BITS, 1},
    {"float", FAMILY_REAL, 4},
    {"double", FAMILY_REAL, 8},
    {"decimal", FAMILY_DECIMAL, 30},
    {"date", FAMILY_TEMPORAL, 3},
    {"time", FAMILY_TEMPORAL, 6},
    {"datetime", FAMILY_TEMPORAL, 8},
    {"timestamp", FAMILY_TEMPORAL, 7},
    {"char", FAMILY_CHARS, 0},
    {"varchar", FAMILY_CHARS, 0},
    {"tinytext", FAMILY_TEXT, 0xff},
    {"text", FAMILY_TEXT, 0xffff},
    {"mediumtext", FAMILY_TEXT, 0xffffff},
    {"longtext", FAMILY_TEXT, 0xffffffff},
    {"binary", FAMILY_BYTES, 0},
    {"varbinary", FAMILY_BYTES, 0},
    {"tinyblob", FAMILY_BLOB, 0xff},
    {"blob", FAMILY_BLOB, 0xffff},
    {"mediumblob", FAMILY_BLOB, 0xffffff},
    {"longblob", FAMILY_BLOB, 0xffffffff},
    {"enum", FAMILY_LABELS, 2},
    {"set", FAMILY_LABELS, 8},
    {"json", FAMILY_JSON, 0xffffffff},
    {"uuid", FAMILY_CODED, 16},
    {"inet4", FAMILY_CODED, 4},
    {"inet6", FAMILY_CODED, 16},
};

static int64_t character_bytes(const char *collation) {
    static const char *const single[] = {"latin", "ascii", "cp12",  "cp8",
                                         "koi8",  "greek", "hebrew"};
    for (size_t i = 0; i < COUNT_OF(single); i++)
        if (text_after(collation, single[i]) != NULL)
            return 1;
    return text_after(collation, "utf8mb3_") || text_after(collation, "utf8_") ? 3
                                                                               : CHARACTER_BYTES;
}

ColumnType my_sink_parse_type(Arena *arena, const char *text, const char *collation) {
    size_t word_bytes = strcspn(text, "( ");
    ColumnType type = {arena_strdup(arena, text), arena_text(arena, (Slice){text, word_bytes}),
                       arena_strdup(arena, collation), FAMILY_OPAQUE, .bytes = 0xffffffff};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (text_equal(type.word, WORDS[i].word)) {
            type.family = WORDS[i].family;
            type.bytes = WORDS[i].bytes;
        }
    }
    if (text[word_bytes] == '(') {
        char *end;
        type.length = strtol(text + word_bytes + 1, &end, 10);
        type.scale = *end == ',' ? strtol(end + 1, NULL, 10) : 0;
    }
    if (type.family == FAMILY_CHARS || type.family == FAMILY_BYTES)
        type.bytes = type.length * (type.family == FAMILY_CHARS ? character_bytes(collation) : 1);
    type.is_unsigned = type.family <= FAMILY_DECIMAL && strstr(text, " unsigned") != NULL;
    type.is_compressed = type.family != FAMILY_LABELS && strstr(text, " COMPRESSED") != NULL;
    if (type.family == FAMILY_LABELS && collation[0] == '\0') /* as MySQL lists it */
        type.collation = "binary";
    return type;
}

/* The catalog escapes labels with backslashes, which our session reads as they stand. */
const char *my_sink_type_sql(Arena *arena, const ColumnType *type) {
    Buffer sql = {0};
    for (const char *c = type->text; *c != '\0'; c++) {
        bool is_escaped = *c == '\\' && c[1] != '\0';
        c += is_escaped;
        buffer_add_char(&sql, (char)(!is_escaped ? *c : *c == 'n' ? '\n' : *c == 'r' ? '\r' : *c));
    }
    if (type->collation[0] != '\0')
        buffer_printf(&sql, " COLLATE %s", type->collation);
    return buffer_finish(&sql, arena);
}

bool my_sink_is_exact(const char *collation) {
    return text_equal(collation, "utf8mb4_nopad_bin") || text_equal(collation, "utf8mb4_0900_bin");
}

static const char *exact_collation(const My *my) {
    return my->is_mariadb ? "utf8mb4_nopad_bin" : "utf8mb4_0900_bin";
}

static bool has_collation(const SqlSink *sink, const char *name) {
    const Rows *collations = &((const MyServer *)sink->detail)->collations;
    for (size_t i = 0; i < collations->count; i++)
        if (text_equal(rows_text(collations, i, 0), name))
            return true;
    return false;
}

static ColumnType with_length(Arena *arena, const char *word, int64_t length,
                              const char *collation) {
    return my_sink_parse_type(arena, arena_printf(arena, "%s(%" PRId64 ")", word, length),
                              collation);
}

/* The number in the brackets of a type of PostgreSQL's that starts so. */
static int64_t modifier(const Column *column, const char *start, int64_t otherwise) {
    const char *rest = text_after(column->sql_type, start);
    return rest != NULL ? strtol(rest, NULL, 10) : otherwise;
}

static ColumnType type_of_kind(Arena *arena, const Column *column, const char *exact) {
    static const char *const plain[] = {
        [TYPE_BOOL] = "tinyint(1)", [TYPE_INT16] = "smallint", [TYPE_INT32] = "int",
        [TYPE_INT64] = "bigint",    [TYPE_FLOAT32] = "float",  [TYPE_FLOAT64] = "double",
        [TYPE_DATE] = "date",       [TYPE_TIME] = "time(6)",   [TYPE_BYTES] = "longblob",
        [TYPE_OTHER] = NULL};
    if (plain[column->kind] != NULL)
        return my_sink_parse_type(arena, plain[column->kind], "");
    if (column->kind == TYPE_TIMESTAMP || column->kind == TYPE_TIMESTAMPTZ) {
        int64_t digits = modifier(column, "timestamp(", 6);
        return digits ? with_length(arena, "datetime", digits, "")
                      : my_sink_parse_type(arena, "datetime", "");
    }
    if (column->kind == TYPE_UUID)
        return with_length(arena, "char", 36, "ascii_general_ci");
    if (column->kind == TYPE_DECIMAL && column->precision > 0 &&
        column->precision <= MAX_PRECISION && column->scale >= 0 && column->scale <= MAX_SCALE &&
        column->scale <= column->precision)
        return my_sink_parse_type(
            arena, arena_printf(arena, "decimal(%d,%d)", column->precision, column->scale), "");
    int64_t length = modifier(column, "character varying(", modifier(column, "character(", 0));
    return column->kind == TYPE_TEXT && length > 0 ? with_length(arena, "varchar", length, exact)
                                                   : my_sink_parse_type(arena, "longtext", exact);
}

/* The catalog shows a label's rarer characters as question marks, and no statement can hold a NUL.
 */
static bool has_type(const My *my, const ColumnType *type) {
    if (text_equal(type->word, "vector"))
        return my->version >= (my->is_mariadb ? 110700 : 90000);
    if (type->family == FAMILY_LABELS)
        return strchr(type->text, '?') == NULL && strstr(type->text, "\\0") == NULL;
    if (type->family == FAMILY_CODED)
        return my->is_mariadb && my->version >= 101000;
    return my->is_mariadb ? type->family != FAMILY_JSON
                          : type->family != FAMILY_DECIMAL || type->scale <= MAX_SCALE;
}

static ColumnType parse_native(Arena *arena, const char *native) {
    const char *end = strrchr(native, ')') ? strrchr(native, ')') : native;
    const char *charset = strcasestr(end, " CHARACTER SET "),
               *collate = strcasestr(end, " COLLATE ");
    end = charset ? charset : collate ? collate : native + strlen(native);
    const char *text = arena_text(arena, (Slice){native, (size_t)(end - native)});
    return my_sink_parse_type(arena, text, collate ? collate + strlen(" COLLATE ") : "");
}

static ColumnType choose_type(SqlSink *sink, const Column *column) {
    Arena *arena = &sink->arena;
    const My *my = &sink->db->my;
    const char *exact = exact_collation(my);
    if (column->native_type == NULL)
        return type_of_kind(arena, column, exact);
    ColumnType type = parse_native(arena, column->native_type);
    if (!has_type(my, &type))
        return type_of_kind(arena, column, exact);
    if (type.is_compressed && !my->is_mariadb)
        type = my_sink_parse_type(
            arena, arena_text(arena, (Slice){type.text, strcspn(type.text, " ")}), type.collation);
    if (my->is_mariadb && text_equal(type.word, "geomcollection"))
        return my_sink_parse_type(arena, "geometrycollection", "");
    if (type.collation[0] == '\0' || has_collation(sink, type.collation))
        return type;
    /* Text may grow as it becomes UTF-8, and MariaDB's indexes pad a CHAR whatever its collation.
     */
    if (type.family == FAMILY_TEXT && text_after(type.collation, "utf8") == NULL)
        return my_sink_parse_type(arena, "longtext", exact);
    return type.family == FAMILY_CHARS && column->is_key
               ? with_length(arena, "varchar", type.length, exact)
               : my_sink_parse_type(arena, type.text, exact);
}

static bool is_large(const ColumnType *type) {
    return type->family == FAMILY_TEXT || type->family == FAMILY_BLOB ||
           type->family == FAMILY_JSON || type->family == FAMILY_OPAQUE;
}

static int64_t key_bytes(const Table *table, const ColumnType *types, int64_t share) {
    int64_t total = 0;
    for (size_t i = 0; i < table->key_count; i++)
        total += types[table->key[i]].bytes < share ? types[table->key[i]].bytes : share;
    return total;
}

bool my_sink_key_fits(const Table *table, const ColumnType *types) {
    return key_bytes(table, types, INT64_MAX) <= MAX_KEY_BYTES;
}

/* The long parts of a key get equal shares of what the short ones leave. */
static void fit_key(Arena *arena, const Table *table, ColumnType *types, const char *exact) {
    int64_t share = MAX_KEY_BYTES;
    while (share > CHARACTER_BYTES && key_bytes(table, types, share) > MAX_KEY_BYTES)
        share--;
    for (size_t i = 0; i < table->key_count; i++) {
        ColumnType *type = &types[table->key[i]];
        if (type->bytes <= share && !is_large(type))
            continue;
        int64_t bytes = type->bytes < share ? type->bytes : share;
        const char *collation = type->collation[0] != '\0' ? type->collation : exact;
        if (table->columns[table->key[i]].kind == TYPE_BYTES)
            *type = with_length(arena, "varbinary", bytes, "");
        else
            *type = with_length(arena, "varchar",
                                type->bytes <= share && bytes * character_bytes(collation) <= share
                                    ? bytes
                                    : share / character_bytes(collation),
                                collation);
        type->is_narrowed = true;
    }
}

ColumnType *my_sink_choose_types(SqlSink *sink, const Table *table) {
    ColumnType *types = ARENA_NEW(&sink->arena, ColumnType, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        types[i] = choose_type(sink, &table->columns[i]);
    fit_key(&sink->arena, table, types, exact_collation(&sink->db->my));
    return types;
}

static int64_t row_bytes(const ColumnType *type, bool in_page) {
    enum { LENGTH_BYTES = 2, LARGE_BYTES = 12 };
    if (in_page && (is_large(type) || type->bytes > MAX_INLINE_BYTES))
        return POINTER_BYTES;
    return is_large(type) ? LARGE_BYTES : type->bytes + LENGTH_BYTES;
}

/* The widest goes first. What a MySQL source has in its page fits in ours. */
void my_sink_fit_row(Arena *arena, const Table *table, ColumnType *types, const bool *is_settled) {
    for (int in_page = 0; in_page <= (table->column_count && !table->columns[0].native_type);) {
        ColumnType *widest = NULL;
        int64_t total = 0, most = POINTER_BYTES;
        for (size_t i = 0; i < table->column_count; i++) {
            int64_t bytes = row_bytes(&types[i], in_page);
            total += bytes;
            if (types[i].family == FAMILY_CHARS && !table->columns[i].is_key && !is_settled[i] &&
                bytes > most) {
                widest = &types[i];
                most = bytes;
            }
        }
        if (widest == NULL || total <= (in_page ? MAX_PAGE_ROW_BYTES : MAX_ROW_BYTES))
            in_page++;
        else
            *widest = my_sink_parse_type(arena, "longtext", widest->collation);
    }
}

static bool has_same_charset(const ColumnType *a, const ColumnType *b) {
    size_t size_bytes = strcspn(a->collation, "_");
    return size_bytes == strcspn(b->collation, "_") &&
           memcmp(a->collation, b->collation, size_bytes) == 0;
}

static bool holds_text(const ColumnType *type, const ColumnType *needed, bool is_lenient) {
    if (type->family == FAMILY_CHARS) /* a CHAR drops trailing spaces */
        return needed->family == FAMILY_CHARS &&
               (text_equal(type->word, "varchar") || text_equal(needed->word, "char")) &&
               (type->length >= needed->length || (is_lenient && needed->is_narrowed));
    if (type->family != FAMILY_TEXT)
        return false;
    if (needed->family == FAMILY_CHARS)
        return type->bytes >= needed->length * character_bytes(type->collation);
    if (needed->family == FAMILY_TEXT)
        return is_lenient || text_equal(type->word, "longtext") ||
               type->bytes >=
                   needed->bytes * (has_same_charset(type, needed) ? 1 : CHARACTER_BYTES);
    return (needed->family == FAMILY_LABELS || needed->family == FAMILY_JSON) &&
           text_equal(type->word, "longtext");
}

static bool holds(const ColumnType *type, const ColumnType *needed, bool is_lenient) {
    bool is_like = type->family == needed->family && type->is_unsigned <= needed->is_unsigned;
    if (text_equal(type->text, needed->text))
        return true;
    switch (needed->family) {
    case FAMILY_INTEGER:
        return is_like && type->bytes >= needed->bytes + (type->is_unsigned != needed->is_unsigned);
    case FAMILY_BITS:
        return text_equal(type->word, needed->word) &&
               (type->length >= needed->length || text_equal(type->word, "year"));
    case FAMILY_REAL: /* one with a length rounds */
        return is_like && type->bytes >= needed->bytes && type->length == 0;
    case FAMILY_DECIMAL:
        return is_like && type->scale == needed->scale && type->length >= needed->length;
    case FAMILY_TEMPORAL:
        return text_equal(type->word, needed->word) && type->length >= needed->length;
    case FAMILY_BYTES:
    case FAMILY_BLOB:
        return (type->family == FAMILY_BLOB || text_equal(type->word, "varbinary")) &&
               (type->bytes >= needed->bytes ||
                (is_lenient && (needed->is_narrowed || (is_like && is_large(type)))));
    case FAMILY_OPAQUE:
        return text_equal(type->word, "longblob");
    default:
        return holds_text(type, needed, is_lenient);
    }
}

bool my_sink_type_fits(const Column *column, const ColumnType *type, const ColumnType *needed,
                       bool is_lenient) {
    if (column->kind == TYPE_UUID)
        return text_equal(type->word, "uuid") ||
               (type->family == FAMILY_CHARS && type->length >= 36);
    if (column->is_key &&
        (is_large(type) || type->is_compressed ||
         !(my_sink_is_exact(type->collation) || text_equal(type->collation, needed->collation))))
        return false;
    return (has_same_charset(type, needed) || text_after(type->collation, "utf8mb4_") != NULL) &&
           holds(type, needed, is_lenient && (needed->is_narrowed || column->native_type == NULL));
}
