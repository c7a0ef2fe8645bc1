/* What every kind of node has in common. */
#pragma once

#include "base/buffer.h"
#include "base/event.h"
#include "client/address.h"
#include "data/table.h"
#include "plan/option.h"

typedef enum {
    ROLE_SOURCE,
    ROLE_SINK,
    /* A blueprint's rows come from these two, */
    ROLE_TRIGGER,
    ROLE_READER,
    ROLE_OPERATOR,
    /* and end in these three. */
    ROLE_TABLE,
    ROLE_END,  /* an operator with no output */
    ROLE_HOOK, /* the same, which fills an outbox */
    ROLE_SCHEDULE,
    ROLE_ACTION, /* follows an event of a sink */
} Role;

/* The first member of a SourceDriver, SinkDriver, ReaderDriver or OperatorDriver, as role says. */
typedef struct {
    const char *name;
    Role role;
    const char *address_form; /* for help */
    const Option *options;
    bool (*claims)(const char *address);
    bool (*resolve)(Arena *arena, const char *text, Address *address, Error *err);
    /* Adds what the option table cannot tell of a config that has passed it. May be NULL. */
    void (*check)(const Config *config, const char *path, Findings *findings);
    /* resolve, for a guest; see client/fence.h. NULL if its addresses are on this machine. */
    bool (*resolve_guest)(Arena *arena, const char *text, Address *address, Error *err);
} Driver;

typedef struct {
    const char *id;
    const Driver *driver;
    Address address; /* in a blueprint, "" stands for the store's database */
    Config config;
    const char *path;  /* see findings_at */
    const json_t *use; /* what a workspace says of it, beside its config; see plan/workspace.h */
    bool prefix_is_in_namings; /* of its tables, so its sink is not to add it again */
    bool is_guests;            /* its definition came over the API */

    bool is_broken; /* while a plan is checked: nothing but its id and role can be relied on */
} Node;

static inline bool node_gives_rows(const Node *node) {
    return node->driver->role >= ROLE_TRIGGER && node->driver->role <= ROLE_OPERATOR;
}

static inline bool node_takes_rows(const Node *node) {
    return node->driver->role >= ROLE_OPERATOR && node->driver->role <= ROLE_HOOK;
}

static inline bool node_is_start(const Node *node) {
    return node_gives_rows(node) && !node_takes_rows(node);
}

static inline bool node_is_end(const Node *node) {
    return node_takes_rows(node) && !node_gives_rows(node);
}

typedef struct PipelineState PipelineState;

/* On whose behalf a node is opened. It outlives the node. */
typedef struct {
    const char *pipeline;
    const char *uid;
    int64_t token;     /* of the lease */
    bool has_run;      /* the store has a checkpoint, so a slot of this name may be ours */
    unsigned attempt;  /* how many tries in a row have failed */
    const Event *stop; /* cuts every wait short */
    bool
        is_settled; /* it has run with this definition, so what is amiss now has come about since */
    Buffer *script; /* in a dry run: takes the statements that would change something */

    /* As it is stored, to be read only as a node is opened and first looked at. May be NULL. */
    const PipelineState *state;

    /* For a source. Either may be NULL. */
    /* From any thread: it gives another value than its table has. See target_count_substitution. */
    void (*count_substitution)(void *context, const Table *table, const char *column,
                               const char *what);
    /* From a copier, for a record that cannot be read. err is ERR_DATA. True to go on. */
    bool (*refuse_text)(void *context, const Table *table, const char *place, Slice text,
                        Error *err);
    /* Whether a table that its options select is of any use. */
    bool (*wants_table)(void *context, const char *schema, const char *name,
                        bool in_default_schema);
    void *context;
    bool has_no_tail; /* the source is only copied; see plan/source.h */
} Owner;

enum { KIN_CHARACTERS = 8 };

/* An edit can hand a table to another leg, which has another uid. Those of one pipeline all start
 * with this. */
static inline const char *uid_kin(Arena *arena, const char *uid) {
    return arena_printf(arena, "%.*s", KIN_CHARACTERS, uid);
}

static inline bool owner_is_kin(const Owner *owner, const char *uid) {
    return strncmp(owner->uid, uid, KIN_CHARACTERS) == 0;
}

/* In a dry run, adds the statement to the script and says so; the caller then leaves it. */
static inline bool owner_rehearses(const Owner *owner, const char *sql) {
    if (owner->script != NULL)
        buffer_printf(owner->script, "%s;\n", sql);
    return owner->script != NULL;
}

/* Of a blueprint's node that has a table. The front end moves it to the node's address. */
#define CONNECTION_OPTION                                                                          \
    { "connection", OPTION_TEXT, "ADDRESS", NULL, "The table's database, if it is not the store's" }
