#pragma once

#include "base/arena.h"

typedef struct {
    int fd, port;
    const char *host; /* as it was given; 0.0.0.0 if it was left out */
    bool is_loopback, is_everywhere;
} Listener;

/* place: see ServerOptions. */
MUST_USE bool listener_open(Arena *arena, const char *place, Listener *listener, Error *err);
