#include "base/log.h"
#include "cli/command.h"
#include "control/sources.h"

static bool run(Invocation *call, Error *err) {
    static const char *const MEMBERS[] = {"id", "project", "connector", "address", NULL};
    bool adds = invocation_verb_is(call, "add", 2, 2),
         removes = invocation_verb_is(call, "remove", 1, 1);
    StoredSource saved;
    if (!adds && !removes && !invocation_verb_is(call, "list", 0, 0))
        return invocation_refuse_form(call, err);
    if (!invocation_open_store(call, err))
        return false;
    if (removes)
        return sources_remove(call->store, call->operands[1], err);
    if (adds) {
        Author author = {call->store,
                         .project = config_text(&(Config){call->options, call->values}, "project")};
        if (!control_save_connection(&author, &call->arena, call->operands[1], call->operands[2],
                                     NULL, &saved, err))
            return false;
        log_info("saved %s as %s; the editors of the project %s can use it", saved.address.shown,
                 saved.id, saved.project);
        return true;
    }
    return cli_print_list(call, sources_list(call->store, err), MEMBERS);
}

static const Option OPTIONS[] = {
    {"project", OPTION_TEXT, "ID", STORE_DEFAULT, "Whose pipelines may use it"},
    JSON_OPTION,
    {0},
};

const Command command_connection = {
    .name = "connection",
    .operands = "add ID ADDRESS | list | remove ID",
    .fewest_operands = 1,
    .most_operands = 3,
    .summary = "Save an address with its credential, for definitions and the console to name",
    .details = "One that is saved here may be a file, or on a private network.\n\nExamples:\n"
               "  tailrace connection add shop 'postgres://app:${PASSWORD}@db/shop'\n"
               "  tailrace replicate shop sqlite:shop.db\n",
    .options = OPTIONS,
    .run = run,
};
