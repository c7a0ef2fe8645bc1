#include <stdio.h>

#include "base/log.h"
#include "cli/command.h"
#include "control/import.h"
#include "source/csv/csv.h"

enum { MOST_LISTED = 100 };

static void note_skipped(void *context, const char *place, const char *reason) {
    json_t *listed = context;
    if (json_array_size(listed) == MOST_LISTED)
        return;
    Arena arena = {0};
    char *where = arena_strdup(&arena, place), *why = arena_strdup(&arena, reason);
    text_make_printable(where);
    text_make_printable(why);
    log_warning("skipping %s", why);
    json_array_append_new(listed, json_pack("{ss ss}", "place", where, "reason", why));
    arena_free(&arena);
}

static bool read_settings(Invocation *call, json_t *values, Error *err) {
    const Driver *driver = &reader_csv.base;
    for (const Option *option = driver->options; option->name != NULL; option++)
        if (invocation_has(call, option->name))
            json_object_set(values, option->name, json_object_get(call->values, option->name));
    json_object_set_new(values, "path", json_string_nocheck(call->operands[0]));
    Findings problems = {.arena = &call->arena};
    driver->check(&(Config){driver->options, values}, "", &problems);
    return problems.count == 0 || error_set(err, ERR_USAGE, "%s", problems.items[0].message);
}

static void report(Invocation *call, const ImportResult *result, json_t *skipped) {
    const char *table = call->operands[1];
    if (!invocation_has(call, "json")) {
        printf("Imported %s row%s into %s%s", text_count(result->row_count).text,
               result->row_count == 1 ? "" : "s", result->made_table ? "the new table " : "",
               table);
        if (result->skipped_count > 0)
            printf(", and skipped %s", text_count(result->skipped_count).text);
        printf(".\n");
        return;
    }
    json_t *columns = json_array();
    for (size_t i = 0; i < result->table->column_count; i++)
        json_array_append_new(columns, json_string(result->table->columns[i].name));
    cli_print_json(json_pack("{ss sb so sI sI sO}", "table", table, "created", result->made_table,
                             "columns", columns, "rows", (json_int_t)result->row_count, "skipped",
                             (json_int_t)result->skipped_count, "skipped_rows", skipped));
}

static bool run(Invocation *call, Error *err) {
    json_t *settings = json_object(), *skipped = json_array();
    bool skips =
        text_equal(config_text(&(Config){call->options, call->values}, "error_policy"), "skip");
    ImportRequest request = {call->operands[1],
                             {reader_csv.base.options, settings},
                             json_object_get(call->values, "key"),
                             skips ? note_skipped : NULL,
                             skipped,
                             call->stop};
    ImportResult result = {0};
    bool imported = (text_is_utf8(slice_of(request.table)) ||
                     error_set(err, ERR_USAGE, "the table's name is not UTF-8")) &&
                    read_settings(call, settings, err) && invocation_open_store(call, err) &&
                    control_import(call->store, &call->arena, &request, &result, err);
    for (size_t i = 0; i < result.warnings.count; i++)
        finding_log(&result.warnings.items[i]);
    if (imported)
        report(call, &result, skipped);
    json_decref(settings);
    json_decref(skipped);
    return imported;
}

static const Option OPTIONS[] = {
    {"key", OPTION_LIST, "COLUMNS", NULL,
     "The columns to upsert on (default: the table's primary key, else rows are appended)"},
    {"error_policy", OPTION_CHOICE, "fail|skip", "fail", "What a bad row does"},
    CSV_FORMAT_OPTIONS,
    JSON_OPTION,
    {0},
};

const Command command_import = {
    .name = "import",
    .operands = "FILE TABLE",
    .fewest_operands = 2,
    .most_operands = 2,
    .summary = "Load CSV files into a table of the store's database, all or nothing",
    .details = "Examples:\n"
               "  tailrace --db plant.db import readings.csv readings\n"
               "  tailrace --db plant.db import 'exports/*.csv.gz' orders --key id\n"
               "  tailrace import sales.csv sales --date-order dmy --types zip=string\n",
    .options = OPTIONS,
    .run = run,
};
