/* Looking at pipelines, and their lifecycle. */
#include "api/route.h"
#include "base/clock.h"
#include "control/control.h"
#include "store/cursors.h"
#include "store/letters.h"
#include "store/samples.h"

bool request_find_pipeline(Request *request, const char *name, Pipeline *pipeline, Error *err) {
    Pipeline *found;
    size_t count;
    if (!registry_list(request->store, &request->arena, name, &found, &count, err))
        return false;
    if (count == 0)
        return error_set(err, ERR_MISSING, "there is no such pipeline");
    *pipeline = found[0];
    return true;
}

static bool find(Request *request, Pipeline *pipeline, Error *err) {
    return request_find_pipeline(request, request->arguments[0], pipeline, err);
}

/* A list leaves out what grows with a pipeline. */
static json_t *summarize(const Pipeline *pipeline) {
    static const char *const LISTS[] = {"tables", "wires", "nodes", "warnings"};
    json_t *status = control_status(pipeline);
    json_object_set_new(
        status, "warning_count",
        json_integer((json_int_t)json_array_size(json_object_get(status, "warnings"))));
    for (size_t i = 0; i < COUNT_OF(LISTS); i++)
        json_object_del(status, LISTS[i]);
    return status;
}

static bool list_pipelines(Request *request, Error *err) {
    const Config *query = &request->query;
    PipelineFilter filter = {config_text(query, "after"), config_text(query, "q"),
                             config_text(query, "project"), config_switch(query, "failing"),
                             config_int(query, "limit") + 1};
    Pipeline *pipelines;
    size_t count;
    int64_t total;
    if (!registry_page(request->store, &request->arena, &filter, &pipelines, &count, &total, err))
        return false;
    json_t *items = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(items, summarize(&pipelines[i]));
    return request_reply_page(request, items, "id") &&
           json_object_set_new(request->reply, "total", json_integer(total)) == 0;
}

static bool get_pipeline(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) && request_reply(request, control_status(&pipeline));
}

static bool get_graph(Request *request, Error *err) {
    Pipeline pipeline;
    if (!find(request, &pipeline, err))
        return false;
    json_t *status = control_status(&pipeline), *graph = control_graph(&pipeline, status);
    json_decref(status);
    return request_reply(request, graph);
}

static bool list_samples(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           request_reply_list(request,
                              samples_list(request->store, pipeline.name,
                                           config_int(&request->query, "minutes") * 60000, err)) &&
           json_object_set_new(request->reply, "now_ms", json_integer(clock_wall_ms())) == 0;
}

static bool list_versions(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           request_reply_list(request,
                              control_history(request->store, &request->arena, &pipeline, err));
}

static bool get_costs(Request *request, Error *err) {
    Pipeline pipeline;
    if (!find(request, &pipeline, err))
        return false;
    Costs costs = control_costs(&request->arena, &pipeline);
    return request_reply(
        request, json_pack("{sb ss ss ss ss ss? ss ss}", "has_slot", costs.has_slot, "pause",
                           costs.pause, "pause_keeping_slot", costs.pause_keeping, "resume",
                           costs.resume, "recopy", costs.recopy, "verify", costs.verify, "rollback",
                           costs.rollback, "delete", costs.delete));
}

static bool list_letters(Request *request, Error *err) {
    Pipeline pipeline;
    Letter *letters;
    size_t count;
    int64_t after = 0;
    if (!request_read_after(request, &after, err) || !find(request, &pipeline, err) ||
        !letters_page(request->store, &request->arena, pipeline.name, after, &letters, &count, err))
        return false;
    json_t *items = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(items, letter_to_json(&letters[i]));
    return request_reply_page(request, items, "id");
}

static bool replay_letters(Request *request, Error *err) {
    Pipeline pipeline;
    size_t count, left_count;
    return find(request, &pipeline, err) &&
           control_replay(request->store, pipeline.name, request->stop, &count, &left_count, err) &&
           request_reply(request, json_pack("{sI sI}", "replayed", (json_int_t)count,
                                            "refused_again", (json_int_t)left_count));
}

static bool pause_pipeline(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           control_pause(request->store, pipeline.name,
                         config_switch(&request->body, "keep_slot") ||
                             !control_costs(&request->arena, &pipeline).has_slot,
                         request->stop, err) &&
           get_pipeline(request, err);
}

static bool resume_pipeline(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           registry_enable(request->store, pipeline.name, true, true, err) &&
           get_pipeline(request, err);
}

static bool recopy_pipeline(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           control_recopy(request->store, pipeline.name, request_text(&request->body, "table"),
                          err) &&
           request_done(request);
}

static bool verify_rows(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           request_reply(request, control_verify(request->store, pipeline.name,
                                                 config_switch(&request->body, "repair"),
                                                 request->stop, err));
}

static bool roll_back(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           control_rollback(request->store, &request->arena, request->arguments[0],
                            config_int(&request->body, "version"), request->stop, &pipeline, err) &&
           request_reply(request, control_published(&pipeline));
}

static bool delete_pipeline(Request *request, Error *err) {
    Pipeline pipeline;
    return find(request, &pipeline, err) &&
           control_delete(request->store, pipeline.name, config_switch(&request->query, "force"),
                          request->stop, err) &&
           request_done(request);
}

