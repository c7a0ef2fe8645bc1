/* Builds a route's steps, and the table that they give. */
#include "engine/route.h"

#include "base/json.h"
#include "base/text.h"
#include "client/pg_value.h"
#include "data/row_json.h"
#include "engine/steps.h"
#include "plan/workspace.h"

extern const OperatorDriver operator_filter;

typedef struct {
    OperatorDriver base;
    const Level *levels;
    size_t level_count, level;
} EndDriver;

/* The last of a chain. It asks for the columns that the way's end needs, which a script may not
 * have returned yet. */
static const Table *open_end(const Setup *setup, const Table *input, void **state) {
    const EndDriver *of = (const EndDriver *)setup->node->driver;
    const Level *level = &of->levels[of->level];
    (void)state;
    for (const Level *other = of->levels; other < of->levels + of->level_count; other++) {
        bool is_child = other->shape != SHAPE_ROOT && other->parent == of->level;
        ColumnNames none = {0}, lists[] = {other == level ? level->own : none,
                                           other == level ? level->key : none,
                                           other == level ? level->order : none,
                                           is_child ? other->parents : none};
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            for (size_t j = 0; j < lists[i].count; j++)
                if (level_find_column(input, lists[i].names[j]) < 0)
                    setup_find_column(setup, input, lists[i].names[j], other->path);
    }
    return input;
}

static bool pass(void *state, const Turn *turn, View *view, Error *err) {
    (void)state, (void)turn, (void)view, (void)err;
    return true;
}

static const OperatorDriver END = {.base = {"end", ROLE_OPERATOR}, .open = open_end, .apply = pass};

static void add_link(Arena *arena, Plan *chain, Node node) {
    if (chain->node_count > 0)
        ARENA_PUSH(arena, chain->edges, chain->edge_count,
                   ((Edge){chain->node_count - 1, chain->node_count}));
    ARENA_PUSH(arena, chain->nodes, chain->node_count, node);
}

/* The first of the source's "tables" that gives the table that member. */
static const json_t *find_selector(const Node *source, const Table *table, const char *member) {
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(source->use, "tables"), i, item)
        if (json_object_get(item, member) != NULL &&
            workspace_selects(field_text(item, "name"), table->src, table->schema, table->name))
            return item;
    return NULL;
}

static void build_chain(const RouteSetup *setup, Route *route) {
    Arena *arena = setup->findings->arena;
    const Node *head = setup->leg->head;
    const Way *way = setup->way;
    const json_t *filtered = find_selector(head, route->input, "expr");
    add_link(arena, &route->chain, (Node){node_title(head), &END.base, .path = head->path});
    if (filtered != NULL)
        add_link(arena, &route->chain,
                 (Node){arena_printf(arena, "%s.%s", node_title(head), route->input->src),
                        &operator_filter.base, .config = {operator_filter.base.options, filtered},
                        .path = head->path});
    route->width = way_thread_count(way);
    route->keeps_before = setup->wants_old_rows;
    for (size_t i = 0; i < way->step_count; i++) {
        const Node *step = way->steps[i];
        const OperatorDriver *driver = operator_driver_of(step);
        if (driver == &step_union)
            continue;
        add_link(arena, &route->chain, *step);
        route->keeps_before |= driver->reads_before != NULL && driver->reads_before(&step->config);
    }
    EndDriver *end = ARENA_NEW(arena, EndDriver, 1);
    *end = (EndDriver){END, setup->levels, setup->level_count, setup->level};
    add_link(arena, &route->chain, (Node){way->end->id, &end->base.base, .path = way->end->path});
}

static bool is_timeseries(const Table *table) {
    return table->key_count == 2 && text_equal(table->columns[table->key[0]].name, "entity") &&
           text_equal(table->columns[table->key[1]].name, "ts");
}

