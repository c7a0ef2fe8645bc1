/* A resource of kind pipeline: its parts and their ids, and the definition that they make. */
#include "lang/workspace/pipeline.h"

#include "base/json.h"
#include "base/text.h"

enum { DEFAULT_BATCH_RECORDS = 1024 };

static void add_execution(const Tree *execution, json_t *use) {
    const Tree *batch = tree_get(execution, "batch");
    int64_t number, wait_ms;
    if (tree_to_int(tree_get(execution, "parallelism"), &number))
        json_object_set_new(use, "parallelism", json_integer(number));
    if (batch == NULL)
        return;
    if (!tree_to_int(tree_get(batch, "max_records"), &number))
        number = DEFAULT_BATCH_RECORDS;
    if (!text_to_duration_ms(tree_field(batch, "max_wait"), &wait_ms))
        wait_ms = 0;
    json_object_set_new(use, "max_records", json_integer(number));
    json_object_set_new(use, "max_wait_ms", json_integer(wait_ms));
}

void assembly_add_node(Assembly *assembly, const char *id, const char *driver,
                       const Connection *connection, json_t *config, json_t *use,
                       const Tree *execution, NodePlace place) {
    Places *places = assembly->places;
    json_t *node = json_pack("{ss ss}", "id", id, "type", driver);
    if (connection != NULL && connection->address.secret[0] != '\0') {
        json_object_set_new(node, "address", json_string(connection->address.shown));
        json_object_set_new(node, "identity", json_string(connection->address.identity));
        json_object_set_new(assembly->definition->secrets, id,
                            json_string(connection->address.secret));
    }
    add_execution(execution, use);
    json_object_set_new(node, "config", config);
    json_object_set_new(node, "use", use);
    node_mask(node, place, assembly->definition->secrets);
    json_array_append_new(json_object_get(assembly->definition->json, "nodes"), node);
    ARENA_PUSH(&assembly->loader->arena, places->nodes, places->node_count, place);
}

void assembly_add_edge(Assembly *assembly, const Input *input, const char *to) {
    Arena *arena = &assembly->loader->arena;
    Places *places = assembly->places;
    if (places->edge_count > PLAN_MAX_EDGES)
        return;
    json_array_append_new(
        json_object_get(assembly->definition->json, "edges"),
        json_pack("{ss ss ss* ss* so* ss*}", "from",
                  input->step ? input->step->id
                              : arena_printf(arena, "source.%s", input->supply->id),
                  "to", to, "tables", input->tables, "prefers", input->prefers, "is_optional",
                  input->is_optional ? json_true() : NULL, "alias", input->alias));
    ARENA_PUSH(arena, places->edges, places->edge_count, input->token);
}

static const Tree *place_of_id(const Tree *part) {
    return tree_get(part, "id") ? tree_get(part, "id") : part;
}

void assembly_claim_id(Assembly *assembly, const Tree *part, const char *id) {
    Loader *loader = assembly->loader;
    const char *other = json_string_value(json_object_get(assembly->ids, id));
    if (other == NULL) {
        json_object_set_new(assembly->ids, id, json_string(tree_path(&loader->arena, part)));
        return;
    }
    loader_error(loader, place_of_id(part), "dsl.duplicate-id", "%s has the id \"%.128s\" too",
                 other, id);
    findings_hint(&loader->findings, "Give each step, view, serve, sync and push its own \"id\".");
}

static void add_supply(Assembly *assembly, const Tree *item) {
    const Tree *named = item->kind == TREE_MAP ? tree_get(item, "id") : item;
    for (size_t i = 0; i < assembly->supply_count; i++)
        if (text_equal(assembly->supplies[i].id, tree_text(named)))
            return;
    const Resource *resource = loader_resolve(assembly->loader, named, "source");
    Supply supply = {tree_text(named), named, resource ? resource->connection : NULL};
    ARENA_PUSH(&assembly->loader->arena, assembly->supplies, assembly->supply_count, supply);
}

