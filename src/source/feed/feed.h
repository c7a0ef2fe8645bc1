/* A sync feed: triggers append each change of a table to another table beside it, which subscribers
 * read from their cursors. These functions borrow a connection to the table's database.
 *
 * A reader calls feed_begin, and then sees one snapshot until it ends the transaction. In it, the
 * table's rows are what the entries up to the end of a new window have made them. */
#pragma once

#include "client/catalog.h"

#include "data/batch.h"
#include "plan/driver.h"

extern const Driver feed_trigger;

typedef struct FeedDialect FeedDialect;

/* Of one shape of the table. Its arena owns it. */
typedef struct {
    const FeedDialect *dialect;
    TableFacts facts;
    Table table;        /* with its key */
    bool key_is_unique; /* at every moment; else a delete may leave another row of its key */
    bool is_remote;
    const char *mode;            /* x_rev or x_seq */
    const char *name, *sql_name; /* of the feed's own table. The name needs no quotes */
    const char *layout;          /* how entries are laid out now */
} Feed;

typedef struct {
    bool is_attached;    /* else nothing below means anything */
    const char *history; /* changes if the feed may have missed a change */
    const char *storage; /* see feed_rows_are_same */
} FeedState;

/* The entries that a cursor has yet to pass, as far as they had committed at one moment. */
typedef struct {
    const char *from, *to;      /* the dialect's */
    int64_t first, after, last; /* those above after are left; those from first on have been read */
    bool is_new;                /* it reaches to this snapshot */
    bool has_deletes;           /* among those that have been read */
    const char *layout;         /* that of the oldest entries */

    size_t entry_bytes; /* on average, in the last page; 0 before the first */
} Window;

/* What can be told of a table from afar. */
typedef struct {
    const char *name; /* given, as in a definition */
    uint64_t token;   /* changes when there may be something to do */
} Pulse;

/* Feeds of different realms are apart, even on one table: one database may have two addresses, and
 * neither's cursors are known under the other. identity is "" for the store's own. */
uint64_t feed_realm(const char *store_id, const char *identity);
/* If the table is missing, only the facts are filled in. */
MUST_USE bool feed_describe(Db *db, Arena *arena, const Node *node, uint64_t realm, Feed *feed,
                            Error *err);
/* Fails with ERR_CONFIG if the table has no feed, and this role could not attach one. */
MUST_USE bool feed_check_rights(Db *db, const Feed *feed, Error *err);
/* Creates or mends the feed, in a transaction of its own. What it had to make anew has another
 * history. It keeps writers waiting for half a second at most, and else fails with ERR_TRANSIENT.
 */
MUST_USE bool feed_attach(Db *db, const Feed *feed, int64_t limit_bytes, Findings *findings,
                          Error *err);
/* Removes the feed of that name, if it exists, in the same way. confirm is asked once no attach can
 * be under way. */
typedef bool FeedConfirm(void *context, bool *is_unneeded, Error *err);
MUST_USE bool feed_detach(Db *db, const char *schema, const char *name, FeedConfirm *confirm,
                          void *context, Error *err);

/* With a feed, the snapshot is good for copying its table. first_sql may be "". */
MUST_USE bool feed_begin(Db *db, const Feed *to_copy, const char *first_sql, Error *err);
MUST_USE bool feed_look(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err);
/* Whether no row has come, gone or changed without an entry, between two looks. */
MUST_USE bool feed_rows_are_same(Db *db, const Feed *feed, const char *earlier_storage,
                                 const char *storage, bool *same, Error *err);
/* The rest of the cursor's window, or else a new one. Fails with ERR_DIVERGED if the cursor is not
 * one of this feed, or entries are missing. A NULL cursor gives an empty window at the head. */
MUST_USE bool feed_open_window(Db *db, Arena *arena, const Feed *feed, const char *cursor,
                               Window *window, Error *err);
/* Adds a page of changes to an empty batch. Each has its entry's number as its commit position,
 * and its trail as its transaction. Fails with ERR_DIVERGED if the layout cannot be told. */
MUST_USE bool feed_read(Db *db, const Feed *feed, Window *window, Batch *batch, Error *err);
const char *feed_cursor(Arena *arena, const Feed *feed, const Window *window);
/* The rows that have the key of a delete which has been read. */
MUST_USE bool feed_scan_survivors(Db *db, const Feed *feed, const Window *window,
                                  BatchVisitor *visit, void *context, Error *err);
/* The table's rows, by that column and then by key. "" stands for a timeseries' ts, and NULL for
 * any order. limit may be 0. */
MUST_USE bool feed_scan(Db *db, const Feed *feed, const char *order, size_t limit,
                        BatchVisitor *visit, void *context, Error *err);
/* Whether a later entry replaces or removes the row that this one brings. */
MUST_USE bool feed_is_superseded(Db *db, const Feed *feed, int64_t entry, bool *superseded,
                                 Error *err);

/* Outside a transaction: removes some of the entries that all these cursors have passed. */
MUST_USE bool feed_trim(Db *db, const Feed *feed, const char *const *cursors, size_t count,
                        bool *has_more, Error *err);
/* In a transaction that writes: the entries that it causes from now on get this trail. It must be
 * set to 0, which an application's entries have, before a SQLite transaction commits. */
MUST_USE bool feed_set_trail(Db *db, uint32_t trail, Error *err);

/* Cheap, and changes with every commit in the database. */
MUST_USE bool feed_heartbeat(Db *db, uint64_t *beat, Error *err);
MUST_USE bool feed_take_pulses(Db *db, uint64_t realm, Pulse *pulses, size_t count, Error *err);

static inline bool window_is_done(const Window *window) {
    return window->after >= window->last;
}
