/* Values whose kind varies by row, as in a SQLite column with no strict type. Each is held as JSON,
 * so that expressions read it as what it is. Bytes, which JSON lacks, are held as \x and hex. */
#pragma once

#include "data/value.h"

/* Kinds that JSON lacks become their text. */
Value loose_wrap(Arena *arena, TypeKind kind, Value value);
/* Gives BOOL, INT64, FLOAT64, TEXT or BYTES; DECIMAL for an integer past 64 bits; JSON for a list,
 * an object or what is malformed. False for JSON's null. */
bool loose_unwrap(Arena *arena, Value *value, TypeKind *kind);
