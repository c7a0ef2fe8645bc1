/* What the crew's files share. The crew's lock guards all but a post's memory, which belongs to the
 * worker that is running it. */
#pragma once

#include "engine/blueprint/crew.h"
#include "engine/blueprint/lookout.h"
#include "engine/blueprint/pass.h"

#define NEVER INT64_MAX

typedef struct Worker Worker;

/* Webhooks have workers of their own, so that a slow receiver holds up no table. */
typedef enum { LANE_ROWS, LANE_HOOKS, LANE_COUNT } Lane;

/* A track, and when it is to run. */
typedef struct {
    Track track;
    TrackMemory memory;
    uint64_t serial; /* finds its flows */
    Lookout *lookout;
    uint64_t topic;
    int64_t due_ms;   /* it may have news since then */
    int64_t check_ms; /* it looks at everything then, whether woken or not */
    int64_t trim_ms;
    int64_t not_before_ms;   /* after a failure */
    int64_t behind_since_ms; /* 0 if it is not known to be */
    bool needs_goal;
    unsigned failures; /* in a row */
    Error *failure;    /* of the last run, or NULL */
    bool is_waiting;
    json_t *standing; /* a set of warnings */
} Post;

struct Charge {
    Crew *crew;
    Job job;
    Arena arena;
    Post *posts;
    size_t post_count;
    Worker *running[LANE_COUNT];
    bool is_stopping, has_news, has_moved;
    json_t *events; /* a set of warnings */
};

/* charge.c: with the lock held. */
void charge_init_posts(Charge *charge, const Store *store, uint64_t *serial);
int64_t post_next_ms(const Post *post);
/* err is NULL if the pass succeeded. True if its state has changed. */
bool post_note_pass(Charge *charge, Post *post, const Pass *pass, const Error *err);

json_t *charge_status(const Charge *charge);
void charge_free(Charge *charge);
