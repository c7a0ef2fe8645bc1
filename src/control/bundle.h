/* The definitions that are handed in together, as files or as one text, with what is wrong in them.
 */
#pragma once

#include "lang/blueprint.h"
#include "lang/files.h"
#include "store/registry.h"

/* It must not be moved. It borrows its author. bundle_free must follow, also of a zeroed one. */
typedef struct {
    Arena arena;
    Blueprint *blueprints;
    size_t blueprint_count;
    Workspace workspace;
    Definition mirror;
    Definition **definitions; /* of all three */
    size_t count;
    json_t *diagnostics;
    size_t error_count;
} Bundle;

/* If the author has a store, they are also checked against their tables. Fails only if stopped. */
MUST_USE bool bundle_read(const Author *author, const FileList *files, const Event *stop,
                          Bundle *bundle, Error *err);
/* The same for the author's text: a blueprint, a workspace, or a mirror as lang/replicate.h has it.
 */
MUST_USE bool bundle_read_text(const Author *author, const Event *stop, Bundle *bundle, Error *err);
/* Of one with no errors. Sets a pipeline for each definition. runs: see control_publish_all. */
MUST_USE bool bundle_publish(const Bundle *bundle, Store *store, Arena *arena, bool runs,
                             const Event *stop, Pipeline **pipelines, Error *err);
/* The only one, or that of the name. Fails with ERR_USAGE. */
const Definition *bundle_choose(const Bundle *bundle, const char *name, Error *err);
void bundle_free(Bundle *bundle);
