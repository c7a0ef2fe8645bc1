#include "engine/pool/groups.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "client/pg_value.h"
#include "data/row_json.h"
#include "engine/steps.h"
#include "operator/join/join.h"
#include "plan/workspace.h"
#include "store/pools.h"

static const Column DOCUMENT = {.kind = TYPE_JSON, .sql_type = "json", .comparable = "::text"};
static const Column MARK = {SOURCE_COLUMN, .kind = TYPE_TEXT, .sql_type = "text", .comparable = ""};

typedef struct {
    Arena *arena;
    Findings *findings;
    const Node *node;
    const Level *levels;
    size_t level_count;
    bool is_of_events;
    const PoolRecord *records;
    const Layout **layouts; /* by record; NULL for one that has no rows to give */
    size_t count;
} Inputs;

static Slice member_name(Arena *arena, const char *name) {
    Buffer text = {0};
    row_json_add_string(&text, slice_of(name));
    buffer_add_char(&text, ':');
    return slice_of(buffer_finish(&text, arena));
}

static Branch branch_of(const Inputs *inputs, size_t input, const Level *level) {
    const Layout *layout = inputs->layouts[input];
    Branch branch = {level,
                     inputs->records[input].table_id,
                     layout,
                     layout_shelf(layout, inputs->records[input].shelf),
                     .names = ARENA_NEW(inputs->arena, Slice, layout->own_count),
                     .name = member_name(inputs->arena, level->name)};
    for (size_t i = 0; i < layout->own_count; i++)
        branch.names[i] = member_name(inputs->arena, layout->table->columns[i].name);
    if (!level_link(inputs->arena, layout->table, level->order, &branch.order) ||
        layout_find_link(layout, branch.order) == SHELF_ORIGIN)
        branch.order = (Link){0};
    return branch;
}

static bool link_to_parent(const Inputs *inputs, Branch *branch, const Branch *parent) {
    const Table *own = branch->layout->table, *other = parent->layout->table;
    const Level *level = branch->level;
    int link = level_link(inputs->arena, other, level->parents, &branch->from_parent)
                   ? layout_find_link(parent->layout, branch->from_parent)
                   : -1;
    if (link < 0 || branch->from_parent.count != branch->layout->up.count) {
        findings_at(inputs->findings, "dsl.missing-reference", level->path,
                    "the columns that match \"%s\" with its parent are not stored", level->alias);
        return false;
    }
    branch->parent_link = (size_t)link;
    for (size_t i = 0; i < branch->from_parent.count; i++) {
        const Column *a = &own->columns[branch->layout->up.columns[i]],
                     *b = &other->columns[branch->from_parent.columns[i]];
        /* A flat embed's would only repeat the parent's. */
        if (level->shape == SHAPE_FLAT && text_equal(a->name, b->name))
            branch->names[branch->layout->up.columns[i]] = (Slice){0};
        if (link_can_match(a, b))
            continue;
        findings_at(inputs->findings, "dsl.illegal-value", level->path,
                    "%s.%s is %s and %s.%s is %s, so they never match", own->label, a->name,
                    a->sql_type, other->label, b->name, b->sql_type);
        findings_hint(inputs->findings, "Convert one with a map step, as in \"=string(after.%s)\".",
                      a->name);
    }
    return true;
}

static bool grow_tree(const Inputs *inputs, size_t root, Tree *tree) {
    ARENA_PUSH(inputs->arena, tree->branches, tree->branch_count,
               branch_of(inputs, root, inputs->levels));
    for (const Level *level = inputs->levels + 1; level < inputs->levels + inputs->level_count;
         level++) {
        size_t found = 0, input = 0;
        for (size_t i = 0; i < inputs->count; i++)
            if (inputs->layouts[i] != NULL && text_equal(inputs->layouts[i]->level, level->id) &&
                found++ == 0)
                input = i;
        if (found != 1) {
            findings_at(
                inputs->findings, found ? "dsl.ambiguous-reference" : "dsl.missing-reference",
                level->path, "%s the alias \"%s\" of \"%s\"",
                found ? "several tables have" : "no table has", level->alias, inputs->node->id);
            findings_hint(
                inputs->findings, "%s",
                found ? "Name one as source_id.table, or put a union before it."
                      : "If its table was dropped, create it again or take that alias out.");
            return false;
        }
        ARENA_PUSH(inputs->arena, tree->branches, tree->branch_count,
                   branch_of(inputs, input, level));
        if (!link_to_parent(inputs, &tree->branches[tree->branch_count - 1],
                            &tree->branches[level->parent]))
            return false;
    }
    return true;
}

