/* What knows each table's present metadata, and changes it atomically: a REST catalog, or a folder.
 * Both take and give the JSON of the REST protocol. */
#pragma once

#include "base/json.h"
#include "sink/iceberg/storage.h"

typedef struct Catalog Catalog;

typedef struct {
    /* Checks what it can, and changes nothing. */
    bool (*open)(Catalog *catalog, Error *err);
    bool (*list)(Catalog *catalog, Arena *arena, Names *names, Error *err);
    /* Gives {"metadata", "metadata-location", ...}, or NULL if there is no such table. */
    bool (*load)(Catalog *catalog, const char *name, json_t **loaded, Error *err);
    /* A table that is there already is no error. */
    bool (*create)(Catalog *catalog, const char *name, json_t *schema, json_t *properties,
                   Error *err);
    /* Updates the table as it was loaded. It fails with ERR_OUTDATED if another writer came first.
     * After ERR_TRANSIENT it may have happened, or may yet happen. */
    bool (*commit)(Catalog *catalog, const char *name, const json_t *loaded, json_t *updates,
                   Error *err);
    /* Completes a commit that a crash has cut short. May be NULL. */
    bool (*settle)(Catalog *catalog, const char *name, const json_t *loaded, Error *err);
} CatalogKind;

struct Catalog {
    const CatalogKind *kind;
    const IceAddress *address;
    Storage *storage;
    Arena arena, scratch;

    /* Of a REST catalog. */
    Http *http;
    const char *base, *tables; /* URLs */
    json_t *defaults;
    Buffer token;
    int64_t token_due_ms;
};

extern const CatalogKind catalog_folder, catalog_rest;

/* rest.c */
void catalog_close(Catalog *catalog);
/* How to reach the files of a table, or with NULL, any. It borrows from loaded. */
S3Access catalog_access(const Catalog *catalog, const json_t *loaded);

/* folder.c: of a file that is called v12.metadata.json or 00012-….metadata.json; else -1. */
int64_t catalog_version_of(const char *file_name);
