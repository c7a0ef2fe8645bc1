/* Picks and casts the columns that a sink writes, and finds the key that they have by themselves.
 */
#include "base/json.h"
#include "base/text.h"
#include "data/cast.h"
#include "engine/graph.h"

enum { MAX_COLUMNS = 1600 };

typedef struct {
    const Stage *stage;
    size_t column;
    bool is_watched; /* for its spelling */
} Pick;

typedef struct {
    const Setup *setup;
    const Plan *plan;
    Stage *stage;
    Table *table;
    Pick *picks;        /* by column of the table */
    const Edge **wires; /* the sink's column wires */
    size_t wire_count;
} Projection;

static size_t count_inputs(const Plan *plan, size_t node, size_t *counts) {
    if (counts[node] > 0)
        return counts[node];
    size_t count = 0;
    counts[node] = 1;
    for (size_t i = 0; i < plan->edge_count; i++)
        if (plan->edges[i].to == node && plan->edges[i].to_column == NULL)
            count += count_inputs(plan, plan->edges[i].from, counts);
    return counts[node] = count > 0 ? count : 1;
}

size_t projection_count_inputs(const Plan *plan, const Node *node) {
    size_t counts[PLAN_MAX_NODES] = {0};
    return count_inputs(plan, (size_t)(node - plan->nodes), counts);
}

/* The nearest node on this path that is wired to the column. */
static const Edge *find_wire(const Projection *projection, const char *name, const Stage **from) {
    for (*from = projection->stage->parent; *from != NULL; *from = (*from)->parent)
        for (size_t i = 0; i < projection->wire_count; i++) {
            const Edge *wire = projection->wires[i];
            if (&projection->plan->nodes[wire->from] == (*from)->node &&
                text_equal(wire->to_column, name))
                return wire;
        }
    *from = projection->stage->parent;
    return NULL;
}

static void add_column(Projection *projection, const char *name, const char *type,
                       const char *path) {
    Setup setup = *projection->setup;
    Findings *findings = setup.findings;
    const Stage *from;
    const Edge *wire = find_wire(projection, name, &from);
    if (from->node != NULL)
        setup.node = from->node;
    size_t known = findings->count;
    int found = wire ? setup_find_column(&setup, from->table, wire->from_column,
                                         arena_printf(setup.arena, "%s/from", wire->path))
                     : setup_find_column(&setup, from->table, name, path);
    if (findings->count > known && wire == NULL &&
        projection_count_inputs(projection->plan, projection->stage->node) > 1) {
        findings->items[known].severity = FINDING_WARNING;
        return;
    }
    Column column = cast_column(found >= 0 ? &from->table->columns[found] : &(Column){0}, type);
    column.name = name;
    bool is_watched =
        found >= 0 && spelling_may_keep_apart(&from->table->columns[found], &column, setup.lesson);
    column.blurs_key &= !is_watched;
    size_t count = projection->table->column_count;
    ARENA_PUSH(setup.arena, projection->picks, count, ((Pick){from, (size_t)found, is_watched}));
    table_add_column(setup.arena, projection->table, column);
}

static void add_listed_columns(Projection *projection, const json_t *list) {
    const Setup *setup = projection->setup;
    size_t count = json_array_size(list);
    const char **names = ARENA_NEW(setup->arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(list, i);
        const char *path = setup_path(setup, "columns/%zu/name", i);
        names[i] = field_text(item, "name");
        if (table_find_column(projection->table, names[i]) >= 0)
            findings_at(setup->findings, "dsl.composition", path, "\"%.100s\" is listed twice",
                        names[i]);
        else
            add_column(projection, names[i], field_text(item, "type"), path);
    }
    for (size_t i = 0; i < projection->wire_count; i++) {
        const Edge *wire = projection->wires[i];
        size_t j = 0;
        while (j < count && !text_equal(names[j], wire->to_column))
            j++;
        if (j < count)
            continue;
        findings_at(setup->findings, "dsl.unknown-column",
                    arena_printf(setup->arena, "%s/to", wire->path),
                    "node \"%s\" lists no column \"%.100s\"", setup->node->id, wire->to_column);
        findings_suggest(setup->findings, wire->to_column, names, count);
    }
}

