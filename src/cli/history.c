#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/control.h"
#include "lang/blueprint.h"

static bool run_history(Invocation *call, Error *err) {
    Pipeline pipeline;
    Edition *editions;
    size_t count;
    if (!invocation_find_pipeline(call, &pipeline, err) ||
        !registry_history(call->store, &call->arena, pipeline.name, &editions, &count, err))
        return false;
    bool as_json = invocation_has(call, "json");
    json_t *list = as_json ? json_array() : NULL;
    Grid grid = {&call->arena, 3};
    GRID_ROW(&grid, "VERSION", "PUBLISHED", "");
    for (const Edition *edition = editions; edition < editions + count; edition++) {
        bool is_current = edition->version == pipeline.version;
        ShortText time = cli_format_time(edition->published_at_ms);
        json_t *definition = as_json ? json_loads(edition->definition, 0, NULL) : NULL;
        blueprint_restore_form(definition);
        if (as_json)
            json_array_append_new(list, json_pack("{si ss sb so?}", "version", edition->version,
                                                  "published_at", time.text, "current", is_current,
                                                  "definition", definition));
        else
            GRID_ROW(&grid, arena_printf(&call->arena, "%d", edition->version), time.text,
                     is_current ? "current" : "");
    }
    if (as_json)
        cli_print_json(list);
    else
        grid_print(&grid);
    return true;
}

static bool run_rollback(Invocation *call, Error *err) {
    Pipeline pipeline;
    int64_t version;
    if (!text_to_int(slice_of(call->operands[1]), &version))
        return error_set(err, ERR_USAGE, "a version is a number");
    if (!invocation_find_pipeline(call, &pipeline, err) ||
        !invocation_confirm(call, "Roll it back? What that version does otherwise is copied again.",
                            err) ||
        !control_rollback(call->store, &call->arena, call->operands[0], version, call->stop,
                          &pipeline, err))
        return false;
    if (invocation_has(call, "json"))
        cli_print_json(cli_publish_json(&pipeline));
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
