/* What every kind of node has in common. */
#pragma once

#include "base/buffer.h"
#include "base/event.h"
#include "client/address.h"
#include "plan/option.h"

typedef enum { ROLE_SOURCE, ROLE_SINK } Role;

/* The first member of a SourceDriver or SinkDriver, as role says. */
typedef struct {
    const char *name;
    Role role;
    const char *address_form; /* for help */
    const Option *options;
    bool (*claims)(const char *address);
    bool (*resolve)(Arena *arena, const char *text, Address *address, Error *err);
} Driver;

typedef struct {
    const char *id;
    const Driver *driver;
    Address address;
    Config config;
} Node;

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
} Owner;

/* In a dry run, adds the statement to the script and says so; the caller then leaves it. */
static inline bool owner_rehearses(const Owner *owner, const char *sql) {
    if (owner->script != NULL)
        buffer_printf(owner->script, "%s;\n", sql);
    return owner->script != NULL;
}
