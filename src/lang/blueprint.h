/* From a blueprint's file to a definition. That keeps the file's order, so a finding's path leads
 * to the same place in both. */
#pragma once

#include "lang/definition.h"
#include "lang/document.h"
#include "lang/workspace.h"

/* It must not be moved. */
typedef struct {
    Document document;
    Definition definition; /* its plan has no nodes if the file is no blueprint at all */
    Findings findings;     /* of its form and its wires */
    const Author *author;
    json_t *trusted;            /* a set of the ids of the nodes whose secrets are the operator's */
    const Workspace *workspace; /* has further sources that a connection may name; or NULL */
} Blueprint;

/* The keys of a file. */
extern const Option blueprint_options[];

/* Without a store, connections are only glanced at. A source is looked for in the workspace first.
 * blueprint_free must follow. */
void blueprint_read(const char *file, const Author *author, const Workspace *workspace,
                    Blueprint *blueprint);
/* The same for one that has no file. It takes json. */
void blueprint_take(json_t *json, const Author *author, Blueprint *blueprint);
/* Changes a stored blueprint's definition to the form of a file, less its passwords. */
void blueprint_restore_form(json_t *definition);
void blueprint_free(Blueprint *blueprint);
