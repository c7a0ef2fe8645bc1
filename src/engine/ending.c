/* A change can be written straight to an output only if it tells all the keys there that it
 * touches. Otherwise a pool remembers what each source row has given. */
#include "base/json.h"
#include "base/text.h"
#include "engine/route.h"
#include "engine/steps.h"
#include "operator/join/join.h"
#include "operator/unwind/unwind.h"

typedef struct {
    const RouteSetup *setup;
    Arena *arena;
    Route *route;
    const Level *level;
    Link identity;
    bool spreads; /* one of its steps does; see node_spreads */
} End;

static bool covers(Link link, Link part) {
    size_t found = 0;
    for (size_t i = 0; i < part.count; i++)
        for (size_t j = 0; j < link.count; j++)
            found += link.columns[j] == part.columns[i];
    return part.count > 0 && found >= part.count;
}

static const char *list_columns(Arena *arena, const Table *table, Link link) {
    Buffer list = {0};
    for (size_t i = 0; i < link.count; i++)
        buffer_item(&list, ", ", "%s", table->columns[link.columns[i]].name);
    return buffer_finish(&list, arena);
}

/* Whether a delete has these columns, and no update changes them unseen. */
static bool follows(const End *end, Link key) {
    const Table *input = end->route->input, *first = end->route->first;
    Link own = {input->key, input->key_count}, given = {first->key, first->key_count};
    return !end->spreads && key.count > 0 &&
           (own.count == 0 || (covers(own, given) && covers(given, own) &&
                               covers(key, end->identity) && covers(end->identity, key)));
}

/* The key that the rows have unless another is named. One that a step has computed anew under its
 * old name still is one. */
static Link usual_key(const End *end) {
    const Table *first = end->route->first;
    ColumnNames names = {0};
    Link key;
    for (size_t i = 0; !end->spreads && i < first->key_count; i++)
        ARENA_PUSH(end->arena, names.names, names.count, first->columns[first->key[i]].name);
    return end->identity.count > 0                                   ? end->identity
           : level_link(end->arena, end->route->output, names, &key) ? key
                                                                     : (Link){0};
}

static Link named_link(const End *end, ColumnNames names) {
    Link link;
    return level_link(end->arena, end->route->output, names, &link) ? link : (Link){0};
}

/* An unwind's locator that may be NULL leaves its place to its stand-in. */
static Link view_key(const End *end) {
    const Table *table = end->route->output;
    Link key = named_link(end, end->level->key);
    for (size_t i = 0; i < key.count; i++) {
        int found = table_find_column(table, arena_printf(end->arena, STAND_IN_PREFIX "%s",
                                                          table->columns[key.columns[i]].name));
        if (found >= 0 && table->columns[found].identity > 0)
            key.columns[i] = (size_t)found;
    }
    return key;
}

static void refuse_keyless(const End *end, const char *code) {
    const Route *route = end->route;
    Findings *findings = end->setup->findings;
    findings_at(findings, code, end->level->path, "the rows of %s reach \"%s\" without a key",
                route->input->label, route->way->end->id);
    findings_hint(findings, "%s",
                  route->first->key_count == 0 ? "Give the table a primary key, or a pk in its "
                                                 "source's tables; or use write_mode: append."
                  : way_passes(route->way, "LuaTransform")
                      ? "Name the columns that identify a row in the script's key."
                      : "Keep the key's columns in the steps before.");
}

static void check_view_key(const End *end, Link key) {
    const Table *table = end->route->output;
    bool is_unique = end->identity.count == 0 || covers(key, end->identity);
    for (size_t i = 0; i < table->unique_key_count; i++)
        is_unique |= covers(key, named_link(end, table->unique_keys[i]));
    if (is_unique)
        return;
    findings_at(end->setup->findings, "actuation.view-key-not-feed-identity",
                arena_printf(end->arena, "%s/use/primary_key", end->level->path),
                "the primary_key of \"%s\" does not identify the rows of %s",
                end->route->way->end->id, table->label);
    findings_hint(end->setup->findings, "Use [%s], or a unique key of that table.",
                  list_columns(end->arena, table, end->identity));
}

static Layout *new_layout(const End *end, Ending ending, bool merges) {
    const RouteSetup *setup = end->setup;
    Route *route = end->route;
    Table *table = route->output;
    const Node *node = route->way->end, *head = setup->leg->head;
    Layout *layout = ARENA_NEW(end->arena, Layout, 1);
    *layout = (Layout){
        table, table->column_count, end->level->id, "", "", end->level->shape == SHAPE_ROOT};
    const char *origin = setup->leg->is_pool
                             ? head->id
                             : arena_printf(end->arena, "%s.%s", node_title(head), table->src);
    if (merges)
        layout->mark = origin;
    if (merges && node_is_output(node))
        layout->group =
            naming_apply(end->arena, node_naming(end->arena, node, table->src), table->src);
    else if (!merges && (node_is_output(node) || ending == ENDING_EVENTS))
        layout->group = arena_printf(end->arena, "%s %s", node_title(head), table->label);
    if (merges && table_find_column(table, SOURCE_COLUMN) >= 0) {
        findings_at(setup->findings, "dsl.composition", node->path,
                    "%s has a column " SOURCE_COLUMN ", which a union into one table adds",
                    table->label);
        findings_hint(setup->findings, "Rename it with a map before the union.");
    }
    route->ending = ending;
    table->detail = layout;
    return layout;
}

