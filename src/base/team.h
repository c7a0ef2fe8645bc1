/* Threads that do the parts of one piece of work at a time. */
#pragma once

#include <stddef.h>

typedef struct Team Team;

/* Calls work for each part below count, the first on this thread and each other on its own, and
 * returns when all have. count is 1 or more. *kept is NULL at first, and threads are started as
 * they are needed. */
void team_run(Team **kept, const char *name, size_t count, void (*work)(void *context, size_t part),
              void *context);
/* Does nothing to NULL. */
void team_close(Team *team);