static void add_all_columns(Projection *projection) {
    const Table *input = projection->stage->parent->table;
    const Stage *from;
    for (size_t i = 0; i < input->column_count; i++)
        add_column(projection, input->columns[i].name, "", "");
    for (size_t i = 0; i < projection->wire_count; i++) {
        const char *name = projection->wires[i]->to_column;
        if (table_find_column(projection->table, name) < 0 && find_wire(projection, name, &from))
            add_column(projection, name, "", "");
    }
}

/* The column that best stands for a part of the source's key, or -1. */
static int find_key_part(const Table *table, int part) {
    int found = -1;
    for (size_t i = table->column_count; i-- > 0;)
        if (table->columns[i].key_part == part &&
            (found < 0 || !table->columns[i].blurs_key || table->columns[found].blurs_key))
            found = (int)i;
    return found;
}

static void choose_key(Projection *projection) {
    const Setup *setup = projection->setup;
    Table *table = projection->table;
    const Stage *root = projection->stage;
    while (root->parent != NULL)
        root = root->parent;
    const json_t *names = config_list(&setup->node->config, "key");
    bool appends = text_equal(config_text(&setup->node->config, "mode"), "append");
    size_t count = names ? json_array_size(names) : root->table->key_count;
    size_t *key = ARENA_NEW(setup->arena, size_t, count);
    bool *has_part = ARENA_NEW(setup->arena, bool, root->table->key_count + 1);
    bool is_whole = !appends, is_sources = count > 0 && count == root->table->key_count;
    table_set_key(table, NULL, 0);
    for (size_t i = 0; i < count; i++) {
        const char *path = setup_path(setup, "key/%zu", i);
        int found = names ? setup_find_column(setup, table,
                                              json_string_value(json_array_get(names, i)), path)
                          : find_key_part(table, (int)i + 1);
        is_whole &= found >= 0;
        if (found < 0)
            continue;
        Column *column = &table->columns[key[i] = (size_t)found];
        if (column->is_key)
            findings_at(setup->findings, "dsl.composition", path, "\"%s\" is in the key twice",
                        column->name);
        is_sources &= column->key_part > 0 && !column->blurs_key && !has_part[column->key_part];
        column->is_key = column->is_exact = has_part[column->key_part] = true;
    }
    table_set_key(table, key, is_whole ? count : 0);
    projection->stage->key_is_sources = is_whole && is_sources;
}

void projection_open(const Setup *setup, const Plan *plan, Stage *stage) {
    Projection *projection = ARENA_NEW(setup->arena, Projection, 1);
    *projection = (Projection){setup, plan, stage, setup_new_table(setup, stage->parent->table)};
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        if (&plan->nodes[edge->to] != stage->node || edge->to_column == NULL)
            continue;
        ARENA_PUSH(setup->arena, projection->wires, projection->wire_count, edge);
        stage->recipe +=
            hash64(slice_of(plan->nodes[edge->from].id),
                   hash64(slice_of(edge->from_column), hash64(slice_of(edge->to_column), 0)));
    }
    const json_t *list = config_list(&setup->node->config, "columns");
    Table *table = projection->table;
    table->is_partial &= list == NULL;
    table->wishes = list == NULL ? table->wishes : NULL;
    if (list != NULL)
        add_listed_columns(projection, list);
    else
        add_all_columns(projection);
    if (table->column_count > MAX_COLUMNS || (table->column_count == 0 && setup->is_running))
        findings_at(setup->findings, table->column_count ? "dsl.too-large" : "dsl.composition",
                    setup->node->path, "a sink takes 1 to %d columns", MAX_COLUMNS);
    choose_key(projection);
    stage->table = table;
    stage->state = projection->picks;
}

bool projection_apply(const Stage *stage, Arena *arena, View *views, Error *err) {
    const Pick *picks = stage->state;
    View *view = &views[stage->index];
    Vector *columns = ARENA_NEW(arena, Vector, stage->table->column_count);
    for (size_t i = 0; i < stage->table->column_count; i++) {
        const View *from = &views[picks[i].stage->index];
        columns[i] = view_reach_back(arena, view, from, picks[i].column);
        const Column *given = &from->table->columns[picks[i].column],
                     *column = &stage->table->columns[i];
        Vector texts = columns[i];
        if (!view_cast(arena, view, given, column, &columns[i], err) ||
            (picks[i].is_watched && stage->key_is_sources &&
             !spelling_watch(view, &texts, given, column->name, stage->lesson, err)))
            return false;
    }
    view->table = stage->table;
    view->columns = columns;
    return true;
}
