#include <stdio.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/control.h"

enum { WATCH_MS = 1000 };

static const char *or_dash(const char *text) {
    return text[0] != '\0' ? text : "-";
}

static const char *retained(Arena *arena, const json_t *status) {
    if (!json_is_integer(json_object_get(status, "retained_bytes")) ||
        field_int(status, "slot_limit_bytes") == 0)
        return "-";
    return arena_printf(arena, "%s of %s", text_size(field_count(status, "retained_bytes")).text,
                        text_size(field_count(status, "slot_limit_bytes")).text);
}

static void print_list(Arena *arena, const json_t *statuses) {
    if (json_array_size(statuses) == 0) {
        printf("There are no pipelines yet. Start one with: tailrace replicate SOURCE DEST\n");
        return;
    }
    Grid grid = {arena, 7, NULL, 0};
    GRID_ROW(&grid, "ID", "STATE", "LAG", "RETAINED", "TABLES", "OWNER", "LAST ERROR");
    size_t i;
    json_t *status;
    json_array_foreach(statuses, i, status)
        GRID_ROW(&grid, field_text(status, "id"), field_text(status, "state"),
                 text_duration(field_number(status, "lag_seconds")).text, retained(arena, status),
                 text_count(json_array_size(json_object_get(status, "tables"))).text,
                 or_dash(field_text(status, "owner")), or_dash(field_text(status, "last_error")));
    grid_print(&grid);
}

/* Nothing streams while nothing runs. */
static const char *table_state(const json_t *status, const json_t *table) {
    const char *state = field_text(table, "state");
    bool is_stopped =
        field_text(status, "owner")[0] == '\0' || text_equal(field_text(status, "state"), "paused");
    return is_stopped && text_equal(state, "streaming") ? "copied" : state;
}

static void print_one(Arena *arena, const json_t *status) {
    Grid facts = {arena, 2, NULL, 0}, tables = {arena, 7, NULL, 0};
    GRID_ROW(&facts, "Pipeline",
             arena_printf(arena, "%s, version %d", field_text(status, "id"),
                          (int)field_count(status, "version")));
    GRID_ROW(&facts, "Source", field_text(status, "source"));
    GRID_ROW(&facts, "Destination", field_text(status, "destination"));
    GRID_ROW(&facts, "State", field_text(status, "state"));
    GRID_ROW(&facts, "Lag", text_duration(field_number(status, "lag_seconds")).text);
    if (!text_equal(field_text(status, "kind"), "blueprint"))
        GRID_ROW(&facts, "Retained log", retained(arena, status));
    GRID_ROW(&facts, "Owner", or_dash(field_text(status, "owner")));
    GRID_ROW(&facts, "Last error", or_dash(field_text(status, "last_error")));
    if (field_text(status, "hint")[0] != '\0')
        GRID_ROW(&facts, "Hint", field_text(status, "hint"));
    if (field_int(status, "resets") > 0)
        GRID_ROW(&facts, "Last reset", field_text(status, "last_reset"));
    if (field_int(status, "dead_letters") > 0)
        GRID_ROW(&facts, "Dead letters", text_count(field_count(status, "dead_letters")).text);
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(status, "warnings"), i, item)
        GRID_ROW(&facts, "Warning", json_is_string(item) ? json_string_value(item) : "");
    GRID_ROW(&tables, "TABLE", "STATE", "COPIED", "ESTIMATED", "CHANGES", "SUBSTITUTIONS",
             "REFUSED");
    json_array_foreach(json_object_get(status, "tables"), i, item)
        GRID_ROW(&tables, cli_table_name(tables.arena, item), table_state(status, item),
                 text_count(field_count(item, "rows_copied")).text,
                 text_count(field_count(item, "rows_estimated")).text,
                 text_count(field_count(item, "changes")).text,
                 text_count(field_count(item, "substitutions")).text,
                 text_count(field_count(item, "refused")).text);
    grid_print(&facts);
    printf("\n");
    grid_print(&tables);
}

static json_t *read_status(const Invocation *call, Arena *arena, Error *err) {
    Pipeline one, *all;
    size_t count;
    if (call->operand_count > 0)
        return registry_get(call->store, arena, call->operands[0], &one, err) ? control_status(&one)
                                                                              : NULL;
    if (!registry_list(call->store, arena, NULL, &all, &count, err))
        return NULL;
    json_t *statuses = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(statuses, control_status(&all[i]));
    return statuses;
}

static void print_status(const Invocation *call, Arena *arena, const json_t *status) {
    bool watching = invocation_has(call, "watch");
    if (invocation_has(call, "json")) {
        json_dumpf(status, stdout, JSON_REAL_PRECISION(15) | JSON_INDENT(watching ? 0 : 2));
        printf("\n");
        return;
    }
    if (watching)
        printf("%s", isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n");
    (json_is_array(status) ? print_list : print_one)(arena, status);
}

static bool run(Invocation *call, Error *err) {
    if (!invocation_open_store(call, err))
        return false;
    for (bool going = true; going;) {
        Arena arena = {0};
        json_t *status = read_status(call, &arena, err);
        if (status != NULL)
            print_status(call, &arena, status);
        arena_free(&arena);
        if (status == NULL)
            return false;
        json_decref(status);
        going = invocation_has(call, "watch") && fflush(stdout) == 0 &&
                !event_wait(call->stop, NULL, WATCH_MS);
    }
    return true;
}

static const Option OPTIONS[] = {
    {"json", OPTION_SWITCH, NULL, NULL, "Print JSON: an object, or without an ID a list", 0, 0},
    {"watch", OPTION_SWITCH, NULL, NULL, "Print it again every second", 0, 0},
    {0},
};

const Command command_status = {
    .name = "status",
    .operands = "[ID]",
    .most_operands = 1,
    .summary = "Show state, lag, copy progress, retained log, last error and owner",
    .details = "Examples:\n"
               "  tailrace status\n"
               "  tailrace status shop --watch\n"
               "  tailrace status shop --json | jq .lag_seconds\n",
    .options = OPTIONS,
    .run = run,
};
