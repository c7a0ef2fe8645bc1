#include "base/log.h"
#include "cli/command.h"
#include "control/control.h"

static bool ask(Invocation *call, const Pipeline *pipeline, const char *verb, const char *cost,
                Error *err) {
    return invocation_confirm(
        call, arena_printf(&call->arena, "%s pipeline %s? %s", verb, pipeline->name, cost), err);
}

static bool run_pause(Invocation *call, Error *err) {
    Pipeline pipeline;
    if (!invocation_find_pipeline(call, &pipeline, err))
        return false;
    Costs costs = control_costs(&call->arena, &pipeline);
    bool is_slotted = costs.has_slot, keeps = !is_slotted || invocation_has(call, "keep_slot");
    if ((!keeps &&
         !ask(call, &pipeline, "Pause",
              arena_printf(&call->arena, "%s --keep-slot avoids that.", costs.pause), err)) ||
        !control_pause(call->store, pipeline.name, keeps, call->stop, err))
        return false;
    bool is_gone = is_slotted && !pipeline.enabled && !pipeline.keeps_slot;
    log_info("paused pipeline %s, and %s its %s", pipeline.name,
             keeps && !is_gone ? "kept" : "dropped",
             is_slotted                        ? "slot"
             : pipeline.kind == KIND_BLUEPRINT ? "feeds"
             : pipeline.kind == KIND_WORKSPACE
                 ? "place"
                 : "position, which is good until the source purges its binlog");
    return true;
}

static const char *when(const Pipeline *pipeline) {
    return control_is_owned(pipeline) ? "now" : "as soon as a daemon or its own command runs it";
}

static bool run_resume(Invocation *call, Error *err) {
    Pipeline pipeline;
    if (!invocation_find_pipeline(call, &pipeline, err) ||
        !registry_enable(call->store, pipeline.name, true, true, err))
        return false;
    log_info("pipeline %s %s %s", pipeline.name,
             pipeline.keeps_slot ? "goes on" : "copies its tables again", when(&pipeline));
    return true;
}

static bool run_recopy(Invocation *call, Error *err) {
    Pipeline pipeline;
    const char *table = call->operand_count > 1 ? call->operands[1] : NULL;
    if (!invocation_find_pipeline(call, &pipeline, err) ||
        (table == NULL && !ask(call, &pipeline, "Copy every table of",
                               control_costs(&call->arena, &pipeline).recopy, err)) ||
        !control_recopy(call->store, pipeline.name, table, err))
        return false;
    log_info("pipeline %s copies %s again %s", pipeline.name, table ? table : "every table",
             when(&pipeline));
    return true;
}

static bool run_delete(Invocation *call, Error *err) {
    Pipeline pipeline;
    if (!invocation_find_pipeline(call, &pipeline, err) ||
        !ask(call, &pipeline, "Delete", control_costs(&call->arena, &pipeline).delete, err) ||
        !control_delete(call->store, pipeline.name, invocation_has(call, "force"), call->stop, err))
        return false;
    log_info("deleted pipeline %s", pipeline.name);
    return true;
}

static const Option PAUSE_OPTIONS[] = {
    {"keep_slot", OPTION_SWITCH, NULL, NULL,
     "Keep PostgreSQL's slot, so that resuming needs no copy. The source keeps its log meanwhile",
     0, 0},
    YES_OPTION,
    {0},
};

const Command command_pause = {
    .name = "pause",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Stop delivering, and drop any slot so that the source keeps no log for it",
    .details = "A pipeline from MySQL has no slot, and always keeps its position.\n\n"
               "Examples:\n  tailrace pause shop\n  tailrace pause shop --keep-slot\n",
    .options = PAUSE_OPTIONS,
    .run = run_pause,
};

static const Option PLAIN_OPTIONS[] = {YES_OPTION, {0}};

const Command command_resume = {
    .name = "resume",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Undo a pause. If a slot was dropped or the log is gone, tables are copied again",
    .details = "Example:\n  tailrace resume shop\n",
    .options = PLAIN_OPTIONS,
    .run = run_resume,
};

const Command command_recopy = {
    .name = "recopy",
    .operands = "ID [TABLE]",
    .fewest_operands = 1,
    .most_operands = 2,
    .summary = "Copy one table again, or all. The old rows stay readable until that is done",
    .details = "Example:\n  tailrace recopy shop billing.invoices\n",
    .options = PLAIN_OPTIONS,
    .run = run_recopy,
};

static const Option DELETE_OPTIONS[] = {
    YES_OPTION,
    {"force", OPTION_SWITCH, NULL, NULL, "Go on even if the source cannot be reached", 0, 0},
    {0},
};

const Command command_delete = {
    .name = "delete",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Stop a pipeline and drop any slot, publication or feeds. What it wrote stays",
    .details = "Example:\n  tailrace delete shop --yes\n",
    .options = DELETE_OPTIONS,
    .run = run_delete,
};
