/* Reads both ends of a leg into a tally. */
#pragma once

#include "engine/session.h"
#include "engine/tally.h"

/* What was seen of one table. */
typedef struct {
    atomic_uint_fast64_t row_counts[SIDE_CHANGED];
    atomic_bool was_truncated; /* meanwhile, which changes every key */
    atomic_bool was_missed;    /* its rows moved before they could be read */
} Sighting;

/* Whether what its destination holds follows from what its source holds now. */
bool gather_can_compare(const Session *session, const Carried *carried);
/* The session is examined, and is of no use after a failure. sightings is by Table.index. If a
 * process runs the pipeline, it is first given time to catch up. */
MUST_USE bool gather_rows(Session *session, Tally *tally, Sighting *sightings, bool is_running,
                          const Event *stop, Error *err);
