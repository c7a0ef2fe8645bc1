/* What the stream's files share. */
#pragma once

#include <jansson.h>

#include "source/mysql/intake.h"

typedef struct MyMap MyMap;

enum { MY_MAP_BUCKETS = 1024, MY_XID_BYTES = 320 };

struct Stream {
    MySource *source;
    const StreamTable *tables;
    size_t table_count;
    MyIntake *intake;
    MyDecoder *decoder;
    Arena scratch;
    MyPlace place;
    int64_t clock_offset_us; /* ours less the server's */

    /* The open transaction. */
    Position commit;
    int64_t time_ms;   /* of its commit, since 1970 */
    uint64_t start;    /* its offset */
    Version *versions; /* by Table.index: of its last change, in this or an earlier transaction */
    bool *is_past_savepoint; /* by Table.index: that change came after a savepoint */
    bool has_savepoint;
    bool is_standalone; /* it ends with its first statement */

    /* maps.c */
    Arena map_arena;
    MyMap *maps[MY_MAP_BUCKETS];

    /* writes.c */
    json_t *indirect; /* a set of the names through which a statement can write to other tables */

    /* xa.c */
    bool is_xa, xa_matters; /* the open transaction's rows are passed over; and some are carried */
    char xid[MY_XID_BYTES];
    json_t *prepared; /* by xid: [file, offset], or [] if it does not matter */
    bool is_replaying;
    MyLog replay;
};

static inline bool stream_wants(const Stream *stream, const StreamTable *table) {
    return stream->commit >= table->from;
}

/* The one before that of its next change. Each table counts its own, so that they repeat whichever
 * others are wanted. */
static inline Version stream_version(const Stream *stream, const StreamTable *table) {
    Version first = version_make(table->generation, stream->commit, 0),
            last = stream->versions[table->table->index];
    return last > first ? last : first;
}

static inline void stream_note_changes(Stream *stream, const Table *table, Version last) {
    stream->versions[table->index] = last;
    stream->is_past_savepoint[table->index] = stream->has_savepoint;
}

/* stream.c: the table needs a new look, and perhaps a new copy. Returns false. */
bool my_stream_misfit(const Table *table, const char *reason, StreamPlace *place, Error *err);

/* maps.c */
MUST_USE bool my_maps_note(Stream *stream, const MyEvent *event, Error *err);
MUST_USE bool my_maps_read_rows(Stream *stream, const MyEvent *event, Changes *changes,
                                StreamPlace *place, Error *err);
/* Between statements. */
void my_maps_forget(Stream *stream);

/* writes.c: fails unless a statement that was logged in place of its rows has left the tables
 * alone. */
MUST_USE bool my_check_write(Stream *stream, const MyStatement *statement, Error *err);

/* xa.c */
static inline bool my_xa_is_one_phase(const MyEvent *prepare) {
    return prepare->body.size_bytes > 0 && prepare->body.data[0] != 0;
}

/* The open transaction is prepared, or with one_phase committed. */
MUST_USE bool my_xa_prepare(Stream *stream, bool one_phase, Error *err);
/* Sets is_replaying, if there are rows to read again. */
MUST_USE bool my_xa_commit(Stream *stream, const char *xid, Error *err);
