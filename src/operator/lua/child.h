/* The program's other life, as the process that runs one script. */
#pragma once

#define SCRIPT_CHILD_ARGUMENT "--lua-child"

/* Serves the socket that is its standard input, until that is closed. */
_Noreturn void script_child_main(void);
