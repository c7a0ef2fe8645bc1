/* The heap. Every function aborts if memory runs out. */
#pragma once

#include <stddef.h>

void *memory_zeroed(size_t size_bytes);
void *memory_resize(void *block, size_t size_bytes);
char *memory_strdup(const char *text);
/* Passes through a library's allocation, aborting if it is NULL. */
void *memory_check(void *block) __attribute__((returns_nonnull));
