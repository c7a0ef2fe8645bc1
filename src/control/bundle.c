#include "control/bundle.h"

#include "base/json.h"
#include "base/text.h"
#include "control/control.h"
#include "control/sources.h"
#include "engine/check.h"
#include "engine/preview.h"
#include "lang/replicate.h"

static const char *const TEXT_NAME = "definition";

static void check_name_is_free(const Bundle *bundle, Blueprint *blueprint) {
    const char *name = blueprint->definition.plan.name;
    for (const Blueprint *other = bundle->blueprints; name[0] != '\0' && other < blueprint; other++)
        if (text_equal(other->definition.plan.name, name))
            findings_at(&blueprint->findings, "dsl.duplicate-id", "/name",
                        "%s has the name \"%s\" too", other->document.file, name);
    for (size_t i = 0; name[0] != '\0' && i < bundle->workspace.definition_count; i++)
        if (text_equal(bundle->workspace.definitions[i]->plan.name, name))
            findings_at(&blueprint->findings, "dsl.duplicate-id", "/name",
                        "a pipeline of the workspace has the id \"%s\" too", name);
}

static void add_diagnostics(Bundle *bundle, json_t *found) {
    size_t i;
    json_t *item;
    json_array_foreach(found, i, item)
        bundle->error_count += text_equal(field_text(item, "severity"), "error");
    json_array_extend(bundle->diagnostics, found);
    json_decref(found);
}

static void read_workspace(const Author *author, const FileList *files, const Event *stop,
                           Bundle *bundle) {
    Workspace *workspace = &bundle->workspace;
    Store *store = author->store;
    workspace_read(author, files->workspace, files->workspace_count,
                   store ? WORKSPACE_TO_RUN : WORKSPACE_OFFLINE, workspace);
    bool is_to_check = store != NULL && !workspace_has_errors(workspace);
    for (size_t i = 0; i < workspace->definition_count; i++) {
        Definition *definition = workspace->definitions[i];
        Findings findings = {&definition->arena};
        ARENA_PUSH(&bundle->arena, bundle->definitions, bundle->count, definition);
        if (!is_to_check || event_is_set(stop))
            continue;
        control_settle_edges(store, definition, stop, &findings);
        if (!control_is_stored(store, definition))
            preview_check(&definition->plan, store, &(Links){stop}, &findings);
        workspace_add_findings(workspace, i, &findings);
    }
    add_diagnostics(bundle, workspace_diagnose(workspace));
}

bool bundle_read(const Author *author, const FileList *files, const Event *stop, Bundle *bundle,
                 Error *err) {
    *bundle = (Bundle){.diagnostics = json_array()};
    read_workspace(author, files, stop, bundle);
    bundle->blueprints = ARENA_NEW(&bundle->arena, Blueprint, files->blueprint_count);
    Links links = {stop};
    while (bundle->blueprint_count < files->blueprint_count && event_check_stop(stop, err)) {
        Blueprint *blueprint = &bundle->blueprints[bundle->blueprint_count];
        blueprint_read(files->blueprints[bundle->blueprint_count++], author, &bundle->workspace,
                       blueprint);
        check_name_is_free(bundle, blueprint);
        preview_check(&blueprint->definition.plan, author->store, &links, &blueprint->findings);
        add_diagnostics(bundle, document_diagnose(&blueprint->document, &blueprint->findings));
        ARENA_PUSH(&bundle->arena, bundle->definitions, bundle->count, &blueprint->definition);
    }
    links_close(&links);
    return event_check_stop(stop, err);
}

/* What tailrace check would say. */
static bool try_mirror(Store *store, const Plan *plan, const Event *stop, Findings *findings,
                       Error *err) {
    Pipeline *stored;
    size_t count;
    if (!registry_list(store, findings->arena, plan->name, &stored, &count, err))
        return false;
    trial_check(&(Trial){plan, store, count > 0 ? stored->uid : "", stop}, findings);
    for (Finding *item = findings->items; item < findings->items + findings->count; item++) {
        item->severity = item->severity < FINDING_WARNING ? FINDING_WARNING : item->severity;
        item->code = item->code ? item->code : "check.finding";
        item->path = arena_printf(findings->arena, "/%td", item - findings->items);
    }
    return event_check_stop(stop, err);
}

static bool read_mirror(const Author *author, const Document *document, const Event *stop,
                        Bundle *bundle, Error *err) {
    Findings findings = {&bundle->arena};
    bundle->diagnostics = json_array();
    replicate_read(author, document->json, &bundle->mirror, &findings);
    bool is_whole = !findings_have_problem(&findings);
    if (is_whole && !try_mirror(author->store, &bundle->mirror.plan, stop, &findings, err))
        return false;
    if (is_whole)
        ARENA_PUSH(&bundle->arena, bundle->definitions, bundle->count, &bundle->mirror);
    json_t *found = document_diagnose(document, &findings), *item;
    size_t i;
    json_array_foreach(found, i, item)
        if (is_whole)
            json_object_set_new(item, "path", json_string(""));
    add_diagnostics(bundle, found);
    return true;
}

bool bundle_read_text(const Author *author, const Event *stop, Bundle *bundle, Error *err) {
    Arena arena = {0};
    Document document;
    const char **names = (const char **)&TEXT_NAME;
    *bundle = (Bundle){0};
    document_read(TEXT_NAME, author->text, &document, &(Findings){&arena});
    const json_t *json = document.json;
    bool is_json = document.text.data[strspn(document.text.data, " \t\r\n")] == '{' &&
                   (json ? !json_object_get(json, "kind") : !strstr(author->text, "tapstate/"));
    bool is_mirror = is_json && !json_object_get(json, "nodes") &&
                     (json_object_get(json, "source") || json_object_get(json, "destination"));
    bool was_read = is_mirror ? read_mirror(author, &document, stop, bundle, err)
                              : bundle_read(author, &(FileList){names, names, is_json, !is_json},
                                            stop, bundle, err);
    json_decref(document.json);
    arena_free(&arena);
    return was_read;
}

bool bundle_publish(const Bundle *bundle, Store *store, Arena *arena, bool runs, const Event *stop,
                    Pipeline **pipelines, Error *err) {
    *pipelines = ARENA_NEW(arena, Pipeline, bundle->count);
    if (!control_publish_all(store, arena, (const Definition *const *)bundle->definitions,
                             *pipelines, bundle->count, runs, stop, err))
        return false;
    for (size_t i = 0; i < bundle->count; i++)
        (*pipelines)[i].name = arena_strdup(arena, (*pipelines)[i].name);
    return true;
}

const Definition *bundle_choose(const Bundle *bundle, const char *name, Error *err) {
    Buffer names = {0};
    for (size_t i = 0; i < bundle->count; i++) {
        const Definition *definition = bundle->definitions[i];
        if (name ? text_equal(definition->plan.name, name) : bundle->count == 1) {
            buffer_free(&names);
            return definition;
        }
        buffer_item(&names, ", ", "%s", definition->plan.name);
    }
    error_set(err, ERR_USAGE, name ? "there is no such pipeline" : "preview takes one pipeline");
    if (bundle->count > 0)
        error_hint(err, "Give --name one of: %s", buffer_text(&names));
    buffer_free(&names);
    return NULL;
}

void bundle_free(Bundle *bundle) {
    for (size_t i = 0; i < bundle->blueprint_count; i++)
        blueprint_free(&bundle->blueprints[i]);
    workspace_free(&bundle->workspace);
    definition_free(&bundle->mirror);
    json_decref(bundle->diagnostics);
    arena_free(&bundle->arena);
}
