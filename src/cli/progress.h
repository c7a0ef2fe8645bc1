/* Shows a running pipeline: a panel on a terminal, and elsewhere a line now and then. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* A zeroed one is ready. */
typedef struct {
    json_t *meters; /* by table, and "" for the changes: [count, when, rate] */
    int64_t logged_ms;
    uint64_t logged_changes;
} Progress;

/* context is a Progress. */
void progress_show(void *context, const json_t *status);
/* Removes the panel. */
void progress_end(Progress *progress);
