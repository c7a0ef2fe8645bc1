/* A SELECT's answer, taken off the server at once and kept in a temporary file. A table without
 * transactions is locked against its writers for as long as it is being read. */
#pragma once

#include <stdio.h>

#include "client/mysql.h"

/* Zeroed, it is closed. */
typedef struct {
    FILE *file;
    Buffer packet;
} MySpill;

/* These two are as my_rows_start and my_rows_next. */
MUST_USE bool my_spill_start(MySpill *spill, My *my, const char *select, Error *err);
MUST_USE bool my_spill_next(MySpill *spill, Slice *fields, size_t count, bool *done, Error *err);
void my_spill_close(MySpill *spill);
