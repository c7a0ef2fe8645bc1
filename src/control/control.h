/* What users do to pipelines. It makes no difference to these whether a process is running one. */
#pragma once

#include "lang/author.h"
#include "plan/findings.h"
#include "store/formulas.h"
#include "store/lease.h"
#include "store/registry.h"

/* stored.c */
/* With its secrets unsealed. definition_free must follow. */
MUST_USE bool control_load(Store *store, const Pipeline *pipeline, Definition *definition,
                           Error *err);
/* Stores the definition, as the next version if it differs. pipeline->uid is that of a new one. */
MUST_USE bool control_publish(Store *store, Arena *arena, const Definition *definition,
                              Pipeline *pipeline, Error *err);
/* Fills in what registry_put takes of a definition. */
MUST_USE bool control_seal(Store *store, Arena *arena, const Definition *definition,
                           Pipeline *pipeline, Error *err);
/* Whether the store holds just this definition, with just these secrets. */
bool control_is_published(Store *store, const Definition *definition, const Pipeline *pipeline);
/* The same, under its name. The store may be one that does not exist yet. */
bool control_is_stored(Store *store, const Definition *definition);
/* A member of the node at one end, "from" or "to", of a mirror's edge. */
const char *control_end_of(const json_t *definition, const char *end, const char *member);

/* publish.c */
/* Stores all the definitions or none, and then attaches the blueprints' feeds. Sets a pipeline for
 * each. Readers that have no schedule are to run for a new version, and with runs for any. */
MUST_USE bool control_publish_all(Store *store, Arena *arena, const Definition *const *definitions,
                                  Pipeline *pipelines, size_t count, bool runs, const Event *stop,
                                  Error *err);
/* Publishes an earlier version again. */
MUST_USE bool control_rollback(Store *store, Arena *arena, const char *name, int64_t version,
                               const Event *stop, Pipeline *pipeline, Error *err);

/* status.c */
/* What the store says should be done with a pipeline. */
typedef enum { WANT_RUN, WANT_GUARD, WANT_WAIT, WANT_END } Want;
Want control_want(const Pipeline *pipeline);
bool control_is_owned(const Pipeline *pipeline);
/* The caller owns the object. */
json_t *control_status(const Pipeline *pipeline);

/* run.c */
typedef struct {
    bool once;
    const Event *stop;
    /* Called about once a second, with the runner's status. May be NULL. */
    void (*show)(void *context, const json_t *status);
    void *context;
} RunOptions;

/* Publishes the definition and runs it here, or stands by while another process does. */
MUST_USE bool control_run(Store *store, const Definition *definition, const RunOptions *options,
                          Error *err);
/* Returns false. */
bool control_refuse_owned(const char *name, const char *owner, Error *err);
MUST_USE bool control_refuse_paused(const Pipeline *pipeline, Error *err);

/* daemon.c */
typedef struct {
    const char *const *names; /* the pipelines to run; NULL for a share of all */
    size_t name_count;
    bool once; /* with names */
    int lease_ttl_ms;
    size_t worker_count;
    const Event *stop;
    /* Is lent the daemon's connection after each look at the registry. May be NULL. */
    void (*on_poll)(void *context, Store *store);
    void *context;
} ServeOptions;

enum { SERVE_WORKERS = 4 };

MUST_USE bool control_serve(Store *store, const ServeOptions *options, Error *err);

/* release.c */
/* Stops the owner, and removes all but the destination's tables. With force, it goes on if the
 * source cannot be cleaned. */
MUST_USE bool control_delete(Store *store, const char *name, bool force, const Event *stop,
                             Error *err);
MUST_USE bool control_pause(Store *store, const char *name, bool keep_slot, const Event *stop,
                            Error *err);

/* mend.c */
/* table may be NULL, for all. */
MUST_USE bool control_recopy(Store *store, const char *name, const char *table, Error *err);
/* Gives the report, which the caller owns, or NULL. */
json_t *control_verify(Store *store, const char *name, bool repair, const Event *stop, Error *err);
/* Gives how many dead letters there were, and how many there are afterwards. */
MUST_USE bool control_replay(Store *store, const char *name, const Event *stop, size_t *count,
                             size_t *left_count, Error *err);

/* declare.c */
/* Checks it, and adds it in place of any of its name. */
MUST_USE bool control_declare(Store *store, Arena *arena, FormulaSort sort, const char *table,
                              const Formula *formula, Error *err);
/* table and name may be NULL, for any. The caller owns the list. */
json_t *control_declared(Store *store, Arena *arena, FormulaSort sort, const char *table,
                         const char *name, Error *err);
/* A NULL *table stands for the only one that has such a name, and is set to that. */
MUST_USE bool control_undeclare(Store *store, Arena *arena, FormulaSort sort, const char **table,
                                const char *name, Error *err);

typedef struct {
    Formula row;
    const char *table;
    const char *entity, *ts; /* columns; may be NULL */
    const Author *author;
} NewBucket;

/* Also publishes a blueprint that checks the table, unless another does; pipeline->name is NULL
 * then. */
MUST_USE bool control_add_bucket(Store *store, Arena *arena, const NewBucket *bucket,
                                 const Event *stop, Pipeline *pipeline, Error *err);

/* The config of its node that checks the table's buckets, or NULL. The caller owns it. */
json_t *control_checks_of(const Pipeline *pipeline, const char *table);

/* incidents.c */
typedef struct {
    const char *bucket, *entity; /* NULL for any */
    bool only_open;
    int64_t limit; /* for each table of incidents */
} IncidentFilter;

/* The latest, oldest first, as a list of objects that the caller owns. */
json_t *control_incidents(Store *store, Arena *arena, const IncidentFilter *filter, Error *err);

/* series.c */
typedef struct {
    const char *table; /* a bucket's */
    const char *channel;
    const char *entity; /* NULL for the first */
    int64_t limit;
} SeriesQuery;

/* A channel's latest values, with the entities that there are. The caller owns the object. */
json_t *control_series(Store *store, Arena *arena, const SeriesQuery *query, const Event *stop,
                       Error *err);

/* outline.c: what is told of a pipeline beside its status. These need no secret, and the caller
 * owns what they give. */
typedef struct {
    bool has_slot;
    const char *pause, *pause_keeping, *resume, *recopy, *verify, *rollback, *delete;
} Costs;

/* What each action would cost, in a sentence or two. */
Costs control_costs(Arena *arena, const Pipeline *pipeline);
/* Its nodes and wires, with the counts that the status has. */
json_t *control_graph(const Pipeline *pipeline, const json_t *status);
/* From the first on, each with its definition, and that as text to edit. */
json_t *control_history(Store *store, Arena *arena, const Pipeline *pipeline, Error *err);
/* What a publish did to it. */
json_t *control_published(const Pipeline *pipeline);

/* tenants.c */
/* control_serve for every organization, also those that are added meanwhile. */
MUST_USE bool control_serve_all(Store *root, const ServeOptions *options, Error *err);
