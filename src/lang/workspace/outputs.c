/* A pipeline's "view" and "serve". */
#include "base/json.h"
#include "base/text.h"
#include "data/naming.h"
#include "lang/workspace/pipeline.h"
#include "plan/rules.h"

static const char *or_else(const Tree *map, const char *key, const char *fallback) {
    return tree_get(map, key) ? tree_field(map, key) : fallback;
}

static const Tree *list_of(const Tree *body, const char *key) {
    return tree_is(tree_get(body, key), TREE_LIST) ? tree_get(body, key) : NULL;
}

static const char *element_id(Arena *arena, const Tree *element) {
    return or_else(element, "id",
                   arena_printf(arena, "%s_%zu", element->parent->key, element->index + 1));
}

static void check_write_mode(Assembly *assembly, Part *part, const Tree *output) {
    const Tree *mode = tree_get(output, "write_mode");
    const Tree *unwind = outflow_of(assembly->loader, part)->unwind;
    if (unwind == NULL || !text_equal(tree_text(mode), "append"))
        return;
    loader_error(assembly->loader, mode, "dsl.unwind-needs-an-upsert-target",
                 "the rows of the unwind at %s reach this, which cannot remove a vanished element",
                 tree_path(&assembly->loader->arena, unwind));
    findings_hint(&assembly->loader->findings, "Write write_mode: upsert.");
}

static void add_edges(Assembly *assembly, const Part *part, const char *to) {
    for (size_t i = 0; i < part->input_count; i++)
        assembly_add_edge(assembly, &part->inputs[i], to);
}

void view_read_body(Loader *loader, const Tree *body) {
    static const char *const TIERS[] = {"hot", "cold"};
    for (size_t i = 0; i < COUNT_OF(TIERS); i++) {
        const Tree *tier = tree_get(tree_get(body, "storage"), TIERS[i]);
        if (tier == NULL)
            continue;
        loader_refuse(loader, tier, "actuation.view-storage-tier-unsupported",
                      "there is no %s tier here, so this cannot be published", TIERS[i]);
        findings_hint(&loader->findings,
                      "A view is a table in the store: keep storage.warm only. To have its rows "
                      "elsewhere too, add a sync.");
    }
}

static const char *name_view(Assembly *assembly, const Tree *warm) {
    Loader *loader = assembly->loader;
    const Part *view = &assembly->view;
    const char *pipeline = tree_field(assembly->tree, "id");
    bool has_id = view->body != view->wired || tree_get(view->wired, "id") != NULL;
    const char *table = or_else(warm, "collection", has_id ? view->id : pipeline);
    const char *other = field_text(loader->views, table);
    if (other[0] != '\0' && assembly->supply_count > 0) {
        loader_refuse(loader, view->wired, "dsl.composition",
                      "the pipeline %s fills the view \"%.100s\" too", other, table);
        findings_hint(&loader->findings, "Give one of them another id or collection.");
    } else if (assembly->supply_count > 0) {
        json_object_set_new(loader->views, table, json_string(pipeline));
    }
    return table;
}

void assembly_add_view(Assembly *assembly) {
    Part *view = &assembly->view;
    const Tree *body = view->body, *warm = tree_get(tree_get(body, "storage"), "warm");
    if (body == NULL)
        return;
    view_read_body(assembly->loader, body);
    check_write_mode(assembly, view, body);
    json_t *use =
        json_pack("{ss ss ss ss ss so so}", "kind", "view", "write_mode",
                  or_else(body, "write_mode", "upsert"), "ddl", "apply", "on_full_load",
                  or_else(body, "on_full_load", "clear"), "collection", name_view(assembly, warm),
                  "primary_key", tree_names(tree_get(body, "primary_key")), "indexes",
                  tree_names(tree_get(warm, "indexes")));
    assembly_add_node(assembly, view->id, "view", NULL, json_object(), use,
                      tree_get(body, "execution"), (NodePlace){view->wired, body, body});
    add_edges(assembly, view, view->id);
}

