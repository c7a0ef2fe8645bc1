/* The rows that a preview shows: a sheet for each table that passes each node. */
#pragma once

#include <pthread.h>

#include "data/view.h"
#include "plan/plan.h"

typedef struct {
    const Plan *plan;
    size_t row_count; /* on a sheet */
    size_t turn;      /* a sheet takes rows only in the turn that has started it */
    json_t *by_node;
    pthread_mutex_t lock;
} Sheets;

void sheets_open(Sheets *sheets, const Plan *plan, size_t row_count);
/* From any thread. context is the sheets. */
void sheets_add(void *context, const Node *node, const View *view);
/* Gives the list, in the order of the nodes, which the caller owns. */
json_t *sheets_close(Sheets *sheets);
