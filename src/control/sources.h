/* Source resources, apart from the pipelines that read them. */
#pragma once

#include "lang/workspace.h"
#include "store/store.h"

/* Keeps those of a workspace that have an address. */
MUST_USE bool control_keep_sources(Store *store, const Workspace *workspace, Error *err);
/* Saves an address under an id. key is a BigQuery service account's JSON, or NULL. */
MUST_USE bool control_save_connection(const Author *author, Arena *arena, const char *id,
                                      const char *address, const char *key, StoredSource *saved,
                                      Error *err);
/* source->id is NULL if there is none. The caller owns source->config. */
MUST_USE bool control_find_source(Store *store, Arena *arena, const char *id,
                                  WorkspaceSource *source, Error *err);
/* Appends an object for each table that can be read, whether or not the resource selects it, and
 * adds findings about the others. Changes nothing, and needs no right to the log. */
MUST_USE bool control_discover(const WorkspaceSource *source, const Event *stop, json_t *tables,
                               Findings *findings, Error *err);
/* Settles what an edge "prefers", by the source's tables; see plan/workspace.h. The store may be
 * one that does not exist yet. */
void control_settle_edges(Store *store, Definition *definition, const Event *stop,
                          Findings *findings);
