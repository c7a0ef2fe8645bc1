/* Keeps the pipeline from harming its source. It has a thread and a connection of its own, so it
 * goes on whatever becomes of the destination. */
#pragma once

#include "engine/report.h"

typedef struct Guard Guard;

/* Ends the session that is running. An error that is not transient ends the run. */
typedef void Interrupt(void *context, const Error *why);

/* With look_first, it has had its first look when this returns. NULL if the source keeps no log for
 * the pipeline. */
Guard *guard_start(const Stint *job, Report *report, bool look_first, Interrupt *interrupt,
                   void *context);
/* With look_last, after one more look. Does nothing to NULL. */
void guard_stop(Guard *guard, bool look_last);
