/* FieldMap: renames, casts and drops columns. Every field reads the input, so two can swap. */
#include "base/json.h"
#include "base/text.h"
#include "data/cast.h"
#include "plan/operator.h"

static const Option FIELD_OPTIONS[] = {
    {"from", OPTION_TEXT, "COLUMN", NULL, "The incoming column", .is_required = true},
    {"to", OPTION_TEXT, "COLUMN", NULL, "Its new name"},
    {"type", OPTION_CHOICE, CAST_TYPES, NULL, "Its new type"},
    {0},
};

static const Option OPTIONS[] = {
    {"fields", OPTION_RECORDS, NULL, NULL, "The columns to rename, cast or keep",
     .is_required = true, .members = FIELD_OPTIONS},
    {"keep_others", OPTION_SWITCH, NULL, "true", "Pass on the columns that are not listed"},
    {0},
};

typedef struct {
    Table *output;
    size_t *sources; /* by output column */
} Map;

static const char *new_name(const json_t *field) {
    return field_text(field, field_text(field, "to")[0] ? "to" : "from");
}

static void add_field(const Setup *setup, const Table *input, Map *map, size_t number) {
    const json_t *field = json_array_get(config_list(&setup->node->config, "fields"), number);
    int source = setup_find_column(setup, input, field_text(field, "from"),
                                   setup_path(setup, "fields/%zu/from", number));
    Column column = cast_column(source >= 0 ? &input->columns[source] : &(Column){0},
                                field_text(field, "type"));
    column.name = new_name(field);

    map->output->has_untyped |= source < 0;
    if (table_find_column(map->output, column.name) >= 0)
        findings_at(setup->findings, "dsl.composition", setup_path(setup, "fields/%zu/to", number),
                    "two fields become \"%s\"", column.name);
    map->sources[table_put_column(setup->arena, map->output, column)] = (size_t)source;
}

/* The others keep their places, and a field takes that of its source. */
static const Table *open_map(const Setup *setup, const Table *input, void **state) {
    const json_t *fields = config_list(&setup->node->config, "fields");
    size_t count = json_array_size(fields);
    bool keeps_others = config_switch(&setup->node->config, "keep_others");
    bool *is_added = ARENA_NEW(setup->arena, bool, count);
    Map *map = *state = ARENA_NEW(setup->arena, Map, 1);
    *map = (Map){setup_new_table(setup, input),
                 ARENA_NEW(setup->arena, size_t, input->column_count + count)};
    map->output->is_partial &= keeps_others;
    for (size_t i = 0; keeps_others && i < input->column_count; i++) {
        bool is_kept = true;
        for (size_t j = 0; j < count; j++) {
            const json_t *field = json_array_get(fields, j);
            bool is_source = text_equal(field_text(field, "from"), input->columns[i].name);
            is_kept &= !is_source && !text_equal(new_name(field), input->columns[i].name);
            is_added[j] |= is_source;
            if (is_source)
                add_field(setup, input, map, j);
        }
        if (is_kept)
            map->sources[table_put_column(setup->arena, map->output, input->columns[i])] = i;
    }
    for (size_t j = 0; j < count; j++)
        if (!is_added[j])
            add_field(setup, input, map, j);
    return map->output;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    Arena *arena = turn->arena;
    const Map *map = state;
    Vector *columns = ARENA_NEW(arena, Vector, map->output->column_count);
    for (size_t i = 0; i < map->output->column_count; i++) {
        size_t source = map->sources[i];
        columns[i] = view->columns[source];
        if (!view_cast(arena, view, &view->table->columns[source], &map->output->columns[i],
                       &columns[i], err))
            return false;
    }
    view->table = map->output;
    view->columns = columns;
    return true;
}

const OperatorDriver operator_map = {
    .base = {"FieldMap", ROLE_OPERATOR, .options = OPTIONS},
    .open = open_map,
    .apply = apply,
};
