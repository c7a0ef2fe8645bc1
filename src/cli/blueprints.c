/* The commands that take the files of blueprints and workspaces. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/bundle.h"
#include "control/control.h"
#include "control/sources.h"
#include "engine/preview.h"

static bool list_files(Invocation *call, FileList *list, Error *err) {
    const char *given = getenv("TAPSTATE_WORKDIR"),
               *folder = given && given[0] ? given : "tap-work";
    if (call->operand_count > 0)
        return files_list(&call->arena, call->operands, call->operand_count, list, err);
    if (folder != given && access(folder, F_OK) != 0)
        return error_set(err, ERR_USAGE, "%s takes %s", call->command->name,
                         call->command->operands);
    return files_list(&call->arena, &folder, 1, list, err);
}

/* With call->store, also against its tables. bundle_free must follow. */
static bool files_read(Invocation *call, Bundle *files, Error *err) {
    FileList list;
    *files = (Bundle){0};
    call->author.store = call->store;
    return list_files(call, &list, err) &&
           bundle_read(&call->author, &list, call->stop, files, err);
}

static bool files_pass(const Bundle *files, const char *outcome, Error *err) {
    cli_log_diagnostics(json_incref(files->diagnostics));
    return files->error_count == 0 ||
           error_set(err, ERR_CONFIG, "%zu problem%s%s", files->error_count,
                     files->error_count == 1 ? "" : "s", outcome);
}

static void print_verdict(const Bundle *files) {
    cli_print_json(
        json_pack("{sb sO}", "valid", files->error_count == 0, "diagnostics", files->diagnostics));
}

static bool run_validate(Invocation *call, Error *err) {
    Bundle files;
    bool done = files_read(call, &files, err);
    if (done && invocation_has(call, "json")) {
        print_verdict(&files);
        call->found_problem = files.error_count > 0;
    } else if (done && (done = files_pass(&files, "", err))) {
        size_t resources = files.workspace.resource_count;
        size_t pipelines = files.workspace.definition_count;
        if (resources > 0)
            printf("The workspace is valid: %zu resource%s, %zu pipeline%s.\n", resources,
                   resources == 1 ? "" : "s", pipelines, pipelines == 1 ? "" : "s");
        if (files.blueprint_count > 0)
            printf("%zu blueprint%s valid.\n", files.blueprint_count,
                   files.blueprint_count == 1 ? " is" : "s are");
    }
    bundle_free(&files);
    return done;
}

/* The store is not created until the files are known to be good. */
static bool read_beside_store(Invocation *call, Bundle *files, const char *outcome, Error *err) {
    *files = (Bundle){0};
    if (!invocation_peek_store(call, err) || !files_read(call, files, err))
        return false;
    if (files->error_count > 0 && invocation_has(call, "json"))
        print_verdict(files);
    return files_pass(files, outcome, err);
}

static bool never_ends(const Plan *plan) {
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        Role role = node->driver->role;
        if (role == ROLE_TRIGGER || role == ROLE_SCHEDULE ||
            (role == ROLE_SOURCE &&
             (!field_is(node->use, "has_no_tail") || json_object_get(node->use, "schedule"))))
            return true;
    }
    return false;
}

/* With is_endless, they are about to be run, and it tells whether one never ends by itself. */
static bool publish(Invocation *call, Pipeline **pipelines, size_t *count, bool *is_endless,
                    Error *err) {
    Bundle files;
    bool done = read_beside_store(call, &files, "; nothing was stored", err);
    for (size_t i = 0; done && is_endless != NULL && i < files.count; i++)
        *is_endless |= never_ends(&files.definitions[i]->plan);
    if (done && is_endless != NULL && files.count == 0)
        done = error_set(err, ERR_CONFIG, "these files have no pipeline to run");
    *count = files.count;

    done = done && invocation_open_store(call, err) &&
           bundle_publish(&files, call->store, &call->arena, is_endless != NULL, call->stop,
                          pipelines, err) &&
           control_keep_sources(call->store, &files.workspace, err);

    bundle_free(&files);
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
        json_array_append_new(list, control_published(&pipelines[i]));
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
    const char *table = field_text(node, "table");
    printf("%s (%s)%s%s%s\n", field_text(node, "id"), field_text(node, "type"),
           table[0] ? ", " : "", table, json_array_size(rows) ? "" : ": no rows");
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
    Bundle files;
    const Definition *chosen;
    json_t *nodes = NULL;
    if (read_beside_store(call, &files, "", err) &&
        (chosen = bundle_choose(&files, invocation_text(call, "name"), err)) != NULL)
        nodes = preview_rows(&chosen->plan, call->store,
                             (size_t)config_int(&(Config){call->options, call->values}, "rows"),
                             call->stop, err);
    bundle_free(&files);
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
    .most_operands = SIZE_MAX,
    .summary = "Check blueprints and workspaces, or folders of them, without a database",
    .details = "Example:\n  tailrace validate pipelines/\n",
    .options = REPORT_OPTIONS,
    .run = run_validate,
};

const Command command_publish = {
    .name = "publish",
    .alias = "apply",
    .operands = "PATH...",
    .most_operands = SIZE_MAX,
    .summary = "Check and store pipelines. A running daemon takes them up. Also: apply",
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
    .most_operands = SIZE_MAX,
    .summary = "Publish pipelines, and run just those in the foreground",
    .details = "Example:\n  tailrace --db plant.db run mirror.json --once\n",
    .options = RUN_OPTIONS,
    .run = run_run,
};

static const Option PREVIEW_OPTIONS[] = {
    {"rows", OPTION_INT, "N", "5", "How many rows to show after each node", 1, 10000},
    {"name", OPTION_TEXT, "ID", NULL, "Which pipeline, if the files have several"},
    JSON_OPTION,
    {0},
};

const Command command_preview = {
    .name = "preview",
    .operands = "PATH...",
    .most_operands = SIZE_MAX,
    .summary = "Show sample rows after each node of a pipeline, and write nothing",
    .details = "Example:\n  tailrace --db plant.db preview mirror.json --rows 3\n",
    .options = PREVIEW_OPTIONS,
    .run = run_preview,
};
