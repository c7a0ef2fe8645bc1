/* Who has written a definition, and so what it may refer to. The operator's may use this machine's
 * files and variables, and any address. A guest's, which has come over the API, may use none of the
 * first two, and only addresses that client/fence.h lets through. A zeroed Author is the operator.
 */
#pragma once

#include "lang/definition.h"
#include "store/sources.h"

typedef struct {
    Store *store;     /* has the saved connections. May be NULL, or one that does not exist yet */
    const char *text; /* stands for any file; else NULL */
    bool is_guest;
    /* The rest is a guest's. */
    const char *project;
    const json_t *variables;   /* an object of texts */
    const Definition *present; /* the version that is being edited, or NULL */
} Author;

/* NULL if it is not set. */
const char *author_variable(const Author *author, const char *name);
/* Replaces each ${NAME} in an address. */
MUST_USE bool author_expand(const Author *author, Arena *arena, const char *text,
                            const char **expanded, Error *err);

/* Whether it has the form of a saved connection's id, rather than of an address. */
bool author_is_id(const char *text);
/* Finds the credential of an address that is given without: that of the saved connection of that
 * id, or of the present version's node that is shown as just that text. Else address->secret is
 * NULL. */
MUST_USE bool author_recall(const Author *author, Arena *arena, const char *text, Address *address,
                            Error *err);
MUST_USE bool author_resolve(const Author *author, Arena *arena, const Driver *driver,
                             const char *text, Address *address, Error *err);
/* Of a table that a blueprint or a bucket names. */
MUST_USE bool author_check_table(const Author *author, Arena *arena, const char *name, Error *err);
/* Before its plan is built. */
void author_sign(const Author *author, Definition *definition);
