/* What each "from" stands for. */
#include "base/text.h"
#include "lang/workspace/pipeline.h"
#include "plan/workspace.h"

static bool is_same(const char *a, const char *b) {
    return a == b || (a != NULL && b != NULL && text_equal(a, b));
}

static bool is_upstream(const Assembly *assembly, const Part *step, const Part *of) {
    size_t number = (size_t)(step - assembly->steps);
    return step == of || (of->upstream[number / 64] >> number % 64 & 1);
}

static bool closes_cycle(const Assembly *assembly, const Part *from, const Part *to) {
    return to != &assembly->view && to != &assembly->serve && is_upstream(assembly, to, from);
}

static void note_upstream(Assembly *assembly, const Part *from, const Part *to) {
    size_t number = (size_t)(from - assembly->steps);
    if (to == &assembly->view || to == &assembly->serve)
        return;
    for (Part *step = assembly->steps; step < assembly->steps + assembly->step_count; step++) {
        if (!is_upstream(assembly, to, step))
            continue;
        step->upstream[number / 64] |= UINT64_C(1) << number % 64;
        for (size_t i = 0; i < COUNT_OF(step->upstream); i++)
            step->upstream[i] |= from->upstream[i];
    }
}

/* Whether the first brings all that the second does. */
static bool covers(const Input *wide, const Input *narrow) {
    return wide->step == narrow->step && wide->supply == narrow->supply &&
           is_same(wide->alias, narrow->alias) && is_same(wide->prefers, narrow->prefers) &&
           (wide->tables == NULL || is_same(wide->tables, narrow->tables));
}

static void add_input(Assembly *assembly, Part *part, Input input) {
    size_t kept = 0;
    if (part->input_count > PLAN_MAX_EDGES)
        return;
    for (size_t i = 0; i < part->input_count; i++)
        if (covers(&part->inputs[i], &input))
            return;
    for (size_t i = 0; i < part->input_count; i++)
        if (!covers(&input, &part->inputs[i]))
            part->inputs[kept++] = part->inputs[i];
    if (kept < part->input_count) {
        const Input *former = part->inputs;
        part->inputs = NULL;
        part->input_count = 0;
        for (size_t i = 0; i < kept; i++)
            ARENA_PUSH(&assembly->loader->arena, part->inputs, part->input_count, former[i]);
    }
    ARENA_PUSH(&assembly->loader->arena, part->inputs, part->input_count, input);
    if (input.step != NULL)
        note_upstream(assembly, input.step, part);
}

static void add_step(Assembly *assembly, Part *part, Input input, Part *step) {
    input.step = step;
    if (part_is(part, "join")) {
        loader_error(assembly->loader, input.token, "dsl.join-input-not-a-table",
                     "%s is a step, and a join takes only the sources' tables", step->id);
        findings_hint(&assembly->loader->findings,
                      "Put its condition in WHERE, or the step after the join.");
    } else if (closes_cycle(assembly, step, part)) {
        loader_error(assembly->loader, input.token, "dsl.composition",
                     "this makes a cycle: the rows of %s would come back to it", part->id);
    } else {
        add_input(assembly, part, input);
    }
}

static void add_tables(Assembly *assembly, Part *part, Input input, const Supply *supply,
                       const char *tables) {
    input.supply = supply;
    input.tables = tables;
    add_input(assembly, part, input);
}

/* True if it may match something. */
static bool add_matching_tables(Assembly *assembly, Part *part, Input input, const Supply *supply,
                                const char *pattern) {
    const Connection *connection = supply->connection;
    bool is_any = connection == NULL || connection->is_open;
    if (is_any)
        add_tables(assembly, part, input, supply, pattern);
    for (size_t i = 0; connection && !connection->is_open && i < connection->table_count; i++) {
        if (!workspace_pattern_matches(pattern, connection->tables[i].src))
            continue;
        input.is_optional = false;
        add_tables(assembly, part, input, supply, connection->tables[i].src);
        is_any = true;
    }
    return is_any;
}