static bool is_number(TypeKind kind) {
    return (kind >= TYPE_INT16 && kind <= TYPE_FLOAT64) || kind == TYPE_DECIMAL;
}

/* Makes a union's column fit another input's values too, if that loses nothing. */
static bool widen(Column *column, const Column *other) {
    TypeKind low = column->kind < other->kind ? column->kind : other->kind,
             high = column->kind + other->kind - low;
    bool is_float = high == TYPE_FLOAT32 || high == TYPE_FLOAT64;
    if (text_equal(column->sql_type, other->sql_type) && column->is_loose == other->is_loose) {
        bool is_same = column->native_type != NULL && other->native_type != NULL &&
                       text_equal(column->native_type, other->native_type);
        column->native_type = is_same ? column->native_type : NULL;
        return true;
    }
    if (low == TYPE_JSON && high == TYPE_JSONB)
        high = TYPE_JSON;
    else if (high == TYPE_OTHER && (low == TYPE_OTHER || low == TYPE_TEXT))
        high = TYPE_TEXT;
    else if (is_float && low >= TYPE_INT16)
        high = low == TYPE_INT64                    ? TYPE_DECIMAL
               : low == TYPE_FLOAT32 && high == low ? high
                                                    : TYPE_FLOAT64;
    else if (low != high && !(is_number(low) && is_number(high)))
        return false;
    bool fits = column->is_loose == other->is_loose;
    *column =
        (Column){column->name, .kind = high, .sql_type = pg_type_of(high),
                 .comparable = high == TYPE_JSON ? "::text" : "", .is_loose = column->is_loose};
    return fits;
}

static void put_field(const Inputs *inputs, Group *group, Tree *tree, Column column, Field field) {
    Table *table = group->table;
    int found = table_find_column(table, column.name);
    column.number = column.identity = 0;
    size_t index = found < 0 ? table_put_column(inputs->arena, table, column) : (size_t)found;
    while (tree->field_count <= index)
        ARENA_PUSH(inputs->arena, tree->fields, tree->field_count, (Field){0});
    bool is_shared = found >= 0 && index < table->column_count && tree != group->trees;
    const char *held = is_shared ? table->columns[index].sql_type : "";
    if (is_shared && !widen(&table->columns[index], &column)) {
        findings_at(inputs->findings, "dsl.composition", inputs->node->path,
                    "\"%s\" is %s in %s, and %s in another table of the union", column.name,
                    column.sql_type, tree->branches->layout->mark, held);
        findings_hint(inputs->findings, "Give it one type with a map before the union.");
    }
    tree->fields[index] = field;
}

/* Those of one object: its level's columns, its embeds, and all that flat ones bring. */
static void list_members(const Inputs *inputs, Group *group, Tree *tree, size_t index,
                         bool are_columns, json_t *names) {
    const Branch *branch = &tree->branches[index];
    bool is_join = inputs->node->driver == &step_join.base;
    for (size_t i = 0; i < branch->layout->own_count + tree->branch_count; i++) {
        bool is_cell = i < branch->layout->own_count;
        size_t child = i - branch->layout->own_count;
        const Level *level = is_cell ? branch->level : tree->branches[child].level;
        if (is_cell ? branch->names[i].data == NULL : child == 0 || level->parent != index)
            continue;
        if (!is_cell && level->shape >= SHAPE_FLAT) {
            list_members(inputs, group, tree, child, are_columns, names);
            continue;
        }
        Column column = is_cell ? branch->layout->table->columns[i] : DOCUMENT;
        column.name = !is_cell  ? level->name
                      : is_join ? arena_printf(inputs->arena, "%s.%s", level->name, column.name)
                                : column.name;
        column.is_optional |= level->shape == (is_cell ? SHAPE_FLAT : SHAPE_OBJECT);
        if (json_object_get(names, column.name) != NULL) {
            findings_at(inputs->findings,
                        is_cell ? "nest.flat-field-conflict" : "nest.embed-path-conflict",
                        level->path, "\"%s\" of \"%s\" is a field of its parent already",
                        column.name, level->alias);
            findings_hint(inputs->findings, "%s",
                          is_cell ? "Rename or drop one of the two with a map step."
                                  : "Choose another path, or drop that column with a map step.");
            continue;
        }
        json_object_set_new(names, column.name, json_true());
        if (are_columns)
            put_field(inputs, group, tree, column,
                      is_cell ? (Field){FIELD_CELL, index, i} : (Field){FIELD_EMBED, child});
    }
}

