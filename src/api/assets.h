/* The files of web/, which tools/embed.cmake builds into the program. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *path; /* from web/ */
    const unsigned char *bytes;
    size_t size_bytes;
} Asset;

extern const Asset assets[]; /* ends with a NULL path */
