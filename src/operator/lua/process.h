/* The engine's end of a script's process. Nothing that comes from there is trusted. */
#pragma once

#include <sys/types.h>

#include "base/event.h"
#include "operator/lua/wire.h"

/* Zeroed, and with the first three set, it is ready to start. */
typedef struct {
    const char *name; /* the node's */
    int64_t timeout_ms;
    size_t memory_bytes;

    pid_t pid; /* 0 while there is none */
    int channel;
    unsigned print_count;
    Buffer request, reply;
    /* After a failure: the place of the row that ended the process, or NO_ROW. */
    uint32_t fatal_row;
} ScriptProcess;

/* False too if it has been killed since its last answer. */
bool script_is_up(ScriptProcess *process);
/* Also runs the script's top level. Uses the request. */
MUST_USE bool script_start(ScriptProcess *process, Slice script, const Table *input,
                           const Event *stop, Error *err);
/* Sends the request, and leaves the body of FRAME_DONE in the reply. A script's own failure is
 * ERR_DATA. After any failure the process may be gone. */
MUST_USE bool script_exchange(ScriptProcess *process, const Event *stop, Error *err);
/* Ends the process, for a reply that makes no sense. */
MUST_USE bool script_disown(ScriptProcess *process, Error *err);
void script_end(ScriptProcess *process);
/* Puts a message of Lua's in our words. The line counts if the message names none. */
void script_describe(Error *err, ErrorCode code, const char *message, unsigned long line);