/* id is for an inline one that gives none. */
static Part read_part(Assembly *assembly, const Tree *wired, const char *kind, const char *id) {
    const Tree *use = tree_is_scalar(wired) ? wired : tree_find(wired, "use");
    Part part = {use ? tree_text(use) : id, wired, tree_is(wired, TREE_MAP) ? wired : NULL};
    if (wired == NULL)
        return part;
    if (use != NULL) {
        const Resource *resource = loader_resolve(assembly->loader, use, kind);
        part.body = resource ? resource->tree : NULL;
    }
    if (tree_get(wired, "id") != NULL)
        part.id = tree_field(wired, "id");
    assembly_claim_id(assembly, wired, part.id);
    return part;
}

static void check_shadows(Assembly *assembly, const Part *step) {
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Supply *supply = &assembly->supplies[i];
        bool is_source = text_equal(supply->id, step->id);
        if (!is_source &&
            (!supply->connection || !connection_find_table(supply->connection, step->id, false)))
            continue;
        loader_error(assembly->loader, place_of_id(step->wired), "dsl.duplicate-id",
                     "this step's id is also that of %sthe source %s",
                     is_source ? "" : "a table of ", supply->id);
        findings_hint(&assembly->loader->findings, "Give the step another \"id\".");
        return;
    }
}

static void read_parts(Assembly *assembly, const Tree *sources, const Tree *steps) {
    Arena *arena = &assembly->loader->arena;
    if (!tree_is(sources, TREE_MAP))
        EACH_ITEM(item, sources)
            add_supply(assembly, item);
    assembly->steps = ARENA_NEW(arena, Part, steps ? steps->count : 0);
    EACH_ITEM(item, steps) {
        Part *step = &assembly->steps[assembly->step_count++];
        const char *type = tree_get(item, "type") ? tree_field(item, "type") : "step";
        *step = read_part(assembly, item, "transform",
                          arena_printf(arena, "%s_%zu", type, item->index + 1));
        step->type = form_step_type(step->body);
        check_shadows(assembly, step);
    }
    assembly->view = read_part(assembly, tree_get(assembly->tree, "view"), "view", "view");
    assembly->serve = read_part(assembly, tree_get(assembly->tree, "serve"), "serve", "serve");
}

static void check_has_output(Assembly *assembly) {
    const Part *serve = &assembly->serve;
    if (assembly->view.wired != NULL || tree_item(tree_get(serve->body, "sync"), 0) ||
        tree_item(tree_get(serve->body, "push"), 0) || (serve->wired && !serve->body))
        return;
    if (serve->wired == NULL)
        loader_error(assembly->loader, assembly->tree, "dsl.composition",
                     "a pipeline needs a \"view\", a \"serve\" or both");
    else
        loader_refuse(assembly->loader, serve->wired, "dsl.composition",
                      "with no view, sync or push, this pipeline would write nothing");
}

void pipeline_assemble(Loader *loader, const Tree *tree, Definition *definition, Places *places) {
    Assembly assembly = {loader, tree, .ids = loader_keep(loader, json_object()),
                         .definition = definition, .places = places};
    const Tree *sources = tree_get(tree, "source"), *steps = tree_get(tree, "transforms");
    const Tree *description = tree_get(tree_get(tree, "metadata"), "description");
    steps = tree_is(steps, TREE_LIST) ? steps : NULL;
    *places = (Places){tree};
    definition->plan.name = "";
    definition->secrets = json_object();
    definition->json = json_pack(
        "{ss ss ss* s{} s[] s[]}", "name", tree_field(tree, "id"), "language", "workspace",
        "description", description ? tree_text(description) : NULL, "settings", "nodes", "edges");
    if ((sources ? sources->count : 0) + (steps ? steps->count : 0) > PLAN_MAX_NODES) {
        loader_error(loader, tree, "dsl.too-large", "a pipeline has %d nodes at most",
                     PLAN_MAX_NODES);
        return;
    }
    read_parts(&assembly, sources, steps);
    assembly_check_reading(&assembly);
    json_object_set_new(definition->json, "settings", assembly_settings(&assembly));
    assembly_read_steps(&assembly);
    if (assembly.supply_count > 0) {
        check_has_output(&assembly);
        assembly_wire(&assembly);
    }
    assembly_drop_unused_aliases(&assembly);
    assembly_add_sources(&assembly);
    assembly_add_steps(&assembly);
    assembly_add_view(&assembly);
    assembly_add_serve(&assembly);
    if (assembly.supply_count == 0) { /* a draft */
        json_array_clear(json_object_get(definition->json, "nodes"));
        json_object_clear(definition->secrets);
    }
}
