#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/control.h"

static void print_keys(Arena *arena, const json_t *table, const char *member, const char *prefix) {
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(table, member), i, item) {
        cli_print_line(arena_printf(arena, "%s: %s%s %s", cli_table_name(arena, table), prefix,
                                    field_text(item, "kind"),
                                    cli_format_key(arena, json_object_get(item, "key"))));
    }
}

static void print_report(Arena *arena, const json_t *report) {
    static const char *const counts[] = {"source_rows", "destination_rows", "missing", "extra",
                                         "differing",   "unsettled",        "repaired"};
    Grid grid = {arena, 1 + COUNT_OF(counts), NULL, 0};
    GRID_ROW(&grid, "TABLE", "SOURCE", "DESTINATION", "MISSING", "EXTRA", "DIFFERING", "UNSETTLED",
             "REPAIRED");
    size_t i;
    json_t *table;
    json_array_foreach(json_object_get(report, "tables"), i, table) {
        const char *cells[1 + COUNT_OF(counts)] = {cli_table_name(arena, table)};
        for (size_t n = 0; n < COUNT_OF(counts); n++)
            cells[1 + n] = arena_strdup(arena, text_count(field_count(table, counts[n])).text);
        grid_add_row(&grid, cells);
        print_keys(arena, table, "keys_before_repair", "was ");
        print_keys(arena, table, "keys", "");
    }
    grid_print(&grid);
    json_array_foreach(json_object_get(report, "not_carried"), i, table)
        cli_print_line(arena_printf(arena, "%s: can no longer be carried; tailrace status says why",
                                    json_string_value(table)));
    printf("The destination %s its source.\n",
           field_is(report, "equal") ? "equals" : "differs from");
}

static bool run(Invocation *call, Error *err) {
    bool repair = invocation_has(call, "repair");
    json_t *report = invocation_open_store(call, err)
                         ? control_verify(call->store, call->operands[0], repair, call->stop, err)
                         : NULL;
    if (report == NULL)
        return false;
    call->found_problem = !field_is(report, "equal");
    if (invocation_has(call, "json"))
        cli_print_json(json_incref(report));
    else
        print_report(&call->arena, report);
    fflush(stdout);
    if (call->found_problem && repair)
        log_info("hint: See tailrace dead-letters for rows that were refused; tailrace recopy "
                 "redoes a whole table.");
    else if (call->found_problem)
        log_info("hint: %sTo mend these rows, add --repair.",
                 field_is(report, "running")
                     ? ""
                     : "The pipeline is not running, so changes may be waiting. ");
    json_decref(report);
    return true;
}

static const Option OPTIONS[] = {
    {"repair", OPTION_SWITCH, NULL, NULL, "Mend the rows that differ, and compare again", 0, 0},
    JSON_OPTION,
    {0},
};

const Command command_verify = {
    .name = "verify",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Compare the destination with the source, value for value",
    .details = "It exits 1 if they differ, and names up to 100 keys of each table. A row that\n"
               "changes in the source meanwhile is unsettled, and no difference.\n\nExamples:\n"
               "  tailrace verify shop\n  tailrace verify shop --repair\n",
    .options = OPTIONS,
    .run = run,
};
