/* Sets of transactions, as either family names them. */
#pragma once

#include "base/buffer.h"

enum { GTID_TAG_BYTES = 33 };

/* MySQL's uuid:tag:first-last. MariaDB's domain-server-last stands for all of its domain up to it.
 */
typedef struct {
    uint8_t uuid[16];
    char tag[GTID_TAG_BYTES];
    uint32_t domain, server;
    uint64_t first, last;
} GtidRange;

/* Zeroed, it is empty. Its owner frees it. */
typedef struct {
    GtidRange *ranges; /* in order, and apart */
    size_t count;
    uint64_t total; /* of transactions */
} GtidSet;

void gtid_set_free(GtidSet *set);
void gtid_set_copy(GtidSet *to, const GtidSet *from);
/* MySQL's. */
void gtid_set_add(GtidSet *set, const GtidRange *range);
bool gtid_set_covers(const GtidSet *set, const GtidSet *part);
/* As the command that starts a stream takes it. */
void gtid_set_encode(Buffer *out, const GtidSet *set);
/* Adds those of that form. */
MUST_USE bool gtid_set_decode(GtidSet *set, Slice encoded);
/* MariaDB's. False, with no change, if its domain has been that far already. */
bool gtid_set_advance(GtidSet *set, const GtidRange *range);

/* Adds those of a text in the server's form. */
MUST_USE bool gtid_set_parse(GtidSet *set, const char *text, bool is_mariadb);
void gtid_set_format(Buffer *out, const GtidSet *set, bool is_mariadb);
