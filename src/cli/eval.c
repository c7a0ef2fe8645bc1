#include <stdio.h>

#include "cli/command.h"
#include "expr/expr.h"

static bool parse_row(const char *text, json_t **row, Error *err) {
    json_error_t problem;
    *row = json_loads(text ? text : "{}", JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (*row == NULL)
        return error_set(err, ERR_DATA, "--row is not valid JSON: %s", problem.text);
    return json_is_object(*row) || error_set(err, ERR_DATA, "--row is not a JSON object");
}

static bool run(Invocation *call, Error *err) {
    const Expr *expr = expr_parse_unchecked(&call->arena, slice_of(call->operands[0]), err);
    json_t *row = NULL;
    Buffer value = {0};
    bool succeeded = expr != NULL && parse_row(invocation_text(call, "row"), &row, err) &&
                     expr_eval_json(expr, row, &value, err);
    if (succeeded)
        puts(buffer_text(&value));
    buffer_free(&value);
    json_decref(row);
    return succeeded;
}

static const Option OPTIONS[] = {
    {"row", OPTION_TEXT, "JSON", NULL,
     "An object whose members are the columns; a null member is a NULL column", 0, 0},
    JSON_OPTION,
    {0},
};

const Command command_eval = {
    .name = "eval",
    .operands = "EXPR",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Evaluate a CEL expression, and print its value as JSON",
    .details = "Examples:\n"
               "  tailrace eval '[1, 2, 3].map(n, n * n)'\n"
               "  tailrace eval 'round(price * 1.1, 2)' --row '{\"price\": 19.99}'\n",
    .options = OPTIONS,
    .takes_negative_operands = true,
    .run = run,
};
