/* Where a table's files are: on the local disk, or on S3. Files are named by their whole location,
 * and never change. One thread uses a Storage at a time. */
#pragma once

#include "client/http.h"
#include "sink/iceberg/address.h"

typedef struct {
    const IceAddress *address;
    const Event *stop;
    S3Access access;
    Http *http; /* these two go with the access */
    Arena kept;
    Arena scratch;
} Storage;

typedef struct {
    const char **items;
    size_t count;
} Names;

/* For the calls that follow. It keeps a copy. */
void storage_use(Storage *storage, const S3Access *access);
void storage_close(Storage *storage);

/* Appends so many of a file's bytes, or with 0, all. A missing file is ERR_SCHEMA, since another
 * writer may have expired it. */
MUST_USE bool storage_read(Storage *storage, const char *location, uint64_t offset,
                           size_t size_bytes, Buffer *out, Error *err);
/* The names of the files in a folder, of which a missing one has none. */
MUST_USE bool storage_list(Storage *storage, Arena *arena, const char *folder, Names *names,
                           Error *err);
/* A missing file is no error. */
MUST_USE bool storage_remove(Storage *storage, const char *location, Error *err);

/* A new file is written to *fd with storage_append, and is durable after storage_finish, which
 * closes that in any case. */
MUST_USE bool storage_begin(Storage *storage, const char *location, int *fd, Error *err);
MUST_USE bool storage_append(const Storage *storage, const char *location, int fd, Slice bytes,
                             Error *err);
MUST_USE bool storage_finish(Storage *storage, const char *location, int fd, Error *err);
/* All three. */
MUST_USE bool storage_put(Storage *storage, const char *location, Slice bytes, Error *err);

/* Without file: before it. */
const char *storage_path(const char *location);
/* Fills err from errno. Returns false. */
bool storage_disk_failed(const char *action, const char *path, Error *err);
MUST_USE bool storage_sync_folder(const char *path, Error *err);

/* s3.c has the same for objects. */
bool s3_read(Storage *storage, const char *location, uint64_t offset, size_t size_bytes,
             Buffer *out, Error *err);
bool s3_list(Storage *storage, Arena *arena, const char *folder, Names *names, Error *err);
bool s3_remove(Storage *storage, const char *location, Error *err);
bool s3_upload(Storage *storage, const char *location, int fd, Error *err);
/* A connection whose requests are signed for that service, if there is a key. */
Http *s3_connect(const S3Access *access, const char *service, const IceAddress *address,
                 const Event *stop);
/* Adds the one or two headers that a signed request needs. */
void s3_add_headers(Arena *arena, const S3Access *access, Slice body, const char **headers,
                    size_t *count);
