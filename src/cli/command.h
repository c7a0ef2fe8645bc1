/* A command is declared once; parsing and help follow from that. */
#pragma once

#include "base/text.h"
#include "engine/check.h"
#include "store/registry.h"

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
    bool found_problem; /* and has said so, which makes the exit status 1 */
} Invocation;

struct Command {
    const char *name;
    const char *alias;    /* may be NULL */
    const char *operands; /* for help */
    size_t fewest_operands, most_operands;
    const char *summary;
    const char *details; /* lines of help, with examples */
    const Option *options;
    bool takes_pipeline_options;
    bool takes_negative_operands; /* such as -1 + 2: only -h and --word are options */
    bool (*run)(Invocation *call, Error *err);
};

extern const Command command_replicate, command_check, command_status, command_verify,
    command_pause, command_resume, command_recopy, command_dead_letters, command_delete,
    command_eval, command_validate, command_publish, command_run, command_preview, command_serve,
    command_import, command_formula, command_bucket, command_incidents, command_history,
    command_rollback, command_view, command_discover, command_schema;
/* Ends with NULL. */
extern const Command *const cli_commands[];
extern const Option cli_global_options[];

#define JSON_OPTION                                                                                \
    { "json", OPTION_SWITCH, NULL, NULL, "Print JSON", 0, 0 }
#define YES_OPTION                                                                                 \
    { "yes", OPTION_SWITCH, NULL, NULL, "Do not ask", 0, 0 }
#define LEASE_TTL_OPTION                                                                           \
    {                                                                                              \
        "lease_ttl", OPTION_DURATION, "TIME", "45s",                                               \
            "How soon another takes over if this process dies or freezes", 2000, 3600000           \
    }
#define NAME_OPTION                                                                                \
    {                                                                                              \
        "name", OPTION_TEXT, "ID", NULL,                                                           \
            "The pipeline's id (default: derived from both addresses)", 0, 0                       \
    }

/* arguments.c: invocation_free must follow. Overwrites addresses in argv, which ps shows. */
MUST_USE bool invocation_parse(Invocation *call, int argc, char **argv, Error *err);
void invocation_free(Invocation *call);
bool invocation_has(const Invocation *call, const char *option);
/* NULL if it was not given. */
const char *invocation_text(const Invocation *call, const char *option);
/* Opens call->store. */
MUST_USE bool invocation_open_store(Invocation *call, Error *err);
/* Opens it too, and finds the pipeline that the first operand names. */
MUST_USE bool invocation_find_pipeline(Invocation *call, Pipeline *pipeline, Error *err);
/* Opens it only if it exists. */
MUST_USE bool invocation_prepare_trial(Invocation *call, const Plan *plan, Trial *trial,
                                       Error *err);
/* Asks a terminal, unless --yes was given. Anything else has agreed. */
MUST_USE bool invocation_confirm(const Invocation *call, const char *question, Error *err);

/* output.c */
/* Releases json. */
void cli_print_json(json_t *json);
/* (a, b) = (1, x) */
const char *cli_format_key(Arena *arena, json_t *key);

/* In UTC, as ISO 8601 has it. */
ShortText cli_format_time(int64_t unix_ms);
/* What a publish did to the pipeline. */
/* Of an entry of "tables" in a report. */
const char *cli_table_name(Arena *arena, const json_t *table);
const char *cli_describe_publish(Arena *arena, const Pipeline *pipeline);
json_t *cli_publish_json(const Pipeline *pipeline);

/* blueprints.c: releases the list. */
void cli_log_diagnostics(json_t *diagnostics);

/* help.c */
void help_print(Invocation *call);
