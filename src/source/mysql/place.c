/* A bookmark is {"kind", "gtids", "server", "file", "offset", "witness_offset", "witness_hash"},
 * with "vetted_until" while that is ahead. */
#include "source/mysql/place.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

enum { OFFSET_BITS = 40 };

uint64_t my_file_number(const char *file) {
    const char *dot = strrchr(file, '.');
    return dot ? strtoull(dot + 1, NULL, 10) : 0;
}

Position my_place_position(const MyPlace *place) {
    return place->kind == LOG_BY_FILE ? my_file_number(place->file) << OFFSET_BITS | place->offset
                                      : place->gtids.total + 1;
}

void my_place_copy(MyPlace *to, const MyPlace *from) {
    GtidSet gtids = to->gtids;
    gtid_set_copy(&gtids, &from->gtids);
    *to = *from;
    to->gtids = gtids;
}

void my_place_free(MyPlace *place) {
    gtid_set_free(&place->gtids);
    *place = (MyPlace){0};
}

void my_place_format(Buffer *out, const MyPlace *place) {
    Arena arena = {0};
    Buffer gtids = {0};
    gtid_set_format(&gtids, &place->gtids, place->kind == LOG_BY_MARIADB_GTID);
    json_t *json = json_pack("{si ss ss ss sI sI sI}", "kind", place->kind, "gtids",
                             buffer_finish(&gtids, &arena), "server", place->server, "file",
                             place->file, "offset", (json_int_t)place->offset, "witness_offset",
                             (json_int_t)place->witness_offset, "witness_hash",
                             (json_int_t)place->witness_hash);
    if (json != NULL && place->vetted_until > my_place_position(place))
        json_object_set_new(json, "vetted_until", json_integer((json_int_t)place->vetted_until));
    buffer_add_text(out, json ? json_finish(&arena, json) : "{}");
    arena_free(&arena);
}

void my_place_parse(const char *bookmark, MyPlace *place) {
    json_t *json = json_loads(bookmark, 0, NULL);
    uint64_t kind = field_count(json, "kind");
    *place = (MyPlace){(MyLogKind)kind, .offset = field_count(json, "offset"),
                       .witness_offset = field_count(json, "witness_offset"),
                       .witness_hash = field_count(json, "witness_hash"),
                       .vetted_until = field_count(json, "vetted_until")};
    text_copy(place->server, sizeof place->server, field_text(json, "server"));
    text_copy(place->file, sizeof place->file, field_text(json, "file"));
    bool valid =
        json_object_size(json) > 0 && kind <= LOG_BY_MARIADB_GTID &&
        gtid_set_parse(&place->gtids, field_text(json, "gtids"), kind == LOG_BY_MARIADB_GTID);
    json_decref(json);
    if (!valid)
        my_place_free(place);
}
