/* A place between two transactions of the binlog.
 *
 * With GTIDs its position counts the transactions before it, so it means the same on every server
 * that has them. Without, it is made of the file's number and the offset. */
#pragma once

#include "data/version.h"
#include "source/mysql/gtid.h"

typedef enum { LOG_BY_FILE, LOG_BY_MYSQL_GTID, LOG_BY_MARIADB_GTID } MyLogKind;

enum { MY_FILE_NAME_BYTES = 512, MY_SERVER_NAME_BYTES = 40 };

/* Its owner frees it. Zeroed, it is nowhere. */
typedef struct {
    MyLogKind kind;
    GtidSet gtids;
    char server[MY_SERVER_NAME_BYTES]; /* whose files these are */
    char file[MY_FILE_NAME_BYTES];     /* "" if it is not known */
    uint64_t offset;
    /* An event of that file, by which a log that was reset or restored is told from this one. */
    uint64_t witness_offset; /* 0 if there is none */
    uint64_t witness_hash;
    Position vetted_until; /* a rewind has found all DDL that committed below it harmless */
} MyPlace;

/* 0 for nowhere. */
Position my_place_position(const MyPlace *place);
void my_place_copy(MyPlace *to, const MyPlace *from);
void my_place_free(MyPlace *place);
/* The form that is stored. */
void my_place_format(Buffer *out, const MyPlace *place);
/* Leaves it nowhere if it cannot be read. */
void my_place_parse(const char *bookmark, MyPlace *place);
/* The number in which a file's name ends. */
uint64_t my_file_number(const char *file);
