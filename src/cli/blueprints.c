/* The commands that take blueprints' files. */
#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/control.h"
#include "engine/preview.h"
#include "lang/blueprint.h"

typedef struct {
    Blueprint *items;
    size_t count;
    json_t *diagnostics;
    size_t error_count;
} Files;

static void check_name_is_free(const Files *files, Blueprint *blueprint) {
    const char *name = blueprint->definition.plan.name;
    for (const Blueprint *other = files->items; name[0] != '\0' && other < blueprint; other++)
        if (text_equal(other->definition.plan.name, name))
            findings_at(&blueprint->findings, "dsl.duplicate-id", "/name",
                        "%s has the name \"%s\" too", other->document.file, name);
}

/* With a store, also against its tables. files_free must follow. */
static bool files_read(Invocation *call, const Store *store, Files *files, Error *err) {
    const char **paths;
    size_t count;
    *files = (Files){.diagnostics = json_array()};
    if (!blueprint_list_files(&call->arena, call->operands, call->operand_count, &paths, &count,
                              err))
        return false;
    files->items = ARENA_NEW(&call->arena, Blueprint, count);
    Links links = {call->stop};
    while (files->count < count && event_check_stop(call->stop, err)) {
        Blueprint *blueprint = &files->items[files->count];
        blueprint_read(paths[files->count++], store ? &store->address : NULL, blueprint);
        check_name_is_free(files, blueprint);
        preview_check(&blueprint->definition.plan, store, &links, &blueprint->findings);
        json_t *found = document_diagnose(&blueprint->document, &blueprint->findings);
        json_array_extend(files->diagnostics, found);
        json_decref(found);
    }
    links_close(&links);
    size_t i;
    json_t *item;
    json_array_foreach(files->diagnostics, i, item)
        files->error_count += text_equal(field_text(item, "severity"), "error");
    return event_check_stop(call->stop, err);
}

static void files_free(Files *files) {
    for (size_t i = 0; i < files->count; i++)
        blueprint_free(&files->items[i]);
    json_decref(files->diagnostics);
}

static bool files_pass(const Files *files, const char *outcome, Error *err) {
    size_t i;
    json_t *item;
    json_array_foreach(files->diagnostics, i, item) {
        log_info("%s:%d:%d: %s: %s [%s]", field_text(item, "file"), (int)field_int(item, "line"),
                 (int)field_int(item, "column"), field_text(item, "severity"),
                 field_text(item, "message"), field_text(item, "code"));
        if (field_text(item, "hint")[0] != '\0')
            log_info("  hint: %s", field_text(item, "hint"));
    }
    return files->error_count == 0 ||
           error_set(err, ERR_CONFIG, "%zu problem%s%s", files->error_count,
                     files->error_count == 1 ? "" : "s", outcome);
}

static bool run_validate(Invocation *call, Error *err) {
    Files files;
    bool done = files_read(call, NULL, &files, err);
    if (done && invocation_has(call, "json")) {
        cli_print_json(json_pack("{sb sO}", "valid", files.error_count == 0, "diagnostics",
                                 files.diagnostics));
        call->found_problem = files.error_count > 0;
    } else if (done && (done = files_pass(&files, "", err))) {
        printf("%zu blueprint%s valid.\n", files.count, files.count == 1 ? " is" : "s are");
    }
    files_free(&files);
    return done;
}

/* The store is not created until the files are known to be good. */
static bool read_beside_store(Invocation *call, Files *files, const char *outcome, Error *err) {
    *files = (Files){0};
    call->store = store_peek(invocation_text(call, "db"), err);
    return call->store != NULL && files_read(call, call->store, files, err) &&
           files_pass(files, outcome, err);
}

/* With is_endless, they are about to be run, and it tells whether one has a trigger or a schedule.
 */
static bool publish(Invocation *call, Pipeline **pipelines, size_t *count, bool *is_endless,
                    Error *err) {
    Files files;
    bool done = read_beside_store(call, &files, "; nothing was stored", err);
    const Definition **definitions = ARENA_NEW(&call->arena, const Definition *, files.count);
    for (size_t i = 0; i < files.count; i++) {
        const Plan *plan = &(definitions[i] = &files.items[i].definition)->plan;
        if (is_endless != NULL)
            *is_endless |=
                plan_node(plan, ROLE_TRIGGER) != NULL || plan_node(plan, ROLE_SCHEDULE) != NULL;
    }
    *count = files.count;
    *pipelines = ARENA_NEW(&call->arena, Pipeline, files.count);
    store_close(call->store);
    call->store = NULL;
    done = done && invocation_open_store(call, err) &&
           control_publish_all(call->store, &call->arena, definitions, *pipelines, *count,
                               is_endless != NULL, call->stop, err);
    for (size_t i = 0; done && i < files.count; i++)
        (*pipelines)[i].name = arena_strdup(&call->arena, (*pipelines)[i].name);
    files_free(&files);
    return done;
}

