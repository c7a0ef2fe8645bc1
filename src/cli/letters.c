#include "store/letters.h"

#include <stdio.h>

#include "base/json.h"
#include "cli/command.h"
#include "control/control.h"

static void print_letter(Arena *arena, const Letter *letter, bool as_json, bool is_first) {
    json_t *json = letter_to_json(letter);
    if (as_json) {
        printf("%s\n  %s", is_first ? "" : ",", json_text(arena, json));
    } else {
        cli_print_line(arena_printf(
            arena, "%s %s %s %s: %s", field_text(json, "stored_at"), letter->op, letter->table,
            cli_format_key(arena, json_object_get(json, "key")), letter->reason));
    }
    json_decref(json);
}

static bool list(Invocation *call, Error *err) {
    bool as_json = invocation_has(call, "json"), going = true;
    Arena arena = {0};
    int64_t after = 0;
    printf("%s", as_json ? "[" : "");
    for (size_t count = 1; going && count > 0; arena_reset(&arena)) {
        Letter *letters;
        going = letters_page(call->store, &arena, call->operands[0], after, &letters, &count, err);
        for (size_t i = 0; going && i < count; after = letters[i++].id)
            print_letter(&arena, &letters[i], as_json, after == 0);
    }
    arena_free(&arena);
    if (going)
        printf("%s", as_json ? "\n]\n" : after == 0 ? "There are no dead letters.\n" : "");
    return going;
}

static bool run(Invocation *call, Error *err) {
    Pipeline pipeline;
    size_t count, left_count;
    if (!invocation_find_pipeline(call, &pipeline, err))
        return false;
    if (!invocation_has(call, "replay"))
        return list(call, err);
    if (!control_replay(call->store, pipeline.name, call->stop, &count, &left_count, err) ||
        !list(call, err))
        return false;
    if (left_count == 0)
        return true;
    error_set(err, ERR_DATA, "%zu of %zu dead letters were refused again", left_count, count);
    return error_hint(
        err,
        "Make the destination take those rows, or change them in the source, and replay again.");
}

static const Option OPTIONS[] = {
    {"replay", OPTION_SWITCH, NULL, NULL,
     "Deliver the source's present row for each letter's key, and list what is refused again", 0,
     0},
    JSON_OPTION,
    {0},
};

const Command command_dead_letters = {
    .name = "dead-letters",
    .operands = "ID",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "List the rows that the destination refused, under --error-policy dead_letter",
    .details = "Examples:\n  tailrace dead-letters shop\n  tailrace dead-letters shop --replay\n",
    .options = OPTIONS,
    .run = run,
};