/* The input as steps see it: whole, and with the key that the workspace gives it. */
static const Table *first_table(const RouteSetup *setup, const Route *route, const json_t *pk) {
    Arena *arena = setup->findings->arena;
    const Table *input = route->input;
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = *input;
    table->columns = ARENA_NEW(arena, Column, input->column_count);
    for (size_t i = 0; i < input->column_count; i++) {
        table->columns[i] = input->columns[i];
        table->columns[i].is_derived = table->columns[i].feeds_derived = false;
        table->columns[i].identity = table->columns[i].key_part = 0;
    }
    Setup looking = {arena, &route->chain.nodes[0], .findings = setup->findings};
    Link key = {0};
    for (size_t i = 0; i < json_array_size(pk); i++) {
        int found = setup_find_column(&looking, table, json_string_value(json_array_get(pk, i)),
                                      looking.node->path);
        if (found >= 0)
            ARENA_PUSH(arena, key.columns, key.count, (size_t)found);
    }
    if (key.count > 0)
        table_set_key(table, key.columns, key.count);
    table->has_source_key = input->key_count > 0;
    table->identity_count = table->key_count;
    for (size_t i = 0; i < table->key_count; i++)
        table->columns[table->key[i]].identity = table->columns[table->key[i]].key_part =
            (int)i + 1;
    table->is_timeseries = is_timeseries(table);
    return table;
}

static Link identity_of(Arena *arena, const Table *table) {
    Link key = {0};
    for (size_t part = 1; part <= table->identity_count; part++)
        for (size_t i = 0; i < table->column_count && key.count < part; i++)
            if (table->columns[i].identity == (int)part && key.count == part - 1)
                ARENA_PUSH(arena, key.columns, key.count, i);
    return key.count == table->identity_count ? key : (Link){0};
}

static bool names_type(const Table *table, const UserType *type) {
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].sql_type && strstr(table->columns[i].sql_type, type->sql_name))
            return true;
    return false;
}

/* A destination is not asked for a type that only dropped columns had. */
static void shed_types(Arena *arena, const Table *input, Table *output) {
    output->user_types = ARENA_NEW(arena, UserType, input->user_type_count);
    output->user_type_count = 0;
    for (size_t i = 0; i < input->user_type_count; i++) {
        const UserType *type = &input->user_types[i];
        bool is_needed = !names_type(input, type) || names_type(output, type);
        for (size_t j = i + 1; j < input->user_type_count; j++) {
            const char *sql = input->user_types[j].create_sql;
            is_needed |= sql == NULL || strstr(sql, type->sql_name) != NULL;
        }
        if (is_needed)
            output->user_types[output->user_type_count++] = *type;
    }
}

static void build_output(Arena *arena, Route *route, const Table *last) {
    const Table *input = route->input;
    Table *table = route->output = ARENA_NEW(arena, Table, 1);
    *table = *input;
    table->columns = NULL;
    table->column_count = 0;
    table->has_source_key = input->key_count > 0;
    table->identity_count = last->identity_count;
    table->is_timeseries = last->is_timeseries;
    table->unique_keys = last->unique_keys;
    table->unique_key_count = last->unique_key_count;
    route->own_count = last->column_count;
    route->is_hidden = ARENA_NEW(arena, bool, input->column_count);
    memset(route->is_hidden, way_passes(route->way, "map"), input->column_count);
    for (size_t i = 0; i < last->column_count; i++) {
        Column column = last->columns[i];
        int born = column.born_as ? table_find_column(input, column.born_as) : -1;
        column.sql_type = column.sql_type ? column.sql_type : pg_type_of(column.kind);
        column.comparable = column.comparable          ? column.comparable
                            : column.kind == TYPE_JSON ? "::text"
                                                       : "";
        /* An old row lacks it, so it is no part of what finds a keyless one. */
        column.is_derived = born >= 0 && input->key_count == 0 && input->columns[born].is_derived;
        if (born >= 0)
            route->is_hidden[born] = false;
        table_add_column(arena, table, column);
        table_number_apart(table, i);
    }
    shed_types(arena, input, table);
    route->columns = ARENA_NEW(arena, size_t, route->own_count);
    for (size_t i = 0; i < route->own_count; i++)
        route->columns[i] = i;
}

/* A step's settings that spell a column's name may read it, and a script may read any. */
static uint64_t hash_reading(Arena *arena, const Route *route) {
    uint64_t hash = 0;
    for (size_t i = 1; i + 1 < route->chain.node_count; i++) {
        const Node *step = &route->chain.nodes[i];
        const char *settings = step->config.values ? json_text(arena, step->config.values) : "";
        for (const Column *column = route->input->columns;
             column < route->input->columns + route->input->column_count; column++)
            if (operator_driver_of(step)->learns || strstr(settings, column->name) != NULL)
                hash += hash64(slice_of(column->name),
                               (uint64_t)column->kind << 32 | (uint32_t)column->number);
    }
    return hash;
}

