#include <stdio.h>

#include "cli/command.h"
#include "cli/progress.h"
#include "control/control.h"
#include "lang/equivalent.h"

static bool run_pipeline(Invocation *call, const Definition *definition, Error *err) {
    Progress progress = {0};
    RunOptions options = {invocation_has(call, "once"), call->stop, progress_show, &progress};
    bool succeeded = control_run(call->store, definition, &options, err);
    progress_end(&progress);
    return succeeded;
}

static bool rehearse(Invocation *call, const Definition *definition, Error *err) {
    Trial trial;
    Buffer script = {0};
    bool rehearsed = invocation_prepare_trial(call, &definition->plan, &trial, err) &&
                     trial_rehearse(&trial, &script, err);
    if (rehearsed)
        fputs(buffer_text(&script), stdout);
    buffer_free(&script);
    return rehearsed;
}

static const char *spelt(const Invocation *call, size_t end, const Definition *definition) {
    return author_is_id(call->operands[end]) ? definition->plan.nodes[end].address.shown
                                             : call->operands[end];
}

static void print_workspace(Invocation *call, const Definition *definition) {
    Buffer text = {0};
    equivalent_print(&call->arena, &definition->plan, spelt(call, 0, definition),
                     spelt(call, 1, definition), &text);
    fputs(buffer_finish(&text, &call->arena), stdout);
}

static bool run(Invocation *call, Error *err) {
    if (invocation_has(call, "print") && invocation_has(call, "dry_run"))
        return error_set(err, ERR_USAGE, "--print and --dry-run do not go together");
    Definition definition;
    bool succeeded = invocation_compile_mirror(call, call->operands[1], &definition, err);
    if (succeeded && invocation_has(call, "print"))
        print_workspace(call, &definition);
    else if (succeeded && invocation_has(call, "dry_run"))
        succeeded = rehearse(call, &definition, err);
    else if (succeeded)
        succeeded = invocation_open_store(call, err) && run_pipeline(call, &definition, err);
    definition_free(&definition);
    return succeeded;
}

static const Option OPTIONS[] = {
    NAME_OPTION,
    {"dry_run", OPTION_SWITCH, NULL, NULL, "Print the SQL for both ends, and change nothing", 0, 0},
    {"print", OPTION_SWITCH, NULL, NULL,
     "Print a YAML workspace that does the same job, with variables for passwords, and change "
     "nothing"},
    {"once", OPTION_SWITCH, NULL, NULL, "Deliver what has been committed so far, and exit", 0, 0},
    {0},
};

const Command command_replicate = {
    .name = "replicate",
    .operands = "SOURCE DEST",
    .fewest_operands = 2,
    .most_operands = 2,
    .summary = "Copy tables, then follow their changes. The same command resumes",
    .details =
        "Examples:\n"
        "  tailrace replicate postgres://app@db/shop clickhouse://default@warehouse/shop\n"
        "  tailrace replicate mysql://app@db/shop sqlite:shop.db --once\n"
        "  tailrace replicate postgres://app@db/shop - --tables orders,'billing.*'\n"
        "  tailrace replicate postgres://app@db/shop sqlite:shop.db --drop-column users.phone \\\n"
        "      --set 'users.email=sha256(email)'\n"
        "  tailrace replicate 'postgres://app:${PASSWORD}@db/shop' postgres://copy/shop\n",
    .options = OPTIONS,
    .takes_pipeline_options = true,
    .run = run,
};
