/* Splits a file into records and fields. */
#pragma once

#include "source/csv/input.h"

enum { CSV_MAX_COLUMNS = 1600, CSV_MAX_ROW_MIB = 16 };

typedef struct {
    Slice text; /* without the quotes around it */
    bool is_quoted;
    bool has_pairs; /* of quotes, each of which stands for one */
} CsvField;

/* It borrows from its CsvRecords until the next one is read. */
typedef struct {
    uint64_t line; /* on which it starts, from 1; 0 past the end of the file */
    Slice text;
    CsvField *fields; /* the first CSV_MAX_COLUMNS */
    size_t count;
    const char *fault; /* why it cannot be read, or NULL */
    size_t faulty_field;
} CsvRecord;

typedef struct {
    CsvInput input;
    const Event *stop;
    char delimiter;
    bool ends_field[256];
    Buffer window; /* a line feed follows it, which ends every search */
    size_t offset;
    uint64_t line;
    bool follows_return, skips_line;
    CsvRecord record;
} CsvRecords;

/* csv_records_close must follow, even if it fails. */
MUST_USE bool csv_records_open(CsvRecords *records, const char *path, const char *encoding,
                               char delimiter, const Event *stop, Error *err);
/* Sets records->record to the next that is not blank. After a fault of quoting it goes on at the
 * line after the opening quote's, so a stray quote costs one row. */
MUST_USE bool csv_records_next(CsvRecords *records, Error *err);
void csv_records_close(CsvRecords *records);

Slice csv_trim_slowly(Slice text);
/* Without spaces, tabs and no-break spaces at its ends. */
static inline Slice csv_trim(Slice text) {
    bool is_bare = text.size_bytes == 0 || ((signed char)text.data[0] > ' ' &&
                                            (signed char)text.data[text.size_bytes - 1] > ' ');
    return is_bare ? text : csv_trim_slowly(text);
}

static inline bool csv_field_is_empty(const CsvField *field) {
    return csv_trim(field->text).size_bytes == 0;
}

/* Writes the field's text with each pair of quotes as one, and gives its size. */
size_t csv_field_copy(const CsvField *field, char *out);
