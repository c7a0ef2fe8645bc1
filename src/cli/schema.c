#include "lang/schema.h"

#include "cli/command.h"

static bool run(Invocation *call, Error *err) {
    bool is_both = call->operand_count == 0;
    bool of_workspace = is_both || text_equal(call->operands[0], "workspace");
    bool of_blueprint = is_both || text_equal(call->operands[0], "blueprint");
    if (!of_workspace && !of_blueprint)
        return error_set(err, ERR_USAGE, "the languages are workspace and blueprint");
    cli_print_json(schema_make(of_workspace, of_blueprint));
    return true;
}

static const Option OPTIONS[] = {JSON_OPTION, {0}};

const Command command_schema = {
    .name = "schema",
    .operands = "[LANGUAGE]",
    .most_operands = 1,
    .summary = "Print a JSON Schema for editors: of a workspace's file, a blueprint, or either",
    .details = "Examples:\n"
               "  tailrace schema workspace > tapstate.schema.json\n"
               "  tailrace schema blueprint > blueprint.schema.json\n",
    .options = OPTIONS,
    .run = run,
};
