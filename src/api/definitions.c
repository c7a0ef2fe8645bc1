/* Definitions and addresses that callers hand in. They are all a guest's; see lang/author.h. */
#include "api/route.h"
#include "base/json.h"
#include "base/text.h"
#include "client/fence.h"
#include "control/bundle.h"
#include "control/control.h"
#include "control/sources.h"
#include "engine/preview.h"
#include "store/migrations.h"

typedef struct {
    Author author;
    Definition present;
    Bundle bundle;
} Submission;

/* A body that is the definition itself has its settings in the query. */
static const json_t *setting(const Request *request, const char *name) {
    const json_t *value = json_object_get(request->body.values, name);
    return value ? value : json_object_get(request->query.values, name);
}

/* edited is the id of the pipeline whose credentials the text may leave out, or NULL. end must
 * follow. */
static bool begin(Request *request, const char *edited, Submission *submission, Error *err) {
    const char *project = json_string_value(setting(request, "project"));
    Author *author = &submission->author;
    Pipeline pipeline;
    *submission = (Submission){{request->store, config_text(&request->body, "text"), true,
                                project ? project : STORE_DEFAULT, setting(request, "variables")}};
    if (edited != NULL) {
        if (!request_find_pipeline(request, edited, &pipeline, err) ||
            !control_load(request->store, &pipeline, &submission->present, err))
            return false;
        author->present = &submission->present;
        author->project = pipeline.project;
    }
    return bundle_read_text(author, request->stop, &submission->bundle, err);
}

static bool end(Submission *submission, bool succeeded) {
    bundle_free(&submission->bundle);
    definition_free(&submission->present);
    return succeeded;
}

static bool is_valid(Request *request, const Bundle *bundle, Error *err) {
    size_t i;
    json_t *item;
    json_array_foreach(bundle->diagnostics, i, item) {
        if (!text_equal(field_text(item, "severity"), "error"))
            continue;
        request->reply = json_pack("{sO}", "diagnostics", bundle->diagnostics);
        error_set(err, ERR_CONFIG, "%s", field_text(item, "message"));
        error_hint(err, "%s", field_text(item, "hint"));
        return request_refuse(request, 422, "invalid_definition");
    }
    return bundle->count > 0 || error_set(err, ERR_CONFIG, "the definition has no pipeline");
}

static bool store_all(Request *request, const char *edited, Bundle *bundle, Error *err) {
    const json_t *expected = setting(request, "expect_version");
    Pipeline *pipelines;
    if (edited != NULL &&
        (bundle->count > 1 || !text_equal(bundle->definitions[0]->plan.name, edited))) {
        error_set(err, ERR_CONFIG, "the definition must be that of %s alone", edited);
        return error_hint(err, "To make another pipeline, post it to /v1/pipelines.");
    }
    for (size_t i = 0; i < bundle->count; i++) {
        bundle->definitions[i]->has_expectation = expected != NULL;
        bundle->definitions[i]->expected_version = (int)json_number_value(expected);
    }
    if (!bundle_publish(bundle, request->store, &request->arena, false, request->stop, &pipelines,
                        err))
        return false;
    json_t *reply = control_published(pipelines), *all = json_array();
    for (size_t i = 0; i < bundle->count; i++) {
        json_array_append_new(all, control_published(&pipelines[i]));
        request->status =
            pipelines[i].is_changed && pipelines[i].version == 1 ? 201 : request->status;
    }
    json_object_update_new(
        reply, json_pack("{so sO}", "pipelines", all, "diagnostics", bundle->diagnostics));
    return request_reply(request, reply);
}

static bool publish(Request *request, Error *err) {
    const char *edited = request->argument_count > 0 ? request->arguments[0] : NULL;
    Submission submission;
    return end(&submission, begin(request, edited, &submission, err) &&
                                is_valid(request, &submission.bundle, err) &&
                                store_all(request, edited, &submission.bundle, err));
}

