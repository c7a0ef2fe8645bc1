/* From a blueprint's file to a definition. That keeps the file's order, so a finding's path leads
 * to the same place in both. */
#pragma once

#include "lang/definition.h"
#include "lang/document.h"
#include "lang/workspace.h"
#include "store/store.h"

/* It must not be moved. */
typedef struct {
    Document document;
    Definition definition; /* its plan has no nodes if the file is no blueprint at all */
    Findings findings;     /* of its form and its wires */
    Store *store;          /* these two have the sources that a connection may name, or are NULL */
    const Workspace *workspace;
} Blueprint;

/* The keys of a file. */
extern const Option blueprint_options[];

/* Without a store, connections are only glanced at. A source is looked for in the workspace first.
 * blueprint_free must follow. */
void blueprint_read(const char *file, Store *store, const Workspace *workspace,
                    Blueprint *blueprint);
/* The same for one that has no file. It takes json. home is the store's address. */
void blueprint_take(json_t *json, const Address *home, Blueprint *blueprint);
/* Changes a stored blueprint's definition to the form of a file, less its passwords. */
void blueprint_restore_form(json_t *definition);
void blueprint_free(Blueprint *blueprint);
