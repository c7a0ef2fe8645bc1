/* A table of the store that holds encoded rows. Each is filed under its origin, the key of the
 * source row that it comes from, and its number among that one's rows. It is found by its links,
 * which are encoded as origins are; see data/link.h. These take any connection to the store. */
#pragma once

#include "client/db.h"

/* Links are numbered from 1. Link 0 is the origin. */
enum { SHELF_ORIGIN = 0, SHELF_MAX_LINKS = 64 };

typedef struct {
    const char *name;
    size_t link_count;
    size_t first_link; /* the one that answers have */
} Shelf;

typedef struct {
    Slice origin;
    int32_t number;
    Slice *links; /* from link 1 on. One that is NULL has no data */
    Slice data;
} ShelfRow;

/* Its slices last for the call. */
typedef struct {
    size_t index; /* of the value that it was found by */
    Slice origin;
    int32_t number;
    Slice first_link, data;
} Found;

/* False ends the search, and is no failure. */
typedef bool FoundVisitor(void *context, const Found *found);

typedef struct {
    size_t link;
    const Slice *values;
    size_t count, most_rows;
    bool wants_data;
    Slice after_origin; /* for the first value, rows up to this one are passed over; may have no
                           data */
    int32_t after_number;
} Search;

/* Readies a connection for shelves. */
MUST_USE bool shelf_prepare(Db *db, Error *err);
MUST_USE bool shelf_create(Db *db, const Shelf *shelf, Error *err);
/* After it is filled. May be repeated. */
MUST_USE bool shelf_index(Db *db, const Shelf *shelf, Error *err);
/* Does nothing to "", or to one that is not there. */
MUST_USE bool shelf_drop(Db *db, const char *name, Error *err);
MUST_USE bool shelf_empty(Db *db, const Shelf *shelf, Error *err);

/* With replaces, no two of the rows have the same origin and number. Else one that is there stays.
 */
MUST_USE bool shelf_put(Db *db, Arena *arena, const Shelf *shelf, const ShelfRow *rows,
                        size_t count, bool replaces, Error *err);
/* Removes each origin's rows from that number on. */
MUST_USE bool shelf_cut(Db *db, Arena *arena, const Shelf *shelf, const ShelfRow *from,
                        size_t count, Error *err);

/* In the order of the values, and then of origin and number. */
MUST_USE bool shelf_find(Db *db, const Shelf *shelf, const Search *search, FoundVisitor *visit,
                         void *context, Error *err);
/* The values of a link above after, up to last if that has data, in order and each once. The first
 * skip_count rows are passed over, and no more than most_rows are looked at. */
MUST_USE bool shelf_list(Db *db, Arena *arena, const Shelf *shelf, size_t link, Slice after,
                         Slice last, size_t skip_count, size_t most_rows, Slice **values,
                         size_t *count, Error *err);
/* A page of all rows, in order. Of the search it takes most_rows, and where to go on. */
MUST_USE bool shelf_page(Db *db, const Shelf *shelf, const Search *search, FoundVisitor *visit,
                         void *context, Error *err);
