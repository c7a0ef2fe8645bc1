#include "plan/workspace.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/hash.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

static size_t find_node(const Plan *plan, const char *id) {
    size_t i = 0;
    while (i < plan->node_count && !text_equal(plan->nodes[i].id, id))
        i++;
    return i;
}

void workspace_wire(Plan *plan, const json_t *edges, Findings *findings) {
    size_t i;
    json_t *json;
    json_array_foreach(edges, i, json) {
        Edge edge = {find_node(plan, field_text(json, "from")),
                     find_node(plan, field_text(json, "to")),
                     .path = arena_printf(findings->arena, "/edges/%zu", i),
                     .tables = json_string_value(json_object_get(json, "tables")),
                     .alias = json_string_value(json_object_get(json, "alias")),
                     .is_optional = field_is(json, "is_optional")};
        if (edge.from == plan->node_count || edge.to == plan->node_count)
            findings_at(findings, "dsl.missing-reference", edge.path, "an edge names no node");
        else
            ARENA_PUSH(findings->arena, plan->edges, plan->edge_count, edge);
    }
}

const char *workspace_src(Arena *arena, const Node *source, const char *schema, const char *name,
                          bool in_default_schema) {
    const char *own = field_text(source->use, "schema");
    return (own[0] ? text_equal(own, schema) : in_default_schema)
               ? name
               : arena_printf(arena, "%s.%s", schema, name);
}

static pcre2_code *compile(const char *selector, int *problem) {
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)selector + 1, strlen(selector) - 2,
                         PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_MATCH_INVALID_UTF, problem,
                         &offset, NULL);
}

bool workspace_check_pattern(const char *selector, Error *err) {
    int problem;
    PCRE2_UCHAR message[128];
    pcre2_code *code = compile(selector, &problem);
    bool is_valid = code != NULL;
    pcre2_code_free(code);
    if (!is_valid)
        pcre2_get_error_message(problem, message, sizeof message);
    return is_valid ||
           error_set(err, ERR_CONFIG, "%.200s is no pattern: %s", selector, (char *)message);
}

bool workspace_pattern_matches(const char *selector, const char *name) {
    int problem;
    pcre2_code *code = compile(selector, &problem);
    pcre2_match_data *found = memory_check(pcre2_match_data_create(1, NULL));
    bool matches =
        code != NULL && pcre2_match(code, (PCRE2_SPTR)name, strlen(name), 0, 0, found, NULL) >= 0;
    pcre2_match_data_free(found);
    pcre2_code_free(code);
    return matches;
}

bool workspace_selects(const char *selector, const char *src, const char *schema,
                       const char *name) {
    if (workspace_is_pattern(selector))
        return workspace_pattern_matches(selector, src);
    const char *rest = text_after(selector, schema);
    return text_equal(selector, src) ||
           (rest != NULL && rest[0] == '.' && text_equal(rest + 1, name));
}

uint64_t workspace_node_recipe(const Node *node, uint64_t seed) {
    static const char *const MATTERS[] = {"key", "write_mode", "primary_key"};
    json_t *settings = json_deep_copy(node->driver->role <= ROLE_SINK ? NULL : node->config.values);
    json_object_del(settings, "timeout");
    json_object_del(settings, "memory");
    json_object_del(settings, "max_elements_per_document");
    seed = json_hash(settings, node->driver->role <= ROLE_SINK
                                   ? seed
                                   : hash64(slice_of(node->driver->name), seed));
    json_decref(settings);
    for (size_t i = 0; i < COUNT_OF(MATTERS); i++)
        seed = json_hash(json_object_get(node->use, MATTERS[i]), seed);
    return seed;
}

static uint64_t source_recipe(const Node *source, const Edge *edge) {
    uint64_t recipe = hash64(slice_of(edge->tables ? edge->tables : ""),
                             hash64(slice_of(source->address.identity), 0));
    size_t i;
    json_t *table;
    json_array_foreach(json_object_get(source->use, "tables"), i, table)
        if (edge->tables == NULL || workspace_is_pattern(edge->tables) ||
            text_equal(edge->tables, field_text(table, "name")))
            recipe = json_hash(table, recipe);
    return recipe;
}

/* known is by node, and 0 until it is worked out. */
static uint64_t recipe_of(const Plan *plan, const Node *node, uint64_t *known) {
    static const char *const PLACES[] = {"rename", "schema", "collection"};
    uint64_t *recipe = &known[node - plan->nodes];
    if (*recipe != 0)
        return *recipe;
    uint64_t inputs = hash64(slice_of(node->address.identity), 0);
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        inputs = json_hash(json_object_get(node->use, PLACES[i]), inputs);
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        const Node *from = &plan->nodes[edge->from];
        if (&plan->nodes[edge->to] == node)
            inputs += hash64(slice_of(edge->alias ? edge->alias : ""),
                             from->driver->role == ROLE_SOURCE ? source_recipe(from, edge)
                                                               : recipe_of(plan, from, known));
    }
    return *recipe = workspace_node_recipe(node, inputs) | 1;
}

uint64_t workspace_recipe(const Plan *plan, const Node *node) {
    uint64_t known[PLAN_MAX_NODES] = {0};
    return recipe_of(plan, node, known);
}
