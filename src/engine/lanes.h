/* Several writers for one destination, with the keys split between them. */
#pragma once

#include "plan/sink.h"

enum { LANES_MOST = 16 };

typedef struct Lanes Lanes;

/* The sink is attached, and has open_lane. Targets are by Table.index, and widths has for each how
 * many lanes it may use. */
Lanes *lanes_open(Sink *sink, const Target *targets, const size_t *widths, size_t target_count,
                  Error *err);
/* Does nothing to NULL. */
void lanes_close(Lanes *lanes);
/* In place of the sink's write. Rows are whole. What the lanes take is committed when this returns,
 * and the rest is written to the sink itself. */
MUST_USE bool lanes_write(Lanes *lanes, const Changes *changes, Error *err);
/* After each commit of the sink. */
void lanes_note_commit(Lanes *lanes);
