/* A pipeline's legs. Each has a number, under which its progress is stored. */
#pragma once

#include "store/lease.h"

enum { MAX_LEGS = 2000, LEG_MAX_TABLES = 1 << 20, ALL_LEGS = MAX_LEGS };

typedef struct {
    uint32_t number;
    const char *name;
    const char *node, *sealed_secret; /* of a source in which we may have made something; else "" */
    int settled_version; /* of the pipeline, when all its tables were last found to be live; or 0 */
    int64_t fired_at_ms; /* of its schedule; or 0 */
} LegRecord;

static inline uint32_t leg_first_table(uint32_t leg) {
    return leg * LEG_MAX_TABLES;
}

/* In order of number, which counts from 0. */
MUST_USE bool legs_list(Store *store, Arena *arena, const char *pipeline, LegRecord **legs,
                        size_t *count, Error *err);
MUST_USE bool legs_put(const Lease *lease, const LegRecord *leg, Error *err);
