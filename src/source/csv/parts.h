/* What the files of CsvSource share. */
#pragma once

#include <sys/stat.h>

#include "plan/source.h"
#include "source/csv/csv.h"
#include "source/csv/records.h"
#include "source/csv/spelling.h"

typedef enum { HEADER_DETECTED, HEADER_PRESENT, HEADER_ABSENT } HeaderRule;

typedef struct {
    char delimiter;       /* 0 to detect it */
    const char *encoding; /* "" to detect it */
    HeaderRule header;
    uint64_t header_line;    /* 0 to detect it */
    int decimal, date_order; /* readings; -1 to detect them */
    bool is_all_text;
    Table typed; /* the columns whose types are given */
} CsvSettings;

typedef enum { FAMILY_NONE, FAMILY_NUMBER, FAMILY_MOMENT, FAMILY_BOOLEAN } Family;

typedef struct {
    uint64_t line;
    const char *text; /* NULL if there is no example */
} Example;

/* What the values of one field of one file have in common. */
typedef struct {
    Family family;
    bool is_guessed, is_closed; /* the second: more values would change nothing */
    unsigned readings;          /* a bit for each that suits all the values */
    unsigned traits;            /* of those that read the same in every way */
    unsigned traits_by_reading[READ_COUNT];
    uint64_t fit_count, miss_count, word_count;
    uint64_t grouped_count, address_count; /* of the values that fit */
    Example miss,
        doubt; /* the first value that does not fit, and the first whose reading matters */
} Tally;

#define CSV_LEFT_OUT SIZE_MAX

typedef struct {
    const char *name;
    size_t column; /* of the table, or CSV_LEFT_OUT */
    Tally tally;
    int reading;
} CsvSlot;

typedef struct {
    const char *path;
    struct stat seen;
    const char *encoding;
    char delimiter;
    bool has_header;
    uint64_t first_line; /* of its rows */
    CsvSlot *slots;      /* by field */
    size_t slot_count;
    size_t left_out_count; /* of those */
} CsvFile;

typedef enum {
    CHOICE_GUESSED,
    CHOICE_ADOPTED, /* from the destination */
    CHOICE_GIVEN,
} Choice;

typedef struct {
    Arena *arena;
    const Event *stop;
    Findings *warnings;
    CsvSettings settings;
    const CsvDestination *destination; /* only while it is described; may be NULL */
    CsvFile *files;
    size_t file_count;
    Table table;
    Choice *choices; /* by column: where its type is from */
} CsvSource;

static inline const Table *csv_existing_table(const CsvSource *source) {
    return source->destination ? source->destination->table : NULL;
}

/* SQLite holds decimals as text, which it does not compare as numbers. */
static inline bool csv_prefers_doubles(const CsvSource *source) {
    return source->destination != NULL && source->destination->kind == DB_SQLITE &&
           source->destination->table == NULL;
}

/* Goes through the rows of all the files. Zeroed but for its source, it is at the start. */
typedef struct {
    const CsvSource *source;
    size_t file_index;
    bool is_open;
    CsvRecords records;
} CsvCursor;

/* csv.c */
#define CSV_PATH_OPTION                                                                            \
    {                                                                                              \
        "path", OPTION_TEXT, "PATH", NULL, "The file to read, or a pattern such as *.csv.gz",      \
            .is_required = true, .is_path = true                                                   \
    }
void csv_check(const Config *config, const char *path, Findings *findings);

/* settings.c */
/* Adds a finding for each setting that is wrong. */
void csv_settings_read(const Config *config, const char *path, CsvSettings *settings,
                       Findings *findings);

/* files.c */
MUST_USE bool csv_files_find(CsvSource *source, const char *pattern, Error *err);
MUST_USE bool csv_file_check_unchanged(const CsvFile *file, Error *err);
/* csv_records_close must follow, even if it fails. */
MUST_USE bool csv_file_open(const CsvSource *source, const CsvFile *file, CsvRecords *records,
                            Error *err);
/* The next record below the header. It has a fault, or a field for each slot. */
MUST_USE bool csv_file_next_row(const CsvFile *file, CsvRecords *records, Error *err);
/* *record is NULL after the last. */
MUST_USE bool csv_cursor_next(CsvCursor *cursor, const CsvRecord **record, Error *err);
void csv_cursor_close(CsvCursor *cursor);
/* Says nothing once many warnings have this hint, as the files of one pattern tend to be alike. */
void csv_warn(const CsvSource *source, const char *message, const char *hint);
/* The start of a text, fit for a message. */
const char *csv_excerpt(Arena *arena, Slice text);

/* layout.c: finds the encoding, the delimiter and the header. An empty file gets no slots. */
MUST_USE bool csv_layout_detect(const CsvSource *source, CsvFile *file, Error *err);

/* columns.c */
const char *csv_column_name(Arena *arena, Slice header);
/* Makes the table's columns from the files' slots, with the types that need no guess. */
MUST_USE bool csv_columns_gather(CsvSource *source, Error *err);

/* tally.c */
Family csv_family_of_kind(TypeKind kind);
/* Under any reading. */
Family csv_family_of_text(Slice text);
/* Looks at every row of the file, unless the first ones settle everything. */
MUST_USE bool csv_tally_file(const CsvSource *source, CsvFile *file, Error *err);

/* guess.c: from the tallies, each column's kind and each slot's reading. */
MUST_USE bool csv_guess(CsvSource *source, Error *err);

/* rows.c */
/* Adds the record to the batch, or fails with ERR_DATA. */
MUST_USE bool csv_row_add(const CsvSource *source, size_t file_index, const CsvRecord *record,
                          Batch *batch, Error *err);
const char *csv_place(const void *state, Arena *arena, Version version);

/* read.c */
bool csv_read(const ReaderSetup *setup, void *state, const Reception *reception, Error *err);

/* copy.c: of source_csv, whose Tables' detail is a CsvSource, and whose Columns' is one of its. */
typedef struct {
    Source base;
    const Node *node;
    const Owner *owner;
    Arena arena;
    Findings warnings;
    const CsvSource *first; /* as it was first surveyed, or NULL */
    int64_t snapshot_ms;
} CsvConnection;

Copier *csv_copier_open(Source *base, Error *err);
bool csv_copier_start(Copier *copier, const Table *table, const char *spec, Error *err);
bool csv_copier_read(Copier *copier, Batch *batch, Version version, bool *done, Error *err);
void csv_copier_close(Copier *copier);

/* origin.c */
/* Numbers the columns, and gives each the type that it had in an earlier origin if that still
 * holds its values. earlier may be NULL. Sets the table's origin. */
void csv_origin_settle(CsvSource *source, const char *earlier);
