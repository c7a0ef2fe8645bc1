/* MySQL has no ids for tables or columns. An origin supplies them, and says what they were called
 * in the part of the log that may yet be read. */
#pragma once

#include "source/mysql/action.h"
#include "source/mysql/mysql.h"

typedef struct {
    const char *name;
    int number;
    const char *type; /* native */
    bool is_nullable, is_serial, is_generated;
    int key_part;     /* from 1; else 0 */
    const char *fill; /* see Column */
} MyColumnRecord;

typedef struct {
    MyName name;
    MyColumnRecord *columns;
    size_t column_count;
    const char *key_index; /* its name, or "" */
    bool is_transactional;
} MyDefinition;

/* Of an earlier definition, only names and numbers are kept. */
typedef struct {
    Position until; /* it held for commits below this */
    MyDefinition definition;
} MyEra;

struct MyOrigin {
    const char *id;
    MyDefinition definition;
    int highest_number;
    Position seen;       /* DDL that committed below this is accounted for */
    const char *server;  /* in whose log */
    int64_t break_count; /* of changes to its rows that the log does not show */
    const char *why;     /* of the last */
    MyEra *eras;         /* the oldest first */
    size_t era_count;
};

/* origin.c */
const char *my_origin_format(Arena *arena, const MyOrigin *origin);
MyOrigin *my_origin_parse(Arena *arena, const char *text);
/* Numbers and fills do not count, as the catalog has none. */
bool my_definition_equal(const MyDefinition *a, const MyDefinition *b);
/* By a name in any case; or NULL. */
MyColumnRecord *my_definition_find(const MyDefinition *definition, const char *name);
/* Of the column with that number; or NULL. */
const char *my_definition_name(const MyDefinition *definition, int number);

typedef enum { NAME_DIFFERS, NAME_MAY_MATCH, NAME_MATCHES } MyMatch;

/* stated is as a statement has it. */
MyMatch my_name_match(const MySource *source, MyName stated, MyName name);
/* The same for a column or an index, whose case never counts. */
MyMatch my_member_match(const char *stated, const char *name);

/* follow.c */

/* What has been done to a column. */
typedef struct {
    const MyDeclaration *added; /* NULL if the origin has it */
    const char *declared_type;  /* by the last statement that may have changed it, or NULL */
    bool is_redeclared, has_new_default;
} MyColumnTrail;

/* Takes a table through DDL. */
typedef struct {
    Arena *arena;
    const MySource *source;
    const MyDefinition *first;
    MyOrigin origin;       /* as it would be now, but for the types */
    MyColumnTrail *trails; /* by number */
    const char *change;    /* a literal, if its definition may have changed */
    const char *why;       /* a literal, if its rows may have */
    Position last_commit;  /* of DDL that concerned it */
    bool is_dropped, has_renamed_column, has_moved_column;
} MyFollower;

MyFollower my_follower_start(Arena *arena, const MySource *source, const MyOrigin *origin);
void my_follower_take(MyFollower *follower, Position commit, const MyStatement *statement);
/* Gives the columns of the definition that was found their numbers and earlier fills, and sets why
 * unless the DDL explains it. */
void my_follower_finish(MyFollower *follower, MyDefinition *found);

/* fill.c: sets the fill of a column that was added, unless it cannot be had for sure. */
MUST_USE bool my_find_fill(MySource *source, Arena *arena, const Table *table, size_t column,
                           const MyColumnTrail *trail, const char **fill, bool *is_found,
                           Error *err);
