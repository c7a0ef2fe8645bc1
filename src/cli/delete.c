#include "base/log.h"
#include "cli/command.h"
#include "control/control.h"

static bool run(Invocation *call, Error *err) {
    Pipeline pipeline;
    if (!invocation_open_store(call, err) ||
        !registry_get(call->store, &call->arena, call->operands[0], &pipeline, err) ||
        !invocation_confirm(call,
                            arena_printf(&call->arena,
                                         "Delete pipeline %s, with its slot and publication? The "
                                         "destination's tables stay.",
                                         pipeline.name),
                            err) ||
        !control_delete(call->store, pipeline.name, invocation_has(call, "force"), call->stop, err))
        return false;
    log_info("deleted pipeline %s", pipeline.name);
    return true;
}

static const Option OPTIONS[] = {
    {"yes", OPTION_SWITCH, NULL, NULL, "Do not ask", 0, 0},
    {"force", OPTION_SWITCH, NULL, NULL, "Go on even if the source cannot be reached", 0, 0},
    {0},
};

const Command command_delete = {
    .name = "delete",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Stop a pipeline and drop its slot and publication. The destination's tables stay",
    .details = "Example:\n  tailrace delete shop --yes\n",
    .options = OPTIONS,
    .run = run,
};