static bool check_pattern(Assembly *assembly, const Part *part, const Tree *token,
                          const char *pattern) {
    Error err;
    if (part_is(part, "join")) {
        loader_error(assembly->loader, token, "dsl.join-input-is-a-pattern",
                     "an alias of a join names one table, and no pattern");
        return false;
    }
    if (workspace_check_pattern(pattern, &err))
        return true;
    loader_refuse(assembly->loader, token, "actuation.from-regex-invalid", "%s", err.message);
    return false;
}

static void report_no_match(Assembly *assembly, const Tree *token) {
    loader_refuse(assembly->loader, token, "actuation.from-regex-empty", "%.200s matches nothing",
                  tree_shown(token));
    findings_hint(&assembly->loader->findings, "A pattern has to match the whole of a name.");
}

static bool add_matching_steps(Assembly *assembly, Part *part, Input input, bool are_earlier) {
    bool is_any = false, is_step = part != &assembly->view && part != &assembly->serve;
    for (Part *step = assembly->steps; step < assembly->steps + assembly->step_count; step++) {
        if ((!is_step || step < part) != are_earlier || closes_cycle(assembly, step, part) ||
            !workspace_pattern_matches(input.token->text, step->id))
            continue;
        add_step(assembly, part, input, step);
        is_any = true;
    }
    return is_any;
}

static void add_pattern(Assembly *assembly, Part *part, Input input) {
    const char *pattern = input.token->text;
    if (!check_pattern(assembly, part, input.token, pattern))
        return;
    bool is_any = add_matching_steps(assembly, part, input, false);
    for (size_t i = 0; i < assembly->step_count; i++)
        is_any |= &assembly->steps[i] != part &&
                  workspace_pattern_matches(pattern, assembly->steps[i].id);
    Input maybe = input;
    maybe.is_optional = is_any || assembly->supply_count > 1;
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Supply *supply = &assembly->supplies[i];
        bool is_whole = workspace_pattern_matches(pattern, supply->id);
        if (is_whole)
            add_tables(assembly, part, input, supply, NULL);
        is_any |= is_whole || add_matching_tables(assembly, part, maybe, supply, pattern);
    }
    if (!is_any)
        report_no_match(assembly, input.token);
}

static const Supply *find_supply(const Assembly *assembly, Slice id) {
    for (size_t i = 0; i < assembly->supply_count; i++)
        if (slice_is(id, assembly->supplies[i].id))
            return &assembly->supplies[i];
    return NULL;
}

static void suggest(Assembly *assembly, const Supply *only, const char *name) {
    Arena *arena = &assembly->loader->arena;
    const char **names = NULL;
    size_t count = 0;
    for (size_t i = 0; only == NULL && i < assembly->step_count; i++)
        ARENA_PUSH(arena, names, count, assembly->steps[i].id);
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Connection *connection = assembly->supplies[i].connection;
        bool is_meant = connection != NULL && (only == NULL || only == &assembly->supplies[i]);
        for (size_t j = 0; is_meant && j < connection->table_count; j++)
            ARENA_PUSH(arena, names, count, connection->tables[j].src);
    }
    findings_suggest(&assembly->loader->findings, name, names, count);
}

static void add_qualified(Assembly *assembly, Part *part, Input input, const Supply *supply,
                          const char *name) {
    const Connection *connection = supply->connection;
    if (workspace_is_pattern(name)) {
        if (check_pattern(assembly, part, input.token, name) &&
            !add_matching_tables(assembly, part, input, supply, name))
            report_no_match(assembly, input.token);
        return;
    }
    const ListedTable *table = connection ? connection_find_table(connection, name, true) : NULL;
    if (table != NULL || (name[0] != '\0' && (connection == NULL || connection->is_open))) {
        add_tables(assembly, part, input, supply, table ? table->src : name);
        return;
    }
    loader_error(assembly->loader, input.token, "dsl.missing-reference",
                 "the source %s does not list the table \"%.100s\"", supply->id, name);
    suggest(assembly, supply, name);
}

