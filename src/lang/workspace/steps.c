/* A pipeline's "transforms". */
#include "base/json.h"
#include "base/text.h"
#include "lang/workspace/pipeline.h"
#include "operator/join/join.h"

json_t *step_read_body(Loader *loader, const Tree *body) {
    const StepType *type = form_step_type(body);
    if (type == NULL)
        return NULL;
    if (type->driver == NULL) {
        loader_refuse(loader, tree_get(body, "type"), "dsl.unsupported-transform",
                      "there are no %s steps here, so this cannot be published", type->name);
        findings_hint(
            &loader->findings,
            "Use map and filter, or type: lua with a script that defines transform(row).");
        return NULL;
    }
    if (text_equal(type->name, "nest"))
        return loader_keep(loader, nest_read(loader, body));
    json_t *config = loader_keep(loader, json_object());
    const Driver *driver = loader_driver(type->driver);
    loader_take_options(driver->options, body, config);
    for (const Option *option = driver->options; option->name != NULL; option++)
        if (option->is_required && json_object_get(config, option->name) == NULL)
            return NULL;
    if (!type->has_aliases)
        loader_check_config(loader, driver, config, body, NULL);
    return config;
}

static void read_join(Loader *loader, Part *step, const Tree *aliases) {
    const Tree *sql = tree_get(step->body, "sql");
    const char **names = ARENA_NEW(&loader->arena, const char *, aliases->count);
    Findings found = {&loader->arena};
    if (!tree_is_scalar(sql))
        return;
    EACH_ITEM(alias, aliases)
        names[alias->index] = alias->key;
    json_object_set_new(step->config, "root",
                        join_tree(sql->text, names, aliases->count, "", &found));
    for (size_t i = 0; i < found.count; i++)
        loader_take(loader, sql, &found.items[i]);
}

static void check_budgets(Assembly *assembly) {
    int64_t first = 0, entries;
    for (size_t i = 0; i < assembly->step_count; i++) {
        const Tree *given = tree_get(assembly->steps[i].body, "entries_in_memory");
        if (!tree_to_int(given, &entries))
            continue;
        if (first != 0 && entries != first)
            loader_error(assembly->loader, given, "dsl.composition",
                         "the nests of a pipeline must have the same \"entries_in_memory\"");
        first = first != 0 ? first : entries;
    }
}

void assembly_read_steps(Assembly *assembly) {
    for (Part *step = assembly->steps; step < assembly->steps + assembly->step_count; step++) {
        const Tree *aliases = tree_get(step->wired, "from");
        step->config = step_read_body(assembly->loader, step->body);
        if (step->config == NULL || !tree_is(aliases, TREE_MAP) || aliases->count == 0)
            continue;
        if (part_is(step, "nest"))
            nest_check_aliases(assembly->loader, tree_get(step->body, "root"), aliases);
        else if (part_is(step, "join"))
            read_join(assembly->loader, step, aliases);
    }
    check_budgets(assembly);
}

static bool uses_alias(const json_t *level, const char *alias) {
    size_t i;
    json_t *embed;
    json_array_foreach(json_object_get(level, "embed"), i, embed)
        if (uses_alias(embed, alias))
            return true;
    return text_equal(field_text(level, "from"), alias);
}

/* An alias that its tree does not use brings nothing. */
void assembly_drop_unused_aliases(Assembly *assembly) {
    for (Part *step = assembly->steps; step < assembly->steps + assembly->step_count; step++) {
        size_t kept = 0;
        for (size_t i = 0; i < step->input_count; i++)
            if (step->inputs[i].alias == NULL ||
                uses_alias(json_object_get(step->config, "root"), step->inputs[i].alias))
                step->inputs[kept++] = step->inputs[i];
        step->input_count = kept;
    }
}

/* Its id has a dot, so no user's can be the same. */
static void add_merge(Assembly *assembly, Part *step, const Tree *alias) {
    Part merge = {arena_printf(&assembly->loader->arena, "%s.%s", step->id, alias->key)};
    if (text_equal(step->id, "source"))
        merge.id = arena_printf(&assembly->loader->arena, "merge.%s", merge.id);
    assembly_add_node(assembly, merge.id, "merge", NULL, json_object(), json_object(), NULL,
                      (NodePlace){alias, alias, alias});
    for (size_t i = 0; i < step->input_count; i++) {
        Input input = step->inputs[i];
        if (input.token != alias)
            continue;
        input.alias = NULL;
        assembly_add_edge(assembly, &input, merge.id);
    }
    assembly_add_edge(assembly, &(Input){&merge, .alias = alias->key, .token = alias}, step->id);
}

static void add_step(Assembly *assembly, Part *step) {
    const Tree *from = tree_get(step->wired, "from"), *key = tree_get(step->body, "key");
    json_t *use = json_object();
    if (part_is(step, "lua") && tree_item(key, 0) != NULL)
        json_object_set_new(use, "key", tree_names(key));
    assembly_add_node(assembly, step->id, step->type->driver, NULL, json_deep_copy(step->config),
                      use, tree_get(step->wired, "execution"),
                      (NodePlace){step->wired, step->body, step->body});
    for (size_t i = 0; !part_is(step, "nest") && i < step->input_count; i++)
        assembly_add_edge(assembly, &step->inputs[i], step->id);
    if (!part_is(step, "nest") || !tree_is(from, TREE_MAP))
        return;
    EACH_ITEM(alias, from) {
        bool is_merged = outflow_is_several(assembly->loader, step, alias->key);
        if (is_merged)
            add_merge(assembly, step, alias);
        for (size_t i = 0; !is_merged && i < step->input_count; i++)
            if (step->inputs[i].token == alias)
                assembly_add_edge(assembly, &step->inputs[i], step->id);
    }
}

void assembly_add_steps(Assembly *assembly) {
    for (size_t i = 0; i < assembly->step_count; i++)
        if (assembly->steps[i].config != NULL)
            add_step(assembly, &assembly->steps[i]);
}
