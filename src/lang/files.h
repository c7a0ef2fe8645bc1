/* Which files the paths of a command stand for. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char **blueprints, **workspace;
    size_t blueprint_count, workspace_count;
} FileList;

/* A file stands for itself. A folder stands for the *.json and *.tap.yml in it and below, and for
 * other YAML files that declare the version. */
MUST_USE bool files_list(Arena *arena, const char *const *paths, size_t path_count, FileList *list,
                         Error *err);
