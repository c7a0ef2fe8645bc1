#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/control.h"

static bool run_history(Invocation *call, Error *err) {
    Pipeline pipeline;
    json_t *list = invocation_find_pipeline(call, &pipeline, err)
                       ? control_history(call->store, &call->arena, &pipeline, err)
                       : NULL,
           *edition;
    if (list == NULL)
        return false;
    if (invocation_has(call, "json")) {
        cli_print_json(list);
        return true;
    }
    Grid grid = {&call->arena, 4};
    size_t i;
    GRID_ROW(&grid, "VERSION", "PUBLISHED", "BY", "");
    json_array_foreach(list, i, edition)
        GRID_ROW(&grid, text_count(field_count(edition, "version")).text,
                 field_text(edition, "published_at"), field_text(edition, "author"),
                 field_is(edition, "current") ? "current" : "");
    grid_print(&grid);
    json_decref(list);
    return true;
}

static bool run_rollback(Invocation *call, Error *err) {
    Pipeline pipeline;
    int64_t version;
    if (!text_to_int(slice_of(call->operands[1]), &version))
        return error_set(err, ERR_USAGE, "a version is a number");
    if (!invocation_find_pipeline(call, &pipeline, err) ||
        !invocation_confirm(call,
                            arena_printf(&call->arena, "Roll it back? %s",
                                         control_costs(&call->arena, &pipeline).rollback),
                            err) ||
        !control_rollback(call->store, &call->arena, call->operands[0], version, call->stop,
                          &pipeline, err))
        return false;
    if (invocation_has(call, "json"))
        cli_print_json(control_published(&pipeline));
    else
        printf("%s\n", cli_describe_publish(&call->arena, &pipeline));
    return true;
}

static const Option OPTIONS[] = {JSON_OPTION, {0}};
static const Option ROLLBACK_OPTIONS[] = {JSON_OPTION, YES_OPTION, {0}};

const Command command_history = {
    .name = "history",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "List a pipeline's versions; with --json, also their definitions",
    .details = "Example:\n  tailrace history sensor-mirror\n",
    .options = OPTIONS,
    .run = run_history,
};

const Command command_rollback = {
    .name = "rollback",
    .operands = "ID VERSION",
    .fewest_operands = 2,
    .most_operands = 2,
    .summary = "Publish an earlier version again, as the next one",
    .details = "Example:\n  tailrace rollback sensor-mirror 3\n",
    .options = ROLLBACK_OPTIONS,
    .run = run_rollback,
};
