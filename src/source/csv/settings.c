#include "base/text.h"
#include "data/cast.h"
#include "source/csv/parts.h"

typedef struct {
    const Config *config;
    const char *path;
    CsvSettings *settings;
    Findings *findings;
} Check;

static void object(const Check *check, const char *name, const char *wanted) {
    findings_at(check->findings, "dsl.illegal-value",
                arena_printf(check->findings->arena, "%s/%s", check->path, name), "\"%s\" takes %s",
                name, wanted);
}

static const json_t *value_of(const Check *check, const char *name) {
    return json_object_get(check->config->values, name);
}

static void read_delimiter(const Check *check) {
    const char *text = config_text(check->config, "delimiter");
    if (text_equal(text, "tab") || text_equal(text, "\\t"))
        text = "\t";
    check->settings->delimiter = text[0];
    if (value_of(check, "delimiter") && (strlen(text) != 1 || strchr("\"\r\n", text[0]) != NULL))
        object(check, "delimiter", "one ASCII character but a quote or a line end, or tab");
}

static void read_header(const Check *check) {
    const json_t *value = value_of(check, "header");
    const char *text = config_text(check->config, "header");
    int64_t line = json_integer_value(value);
    if (value == NULL)
        return;
    check->settings->header =
        json_is_false(value) || text_equal(text, "false") ? HEADER_ABSENT : HEADER_PRESENT;
    if (json_is_boolean(value) || text_equal(text, "true") || text_equal(text, "false"))
        return;
    if ((json_is_string(value) && !text_to_int(slice_of(text), &line)) || line < 1)
        object(check, "header", "true, false, or the number of its line");
    check->settings->header_line = (uint64_t)line;
}

static void read_decimal(const Check *check) {
    const char *text = config_text(check->config, "decimal");
    if (text_equal(text, "point") || text_equal(text, "."))
        check->settings->decimal = READ_POINT;
    else if (text_equal(text, "comma") || text_equal(text, ","))
        check->settings->decimal = READ_COMMA;
    else if (value_of(check, "decimal"))
        object(check, "decimal", "point or comma, or that character");
}

static void add_type(const Check *check, const char *name, const char *type) {
    Arena *arena = check->findings->arena;
    Column column = cast_column(&(Column){name, .kind = TYPE_OTHER},
                                text_equal(type, "text") ? "string" : type);
    if (column.kind == TYPE_OTHER)
        object(check, "types", arena_printf(arena, "for \"%.100s\" one of " CAST_TYPES, name));
    table_add_column(arena, &check->settings->typed, column);
}

/* As a command line has them: a=integer,b=date. */
static bool read_type_list(const Check *check, const char *text) {
    char *rest = arena_strdup(check->findings->arena, text);
    for (char *item; (item = strsep(&rest, ",")) != NULL;) {
        char *mark = strrchr(item, '=');
        if (mark == NULL)
            return false;
        *mark = '\0';
        add_type(check, item, mark + 1);
    }
    return true;
}

static void read_types(const Check *check) {
    const json_t *types = value_of(check, "types");
    const char *text = config_text(check->config, "types"), *name;
    json_t *type;
    check->settings->is_all_text = text_equal(text, "text");
    json_object_foreach((json_t *)types, name, type)
        add_type(check, name, json_is_string(type) ? json_string_value(type) : "");
    if (types != NULL && !json_is_object(types) && !check->settings->is_all_text &&
        !read_type_list(check, text))
        object(check, "types", "the word text, or a type for each of some columns");
}

void csv_settings_read(const Config *config, const char *path, CsvSettings *settings,
                       Findings *findings) {
    static const char *const orders[READ_COUNT] = {"dmy", "mdy", "ymd"};
    Check check = {config, path, settings, findings};
    *settings =
        (CsvSettings){.encoding = config_text(config, "encoding"), .decimal = -1, .date_order = -1};
    if (value_of(&check, "encoding") && !csv_encoding_is_known(settings->encoding))
        object(&check, "encoding", "a name that iconv --list shows, such as Windows-1252");
    for (int i = 0; i < READ_COUNT; i++)
        if (text_equal(config_text(config, "date_order"), orders[i]))
            settings->date_order = i;
    read_delimiter(&check);
    read_header(&check);
    read_decimal(&check);
    read_types(&check);
}