static bool keeps_columns(const Route *route) {
    const Table *input = route->input, *output = route->output;
    return route->chain.node_count == 2 && route->ending == ENDING_DIRECT && !route->appends &&
           links_are_equal((Link){input->key, input->key_count},
                           (Link){output->key, output->key_count});
}

static void find_key_columns(Arena *arena, Route *route) {
    const Table *input = route->input, *output = route->output;
    size_t found = 0;
    route->key_columns = NULL;
    for (size_t part = 0; part < input->key_count; part++)
        for (size_t i = 0; i < route->own_count && found == part; i++)
            if (output->columns[i].born_as != NULL &&
                text_equal(output->columns[i].born_as, input->columns[input->key[part]].name))
                ARENA_PUSH(arena, route->key_columns, found, i);
    if (found < input->key_count || way_passes(route->way, "LuaTransform"))
        route->key_columns = NULL;
}

Route *route_build(const RouteSetup *setup, const Table *input, const json_t *lessons) {
    Arena *arena = setup->findings->arena;
    Route *route = ARENA_NEW(arena, Route, 1);
    *route =
        (Route){setup->way, input, .lessons = lessons, .hashes_origin = !setup->plan->is_workspace,
                .next_number = ARENA_NEW(arena, atomic_uint_fast64_t, 1)};
    const json_t *pk = json_object_get(find_selector(setup->leg->head, input, "pk"), "pk");
    size_t known = setup->findings->count;
    build_chain(setup, route);
    route->first = first_table(setup, route, pk);
    json_t *own = lessons ? json_deep_copy(lessons) : json_object();
    Graph graph =
        graph_build(&(GraphSetup){&route->chain, .is_running = true, .findings = setup->findings,
                                  .lessons = own, .keeps_before = route->keeps_before},
                    route->chain.nodes, route->first);
    const Table *last = graph.stages[graph.count - 1]->table;
    build_output(arena, route, last);
    uint64_t recipe = json_hash(lessons, json_hash(pk, input->recipe));
    for (size_t i = 1; i + 1 < route->chain.node_count; i++) {
        recipe = workspace_node_recipe(&route->chain.nodes[i], recipe);
        route->drops_rows |= !text_equal(route->chain.nodes[i].driver->name, "map");
    }
    route->output->recipe = recipe;
    route->reading = hash_reading(arena, route);
    for (size_t i = 1; i < graph.count; i++)
        if (graph.stages[i]->table->recipe != graph.stages[i - 1]->table->recipe)
            route->reading += graph.stages[i]->table->recipe;
    graph_close(&graph);
    json_decref(own);
    for (size_t i = known; i < setup->findings->count; i++)
        if (setup->findings->items[i].severity == FINDING_PROBLEM)
            return route;
    route_end(setup, route, identity_of(arena, route->output));
    const Layout *layout = route->ending == ENDING_ROWS ? route->output->detail : NULL;
    Link key = {route->output->key, route->ending == ENDING_DIRECT && !setup->keeps_history
                                        ? route->output->key_count
                                        : 0};
    key = layout != NULL && layout->is_root ? layout->up : key;
    for (size_t i = 0; i < key.count; i++)
        ARENA_PUSH(arena, route->required.columns, route->required.count, key.columns[i]);
    route->is_trivial = keeps_columns(route);
    for (size_t i = 0; route->is_trivial && i < input->column_count; i++)
        route->output->columns[i].is_derived = input->columns[i].is_derived;
    find_key_columns(arena, route);
    return route;
}

void route_narrow(Arena *arena, Route *route, const Table *former) {
    for (size_t i = 0, from = 0; i < route->output->column_count; i++) {
        while (former->columns[from].number != route->output->columns[i].number)
            from++;
        route->columns[i] = route->columns[from];
    }
    route->own_count = route->output->column_count;
    route->is_trivial &= route->own_count == former->column_count;
    find_key_columns(arena, route);
}

json_t *route_input_key(const Route *route, Image image) {
    Table table = *route->output;
    table.key = route->key_columns;
    table.key_count = route->input->key_count;
    for (size_t i = 0; table.key != NULL && i < table.key_count; i++)
        if (image_state(image, table.key[i]) != CELL_PRESENT)
            return NULL;
    return table.key ? key_to_json(&table, image) : NULL;
}
