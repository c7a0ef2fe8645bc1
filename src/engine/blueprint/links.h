/* A thread's connections, which blueprints borrow one run at a time. Zeroed, it is ready. */
#pragma once

#include "client/address.h"
#include "client/db.h"

/* Rows are read on one connection while they are written on another. */
typedef enum { LINK_WRITER, LINK_READER } LinkRole;

enum { LINKS_MAX = 8 };

typedef struct {
    const Event *stop;
    struct {
        Db db;
        uint64_t secret_hash;
        LinkRole role;
    } items[LINKS_MAX];
    size_t count;
    int64_t began_ms; /* see links_begin */
} Links;

/* Valid until links_close, which must be called when links_are_worn. NULL on failure. */
Db *links_get(Links *links, const Address *address, LinkRole role, Error *err);
/* Rolls back every open transaction. */
void links_roll_back(Links *links);
/* One has been lost or has planned too many statements, or there is no room for a run's three. */
bool links_are_worn(const Links *links);
void links_close(Links *links);

/* A transaction that writes. SQLite has one writer and no queue, so after a second of those, all
 * threads leave it alone for long enough that a waiting application gets its turn. */
MUST_USE bool links_begin(Links *links, Db *db, const char *first_sql, Error *err);
MUST_USE bool links_commit(Links *links, Db *db, Error *err);
/* Whether the open transaction has kept other writers out for that second. */
bool links_should_yield(const Links *links, const Db *db);
