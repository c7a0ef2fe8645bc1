/* EmptyTable: moves a table's rows to its snapshot table. */
#pragma once

#include "client/db.h"
#include "plan/driver.h"

extern const Driver empty_table_driver;

/* Part of db's transaction. With a witness, which is another connection to that PostgreSQL, only
 * the rows move that are as its snapshot sees them. */
MUST_USE bool empty_table(Db *db, Db *witness, const Node *node, Error *err);