static bool run_publish(Invocation *call, Error *err) {
    Pipeline *pipelines;
    size_t count;
    if (!publish(call, &pipelines, &count, NULL, err))
        return false;
    if (!invocation_has(call, "json")) {
        for (size_t i = 0; i < count; i++)
            printf("%s\n", cli_describe_publish(&call->arena, &pipelines[i]));
        return true;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, cli_publish_json(&pipelines[i]));
    cli_print_json(list);
    return true;
}

static bool run_run(Invocation *call, Error *err) {
    Pipeline *pipelines;
    size_t count;
    bool is_endless = false;
    if (!publish(call, &pipelines, &count, &is_endless, err))
        return false;
    const char **names = ARENA_NEW(&call->arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        names[i] = pipelines[i].name;
        log_info("%s", cli_describe_publish(&call->arena, &pipelines[i]));
    }
    ServeOptions options = {
        names,
        count,
        invocation_has(call, "once") || !is_endless,
        (int)config_duration_ms(&(Config){call->options, call->values}, "lease_ttl"),
        count < SERVE_WORKERS ? count : SERVE_WORKERS,
        call->stop};
    if (!options.once)
        log_use_timestamps();
    return control_serve(call->store, &options, err);
}

static void print_sample(Arena *arena, const json_t *node) {
    const json_t *columns = json_object_get(node, "columns"), *rows = json_object_get(node, "rows");
    Grid grid = {arena, json_array_size(columns)};
    const char **cells = ARENA_NEW(arena, const char *, grid.column_count);
    printf("%s (%s)%s\n", field_text(node, "id"), field_text(node, "type"),
           json_array_size(rows) ? "" : ": no rows");
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t i = 0; i < grid.column_count; i++) {
            const char *name = json_string_value(json_array_get(columns, i));
            const char *value =
                row ? json_string_value(json_object_get(json_array_get(rows, row - 1), name))
                    : name;
            cells[i] = value
                           ? arena_printf(arena, "%.60s%s", value, strlen(value) > 60 ? "..." : "")
                           : "NULL";
        }
        grid_add_row(&grid, cells);
    }
    grid_print(&grid);
}

static bool run_preview(Invocation *call, Error *err) {
    Files files;
    json_t *nodes = NULL;
    if (read_beside_store(call, &files, "", err) &&
        (files.count == 1 || error_set(err, ERR_USAGE, "preview takes one blueprint")))
        nodes = preview_rows(&files.items[0].definition.plan, call->store,
                             (size_t)config_int(&(Config){call->options, call->values}, "rows"),
                             call->stop, err);
    files_free(&files);
    if (nodes == NULL)
        return false;
    if (invocation_has(call, "json")) {
        cli_print_json(nodes);
        return true;
    }
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        printf("%s", i ? "\n" : "");
        print_sample(&call->arena, json_array_get(nodes, i));
    }
    json_decref(nodes);
    return true;
}

static const Option REPORT_OPTIONS[] = {JSON_OPTION, {0}};

const Command command_validate = {
    .name = "validate",
    .operands = "PATH...",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Check blueprints, or folders of them, without a database",
    .details = "Example:\n  tailrace validate pipelines/\n",
    .options = REPORT_OPTIONS,
    .run = run_validate,
};

const Command command_publish = {
    .name = "publish",
    .alias = "apply",
    .operands = "PATH...",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Check and store blueprints. A running daemon takes them up. Also: apply",
    .details = "Example:\n  tailrace --db plant.db publish mirror.json\n",
    .options = REPORT_OPTIONS,
    .run = run_publish,
};

static const Option RUN_OPTIONS[] = {
    {"once", OPTION_SWITCH, NULL, NULL, "Deliver what has been committed so far, and exit"},
    LEASE_TTL_OPTION,
    {0},
};

const Command command_run = {
    .name = "run",
    .operands = "PATH...",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Publish blueprints, and run just those in the foreground",
    .details = "Example:\n  tailrace --db plant.db run mirror.json --once\n",
    .options = RUN_OPTIONS,
    .run = run_run,
};

static const Option PREVIEW_OPTIONS[] = {
    {"rows", OPTION_INT, "N", "5", "How many rows to show after each node", 1, 10000},
    JSON_OPTION,
    {0},
};

const Command command_preview = {
    .name = "preview",
    .operands = "PATH",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Show sample rows after each node of a blueprint, and write nothing",
    .details = "Example:\n  tailrace --db plant.db preview mirror.json --rows 3\n",
    .options = PREVIEW_OPTIONS,
    .run = run_preview,
};
