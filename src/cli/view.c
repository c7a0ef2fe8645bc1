#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "control/documents.h"

typedef struct {
    bool is_array;
    size_t count;
} Printer;

static bool print_document(void *context, Slice document, Error *err) {
    Printer *printer = context;
    if (printer->is_array)
        fputs(printer->count > 0 ? ",\n" : "[\n", stdout);
    fwrite(document.data, 1, document.size_bytes, stdout);
    if (!printer->is_array)
        putchar('\n');
    printer->count++;
    return !ferror(stdout) || error_set(err, ERR_CONFIG, "cannot write: %s", strerror(errno));
}

static bool refuse_missing(Invocation *call, const ViewRecord *view, Error *err) {
    Buffer key = {0};
    for (size_t i = 1; i < call->operand_count; i++)
        buffer_item(&key, ", ", "%s", call->operands[i]);
    return error_set(err, ERR_CONFIG, "the view %s has no document with the key (%s)", view->name,
                     buffer_finish(&key, &call->arena));
}

static bool run(Invocation *call, Error *err) {
    bool has_key = call->operand_count > 1;
    Printer printer = {.is_array = !has_key && invocation_has(call, "json")};
    DocumentQuery query = {has_key ? call->operands + 1 : NULL,
                           call->operand_count - 1,
                           config_int(&(Config){call->options, call->values}, "limit"),
                           print_document,
                           &printer,
                           call->stop};
    ViewRecord view;
    /* There is nothing to wind up, so a reader such as head ends it quietly. */
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (!invocation_find_store(call, err) ||
        !documents_find_view(call->store, &call->arena, call->operands[0], &view, err) ||
        !documents_read(call->store, &view, &query, err))
        return false;
    if (printer.is_array)
        fputs(printer.count > 0 ? "\n]\n" : "[]\n", stdout);
    return !has_key || printer.count > 0 || refuse_missing(call, &view, err);
}

static const Option OPTIONS[] = {
    {"limit", OPTION_INT, "N", NULL, "Print only the first N documents", 1, INT32_MAX},
    {"json", OPTION_SWITCH, NULL, NULL, "Print one JSON array, or for a KEY the one object"},
    {0},
};

const Command command_view = {
    .name = "view",
    .operands = "ID [KEY...]",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Print a view's documents as JSON, one a line, in the order of their keys",
    .details = "ID is the view's table, its id, or its pipeline's id. KEY has a value for each "
               "column of the key.\nIt exits 1 if no document has that key.\n\nExamples:\n"
               "  tailrace view orders --limit 10\n"
               "  tailrace view order_lines 1042 3\n",
    .options = OPTIONS,
    .takes_negative_operands = true,
    .run = run,
};
