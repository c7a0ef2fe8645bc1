/* Reads the next batch on another thread while one is being used. */
#pragma once

#include "data/batch.h"

/* Makes a batch, which may be empty, in an arena that it resets. */
typedef bool BatchReader(void *context, Arena *arena, Batch **batch, bool *is_last, Error *err);

/* Visits each batch that is not empty, on this thread. With overlaps, the visitor must not touch
 * what the reader uses. */
MUST_USE bool relay_batches(BatchReader *read, void *read_context, bool overlaps,
                            BatchVisitor *visit, void *context, Error *err);