/* False if no source lists it. */
static bool add_listed(Assembly *assembly, Part *part, Input input, bool is_loose) {
    const char *name = input.token->text;
    const Supply *first = NULL;
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Supply *supply = &assembly->supplies[i];
        const ListedTable *table =
            supply->connection ? connection_find_table(supply->connection, name, is_loose) : NULL;
        if (table == NULL || (strchr(name, '.') != NULL && !text_equal(table->name, name)))
            continue;
        if (first != NULL) {
            loader_error(assembly->loader, input.token, "dsl.ambiguous-reference",
                         "both %s and %s list the table \"%.100s\"", first->id, supply->id,
                         tree_shown(input.token));
            findings_hint(&assembly->loader->findings, "Write %s.%s or %s.%s.", first->id, name,
                          supply->id, name);
            break;
        }
        first = supply;
        add_tables(assembly, part, input, supply, table->src);
    }
    return first != NULL;
}

/* Which of the open sources has it is settled when the pipeline starts. False if none is open. */
static bool add_unlisted(Assembly *assembly, Part *part, Input input) {
    const char *name = input.token->text;
    const Supply *candidates[PLAN_MAX_NODES], *open = NULL;
    size_t count = 0;
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Supply *supply = &assembly->supplies[i];
        if (supply->connection != NULL && !supply->connection->is_open)
            continue;
        open = supply;
        if (supply->connection == NULL || connection_may_have(supply->connection, name))
            candidates[count++] = supply;
    }
    if (count == 0 && open != NULL)
        candidates[count++] = open;
    input.is_optional = count > 1;
    for (size_t i = 0; i < count; i++)
        add_tables(assembly, part, input, candidates[i], name);
    return count > 0;
}

static void add_view_inputs(Assembly *assembly, Part *part) {
    for (size_t i = 0; i < assembly->view.input_count; i++)
        add_input(assembly, part, assembly->view.inputs[i]);
}

static void add_dotted(Assembly *assembly, Part *part, Input input) {
    const char *name = input.token->text, *dot = strchr(name, '.');
    const Supply *supply = find_supply(assembly, (Slice){name, (size_t)(dot - name)});
    if (supply != NULL) {
        add_qualified(assembly, part, input, supply, dot + 1);
    } else if (!add_listed(assembly, part, input, false)) {
        loader_error(assembly->loader, input.token, "dsl.missing-reference",
                     "\"%.*s\" is none of this pipeline's sources", (int)(dot - name), name);
        findings_hint(&assembly->loader->findings,
                      "Write SOURCE.table, or SOURCE.schema.table, as in %s.%s.",
                      assembly->supplies[0].id, dot + 1);
    }
}

static void add_name(Assembly *assembly, Part *part, Input input) {
    const char *name = input.token->text;
    for (size_t i = 0; i < assembly->step_count; i++) {
        if (!text_equal(assembly->steps[i].id, name))
            continue;
        /* A step that has taken a table's name has been reported, and closes no cycle. */
        if (&assembly->steps[i] != part || !add_listed(assembly, part, input, false))
            add_step(assembly, part, input, &assembly->steps[i]);
        return;
    }
    const Supply *supply = find_supply(assembly, slice_of(name));
    if (part == &assembly->serve && assembly->view.wired && text_equal(assembly->view.id, name)) {
        add_view_inputs(assembly, part);
    } else if (add_listed(assembly, part, input, false) ||
               add_listed(assembly, part, input, true)) {
        return;
    } else if (supply != NULL) {
        const Connection *connection = supply->connection;
        if (connection != NULL && connection->is_open && connection_may_have(connection, name) &&
            !(connection->connector && connection->connector->is_one_table))
            input.prefers = name;
        add_tables(assembly, part, input, supply, NULL);
    } else if (!add_unlisted(assembly, part, input)) {
        loader_error(assembly->loader, input.token, "dsl.missing-reference",
                     "there is no step or table \"%.100s\"", tree_shown(input.token));
        suggest(assembly, NULL, name);
    }
}