/* NULL if it cannot be written to, which has been reported. */
static const Connection *find_target(Loader *loader, const Tree *element, bool is_push) {
    const Tree *name = tree_get(element, "source");
    const Resource *resource = loader_resolve(loader, name, "source");
    const Connector *connector = resource ? resource->connection->connector : NULL;
    if (connector != NULL && connector->writer != NULL && connector->is_for_push == is_push)
        return resource->connection;
    /* Offline, the source's own advisory is enough. */
    if (resource == NULL ||
        (loader->purpose == WORKSPACE_OFFLINE && (!connector || !connector->address)))
        return NULL;
    loader_refuse(loader, name, "dsl.unsupported-target-connector", "a %s cannot write to %.100s",
                  is_push ? "push" : "sync", tree_shown(tree_get(resource->tree, "connector")));
    findings_hint(&loader->findings, "A sync writes to %s. A push posts to a webhook.",
                  connector_list(&loader->arena, false));
    return NULL;
}

static const char *without_sign(const char *format) {
    return format + (format[0] == '=');
}

static json_t *read_push(Loader *loader, const Tree *push) {
    const Tree *format = tree_get(push, "format"), *topic = tree_get(push, "topic");
    json_t *config = loader_keep(loader, json_object());
    Findings found = {&loader->arena};
    if (tree_text(topic)[0] != '\0') {
        json_object_set_new(config, "topic", json_string(topic->text));
        loader_check_config(loader, loader_driver("webhook_push"), config, push, NULL);
    }
    if (tree_is(format, TREE_MAP)) {
        json_object_set_new(config, "format", tree_json(format));
        rules_check(json_object_get(config, "format"), false, "", &found);
    } else if (tree_is_scalar(format)) {
        json_object_set_new(config, "format", json_string(without_sign(format->text)));
        rules_compile(&(Setup){found.arena, .findings = &found}, without_sign(format->text),
                      (EventScope){0}, "");
    }
    for (size_t i = 0; i < found.count; i++)
        loader_take(loader, tree_follow(format, found.items[i].path), &found.items[i]);
    return config;
}

static void check_backend(Loader *loader, const Tree *backend, const Tree *syncs) {
    const char **ids = NULL;
    size_t count = 0;
    EACH_ITEM(sync, syncs) {
        ARENA_PUSH(&loader->arena, ids, count, element_id(&loader->arena, sync));
        if (text_equal(ids[count - 1], backend->text))
            return;
    }
    loader_error(loader, backend, "dsl.missing-reference", "there is no sync \"%.100s\"",
                 tree_shown(backend));
    findings_suggest(&loader->findings, backend->text, ids, count);
}

static void advise_of_query(Loader *loader, const Tree *at, const char *what) {
    loader_advise(loader, at, "dsl.setting-has-no-effect", "%s", what);
    findings_hint(&loader->findings,
                  "With a \"view\" and type: rest, tailrace serve answers at /v1/views/ID.");
}

void serve_read_body(Loader *loader, const Tree *body) {
    const Tree *syncs = list_of(body, "sync"), *pushes = list_of(body, "push");
    const Tree *queries = list_of(body, "query");
    EACH_ITEM(sync, syncs)
        find_target(loader, sync, false);
    EACH_ITEM(push, pushes) {
        find_target(loader, push, true);
        read_push(loader, push);
    }
    EACH_ITEM(query, queries) {
        const Tree *type = tree_get(query, "type"), *backend = tree_get(query, "backend");
        if (tree_is_scalar(backend))
            check_backend(loader, backend, syncs);
        if (form_is_choice("graphql|mcp", tree_text(type)))
            advise_of_query(
                loader, type,
                arena_printf(&loader->arena, "a query of type %s is not served", tree_shown(type)));
        else if (tree_is_scalar(backend))
            advise_of_query(loader, backend, "a query is not served from a sync's database");
    }
}

/* written has the sync and table behind each target's table. Tables that have passed a union may
 * share one. table is NULL for those that are not known yet. */
