/* Reads a column's type and attributes. */
#include <ctype.h>

#include "base/text.h"
#include "client/sql.h"
#include "source/mysql/action.h"

/* usual is the size that goes without saying. NULL says that a size is only for display. */
static const struct {
    const char *spellings, *name, *usual;
} TYPES[] = {
    {"TINYINT|INT1|BOOLEAN|BOOL", "tinyint", NULL},
    {"SMALLINT|INT2", "smallint", NULL},
    {"MEDIUMINT|MIDDLEINT|INT3", "mediumint", NULL},
    {"INTEGER|INT|INT4", "int", NULL},
    {"BIGINT|INT8", "bigint", NULL},
    {"YEAR", "year", NULL},
    {"DECIMAL|NUMERIC|DEC|FIXED", "decimal", "10"},
    {"DOUBLE PRECISION|DOUBLE|FLOAT8", "double", ""},
    {"CHARACTER VARYING|CHAR VARYING|VARCHAR", "varchar", ""},
    {"CHARACTER|CHAR", "char", "1"},
    {"BINARY", "binary", "1"},
    {"BIT", "bit", "1"},
    {"DATETIME", "datetime", "0"},
    {"TIMESTAMP", "timestamp", "0"},
    {"TIME", "time", "0"},
};

/* Sizes or labels, after the opening bracket. */
static bool parse_arguments(Tokens *tokens, MyDeclaration *declaration, Buffer *out) {
    do {
        const char *label = tokens_take_string(tokens);
        const char *item = label ? sql_literal(tokens->arena, label) : tokens_take_name(tokens);
        if (item == NULL)
            return false;
        if (out->size_bytes == 0)
            declaration->first_label = label;
        if (out->size_bytes == 0 || !text_equal(item, "0") ||
            !text_equal(declaration->base, "decimal"))
            buffer_item(out, ",", "%s", item);
    } while (tokens_take(tokens, ","));
    return tokens_take(tokens, ")");
}

static bool parse_type(Tokens *tokens, MyDeclaration *declaration) {
    size_t i = 0;
    while (i < COUNT_OF(TYPES) && !tokens_take(tokens, TYPES[i].spellings))
        i++;
    const char *usual = i < COUNT_OF(TYPES) ? TYPES[i].usual : "";
    declaration->base = i < COUNT_OF(TYPES) ? TYPES[i].name : tokens_take_lowered(tokens);
    if (declaration->base == NULL)
        return false;
    Buffer list = {0};
    bool valid = !tokens_take(tokens, "(") || parse_arguments(tokens, declaration, &list);
    const char *arguments = buffer_finish(&list, tokens->arena);
    bool is_unsigned = false;
    do
        is_unsigned |= tokens_at(tokens, "UNSIGNED|ZEROFILL");
    while (tokens_take(tokens, "UNSIGNED|ZEROFILL|SIGNED"));
    declaration->is_serial = text_equal(declaration->base, "serial");
    /* Oracle's DATE and MaxDB's TIMESTAMP are DATETIME. */
    bool is_foreign = (tokens->sql_mode & (MODE_ORACLE | MODE_MAXDB)) != 0;
    declaration->type =
        arena_printf(tokens->arena, "%s(%s)%s%s", declaration->base,
                     usual == NULL || text_equal(arguments, usual) ? "" : arguments,
                     is_unsigned ? " unsigned" : "", is_foreign ? " of another dialect" : "");
    return valid;
}

static bool is_at_digit(const Tokens *tokens) {
    return tokens->kind == TOKEN_WORD && isdigit((unsigned char)tokens->text.data[0]);
}

/* Also 1.5e-3, 0x1f and 0b11. */
static bool parse_number(Tokens *tokens, MyDeclaration *declaration) {
    Tokens ahead = *tokens;
    Buffer text = {0};
    while (is_at_digit(&ahead) || tokens_at(&ahead, "-|+|.")) {
        buffer_add_slice(&text, ahead.text);
        tokens_advance(&ahead);
    }
    int64_t number;
    bool is_number = text.size_bytes > 0;
    if (text_to_int(buffer_slice(&text), &number))
        declaration->number = arena_printf(tokens->arena, "%lld", (long long)number);
    buffer_free(&text);
    *tokens = ahead;
    return is_number;
}

/* Also x'1f', _latin1'a' and DATE '2000-01-01'. */
static bool parse_strings(Tokens *tokens, MyDeclaration *declaration) {
    Tokens ahead = *tokens;
    /* A prepared statement is logged with the sql_mode of its execution, not of its reading. */
    bool is_plain =
        ahead.kind == TOKEN_STRING && memchr(ahead.text.data, '\\', ahead.text.size_bytes) == NULL;
    if (ahead.kind == TOKEN_WORD &&
        (ahead.text.data[0] == '_' || tokens_at(&ahead, "X|B|N|DATE|TIME|TIMESTAMP")))
        tokens_advance(&ahead);
    const char *string = tokens_take_string(&ahead);
    while (tokens_take_string(&ahead) != NULL)
        is_plain = false;
    if (is_plain && (tokens->sql_mode & MODE_EMPTY_STRING_IS_NULL) == 0)
        declaration->string = string;
    if (string != NULL)
        *tokens = ahead;
    return string != NULL;
}

