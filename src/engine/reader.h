/* The thread that decodes the source's log, and the few parcels that it fills in turn. When all
 * are full it stops reading, and goes on answering the source. A session without a log has a NULL
 * reader, which gives nothing. */
#pragma once

#include "engine/session.h"

typedef struct {
    Changes changes;

    StreamPlace place; /* where it ends */
    Buffer bookmark;   /* of that, outside a transaction */
    int64_t oldest_us; /* when its first change was committed; 0 if it has none */
} Parcel;

/* Streams from the session's checkpoint. */
Reader *reader_start(Session *session, Error *err);
/* The session must be aborted. Does nothing to NULL. */
void reader_close(Reader *reader);

/* The next parcel, or NULL; the session's wake is set when one comes. If hungry, that is as soon as
 * there is anything to put in it, and else only when it is full. */
Parcel *reader_take(Reader *reader, bool hungry);
/* Hands back the parcel that was taken last. */
void reader_recycle(Reader *reader);
/* All parcels that were taken are durable in the destination, or are spooled. */
void reader_note_delivered(Reader *reader);
/* The source may forget what is behind the position. */
void reader_acknowledge(Reader *reader, Position position);
/* When the oldest change that is not delivered was committed, or 0. */
int64_t reader_behind_since(Reader *reader);
