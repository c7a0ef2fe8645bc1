/* A bucket: the normal ranges of some columns, and where their incidents go. */
#pragma once

#include "plan/operator.h"

#define BUCKET_SHARED_TARGET "bucket_incidents"

typedef struct {
    const char *column;
    double lo, hi; /* infinite if there is none */
} Bounds;

typedef struct {
    const char *name, *target;
    bool is_inert;
    Bounds *ranges;
    size_t range_count;
    int64_t open_after, close_after;
} Bucket;

extern const OperatorDriver operator_buckets, step_buckets;

/* Fails with ERR_CONFIG. */
MUST_USE bool bucket_parse(Arena *arena, const Formula *stored, Bucket *bucket, Error *err);

/* incidents.c */
enum {
    INCIDENT_ENTITY,
    INCIDENT_TS,
    INCIDENT_BUCKET,
    INCIDENT_CHANNEL,
    INCIDENT_EVENT,
    INCIDENT_VALUE,
    INCIDENT_LO,
    INCIDENT_HI,
    INCIDENT_COLUMNS
};
extern const char *const incident_names[INCIDENT_COLUMNS];

/* The eight columns, with the source's own for the time. */
Table *incidents_table(Arena *arena, const Column *time);
/* Fails with ERR_CONFIG if that cannot take incidents. One that is missing can. warnings may be
 * NULL. */
MUST_USE bool incidents_check_target(Db *db, Arena *arena, const char *target,
                                     const Table *incidents, Findings *warnings, Error *err);
/* Creates the target if need be. Changes the batch. */
MUST_USE bool incidents_write(Db *db, const char *target, Batch *batch, Error *err);
