#pragma once

#include "base/arena.h"

/* Made absolute, with "." and, as far as the folders exist, links and ".." resolved. */
char *path_absolute(Arena *arena, const char *path);
/* The folder of an absolute path. */
char *path_folder(Arena *arena, const char *path);
/* Creates the folder and its parents, for the owner alone. */
MUST_USE bool path_make_folder(const char *path, Error *err);
/* The same, for all whom the umask allows. */
MUST_USE bool path_make_open_folder(const char *path, Error *err);
/* tailrace, in XDG_STATE_HOME or its usual place. */
const char *path_state_folder(Arena *arena);
/* TMPDIR, or /tmp. */
const char *path_temporary_folder(void);
/* A file there that has no name. -1, with errno, on failure. */
int path_open_temporary(void);
