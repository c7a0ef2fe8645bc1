/* Compares a pipeline's destination with its source, value for value. */
#pragma once

#include "engine/check.h"
#include "store/requests.h"

typedef struct {
    Arena arena;
    json_t *tables;      /* the report, as docs/operations.md describes it */
    json_t *not_carried; /* names of tables that the pipeline has had to let go */
    bool is_equal;
    Request *repairs; /* what would mend the differences */
    size_t repair_count;
} Verdict;

/* If a process runs the pipeline, it is given time to catch up. Fails with ERR_OUTDATED if a table
 * was altered or copied meanwhile. verdict_free must follow. */
MUST_USE bool verify_pipeline(const Trial *trial, bool is_running, Verdict *verdict, Error *err);
void verdict_free(Verdict *verdict);
