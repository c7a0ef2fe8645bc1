/* Calls to the REST API, about one dataset. What may pass by itself is tried again here for a
 * while, since ending the session would throw away the work of all the other requests. */
#pragma once

#include <jansson.h>
#include <zlib.h>

#include "base/team.h"
#include "sink/bigquery/token.h"

/* What a sink's clients share. */
typedef struct {
    BqAddress address;
    HttpOptions options;
    BqToken token;
    atomic_int_fast64_t warned_ms; /* of a wait */
    atomic_bool is_in_doubt;       /* the last session failed, and no row has been stored since */
} BqService;

/* One thread's connection. It must not move once it is used. */
typedef struct {
    BqService *service;
    Http *http;
    z_stream deflater;
    Buffer url, authorization, condition, compressed;
    long status; /* of the last reply; 0 if none came */
} BqClient;

typedef struct {
    const char *method;
    const char *table; /* NULL for the dataset itself */
    const char *rest;  /* of the URL, encoded; may be NULL */
    Slice body;        /* JSON, if there is any */
    bool compresses;
    const char *etag; /* that the table must still have; may be NULL */
    int patience_ms;  /* 0 for BQ_FAULT_PATIENCE_MS */
} BqCall;

enum { BQ_NOT_FOUND = 404, BQ_EXISTS = 409, BQ_CHANGED = 412 };

MUST_USE bool bq_service_open(BqService *service, Arena *arena, const char *secret,
                              const Event *stop, Error *err);
void bq_service_close(BqService *service);

/* The caller owns the reply, an object. NULL unless its status is 200. */
json_t *bq_call(BqClient *client, const BqCall *call, Error *err);
/* The same, with a body that it releases. */
json_t *bq_call_with(BqClient *client, BqCall call, json_t *body, Error *err);
/* Replaces *resource by the table's or view's, which is NULL if there is none. */
MUST_USE bool bq_get_table(BqClient *client, const char *name, json_t **resource, Error *err);
/* Adds the hint for a role that is missing. Returns false. */
bool bq_hint_role(const BqService *service, Error *err);

typedef struct {
    int patience_ms; /* for all the waits together */
    int waited_ms, count;
} BqBackoff;

/* For a fault of the service, and for its streaming side to learn of a new table or column. */
enum { BQ_FAULT_PATIENCE_MS = 30000, BQ_LATE_PATIENCE_MS = 600000 };

/* Waits before another try at what has failed with err, longer each time. False once the patience
 * is at an end, with err as it was, or on a stop. */
MUST_USE bool bq_back_off(BqClient *client, BqBackoff *backoff, Error *err);

enum { BQ_MAX_CLIENTS = 8 };

/* Clients that work at the same time. The first is also for its owner's single calls. */
typedef struct {
    BqClient clients[BQ_MAX_CLIENTS];
    size_t width;
    Team *team;
} BqCrew;

void bq_crew_init(BqCrew *crew, BqService *service, size_t width);
void bq_crew_close(BqCrew *crew);
typedef bool BqWork(void *context, BqClient *client, size_t index, Error *err);
/* Does the work for each index below count, and starts no more after a failure. */
MUST_USE bool bq_crew_run(BqCrew *crew, size_t count, BqWork *work, void *context, Error *err);
