/* Formulas, buckets and incidents. */
#include "api/route.h"
#include "base/json.h"
#include "control/control.h"

static bool list(Request *request, FormulaSort sort, Error *err) {
    return request_reply_list(request,
                              control_declared(request->store, &request->arena, sort,
                                               request_text(&request->query, "table"), NULL, err));
}

static bool undeclare(Request *request, FormulaSort sort, Error *err) {
    return control_undeclare(request->store, &request->arena, sort, &request->arguments[0],
                             request->arguments[1], err) &&
           request_done(request);
}

static bool check_is_new(Request *request, FormulaSort sort, Error *err) {
    if (!config_switch(&request->body, "is_new"))
        return true;
    json_t *found = control_declared(request->store, &request->arena, sort, request->arguments[0],
                                     request->arguments[1], err);
    bool is_new =
        found != NULL && (json_array_size(found) == 0 ||
                          error_set(err, ERR_CONFLICT, "that table has one of this name already"));
    json_decref(found);
    return is_new;
}

static bool list_formulas(Request *request, Error *err) {
    return list(request, FORMULAS_CALC, err);
}

static bool save_formula(Request *request, Error *err) {
    Formula formula = {request->arguments[1], config_text(&request->body, "formula"), ""};
    return check_is_new(request, FORMULAS_CALC, err) &&
           control_declare(request->store, &request->arena, FORMULAS_CALC, request->arguments[0],
                           &formula, err) &&
           request_done(request);
}

static bool remove_formula(Request *request, Error *err) {
    return undeclare(request, FORMULAS_CALC, err);
}

static bool list_buckets(Request *request, Error *err) {
    return list(request, FORMULAS_BUCKETS, err);
}

static bool save_bucket(Request *request, Error *err) {
    const Config *body = &request->body;
    Author author = {request->store, .is_guest = true, .project = config_text(body, "project")};
    NewBucket bucket = {{request->arguments[1],
                         json_text(&request->arena, json_object_get(body->values, "definition")),
                         config_text(body, "type")},
                        request->arguments[0],
                        request_text(body, "entity"),
                        request_text(body, "ts"),
                        &author};
    Pipeline pipeline;
    return check_is_new(request, FORMULAS_BUCKETS, err) &&
           control_add_bucket(request->store, &request->arena, &bucket, request->stop, &pipeline,
                              err) &&
           request_reply(request, json_pack("{ss?}", "published",
                                            pipeline.is_changed ? pipeline.name : NULL));
}

static bool remove_bucket(Request *request, Error *err) {
    return undeclare(request, FORMULAS_BUCKETS, err);
}

static bool get_series(Request *request, Error *err) {
    const Config *given = &request->query;
    SeriesQuery query = {request->arguments[0], config_text(given, "channel"),
                         request_text(given, "entity"), config_int(given, "limit")};
    json_t *found = control_declared(request->store, &request->arena, FORMULAS_BUCKETS, query.table,
                                     request->arguments[1], err);
    const json_t *definition = json_object_get(json_array_get(found, 0), "definition");
    bool is_watched = json_object_get(json_object_get(definition, "cols"), query.channel) != NULL;
    if (found != NULL && !is_watched)
        error_set(err, ERR_MISSING, "no bucket of that name watches that column");
    json_decref(found);
    return is_watched && request_reply(request, control_series(request->store, &request->arena,
                                                               &query, request->stop, err));
}

static bool list_incidents(Request *request, Error *err) {
    const Config *query = &request->query;
    IncidentFilter filter = {request_text(query, "bucket"), request_text(query, "entity"),
                             config_switch(query, "open"), config_int(query, "limit")};
    return request_reply_list(request,
                              control_incidents(request->store, &request->arena, &filter, err));
}

static const Option OF_TABLE[] = {{"table", OPTION_TEXT, "NAME", NULL, "Only that table's"}, {0}};
static const Option FORMULA[] = {
    REQUIRED_TEXT("formula", "CEL over bare column names and other formulas"), IS_NEW_OPTION, {0}};
static const Option BUCKET[] = {
    {"definition", OPTION_OBJECT, NULL, NULL, "Its ranges, counts and target", .is_required = true},
    {"type", OPTION_CHOICE, "fixed|profile", "fixed", "A profile is stored, and inert"},
    {"entity", OPTION_TEXT, "COLUMN", NULL,
     "For the blueprint that it publishes: the entity's column"},
    {"ts", OPTION_TEXT, "COLUMN", NULL, "The same, for a sample's time"},
    {"project", OPTION_TEXT, "ID", STORE_DEFAULT, "That blueprint's project"},
    IS_NEW_OPTION,
    {0},
};
static const Option SERIES[] = {
    REQUIRED_TEXT("channel", "A column that the bucket watches"),
    {"entity", OPTION_TEXT, "TEXT", NULL, "Without it, the first; and the entities are listed"},
    LIMIT_OPTION("300"),
    {0}};
static const Option INCIDENTS[] = {
    {"open", OPTION_SWITCH, NULL, NULL, "Only those that have not closed"},
    {"bucket", OPTION_TEXT, "NAME", NULL, "Only that bucket's"},
    {"entity", OPTION_TEXT, "TEXT", NULL, "Only that entity's"},
    {"limit", OPTION_INT, "N", "100", "How many of the latest, from each table", 1, 1000},
    {0},
};

const Route routes_of_declarations[] = {
    {"GET", "/v1/formulas", ACCESS_READ, list_formulas, "listFormulas", "The calculated columns",
     "{items:[{table:text name:text formula:text}]}", OF_TABLE},
    {"PUT", "/v1/formulas/{table}/{name}", ACCESS_WRITE, save_formula, "saveFormula",
     "Saves one, which applies from the next run", "Done", .body = FORMULA},
    {"DELETE", "/v1/formulas/{table}/{name}", ACCESS_WRITE, remove_formula, "removeFormula",
     "Removes one", "Done"},
    {"GET", "/v1/buckets", ACCESS_READ, list_buckets, "listBuckets",
     "The ranges outside which values raise incidents",
     "{items:[{table:text name:text type:text definition:any}]}", OF_TABLE},
    {"PUT", "/v1/buckets/{table}/{name}", ACCESS_WRITE, save_bucket, "saveBucket",
     "Saves one, and publishes a blueprint if none checks the table", "{published:text?}",
     .body = BUCKET, .is_slow = true},
    {"DELETE", "/v1/buckets/{table}/{name}", ACCESS_WRITE, remove_bucket, "removeBucket",
     "Removes one. Its incidents stay", "Done"},
    {"GET", "/v1/buckets/{table}/{name}/series", ACCESS_READ, get_series, "getSeries",
     "A channel's latest values, if a table has them",
     "{read_from:text? entity:text? entities:[text] points:[{ts:text value:number}]}", SERIES,
     .is_slow = true},
    {"GET", "/v1/incidents", ACCESS_READ, list_incidents, "listIncidents",
     "What buckets have opened and closed, oldest first", "{items:[Incident]}", INCIDENTS,
     .is_slow = true},
    {0},
};