static json_t *verdict_of(const Bundle *bundle) {
    json_t *ids = json_array();
    for (size_t i = 0; bundle->error_count == 0 && i < bundle->count; i++)
        json_array_append_new(ids, json_string(bundle->definitions[i]->plan.name));
    return json_pack("{sb so sO}", "valid", bundle->error_count == 0, "pipelines", ids,
                     "diagnostics", bundle->diagnostics);
}

static bool validate(Request *request, Error *err) {
    Submission submission;
    return end(&submission,
               begin(request, json_string_value(setting(request, "pipeline")), &submission, err) &&
                   request_reply(request, verdict_of(&submission.bundle)));
}

static bool sample(Request *request, const Bundle *bundle, Error *err) {
    json_t *nodes = json_array();
    for (size_t i = 0; bundle->error_count == 0 && i < bundle->count; i++) {
        json_t *more =
            preview_rows(&bundle->definitions[i]->plan, request->store,
                         (size_t)config_int(&request->query, "rows"), request->stop, err);
        json_array_extend(nodes, more);
        json_decref(more);
        if (more == NULL) {
            json_decref(nodes);
            return false;
        }
    }
    return request_reply(request, verdict_of(bundle)) &&
           json_object_set_new(request->reply, "nodes", nodes) == 0;
}

static bool preview(Request *request, Error *err) {
    Submission submission;
    return end(&submission,
               begin(request, json_string_value(setting(request, "pipeline")), &submission, err) &&
                   sample(request, &submission.bundle, err));
}

static bool list_connections(Request *request, Error *err) {
    return request_reply_list(request, sources_list(request->store, err));
}

static bool save_connection(Request *request, Error *err) {
    const Config *body = &request->body;
    Author author = {request->store, .is_guest = true, .project = config_text(body, "project")};
    StoredSource saved = {0};
    if (config_switch(body, "is_new") &&
        !sources_find(request->store, &request->arena, request->arguments[0], &saved, err))
        return false;
    if (saved.id != NULL)
        return error_set(err, ERR_CONFLICT, "there is a connection %s already", saved.id);
    return control_save_connection(&author, &request->arena, request->arguments[0],
                                   config_text(body, "address"), request_text(body, "key"), &saved,
                                   err) &&
           request_reply(request,
                         json_pack("{ss ss ss ss}", "id", saved.id, "connector", saved.connector,
                                   "address", saved.address.shown, "project", saved.project));
}

static bool remove_connection(Request *request, Error *err) {
    return sources_remove(request->store, request->arguments[0], err) && request_done(request);
}

static bool list_tables(Request *request, Error *err) {
    Findings findings = {&request->arena};
    WorkspaceSource source;
    if (!control_find_source(request->store, &request->arena, request->arguments[0], &source, err))
        return false;
    json_t *tables = json_array(), *warnings = json_array();
    bool is_listed =
        (source.id != NULL || error_set(err, ERR_MISSING, "there is no such connection")) &&
        (!text_equal(source.connector, "csv") || fence_refuse_file("a CSV file", err)) &&
        control_discover(&source, request->stop, tables, &findings, err);
    json_decref(source.config);
    for (size_t i = json_array_size(tables); i-- > 0;)
        if (migrations_is_ours(field_text(json_array_get(tables, i), "table")))
            json_array_remove(tables, i);
    for (size_t i = 0; i < findings.count; i++)
        if (findings.items[i].severity >= FINDING_WARNING)
            json_array_append_new(warnings,
                                  json_pack("{ss ss}", "message", findings.items[i].message, "hint",
                                            findings.items[i].hint));
    json_t *reply = json_pack("{so so}", "items", tables, "warnings", warnings);
    if (!is_listed)
        json_decref(reply);
    return is_listed && request_reply(request, reply);
}

#define PROJECT_OPTION                                                                             \
    {                                                                                              \
        "project", OPTION_TEXT, "ID", STORE_DEFAULT,                                               \
            "The project, whose saved connections may be named"                                    \
    }
