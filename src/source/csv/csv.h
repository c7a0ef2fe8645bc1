/* CsvSource: reads files of delimited text. docs/csv.md has the rules. */
#pragma once

#include "plan/reader.h"

extern const ReaderDriver reader_csv;

#define CSV_FORMAT_OPTIONS                                                                         \
    {"delimiter", OPTION_TEXT, "CHARACTER", NULL,                                                  \
     "What separates the fields, or the word tab (default: detected)"},                            \
        {"encoding", OPTION_TEXT, "NAME", NULL,                                                    \
         "Such as UTF-8, UTF-16 or Windows-1251 (default: detected)"},                             \
        {"header", OPTION_ANY, "true|false|LINE", NULL,                                            \
         "Whether a row names the columns, or on which line (default: detected)"},                 \
        {"decimal", OPTION_TEXT, "point|comma", NULL, "The decimal mark (default: detected)"},     \
        {"date_order", OPTION_CHOICE, "dmy|mdy|ymd", NULL,                                         \
         "How to read 03/04/26 (default: detected)"},                                              \
    {                                                                                              \
        "types", OPTION_ANY, "text|COLUMN=TYPE,...", NULL,                                         \
            "Keep every field as text, or give some columns' types (default: guessed)"             \
    }

/* Where the rows will go, if that is known. */
typedef struct {
    DbKind kind;
    const Table *table; /* lends its columns' names and types; NULL if it does not exist yet */
} CsvDestination;

/* reader_csv.describe, for a destination that may be NULL. */
const Table *csv_describe(const ReaderSetup *setup, const CsvDestination *destination, void **state,
                          Error *err);
/* The column of just that name, else one whose name a header could stand for; or -1. */
int csv_find_column(const Table *table, const char *name);
/* What to declare in SQLite, so that a destination lends that kind; NULL for the usual type. */
const char *csv_sqlite_type(TypeKind kind);
/* Lists the table's columns as the hint. Gives false. */
bool csv_hint_columns(const Table *table, Error *err);