static void add_token(Assembly *assembly, Part *part, Input input) {
    const char *text = input.token->text;
    if (text[0] == '\0' || input.token->is_unresolved)
        return;
    if (workspace_is_pattern(text))
        add_pattern(assembly, part, input);
    else if (strchr(text, '.') != NULL)
        add_dotted(assembly, part, input);
    else
        add_name(assembly, part, input);
}

static void add_default(Assembly *assembly, Part *part, bool is_step) {
    size_t before = is_step ? (size_t)(part - assembly->steps) : assembly->step_count;
    if (part == &assembly->serve && assembly->view.wired != NULL) {
        add_view_inputs(assembly, part);
    } else if (before > 0) {
        add_step(assembly, part, (Input){.token = part->wired}, &assembly->steps[before - 1]);
    } else {
        loader_error(assembly->loader, loader_member(assembly->loader, part->wired, "from"),
                     "dsl.composition", "%s needs \"from\", since no step comes before it",
                     part->id);
        findings_hint(&assembly->loader->findings, "Name a table, or write /.*/ for them all.");
    }
}

/* False if its tokens are not to be looked at. */
static bool check_shape(Assembly *assembly, const Part *part, const Tree *from, bool is_step) {
    Loader *loader = assembly->loader;
    bool has_aliases = part->type != NULL && part->type->has_aliases;
    if (has_aliases && (!tree_is(from, TREE_MAP) || from->count == 0)) {
        loader_error(loader, loader_member(loader, part->wired, "from"), "dsl.composition",
                     "a %s needs a \"from\" that gives each input an alias", part->type->name);
        findings_hint(&loader->findings, "Write it as from: {o: orders, c: customers}.");
    } else if (!has_aliases && part->type != NULL && tree_is(from, TREE_MAP)) {
        loader_error(loader, from, "dsl.illegal-value",
                     "only nest and join take aliases; this must be a name or a list");
    } else if (is_step && tree_is(from, TREE_LIST) && from->count == 0) {
        loader_error(loader, from, "dsl.composition", "%s has no input", part->id);
    } else if (part == &assembly->view && tree_is(from, TREE_LIST) && from->count > 1) {
        loader_error(loader, from, "dsl.illegal-value", "a view takes one step or table");
        findings_hint(&loader->findings, "Put a union before it.");
    } else {
        return is_step || !tree_is(from, TREE_MAP);
    }
    return false;
}

typedef enum { ROUND_NAMES, ROUND_EARLIER_STEPS, ROUND_PATTERNS } Round;

static void wire(Assembly *assembly, Part *part, Round round, bool is_step) {
    const Tree *from = tree_get(part->wired, "from");
    if (round == ROUND_NAMES)
        part->is_miswired = !check_shape(assembly, part, from, is_step);
    if (part->is_miswired)
        return;
    if (from == NULL && round == ROUND_NAMES)
        add_default(assembly, part, is_step);
    EACH_ITEM(token, from) {
        Input input = {.alias = tree_is(from, TREE_MAP) ? token->key : NULL, .token = token};
        bool is_pattern = workspace_is_pattern(token->text);
        if (round == (is_pattern ? ROUND_PATTERNS : ROUND_NAMES))
            add_token(assembly, part, input);
        else if (round == ROUND_EARLIER_STEPS && is_pattern && !part_is(part, "join"))
            add_matching_steps(assembly, part, input, true);
    }
}

/* A pattern passes over any step that would close a cycle. So names go first, and then the steps
 * that come earlier in the list. */
void assembly_wire(Assembly *assembly) {
    Part *const outputs[] = {&assembly->view, &assembly->serve};
    for (Round round = ROUND_NAMES; round <= ROUND_PATTERNS; round++)
        for (size_t i = 0; i < assembly->step_count; i++)
            wire(assembly, &assembly->steps[i], round, true);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        for (Round round = ROUND_NAMES; outputs[i]->wired && round <= ROUND_PATTERNS; round++)
            wire(assembly, outputs[i], round, false);
}
