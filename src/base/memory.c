#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *memory_check(void *block) {
    if (block == NULL) {
        fputs("error: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t size_bytes) {
    return memory_check(calloc(1, size_bytes ? size_bytes : 1));
}

void *memory_resize(void *block, size_t size_bytes) {
    return memory_check(realloc(block, size_bytes ? size_bytes : 1));
}

char *memory_strdup(const char *text) {
    return memory_check(strdup(text));
}
