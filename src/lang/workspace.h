/* From tapstate/v1 YAML files to a definition for each pipeline. docs/workspaces.md has the format.
 */
#pragma once

#include "lang/author.h"

typedef enum {
    WORKSPACE_OFFLINE, /* variables may be unset, and there are no addresses */
    WORKSPACE_TO_RUN,  /* also refuses what is valid and cannot be run */
    WORKSPACE_SOURCES, /* the same, but passes over all other kinds of resource */
} WorkspacePurpose;

/* A resource of kind source. */
typedef struct {
    const char *id, *connector;
    const Driver *reader; /* a SourceDriver's; NULL if it cannot be read */
    Address address;      /* all "" offline, and where there is none */
    const char *schema;   /* where bare names are looked for; "" for the default */
    json_t *config;       /* the reader's, with the tables that the resource selects */
    bool is_broken;       /* a diagnostic whose "resource" is its id says why */
    bool is_recalled;     /* its address is that of a saved connection */
} WorkspaceSource;

/* It must not be moved. */
typedef struct {
    Definition **definitions; /* of the pipelines; fit to run only if there is no error at all */
    size_t definition_count;
    WorkspaceSource *sources;
    size_t source_count;
    size_t resource_count;
    struct Loader *loader;
} Workspace;

/* All the files, as lang/files.h lists them, are one workspace. workspace_free must follow. */
void workspace_read(const Author *author, const char *const *files, size_t count,
                    WorkspacePurpose purpose, Workspace *workspace);
/* Takes what a later check has found. Paths such as /nodes/2/config/expr, /nodes/3/use/primary_key
 * and /edges/0 lead to their places in the files, and any other to the pipeline. */
void workspace_add_findings(Workspace *workspace, size_t definition, const Findings *findings);
bool workspace_has_errors(const Workspace *workspace);
/* As document_diagnose gives them, with paths such as serve.sync[0].ddl. */
json_t *workspace_diagnose(const Workspace *workspace);
/* Also of a zeroed one. */
void workspace_free(Workspace *workspace);

/* Whether a YAML file says that it is a workspace's. */
bool workspace_claims(const char *file);