static void add_columns(const Inputs *inputs, Group *group, Tree *tree) {
    Table *table = group->table;
    for (size_t i = 0; i < tree->branch_count; i++) {
        const Table *own = tree->branches[i].layout->table;
        json_t *names = json_object();
        if (tree->branches[i].level->shape < SHAPE_FLAT)
            list_members(inputs, group, tree, i, i == 0, names);
        json_decref(names);
        bool is_inside = tree->branches[i].level->shape == SHAPE_ARRAY ||
                         tree->branches[i].level->shape == SHAPE_OBJECT;
        for (size_t j = 0; !is_inside && j < own->user_type_count; j++)
            ARENA_PUSH(inputs->arena, table->user_types, table->user_type_count,
                       own->user_types[j]);
    }
    if (tree->branches->layout->mark[0] != '\0')
        put_field(inputs, group, tree, MARK, (Field){FIELD_MARK});
}

static Link key_of_tree(const Inputs *inputs, const Tree *tree) {
    const Layout *layout = tree->branches->layout;
    Link own = inputs->is_of_events ? layout_origin(layout) : layout->up, key = {0};
    for (size_t part = 0; own.count > 0 && part <= own.count; part++)
        for (size_t i = 0; i < tree->field_count; i++)
            if (part < own.count
                    ? tree->fields[i].sort == FIELD_CELL && tree->fields[i].branch == 0 &&
                          tree->fields[i].column == own.columns[part]
                    : tree->fields[i].sort == FIELD_MARK)
                ARENA_PUSH(inputs->arena, key.columns, key.count, i);
    return key;
}

/* The root's rows are one to a document, so what identifies those identifies these. */
static void take_unique_keys(const Inputs *inputs, Table *table, const Layout *root) {
    ColumnNames identity = {0};
    for (size_t i = 0; i < root->own_count; i++)
        if (root->table->columns[i].identity > 0)
            ARENA_PUSH(inputs->arena, identity.names, identity.count, root->table->columns[i].name);
    if (identity.count > 0 && identity.count == root->table->identity_count)
        ARENA_PUSH(inputs->arena, table->unique_keys, table->unique_key_count, identity);
    for (size_t i = 0; i < root->table->unique_key_count; i++)
        ARENA_PUSH(inputs->arena, table->unique_keys, table->unique_key_count,
                   root->table->unique_keys[i]);
}

static void finish_table(const Inputs *inputs, Group *group) {
    Table *table = group->table;
    Link key = key_of_tree(inputs, group->trees);
    uint64_t origin = 0;
    for (Tree *tree = group->trees; tree < group->trees + group->tree_count; tree++) {
        while (tree->field_count < table->column_count)
            ARENA_PUSH(inputs->arena, tree->fields, tree->field_count, (Field){0});
        if (!links_are_equal(key, key_of_tree(inputs, tree))) {
            findings_at(inputs->findings, "dsl.composition", inputs->node->path,
                        "%s and %s have keys of different columns",
                        group->trees->branches->layout->mark, tree->branches->layout->mark);
            findings_hint(inputs->findings,
                          "Give them the same names with a map before the union.");
        }
        for (const Branch *branch = tree->branches; branch < tree->branches + tree->branch_count;
             branch++) {
            table->recipe += hash64(slice_of(branch->layout->mark), branch->layout->table->recipe);
            origin += hash64(slice_of(layout_text(inputs->arena, branch->layout)),
                             hash64(slice_of(branch->shelf.name), 0));
        }
    }
    for (size_t i = 0; i < table->column_count; i++)
        table_number_apart(table, i);
    table_set_key(table, key.columns, key.count);
    table->origin = arena_printf(inputs->arena, "%016" PRIx64, origin);
    if (group->tree_count == 1 && group->trees->branches->layout->mark[0] == '\0')
        take_unique_keys(inputs, table, group->trees->branches->layout);
}

