#pragma once

#include "client/db.h"

/* Brings the store's tables to this program's version. A newer store is refused untouched. */
MUST_USE bool migrations_apply(Db *db, bool may_create, bool *exists, Error *err);
#define SHELF_PREFIX "x_state_"
/* Whether a migration creates a table of this name, or it is that of a shelf. */
bool migrations_own_table(const char *name);

/* Whether it has the form of a feed's name. */
bool migrations_is_feed(const char *name);
/* Either of those in any case of letters, one of our books in a destination, or a name that a
 * database keeps for itself. Guests may touch none of these. */
bool migrations_is_ours(const char *name);

/* Of x_writers, and of its twin in any other database that a blueprint writes to. */
#define WRITERS_COLUMNS                                                                            \
    "table_name TEXT NOT NULL, input BIGINT NOT NULL, pipeline TEXT NOT NULL,"                     \
    " table_id TEXT NOT NULL, claim TEXT NOT NULL, is_sole BOOLEAN NOT NULL,"                      \
    " made_table BOOLEAN NOT NULL, key_columns TEXT NOT NULL, ledger TEXT NOT NULL, given TEXT "   \
    "NOT NULL,"                                                                                    \
    " PRIMARY KEY (table_name, input)"

/* See memos.h. */
#define MEMOS_COLUMNS                                                                              \
    "owner BIGINT NOT NULL, high BIGINT NOT NULL, low BIGINT NOT NULL, first BIGINT NOT NULL,"     \
    " second BIGINT NOT NULL, pipeline BIGINT NOT NULL, PRIMARY KEY (owner, high, low)"
