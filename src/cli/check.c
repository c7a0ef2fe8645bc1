#include "engine/check.h"

#include <stdio.h>

#include "cli/command.h"

/* Errors come last, where a long list of warnings cannot hide them. */
static void print_findings(const Findings *findings, const Definition *definition) {
    size_t problem_count = 0;
    for (int wants_problems = 0; wants_problems <= 1; wants_problems++) {
        for (size_t i = 0; i < findings->count; i++) {
            const Finding *finding = &findings->items[i];
            if ((finding->severity == FINDING_PROBLEM) != wants_problems)
                continue;
            problem_count += (size_t)wants_problems;
            printf("%s: %s\n", finding_label(finding), finding->message);
            if (finding->hint[0] != '\0')
                printf("hint: %s\n", finding->hint);
        }
    }
    if (problem_count == 0)
        printf("%s is ready to be replicated.\n",
               plan_node(&definition->plan, ROLE_SOURCE)->address.shown);
    else
        printf("%zu problem%s to mend first.\n", problem_count, problem_count == 1 ? "" : "s");
}

static void print_json(const Findings *findings) {
    json_t *items = json_array();
    for (size_t i = 0; i < findings->count; i++)
        json_array_append_new(items, json_pack("{ss ss ss}", "severity",
                                               finding_label(&findings->items[i]), "message",
                                               findings->items[i].message, "hint",
                                               findings->items[i].hint));
    cli_print_json(json_pack("{sb so}", "ok", !findings_have_problem(findings), "findings", items));
}

static bool check(Invocation *call, const Definition *definition, Error *err) {
    Trial trial;
    Findings findings = {.arena = &call->arena};
    if (!invocation_prepare_trial(call, &definition->plan, &trial, err))
        return false;
    trial_check(&trial, &findings);
    if (invocation_has(call, "json"))
        print_json(&findings);
    else
        print_findings(&findings, definition);
    call->found_problem = findings_have_problem(&findings);
    return true;
}

static bool run(Invocation *call, Error *err) {
    Definition definition;
    const char *destination = call->operand_count > 1 ? call->operands[1] : "-";
    bool checked = invocation_compile_mirror(call, destination, &definition, err) &&
                   check(call, &definition, err);
    definition_free(&definition);
    return checked;
}

static const Option OPTIONS[] = {NAME_OPTION, JSON_OPTION, {0}};

const Command command_check = {
    .name = "check",
    .operands = "SOURCE [DEST]",
    .fewest_operands = 1,
    .most_operands = 2,
    .summary = "Report all that stands in the way of replicate, each with its fix. Creates nothing",
    .details = "It takes the options of replicate, and exits 1 if it finds an error.\n\nExample:\n"
               "  tailrace check postgres://app@db/shop clickhouse://default@warehouse/shop\n",
    .options = OPTIONS,
    .takes_pipeline_options = true,
    .run = run,
};
