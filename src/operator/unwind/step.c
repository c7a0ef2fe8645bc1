#include <strings.h>

#include "client/pg_value.h"
#include "data/array.h"
#include "operator/unwind/unwind.h"

static const Option OPTIONS[] = {
    {"path", OPTION_TEXT, "COLUMN", NULL, "The column that holds the array", .is_required = true},
    {"element_key", OPTION_TEXT, "FIELD", NULL,
     "The field that identifies an element, which becomes a column"},
    {"include_array_index", OPTION_TEXT, "COLUMN", NULL,
     "A new column for the element's position, from 0"},
    {"preserve_null_and_empty_arrays", OPTION_SWITCH, NULL, NULL,
     "Keep one row where the array is NULL or empty"},
    {"element_type", OPTION_TEXT, "TYPE", NULL, "The type of the elements' column"},
    {"source_id_field", OPTION_TEXT, "COLUMN", NULL,
     "Has no effect, since no destination needs an id of its own"},
    {0},
};

static const struct {
    const char *names[4];
    TypeKind kind;
} TYPES[] = {
    {{"string", "text", "varchar"}, TYPE_TEXT},
    {{"integer", "int", "bigint", "long"}, TYPE_INT64},
    {{"number", "double", "float"}, TYPE_FLOAT64},
    {{"decimal", "numeric"}, TYPE_DECIMAL},
    {{"boolean", "bool"}, TYPE_BOOL},
    {{"timestamp"}, TYPE_TIMESTAMPTZ},
    {{"date"}, TYPE_DATE},
    {{"json", "jsonb"}, TYPE_JSONB},
};

static void check(const Config *config, const char *path, Findings *findings) {
    const char *column = config_text(config, "path");
    if (column[0] == '\0' || strpbrk(column, ".*[") != NULL) {
        findings_at(findings, "dsl.illegal-value", arena_printf(findings->arena, "%s/path", path),
                    "the path \"%.100s\" is not one top-level column", column);
        findings_hint(findings, "Bring the array to the top with a map first.");
    }
    if (config_text(config, "element_key")[0] == '\0' &&
        config_text(config, "include_array_index")[0] == '\0') {
        findings_at(findings, "dsl.unwind-needs-an-element-key", path,
                    "an unwind needs something that tells an array's elements apart");
        findings_hint(findings, "Give element_key, a field of each element, or "
                                "include_array_index, a name for its position.");
    }
}

static Column declare(Column element, const char *type) {
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        for (size_t n = 0; n < COUNT_OF(TYPES[i].names) && TYPES[i].names[n] != NULL; n++)
            if (strcasecmp(TYPES[i].names[n], type) == 0 &&
                !(unwind_is_json(TYPES[i].kind) && unwind_is_json(element.kind)))
                return (Column){element.name, element.number, TYPES[i].kind,
                                .sql_type = pg_type_of(TYPES[i].kind), .comparable = ""};
    element.identity = element.key_part = 0;
    element.is_key = element.is_optional = false;
    element.fill = element.born_as = NULL;
    return element;
}

static int add_column(const Setup *setup, Table *table, const char *option, const char *name,
                      TypeKind kind) {
    if (name[0] == '\0')
        return -1;
    if (table_find_column(table, name) >= 0) {
        findings_at(setup->findings, "dsl.unwind-column-already-exists",
                    setup_path(setup, "%s", option),
                    "\"%s\" would add the column \"%.100s\", which its rows have already",
                    setup->node->id, name);
        findings_hint(setup->findings,
                      "Choose another name, or rename that column with a map first.");
    }
    table_add_column(setup->arena, table,
                     (Column){name, .kind = kind, .sql_type = pg_type_of(kind), .comparable = ""});
    return (int)table->column_count - 1;
}

static void add_locators(const Setup *setup, Unwind *unwind, Table *table) {
    const Config *config = &setup->node->config;
    unwind->key =
        add_column(setup, table, "element_key", config_text(config, "element_key"), TYPE_TEXT);
    unwind->index = add_column(setup, table, "include_array_index",
                               config_text(config, "include_array_index"), TYPE_INT64);
    int locator = unwind->key >= 0 ? unwind->key : unwind->index;
    /* Rows with no key get none from their elements. */
    if (locator < 0 || table->identity_count == 0)
        return;
    if (unwind->preserves)
        locator = unwind->stand_in = add_column(
            setup, table, "preserve_null_and_empty_arrays",
            arena_printf(setup->arena, STAND_IN_PREFIX "%s", table->columns[locator].name),
            table->columns[locator].kind);
    table->columns[locator].identity = (int)++table->identity_count;
}

static void read_elements(const Setup *setup, Unwind *unwind, Table *table) {
    const Config *config = &setup->node->config;
    const Column *array = &unwind->input->columns[unwind->path];
    TypeKind kind;
    bool is_typed = array_element_kind(array, &kind);
    unwind->element = is_typed ? array_element_column(setup->arena, array) : *array;
    table->columns[unwind->path] = declare(unwind->element, config_text(config, "element_type"));
    if (is_typed && !unwind_is_json(kind) && config_text(config, "element_key")[0] != '\0') {
        findings_at(setup->findings, "dsl.illegal-value", setup_path(setup, "element_key"),
                    "\"%s\" is of type %s, and only elements of JSON have fields", array->name,
                    array->sql_type);
        findings_hint(setup->findings, "Use include_array_index.");
    }
}

static const Table *open_unwind(const Setup *setup, const Table *input, void **state) {
    const Config *config = &setup->node->config;
    Table *table = setup_copy_table(setup, input);
    Unwind *unwind = ARENA_NEW(setup->arena, Unwind, 1);
    *unwind = (Unwind){setup->node->id, input, table,
                       .preserves = config_switch(config, "preserve_null_and_empty_arrays"),
                       .stand_in = -1};
    *state = unwind;
    int path =
        setup_find_column(setup, input, config_text(config, "path"), setup_path(setup, "path"));
    if (path >= 0) {
        unwind->path = (size_t)path;
        read_elements(setup, unwind, table);
    }
    add_locators(setup, unwind, table);
    return table;
}

const OperatorDriver step_unwind = {
    .base = {"unwind", ROLE_OPERATOR, .options = OPTIONS, .check = check},
    .open = open_unwind,
    .apply = unwind_apply,
};
