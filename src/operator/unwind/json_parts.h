/* The parts of JSON as slices of its text, so that each stays exactly as it was written. */
#pragma once

#include "base/arena.h"

Slice json_trim(Slice json);
/* Scans what follows an opening bracket: gives its next value, or an object's names and values in
 * turn. False at the closing one, and with in->failed if it is malformed. */
bool json_next_part(Scanner *in, Slice *part);
/* A string's characters, or anything else as it is written. */
Slice json_part_text(Arena *arena, Slice part);
/* The last member of that name. False if there is none, or json is no object. */
bool json_find_member(Arena *arena, Slice json, const char *name, Slice *member);
