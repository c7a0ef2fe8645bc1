/* A command is declared once; parsing and help follow from that. */
#pragma once

#include "base/event.h"
#include "plan/option.h"
#include "store/store.h"

typedef struct Command Command;

/* A parsed command line. */
typedef struct {
    Arena arena;
    const Command *command; /* NULL if none was given */
    const Option *options;  /* all that it takes */
    json_t *values;
    const char **operands;
    size_t operand_count;
    const Event *stop; /* set by the first SIGINT or SIGTERM */
    Store *store;
} Invocation;

struct Command {
    const char *name;
    const char *operands; /* for help */
    size_t fewest_operands, most_operands;
    const char *summary;
    const char *details; /* lines of help, with examples */
    const Option *options;
    bool takes_pipeline_options;
    bool (*run)(Invocation *call, Error *err);
};

extern const Command command_replicate, command_status, command_delete;
/* Ends with NULL. */
extern const Command *const cli_commands[];
extern const Option cli_global_options[];

/* arguments.c: invocation_free must follow. Overwrites addresses in argv, which ps shows. */
MUST_USE bool invocation_parse(Invocation *call, int argc, char **argv, Error *err);
void invocation_free(Invocation *call);
bool invocation_has(const Invocation *call, const char *option);
/* NULL if it was not given. */
const char *invocation_text(const Invocation *call, const char *option);
/* Opens call->store. */
MUST_USE bool invocation_open_store(Invocation *call, Error *err);
/* Asks a terminal, unless --yes was given. Anything else has agreed. */
MUST_USE bool invocation_confirm(const Invocation *call, const char *question, Error *err);

/* help.c */
void help_print(Invocation *call);