static Group *start_group(const Inputs *inputs, const Layout *root) {
    const Node *node = inputs->node;
    const Table *from = root->table;
    Group *group = ARENA_NEW(inputs->arena, Group, 1);
    *group = (Group){ARENA_NEW(inputs->arena, Table, 1), node,
                     .most_elements =
                         node->driver == &step_nest.base
                             ? (size_t)config_int(&node->config, "max_elements_per_document")
                             : INT32_MAX};
    *group->table =
        (Table){.id = root->group,
                .schema = from->schema,
                .name = from->name,
                .src = from->src,
                .label = node_is_output(node) || inputs->is_of_events ? from->label : node->id,
                .in_default_schema = from->in_default_schema,
                .schema_is_database = from->schema_is_database,
                .inserts_replace = !inputs->is_of_events,
                .recipe = node_is_output(node) ? 1 : workspace_node_recipe(node, 0),
                .detail = group};
    return group;
}

static void add_group(const Inputs *inputs, size_t first, int64_t revision, Survey *survey) {
    const Layout *root = inputs->layouts[first];
    Group *group = start_group(inputs, root);
    for (size_t i = first; i < inputs->count; i++) {
        const Layout *layout = inputs->layouts[i];
        if (layout == NULL || !layout->is_root || !text_equal(layout->group, root->group))
            continue;
        if (i > first && (layout->mark[0] == '\0' || root->mark[0] == '\0')) {
            findings_at(inputs->findings, "dsl.ambiguous-reference", inputs->levels->path,
                        "both %s and %s reach \"%s\" as one table", root->table->label,
                        layout->table->label, inputs->node->id);
            findings_hint(inputs->findings,
                          "Name one as source_id.table, or put a union before it.");
            return;
        }
        ARENA_PUSH(inputs->arena, group->trees, group->tree_count, (Tree){0});
        if (!grow_tree(inputs, i, &group->trees[group->tree_count - 1]))
            return;
        add_columns(inputs, group, &group->trees[group->tree_count - 1]);
    }
    finish_table(inputs, group);
    group->revision = revision;
    group->table->index = survey->table_count;
    ARENA_PUSH(inputs->arena, survey->tables, survey->table_count, *group->table);
}

bool groups_survey(Tap *tap, Survey *survey, Findings *findings, Error *err) {
    Inputs inputs = {findings->arena, findings, tap->node->own,
                     .is_of_events = tap->node->stint->leg->is_of_events};
    JournalState state;
    PoolRecord *records = NULL;
    *survey = (Survey){0};
    if (!tap_begin_reading(tap, -1, &state, err) ||
        !store_end(tap->store,
                   pools_list(tap->db, inputs.arena, tap->journal.pipeline, tap->journal.node,
                              &records, &inputs.count, err),
                   err))
        return false;
    inputs.records = records;
    inputs.levels = levels_of(inputs.arena, inputs.node, &inputs.level_count);
    inputs.layouts = ARENA_NEW(inputs.arena, const Layout *, inputs.count);
    for (size_t i = 0; i < inputs.count; i++)
        if (!records[i].is_removed && records[i].layout[0] != '\0' &&
            (inputs.layouts[i] = layout_read(inputs.arena, records[i].layout)) == NULL)
            return error_set(err, ERR_CONFIG, "a layout in x_pool_inputs is damaged");
    for (size_t i = 0; i < inputs.count; i++) {
        bool is_first = inputs.layouts[i] != NULL && inputs.layouts[i]->is_root;
        for (size_t j = 0; is_first && j < i; j++)
            is_first = inputs.layouts[j] == NULL || !inputs.layouts[j]->is_root ||
                       !text_equal(inputs.layouts[j]->group, inputs.layouts[i]->group);
        if (is_first)
            add_group(&inputs, i, state.revision, survey);
    }
    for (size_t i = 0; i < survey->table_count; i++)
        ((Group *)survey->tables[i].detail)->table = &survey->tables[i];
    return true;
}