#define EXPECTATION_OPTION                                                                         \
    {                                                                                              \
        "expect_version", OPTION_INT, "N", NULL,                                                   \
            "Refuse unless this is the stored version; 0 for none", 0, INT32_MAX                   \
    }
#define PIPELINE_OPTION                                                                            \
    {                                                                                              \
        "pipeline", OPTION_TEXT, "ID", NULL,                                                       \
            "The pipeline that is being edited, whose credentials may be left out"                 \
    }
#define TEXT_OPTIONS                                                                               \
    REQUIRED_TEXT("text", "A blueprint, a workspace, or a mirror"), {                              \
        "variables", OPTION_OBJECT, NULL, NULL, "The text of each ${NAME}"                         \
    }

static const Option CREATION[] = {TEXT_OPTIONS, PROJECT_OPTION, EXPECTATION_OPTION, {0}},
                    CREATION_QUERY[] = {PROJECT_OPTION, EXPECTATION_OPTION, {0}};
static const Option EDIT[] = {TEXT_OPTIONS, EXPECTATION_OPTION, {0}},
                    EDIT_QUERY[] = {EXPECTATION_OPTION, {0}};
static const Option TRIAL[] = {TEXT_OPTIONS, PROJECT_OPTION, PIPELINE_OPTION, {0}},
                    TRIAL_QUERY[] = {PROJECT_OPTION, PIPELINE_OPTION, {0}};
static const Option PREVIEW_QUERY[] = {
    PROJECT_OPTION,
    PIPELINE_OPTION,
    {"rows", OPTION_INT, "N", "5", "How many rows to show after each node", 1, 100},
    {0}};
static const Option CONNECTION[] = {
    REQUIRED_TEXT("address", "With its password, which is never given back"),
    {"key", OPTION_TEXT, "JSON", NULL, "For BigQuery: the service account's key"},
    {"project", OPTION_TEXT, "ID", STORE_DEFAULT, "Whose pipelines may use it"},
    IS_NEW_OPTION,
    {0},
};

const Route routes_of_definitions[] = {
    {"POST", "/v1/pipelines", ACCESS_WRITE, publish, "publishPipelines",
     "Checks and stores a definition; a changed one gets the next version", "Publication",
     CREATION_QUERY, CREATION, .creates = true, .is_slow = true, .takes_text = true},
    {"PUT", "/v1/pipelines/{id}", ACCESS_WRITE, publish, "editPipeline",
     "The same for one pipeline. An address that is written as it is shown keeps its credential",
     "Publication", EDIT_QUERY, EDIT, .is_slow = true, .takes_text = true},
    {"POST", "/v1/validate", ACCESS_WRITE, validate, "validateDefinition",
     "Checks a definition against its databases, and stores nothing", "Validation", TRIAL_QUERY,
     TRIAL, .is_slow = true, .takes_text = true},
    {"POST", "/v1/preview", ACCESS_WRITE, preview, "previewDefinition",
     "The same, with sample rows after each node", "{..Validation nodes:[Sample]}", PREVIEW_QUERY,
     TRIAL, .is_slow = true, .takes_text = true},
    {"GET", "/v1/connections", ACCESS_READ, list_connections, "listConnections",
     "The saved connections, without credentials", "{items:[Connection]}"},
    {"PUT", "/v1/connections/{id}", ACCESS_WRITE, save_connection, "saveConnection",
     "Saves an address with its credential", "Connection", .body = CONNECTION, .is_slow = true},
    {"DELETE", "/v1/connections/{id}", ACCESS_WRITE, remove_connection, "removeConnection",
     "Removes one. Pipelines keep their copy of its credential", "Done"},
    {"GET", "/v1/connections/{id}/tables", ACCESS_WRITE, list_tables, "listTables",
     "A source's tables, keys and columns",
     "{items:[SourceTable] warnings:[{message:text hint:text}]}", .is_slow = true},
    {0},
};
