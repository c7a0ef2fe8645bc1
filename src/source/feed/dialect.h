/* What differs between databases. feed.h has the contracts. Each arena is scratch, unless feed.h
 * takes one too. */
#pragma once

#include "source/feed/feed.h"

enum { FEED_PAGE_ENTRIES = 8192, FEED_PAGE_BYTES = 2 << 20, FEED_TRIM_ENTRIES = 100000 };

struct FeedDialect {
    bool (*attach)(Db *db, Arena *arena, const Feed *feed, int64_t limit_bytes, Findings *findings,
                   Error *err);
    bool (*detach)(Db *db, Arena *arena, const char *schema, const char *name, Error *err);
    bool (*look)(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err);
    /* For a word of the storage that the earlier one lacked. NULL if there never is one. */
    bool (*brought_rows)(Db *db, Arena *arena, const char *word, bool *brought, Error *err);
    bool (*open_window)(Db *db, Arena *arena, const Feed *feed, const char *cursor, Window *window,
                        Error *err);
    bool (*read)(Db *db, Arena *arena, const Feed *feed, Window *window, Batch *batch, Error *err);
    const char *(*cursor)(Arena *arena, const Window *window);
    /* What follows FROM. */
    const char *(*survivors_sql)(Arena *arena, const Feed *feed, const Window *window);
    /* Gives a row if entry $1 is superseded. */
    const char *(*superseded_sql)(Arena *arena, const Feed *feed);
    bool (*trim)(Db *db, Arena *arena, const Feed *feed, const char *const *cursors, size_t count,
                 bool *has_more, Error *err);
    bool (*set_trail)(Db *db, Arena *arena, uint32_t trail, Error *err);
    bool (*take_pulses)(Db *db, Arena *arena, uint64_t realm, Pulse *pulses, size_t count,
                        Error *err);
    const char *turn_sql; /* begins an attach or a detach, and waits for any other */
    const char *heartbeat_sql;
};

extern const FeedDialect feed_postgres, feed_sqlite;

/* feed.c */
const char *feed_name(Arena *arena, uint64_t realm, const char *table, bool is_timeseries);
/* Joins pattern once for each column that tells rows apart; in it, @ is the quoted name, and $ that
 * of its twin in a SQLite feed. */
const char *feed_each_key(Arena *arena, const Feed *feed, const char *pattern,
                          const char *separator);
const char *feed_twin_name(Arena *arena, const char *column);
bool feed_refuse_cursor(Error *err);

/* postgres_attach.c */
bool pg_feed_attach(Db *db, Arena *arena, const Feed *feed, int64_t limit_bytes, Findings *findings,
                    Error *err);
bool pg_feed_detach(Db *db, Arena *arena, const char *schema, const char *name, Error *err);
bool pg_feed_look(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err);

/* record.c: PostgreSQL's text of a whole row. */
typedef struct RecordReader RecordReader;
/* For entries of the feed's layout, or of any that it has had since that earlier one. */
RecordReader *record_reader_new(Arena *arena, const Feed *feed, const char *earlier_layout);
/* Fills a row's new image. False if the text is of no known layout, or not of the columns' types.
 */
MUST_USE bool record_read(RecordReader *reader, Slice text, bool only_key, Batch *batch,
                          size_t row);

/* sqlite_attach.c */
#define SQLITE_TRAIL "_zb_trail"
bool sqlite_feed_attach(Db *db, Arena *arena, const Feed *feed, int64_t limit_bytes,
                        Findings *findings, Error *err);
bool sqlite_feed_detach(Db *db, Arena *arena, const char *schema, const char *name, Error *err);
bool sqlite_feed_look(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err);