/* A word with or without arguments, or an expression in brackets. */
static void skip_call(Tokens *tokens) {
    if (tokens->kind == TOKEN_WORD)
        tokens_advance(tokens);
    if (tokens_at(tokens, "("))
        tokens_skip(tokens);
}

static MyDefault parse_default(Tokens *tokens, MyDeclaration *declaration) {
    declaration->string = NULL;
    declaration->number = tokens_take(tokens, "TRUE")    ? "1"
                          : tokens_take(tokens, "FALSE") ? "0"
                                                         : NULL;
    if (declaration->number != NULL || parse_number(tokens, declaration) ||
        parse_strings(tokens, declaration))
        return DEFAULT_CONSTANT;
    if (tokens_take(tokens, "NULL"))
        return DEFAULT_NULL;
    skip_call(tokens);
    return DEFAULT_COMPUTED;
}

static bool skip_reference(Tokens *tokens) {
    MyName parent;
    if (!tokens_take_table(tokens, &parent))
        return false;
    if (tokens_at(tokens, "("))
        tokens_skip(tokens);
    while (tokens_take(tokens, "MATCH|FULL|PARTIAL|SIMPLE|ON DELETE|ON UPDATE|RESTRICT|CASCADE|"
                               "SET NULL|SET DEFAULT|NO ACTION"))
        continue;
    return true;
}

/* One that bears on no value. */
static bool skip_attribute(Tokens *tokens) {
    if (tokens_take(tokens, "COMMENT|COLUMN_FORMAT|STORAGE|SRID|REF_SYSTEM_ID|COMPRESSED =|"
                            "ENGINE_ATTRIBUTE|SECONDARY_ENGINE_ATTRIBUTE|CHECK")) {
        tokens_take(tokens, "=");
        tokens_skip(tokens);
    } else if (tokens_take(tokens, "CONSTRAINT")) {
        if (!tokens_at(tokens, "CHECK|REFERENCES"))
            tokens_skip(tokens);
    } else if (tokens_take(tokens, "ON UPDATE")) {
        skip_call(tokens);
    } else if (tokens_take(tokens, "REFERENCES")) {
        return skip_reference(tokens);
    } else {
        return tokens_take(tokens, "UNIQUE KEY|UNIQUE|VISIBLE|INVISIBLE|NOT ENFORCED|ENFORCED|"
                                   "NOT SECONDARY|COMPRESSED|BINARY|VIRTUAL|STORED|PERSISTENT");
    }
    return true;
}

static const char *parse_charset(Tokens *tokens) {
    const char *name = tokens_take_lowered(tokens);
    const char *rest = name ? text_after(name, "utf8") : NULL;
    bool is_alias = rest != NULL && (rest[0] == '\0' || rest[0] == '_');
    return is_alias ? arena_printf(tokens->arena, "utf8mb3%s", rest) : name;
}

static bool parse_attribute(Tokens *tokens, MyDeclaration *declaration) {
    if (tokens_take(tokens, "NOT NULL")) {
        declaration->is_required = true;
    } else if (tokens_take(tokens, "NULL")) {
        declaration->says_null = true;
    } else if (tokens_take(tokens, "DEFAULT")) {
        declaration->default_kind = parse_default(tokens, declaration);
    } else if (tokens_take(tokens, "CHARACTER SET|CHAR SET|CHARSET")) {
        declaration->charset = parse_charset(tokens);
    } else if (tokens_take(tokens, "COLLATE")) {
        declaration->collation = parse_charset(tokens);
    } else if (tokens_take(tokens, "AUTO_INCREMENT|SERIAL DEFAULT VALUE")) {
        declaration->is_serial = true;
    } else if (tokens_take(tokens, "PRIMARY KEY|KEY")) {
        declaration->is_primary = true;
    } else if (tokens_take(tokens, "GENERATED ALWAYS AS|AS")) {
        declaration->is_generated = true;
        tokens_skip(tokens);
    } else if (tokens_take(tokens, "FIRST")) {
        declaration->is_moved = true;
    } else if (tokens_take(tokens, "AFTER")) {
        declaration->is_moved = true;
        tokens_skip(tokens);
    } else {
        return skip_attribute(tokens);
    }
    return true;
}

bool my_parse_declaration(Tokens *tokens, MyDeclaration *declaration) {
    *declaration = (MyDeclaration){.is_strict = (tokens->sql_mode & MODE_STRICT) != 0};
    if (!parse_type(tokens, declaration))
        return false;
    while (parse_attribute(tokens, declaration))
        continue;
    declaration->is_required |= declaration->is_serial || declaration->is_primary;
    return true;
}

MyDeclaration my_declaration_of(Arena *arena, const char *native_type) {
    MyDeclaration declaration;
    Tokens tokens = tokens_open(arena, slice_of(native_type), "", 0, READ_UTF8);
    return my_parse_declaration(&tokens, &declaration) ? declaration : (MyDeclaration){"", ""};
}