static void check_written_once(Loader *loader, const Tree *sync, const char *table, bool is_united,
                               json_t *written) {
    const Tree *rename = tree_get(sync, "rename");
    const Tree *fixed = table ? tree_get(tree_get(rename, "map"), table) : NULL;
    Naming naming = {fixed ? tree_text(fixed) : NULL, tree_field(rename, "case"),
                     tree_field(rename, "prefix"), tree_field(rename, "suffix")};
    if (table == NULL && tree_get(rename, "map") != NULL)
        return;
    const char *name = naming_apply(&loader->arena, &naming, table ? table : "any_Table");
    const char *key =
        arena_printf(&loader->arena, "%s.%d%s", tree_field(sync, "source"), table != NULL, name);
    const json_t *other = json_object_get(written, key);
    bool is_own = other != NULL && field_count(other, "sync") == sync->index;
    if (other == NULL) {
        json_object_set_new(written, key,
                            json_pack("{sI ss sb}", "sync", (json_int_t)sync->index, "table",
                                      table ? table : "", "is_united", is_united));
    } else if (!is_own) {
        loader_error(loader, sync, "dsl.composition", "sync[%zu] writes %s of %.100s too",
                     (size_t)field_count(other, "sync"),
                     table ? arena_printf(&loader->arena, "the table %s", name) : "the same tables",
                     tree_shown(tree_get(sync, "source")));
        findings_hint(&loader->findings, "Give one of them a \"rename\".");
    } else if (!is_united || !field_is(other, "is_united")) {
        loader_error(loader, fixed ? fixed : loader_member(loader, sync, "rename"),
                     "dsl.composition", "both %s and %s would be written to the table %s",
                     field_text(other, "table"), table, name);
        findings_hint(&loader->findings, "Name them apart, or pass them through a union.");
    }
}

static json_t *read_rename(const Tree *rename) {
    json_t *json = json_object();
    for (size_t i = 0; tree_is(rename, TREE_MAP) && i < rename->count; i++) {
        const Tree *member = rename->items[i];
        if (member->kind != TREE_NULL)
            json_object_set_new(json, member->key,
                                member->kind == TREE_MAP ? tree_texts(member)
                                                         : json_string(member->text));
    }
    if (json_object_size(json) > 0)
        return json;
    json_decref(json);
    return NULL;
}

static void add_output(Assembly *assembly, const Tree *element, bool is_push) {
    Loader *loader = assembly->loader;
    const char *id = element_id(&loader->arena, element);
    const Connection *target = find_target(loader, element, is_push);
    assembly_claim_id(assembly, element, id);
    if (target == NULL)
        return;
    json_t *config = json_deep_copy(target->writer_config);
    if (is_push)
        json_object_update(config, read_push(loader, element));
    json_t *use = json_pack("{ss ss ss ss so* ss*}", "kind", is_push ? "push" : "sync",
                            "write_mode", or_else(element, "write_mode", "upsert"), "ddl",
                            or_else(element, "ddl", is_push ? "apply" : "fail"), "on_full_load",
                            or_else(element, "on_full_load", "append"), "rename",
                            read_rename(tree_get(element, "rename")), "schema",
                            target->schema[0] ? target->schema : NULL);
    assembly_add_node(assembly, id, target->connector->writer, target, config, use,
                      tree_get(element, "execution"), (NodePlace){element, element, element});
    add_edges(assembly, &assembly->serve, id);
}

void assembly_add_serve(Assembly *assembly) {
    Loader *loader = assembly->loader;
    Part *serve = &assembly->serve;
    const Tree *syncs = list_of(serve->body, "sync"), *pushes = list_of(serve->body, "push");
    const Outflow *outflow = outflow_of(loader, serve);
    if ((syncs ? syncs->count : 0) + (pushes ? pushes->count : 0) > PLAN_MAX_NODES) {
        loader_error(loader, serve->body, "dsl.too-large", "a pipeline has %d nodes at most",
                     PLAN_MAX_NODES);
        return;
    }
    json_t *written = loader_keep(loader, json_object()), *is_united;
    const char *table;
    serve_read_body(loader, serve->body);
    EACH_ITEM(query, list_of(serve->body, "query"))
        if (assembly->view.wired == NULL && (syncs != NULL || pushes != NULL) &&
            text_equal(tree_field(query, "type"), "rest") && tree_get(query, "backend") == NULL)
            advise_of_query(loader, query, "this pipeline has no view to serve");
    EACH_ITEM(sync, syncs) {
        size_t known_errors = loader->error_count;
        if (sync->kind != TREE_MAP)
            continue;
        json_object_foreach(outflow->tables, table, is_united)
            if (tree_get(sync, "source") && loader->error_count == known_errors)
                check_written_once(loader, sync, table, json_is_true(is_united), written);
        if (tree_get(sync, "source") && outflow->has_others && loader->error_count == known_errors)
            check_written_once(loader, sync, NULL, false, written);
        check_write_mode(assembly, serve, sync);
        add_output(assembly, sync, false);
    }
    EACH_ITEM(push, pushes)
        if (push->kind == TREE_MAP)
            add_output(assembly, push, true);
}