static void add_origin(const End *end) {
    Route *route = end->route;
    Table *table = route->output;
    const Table *keyed = route->input->key_count > 0 ? route->input : route->first;
    if (route->input->key_count > 0 || !end->setup->leg->has_no_tail)
        route->origin = (Link){keyed->key, keyed->key_count};
    route->has_origin = true;
    size_t *key = ARENA_NEW(end->arena, size_t, 1);
    *key = table->column_count;
    table_add_column(end->arena, table,
                     (Column){"_zb_origin", -1, TYPE_BYTES, .sql_type = "bytea", .comparable = ""});
    table_add_column(
        end->arena, table,
        (Column){"_zb_number", -2, TYPE_INT32, .sql_type = "integer", .comparable = ""});
    table_set_key(table, key, 1);
}

/* own identifies a row, if it has columns; up is how it is found. */
static void end_in_rows(const End *end, Link own, Link up, bool merges) {
    const RouteSetup *setup = end->setup;
    Route *route = end->route;
    Layout *layout = new_layout(end, ENDING_ROWS, merges);
    bool is_keyless = route->input->key_count == 0;
    own = end->identity.count > 0 ? end->identity : is_keyless ? own : (Link){0};
    if (follows(end, own) && !(is_keyless && setup->leg->has_no_tail))
        table_set_key(route->output, own.columns, own.count);
    else if (route->first->key_count > 0 || setup->leg->has_no_tail)
        add_origin(end);
    else
        refuse_keyless(end, node_is_output(route->way->end)    ? "dsl.upsert-needs-key"
                            : end->level->shape >= SHAPE_INNER ? "actuation.join-source-key-missing"
                                                               : "nest.key-ambiguous");
    layout->up = up;
    layout_add_link(end->arena, layout, up);
    for (const Level *child = setup->levels + 1; child < setup->levels + setup->level_count;
         child++)
        if (child->parent == setup->level)
            layout_add_link(end->arena, layout, named_link(end, child->parents));
    if (layout->link_count > SHELF_MAX_LINKS)
        findings_at(setup->findings, "dsl.too-large", end->level->path,
                    "a level is matched by %d sets of columns at most", SHELF_MAX_LINKS);
}

static void end_in_output(const End *end) {
    const RouteSetup *setup = end->setup;
    Route *route = end->route;
    const Node *node = route->way->end;
    bool merges = !setup->keeps_history && way_merges(setup->plan, route->way, route->input->src),
         is_last = route->way->first == NULL;
    Link key = end->level->key.count > 0 && !is_last ? view_key(end) : usual_key(end);
    route->appends = node_appends(node);
    if (route->appends) {
        table_set_key(route->output, NULL, 0);
        if (merges)
            new_layout(end, ENDING_EVENTS, true);
        return;
    }
    if (end->level->key.count > 0 && !is_last)
        check_view_key(end, key);
    bool is_multiset =
        route->input->key_count == 0 && !end->spreads &&
        (!setup->plan->is_workspace || text_equal(field_text(node->use, "write_mode"), "mirror") ||
         text_equal(setup->leg->head->driver->name, "csv"));
    if (key.count == 0 && (merges || !(is_multiset || setup->keeps_history))) {
        refuse_keyless(end, "dsl.upsert-needs-key");
        return;
    }
    /* Neither gives a delete. */
    bool only_adds = setup->leg->has_no_tail || setup->leg->is_of_events;
    if (merges || (key.count > 0 && !is_last && !only_adds && !follows(end, key))) {
        end_in_rows(end, key, key, merges);
        return;
    }
    route->repeats_keys = route->input->key_count == 0 || !follows(end, key);
    table_set_key(route->output, key.columns, key.count);
}

static void end_in_level(const End *end) {
    const Level *level = end->level;
    const Node *node = end->route->way->end;
    if (level->shape == SHAPE_ROOT) {
        Link key = level->key.count > 0 ? named_link(end, level->key) : usual_key(end);
        if (key.count == 0)
            refuse_keyless(end, node->driver == &step_join.base
                                    ? "actuation.join-source-key-missing"
                                : node->driver == &step_nest.base ? "nest.root-key-required"
                                                                  : "dsl.upsert-needs-key");
        else
            end_in_rows(end, key, key, node->driver == &step_merge.base);
        return;
    }
    Link up = named_link(end, level->own), own = named_link(end, level->key),
         order = named_link(end, level->order);
    bool is_within_parent = own.count == 0 && (order.count > 0 || level->shape != SHAPE_ARRAY);
    for (size_t i = 0; is_within_parent && i < up.count + order.count; i++)
        ARENA_PUSH(end->arena, own.columns, own.count,
                   i < up.count ? up.columns[i] : order.columns[i - up.count]);
    end_in_rows(end, own, up, false);
}

void route_end(const RouteSetup *setup, Route *route, Link identity) {
    const Node *node = route->way->end;
    End end = {setup, setup->findings->arena, route, &setup->levels[setup->level], identity};
    for (size_t i = 0; i < route->way->step_count; i++)
        end.spreads |= node_spreads(route->way->steps[i]);
    if (node_is_output(node)) {
        end_in_output(&end);
    } else if (operator_driver_of(node)->is_gate) {
        table_set_key(route->output, identity.columns, identity.count);
        new_layout(&end, ENDING_EVENTS, false);
    } else {
        end_in_level(&end);
    }
}