static bool list_cursors(Request *request, Error *err) {
    return request_reply_page(request,
                              cursors_list(request->store, config_text(&request->query, "after"),
                                           config_int(&request->query, "limit") + 1, err),
                              "key");
}

static bool list_leases(Request *request, Error *err) {
    return request_reply_page(request,
                              leases_list(request->store, config_text(&request->query, "after"),
                                          config_int(&request->query, "limit") + 1, err),
                              "key");
}

static const Option FILTER[] = {
    LIMIT_OPTION("20"),
    AFTER_OPTION,
    {"q", OPTION_TEXT, "TEXT", NULL, "A part of the id"},
    {"project", OPTION_TEXT, "ID", NULL, "Only that project's"},
    {"failing", OPTION_SWITCH, NULL, NULL, "Only those that have failed, or are retrying"},
    {0},
};
static const Option LETTERS[] = {
    {"limit", OPTION_INT, "N", "50", "How many to give at most", 1, 50}, AFTER_OPTION, {0}};
static const Option SPAN[] = {{"minutes", OPTION_INT, "N", "15", "How far back to go", 1, 60}, {0}};
static const Option PAUSE[] = {{"keep_slot", OPTION_SWITCH, NULL, NULL,
                                "Keep PostgreSQL's slot, so that resuming needs no copy"},
                               {0}};
static const Option RECOPY[] = {{"table", OPTION_TEXT, "NAME", NULL, "Only that one"}, {0}};
static const Option VERIFY[] = {
    {"repair", OPTION_SWITCH, NULL, NULL, "Mend the rows that differ, and compare again"}, {0}};
static const Option ROLLBACK[] = {
    {"version", OPTION_INT, "N", NULL, "The earlier version", 1, INT32_MAX, .is_required = true},
    {0}};
static const Option DELETE[] = {
    {"force", OPTION_SWITCH, NULL, NULL, "Go on even if the source cannot be reached"}, {0}};

#define ONE "/v1/pipelines/{id}"

const Route routes_of_pipelines[] = {
    {"GET", "/v1/pipelines", ACCESS_READ, list_pipelines, "listPipelines",
     "A page of pipelines, in order of id", "{items:[PipelineSummary] next:text? total:int}",
     FILTER},
    {"GET", ONE, ACCESS_READ, get_pipeline, "getPipeline",
     "Its status, as tailrace status --json has it", "Pipeline"},
    {"DELETE", ONE, ACCESS_WRITE, delete_pipeline, "deletePipeline",
     "Stops it, and drops any slot or feeds. What it wrote stays", "Done", DELETE, .is_slow = true},
    {"GET", ONE "/graph", ACCESS_READ, get_graph, "getGraph",
     "Its nodes, and the rows that have passed each wire", "Graph"},
    {"GET", ONE "/samples", ACCESS_READ, list_samples, "listSamples",
     "Its lag and throughput, every five seconds in which it has reported",
     "{items:[{at_ms:int lag_seconds:number rows_per_second:number}] now_ms:int}", SPAN},
    {"GET", ONE "/versions", ACCESS_READ, list_versions, "listVersions",
     "Its versions, from the first on, without credentials", "{items:[Version]}"},
    {"GET", ONE "/costs", ACCESS_READ, get_costs, "getCosts", "What each action would cost now",
     "Costs"},
    {"GET", ONE "/dead-letters", ACCESS_READ, list_letters, "listDeadLetters",
     "The rows that were set aside", "{items:[DeadLetter] next:text?}", LETTERS},
    {"POST", ONE "/dead-letters/replay", ACCESS_WRITE, replay_letters, "replayDeadLetters",
     "Delivers the source's present row for each", "{replayed:int refused_again:int}",
     .is_slow = true},
    {"POST", ONE "/pause", ACCESS_WRITE, pause_pipeline, "pausePipeline", "Stops delivering",
     "Pipeline", .body = PAUSE, .is_slow = true},
    {"POST", ONE "/resume", ACCESS_WRITE, resume_pipeline, "resumePipeline", "Undoes a pause",
     "Pipeline"},
    {"POST", ONE "/recopy", ACCESS_WRITE, recopy_pipeline, "recopyPipeline",
     "Has one table copied again, or all", "Done", .body = RECOPY},
    {"POST", ONE "/verify", ACCESS_WRITE, verify_rows, "verifyPipeline",
     "Compares the destination with the source, for as long as that takes", "Verdict",
     .body = VERIFY, .is_slow = true, .is_endless = true},
    {"POST", ONE "/rollback", ACCESS_WRITE, roll_back, "rollBackPipeline",
     "Publishes an earlier version as the next one", "Published", .body = ROLLBACK,
     .is_slow = true},
    {"GET", "/v1/cursors", ACCESS_READ, list_cursors, "listCursors",
     "How far each pipeline has read",
     "{items:[{key:text pipeline:text mode:text epoch:int cursor:text}] next:text?}",
     request_page_options},
    {"GET", "/v1/leases", ACCESS_READ, list_leases, "listLeases", "The live leases",
     "{items:[{key:text owner:text token:int expires_at:time}] next:text?}", request_page_options},
    {0},
};
