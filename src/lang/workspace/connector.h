/* Resources of kind source: what they connect to, and which tables they select. */
#pragma once

#include "lang/workspace/form.h"

/* A parameter of a JDBC URL that means something in an address of ours. */
typedef struct {
    const char *names; /* "a|b"; or with the value that it needs, "a=true" */
    const char *ours;  /* NULL if it is the same; "" to drop it; "+x" adds to the scheme */
} Parameter;

typedef struct {
    const char *name;
    const char *modes;           /* in which it can be read, as "a|b"; NULL if that is not judged */
    const Key *keys;             /* of its config, beside its drivers' options; may be NULL */
    const char *reader, *writer; /* drivers; NULL where we have none */
    /* The text for its drivers to resolve, or NULL once that has been reported. */
    const char *(*address)(Loader *loader, const Connection *connection);
    const Parameter *parameters;
    const char *default_schema; /* NULL if it has no schemas but its databases */
    bool is_for_push;           /* rather than for sync */
    bool is_one_table;          /* of files, which have no log */
} Connector;

typedef struct {
    const char *name; /* as it is written */
    const char *src;  /* without the source's own schema */
} ListedTable;

struct Connection {
    const Tree *tree, *config;  /* config is never NULL */
    const Connector *connector; /* NULL if it is unknown */
    const char *schema;         /* as given, or "" */
    const char *own_schema;     /* or else the default, if that is known */
    ListedTable *tables;        /* but the patterns */
    size_t table_count;
    bool is_open;      /* it may have other tables too */
    json_t *selectors; /* "tables" of plan/workspace.h, or NULL */
    json_t *reader_config, *writer_config;
    Address address;
    bool is_recalled; /* see author_recall */
};

/* connectors.c */
extern const Connector connectors[]; /* ends with a NULL name */
/* The names of those that can be read; or else written to by a sync. */
const char *connector_list(Arena *arena, bool to_read);
/* Whether a config may give that option of the driver, which may be NULL. */
bool connector_takes_option(const Driver *driver, const char *key);
/* Those of its drivers that a config may give. Ends with a NULL name. */
const Option *connector_options(Arena *arena, const Connector *connector);

/* source.c */
Connection *connection_read(Loader *loader, const Tree *tree);
/* The first of "a|b" that its config has. */
const Tree *connection_get(const Connection *connection, const char *names);

/* tables.c */
void connection_read_tables(Loader *loader, Connection *connection);
/* The listed table that a reference means, or NULL. With is_loose, also one in another schema. */
const ListedTable *connection_find_table(const Connection *connection, const char *name,
                                         bool is_loose);
/* Whether it may have that table without listing it. */
bool connection_may_have(const Connection *connection, const char *name);

/* address.c */
const char *address_of_server(Loader *loader, const Connection *connection);
const char *address_of_path(Loader *loader, const Connection *connection);
const char *address_of_files(Loader *loader, const Connection *connection);
const char *address_of_webhook(Loader *loader, const Connection *connection);
const char *address_of_stdout(Loader *loader, const Connection *connection);

/* bigquery.c */
const char *address_of_bigquery(Loader *loader, const Connection *connection);
