/* Regular expressions: PCRE2, held to what RE2 can say and to the row's budget. */
#pragma once

#include "expr/eval.h"

typedef struct Pattern Pattern;

/* In eval's arena, and threads may share it. NULL, with *failure set, if the text is no pattern. */
const Pattern *pattern_compile(Eval *eval, Datum text, Datum *failure);
/* Whether it matches anywhere in the string, or an error. */
Datum pattern_match(Eval *eval, const Pattern *pattern, Datum subject);
/* Takes NULL too. */
void matcher_free(Matcher *matcher);
