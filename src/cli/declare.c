/* formula, bucket and incidents. */
#include "base/json.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/control.h"

static bool list(Invocation *call, FormulaSort sort, const char *table, Error *err) {
    static const char *const OF_FORMULAS[] = {"table", "name", "formula", NULL},
                             *const OF_BUCKETS[] = {"table", "name", "type", "definition", NULL};
    json_t *items = invocation_open_store(call, err)
                        ? control_declared(call->store, &call->arena, sort, table, NULL, err)
                        : NULL;
    return cli_print_list(call, items, sort == FORMULAS_CALC ? OF_FORMULAS : OF_BUCKETS);
}

static bool remove_one(Invocation *call, FormulaSort sort, const char *table, const char *name,
                       Error *err) {
    if (!invocation_open_store(call, err) ||
        !control_undeclare(call->store, &call->arena, sort, &table, name, err))
        return false;
    log_info("removed the %s %s of %s", call->command->name, name, table);
    return true;
}

static bool run_formula(Invocation *call, Error *err) {
    const char *const *words = call->operands;
    if (invocation_verb_is(call, "list", 0, 1))
        return list(call, FORMULAS_CALC, call->operand_count > 1 ? words[1] : NULL, err);
    if (invocation_verb_is(call, "remove", 2, 2))
        return remove_one(call, FORMULAS_CALC, words[1], words[2], err);
    if (!invocation_verb_is(call, "add", 3, 3))
        return invocation_refuse_form(call, err);
    if (!invocation_open_store(call, err) ||
        !control_declare(call->store, &call->arena, FORMULAS_CALC, words[1],
                         &(Formula){words[2], words[3], ""}, err))
        return false;
    log_info("the formula %s of %s applies from the next run", words[2], words[1]);
    return true;
}

static bool add_bucket(Invocation *call, Error *err) {
    NewBucket bucket = {{call->operands[1], invocation_text(call, "definition"),
                         config_text(&(Config){call->options, call->values}, "type")},
                        invocation_text(call, "table"),
                        invocation_text(call, "entity"),
                        invocation_text(call, "ts"),
                        &call->author};
    Pipeline pipeline;
    if (bucket.table == NULL || bucket.row.text == NULL)
        return error_set(err, ERR_USAGE, "bucket add needs --table and --definition");
    if (!invocation_open_store(call, err))
        return false;
    call->author.store = call->store;
    if (!control_add_bucket(call->store, &call->arena, &bucket, call->stop, &pipeline, err))
        return false;
    log_info("the bucket %s of %s applies from the next run", bucket.row.name, bucket.table);
    if (pipeline.name != NULL && pipeline.is_changed)
        log_info("%s; tailrace serve runs it", cli_describe_publish(&call->arena, &pipeline));
    return true;
}

static bool run_bucket(Invocation *call, Error *err) {
    const char *table = invocation_text(call, "table");
    return invocation_verb_is(call, "list", 0, 0) ? list(call, FORMULAS_BUCKETS, table, err)
           : invocation_verb_is(call, "remove", 1, 1)
               ? remove_one(call, FORMULAS_BUCKETS, table, call->operands[1], err)
           : invocation_verb_is(call, "add", 1, 1) ? add_bucket(call, err)
                                                   : invocation_refuse_form(call, err);
}

static const char *shown(Arena *arena, const json_t *incident, const char *name) {
    const json_t *value = json_object_get(incident, name);
    return json_is_real(value) ? arena_printf(arena, "%.15g", json_real_value(value))
                               : field_text(incident, name);
}

static bool run_incidents(Invocation *call, Error *err) {
    static const char *const members[] = {"ts",    "bucket", "entity", "channel",
                                          "event", "value",  "lo",     "hi"};
    IncidentFilter filter = {invocation_text(call, "bucket"), invocation_text(call, "entity"),
                             invocation_has(call, "open"),
                             config_int(&(Config){call->options, call->values}, "limit")};
    json_t *incidents = invocation_open_store(call, err)
                            ? control_incidents(call->store, &call->arena, &filter, err)
                            : NULL,
           *incident;
    if (incidents == NULL)
        return false;
    if (invocation_has(call, "json")) {
        cli_print_json(incidents);
        return true;
    }
    Grid grid = {&call->arena, COUNT_OF(members)};
    GRID_ROW(&grid, "TIME", "BUCKET", "ENTITY", "CHANNEL", "EVENT", "VALUE", "LO", "HI");
    size_t row;
    json_array_foreach(incidents, row, incident) {
        const char *cells[COUNT_OF(members)];
        for (size_t i = 0; i < COUNT_OF(members); i++)
            cells[i] = shown(&call->arena, incident, members[i]);
        grid_add_row(&grid, cells);
    }
    grid_print(&grid);
    json_decref(incidents);
    return true;
}

static const Option FORMULA_OPTIONS[] = {JSON_OPTION, {0}};

const Command command_formula = {
    .name = "formula",
    .operands = "add TABLE NAME EXPR | list [TABLE] | remove TABLE NAME",
    .fewest_operands = 1,
    .most_operands = 4,
    .summary = "Declare the columns that CalcColumns calculates",
    .details = "Example:\n  tailrace formula add sensor_calc p00_dev 'p00 - 20.0'\n",
    .options = FORMULA_OPTIONS,
    .takes_negative_operands = true,
    .run = run_formula,
};

static const Option BUCKET_OPTIONS[] = {
    {"table", OPTION_TEXT, "TABLE", NULL, "The table whose rows it checks"},
    {"definition", OPTION_TEXT, "JSON", NULL, "Its ranges, counts and target"},
    {"type", OPTION_CHOICE, "fixed|profile", "fixed", "A profile is stored, and inert"},
    {"entity", OPTION_TEXT, "COLUMN", NULL,
     "For the blueprint that it publishes: the entity's column"},
    {"ts", OPTION_TEXT, "COLUMN", NULL, "The same, for a sample's time"},
    JSON_OPTION,
    {0},
};

const Command command_bucket = {
    .name = "bucket",
    .operands = "add NAME | list | remove NAME",
    .fewest_operands = 1,
    .most_operands = 2,
    .summary = "Declare the ranges outside which values raise incidents",
    .details =
        "add also publishes a blueprint, if none checks that table.\n\nExample:\n"
        "  tailrace bucket add battery --table vehicle_events \\\n"
        "    --definition '{\"cols\": {\"pc2\": {\"lo\": -40, \"hi\": 65}}, \"open_after\": 3}'\n",
    .options = BUCKET_OPTIONS,
    .run = run_bucket,
};

static const Option INCIDENT_OPTIONS[] = {
    {"open", OPTION_SWITCH, NULL, NULL, "Only those that have not closed"},
    {"bucket", OPTION_TEXT, "NAME", NULL, "Only that bucket's"},
    {"entity", OPTION_TEXT, "ENTITY", NULL, "Only that entity's"},
    {"limit", OPTION_INT, "N", "1000", "How many of the latest, from each table", 1, 1000000},
    JSON_OPTION,
    {0},
};

const Command command_incidents = {
    .name = "incidents",
    .operands = "",
    .summary = "List the incidents that buckets have opened and closed",
    .details = "Example:\n  tailrace incidents --open\n",
    .options = INCIDENT_OPTIONS,
    .run = run_incidents,
};
