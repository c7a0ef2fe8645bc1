/* Values to and from JSON. Jansson would allocate for each value, and round long numbers. */
#pragma once

#include "expr/eval.h"

/* Strings may borrow from the text. A number is an int or a double if one of those keeps it, and
 * otherwise a decimal. Of two equal keys, the last counts. */
Datum datum_from_json(Eval *eval, Slice text);
/* Appends it on one line. False if a limit is passed. */
MUST_USE bool datum_to_json(Eval *eval, Buffer *out, Datum datum);
