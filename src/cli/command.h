/* A command is declared once; parsing and help follow from that. */
#pragma once

#include "base/text.h"
#include "engine/check.h"
#include "lang/author.h"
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
    Store *root; /* that of the default organization, once --org has made store another */
    Author author;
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
    command_rollback, command_view, command_discover, command_schema, command_connection,
    command_user, command_org, command_token, command_manual;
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

/* arguments.c: all that it takes but the global ones. */
const Option *command_options(Arena *arena, const Command *command);
/* invocation_free must follow. Overwrites addresses in argv, which ps shows. */
MUST_USE bool invocation_parse(Invocation *call, int argc, char **argv, Error *err);
void invocation_free(Invocation *call);
bool invocation_has(const Invocation *call, const char *option);
/* NULL if it was not given. */
const char *invocation_text(const Invocation *call, const char *option);
/* Whether the first operand is that verb, and so many follow. */
bool invocation_verb_is(const Invocation *call, const char *verb, size_t fewest, size_t most);
/* Returns false. */
bool invocation_refuse_form(const Invocation *call, Error *err);

/* invocation.c */
/* Opens call->store. */
MUST_USE bool invocation_open_store(Invocation *call, Error *err);
/* The same, but creates nothing: it has no id if there is none yet. */
MUST_USE bool invocation_peek_store(Invocation *call, Error *err);
/* The same, but call->store is NULL then. */
MUST_USE bool invocation_find_store(Invocation *call, Error *err);
/* The store with the accounts, once call->store is open. */
static inline Store *invocation_root(const Invocation *call) {
    return call->root ? call->root : call->store;
}
/* A mirror from the operands, either of which may be the id of a saved connection. */
MUST_USE bool invocation_compile_mirror(Invocation *call, const char *destination,
                                        Definition *definition, Error *err);
/* Opens the store, and finds the pipeline that the first operand names. */
MUST_USE bool invocation_find_pipeline(Invocation *call, Pipeline *pipeline, Error *err);
/* Opens the store only if it exists. */
MUST_USE bool invocation_prepare_trial(Invocation *call, const Plan *plan, Trial *trial,
                                       Error *err);
/* Asks a terminal, unless --yes was given. Anything else has agreed. */
MUST_USE bool invocation_confirm(const Invocation *call, const char *question, Error *err);

/* output.c */
/* Releases json. */
void cli_print_json(json_t *json);
/* Makes it printable first, in place. */
void cli_print_line(char *line);
/* Releases the list. */
void cli_log_diagnostics(json_t *diagnostics);
/* (a, b) = (1, x) */
const char *cli_format_key(Arena *arena, json_t *key);

/* Of an entry of "tables" in a report. */
const char *cli_table_name(Arena *arena, const json_t *table);
const char *cli_describe_publish(Arena *arena, const Pipeline *pipeline);
/* Prints a list of objects, and releases it: as JSON if that was asked for, and else as a table of
 * those members, which end with NULL. False if list is NULL. */
MUST_USE bool cli_print_list(Invocation *call, json_t *list, const char *const *members);

/* help.c */
#define HELP_SUMMARY "copies tables, follows their changes, and keeps a destination current"
void help_print(Invocation *call);
/* --on-full-load */
const char *help_flag(Arena *arena, const Option *option);
/* The same, with a word for its value. */
const char *help_term(Arena *arena, const Option *option);
/* What it is for, with its default. */
const char *help_meaning(Arena *arena, const Option *option);

/* completion.c */
void completion_print_bash(Arena *arena);
void completion_print_zsh(Arena *arena);
