/* Finds a file's delimiter and header from the outline of its first records. */
#include <inttypes.h>

#include "base/text.h"
#include "source/csv/parts.h"

enum { SAMPLE_RECORDS = 200, SAMPLE_BYTES = 1 << 20, MOST_TITLES = 50, MOST_NOTES = 8 };

typedef struct {
    uint64_t line;
    bool is_faulty;
    size_t count;   /* of its fields */
    size_t filled;  /* how many are not empty */
    size_t extent;  /* up to the last of those */
    uint64_t empty; /* a bit for each of the first fields */
    uint64_t typed; /* the same: it has a number, a date or a boolean */
    uint64_t years;
} Outline;

typedef struct {
    char delimiter;
    char declared; /* by a first line such as sep=; */
    Outline records[SAMPLE_RECORDS];
    size_t count;
    size_t usual_count; /* of fields */
    size_t width;       /* the same, less those at the end that are always empty */
    size_t first;       /* the header, or without one the first row */
    bool has_header;
    int score;
} Sample;

static Outline outline_of(const CsvRecord *record) {
    Outline outline = {record->line, record->fault != NULL, record->count};
    for (size_t i = 0; i < record->count && i < CSV_MAX_COLUMNS; i++) {
        Slice text = csv_trim(record->fields[i].text);
        uint64_t bit = i < 64 ? UINT64_C(1) << i : 0;
        int64_t year;
        if (text.size_bytes == 0) {
            outline.empty |= bit;
            continue;
        }
        outline.filled++;
        outline.extent = i + 1;
        outline.typed |= csv_family_of_text(text) != FAMILY_NONE ? bit : 0;
        outline.years |= text_to_int(text, &year) && year >= 1900 && year <= 2100 ? bit : 0;
    }
    return outline;
}

static bool take_sample(const CsvSource *source, const CsvFile *file, Sample *sample, Error *err) {
    CsvRecords records;
    const CsvRecord *record = &records.record;
    size_t size_bytes = 0;
    bool going = csv_records_open(&records, file->path, file->encoding, sample->delimiter,
                                  source->stop, err);
    while (going && sample->count < SAMPLE_RECORDS &&
           (size_bytes < SAMPLE_BYTES || sample->count < 3) &&
           (going = csv_records_next(&records, err)) && record->line != 0) {
        if (record->line == 1 && record->text.size_bytes == strlen("sep=;") &&
            memcmp(record->text.data, "sep=", 4) == 0 && record->text.data[4] != '"') {
            sample->declared = record->text.data[4];
        } else if (record->line >= source->settings.header_line) {
            sample->records[sample->count++] = outline_of(record);
            size_bytes += record->text.size_bytes;
        }
        /* A line that is too long may go on for any length. */
        if (record->fault != NULL && record->text.size_bytes > (size_t)CSV_MAX_ROW_MIB << 19)
            break;
    }
    csv_records_close(&records);
    return going;
}

/* Titles have one field, and may outnumber the rows of a short table. */
static void measure(Sample *sample) {
    const Outline *records = sample->records, *end = records + sample->count, *start = records;
    while (start + 1 < end && start->count == 1)
        start++;
    if (start + 1 == end && start > records && start[-1].line + 1 == start->line)
        start = records;
    size_t most = 0;
    for (const Outline *one = start; one < end; one++) {
        size_t alike = 0;
        for (const Outline *other = start; other < end; other++)
            alike += !other->is_faulty && other->count == one->count;
        if (alike > most || one == start) {
            most = alike;
            sample->usual_count = one->count;
        }
    }
    for (const Outline *one = start; one < end; one++)
        if (one->count == sample->usual_count && one->extent > sample->width)
            sample->width = one->extent;
}

/* Years can be names. */
static bool has_values(const Sample *sample, size_t i) {
    const Outline *record = &sample->records[i];
    bool has_years = record->typed == record->years && __builtin_popcountll(record->years) > 1 &&
                     (i + 1 == sample->count || record[1].years != record->years);
    return record->typed != 0 && !has_years;
}

/* It has values wherever the next row has, where a header has names. */
static bool is_data(const Sample *sample, size_t i) {
    const Outline *record = &sample->records[i];
    uint64_t below = i + 1 < sample->count ? record[1].typed : 0;
    return has_values(sample, i) && (below & ~(record->typed | record->empty)) == 0 &&
           (i + 1 == sample->count || (below & record->typed) != 0);
}

/* A name for every column, with values right below. */
static bool is_clear_header(const Sample *sample, const Outline *record) {
    return record + 1 < sample->records + sample->count && record->filled >= sample->width &&
           record->typed == 0 && record[1].typed != 0 && record[1].line == record->line + 1;
}

/* Notes such as "Exported by,Ann" are as wide as a narrow table, so it takes a blank line to tell.
 */
static bool is_note(const Sample *sample, size_t i) {
    const Outline *record = &sample->records[i], *end = sample->records + sample->count;
    if (is_clear_header(sample, record))
        return false;
    for (; record + 1 < end && record < sample->records + MOST_NOTES; record++) {
        bool is_narrow = record->count < sample->width;
        if (!is_narrow && record->filled > 2)
            return false;
        if (is_clear_header(sample, record + 1) && (is_narrow || record[1].line > record->line + 1))
            return true;
    }
    return false;
}

static bool is_title(const Sample *sample, size_t i) {
    const Outline *record = &sample->records[i], *end = sample->records + sample->count;
    if (record->filled >= sample->width || record + 1 == end ||
        (record->is_faulty && record->count == sample->usual_count))
        return false;
    if ((record->filled <= 1 && record->extent <= 1) ||
        (sample->width > 2 && 2 * record->filled <= sample->width))
        return true;
    /* A blank line sets notes apart from the table. */
    for (; record + 1 < end && record->filled < sample->width; record++)
        if (record[1].line > record->line + 1)
            return record[1].filled >= sample->width;
    return false;
}

static void find_header(Sample *sample, const CsvSettings *settings) {
    size_t at = 0;
    while (settings->header_line == 0 && at < MOST_TITLES &&
           (is_title(sample, at) || is_note(sample, at)))
        at++;
    sample->first = at;
    sample->has_header = settings->header != HEADER_ABSENT;
    if (settings->header_line != 0 || (sample->has_header && !is_data(sample, at)))
        return;
    /* What seemed a title is then a header with few names, or a row with few values. */
    const Outline *above = &sample->records[at > 0 ? at - 1 : 0];
    if (sample->has_header && at > 0 && above->count > 1 && above->typed == 0) {
        sample->first = at - 1;
    } else if (settings->header != HEADER_PRESENT) {
        sample->has_header = false;
        for (sample->first = 0; sample->first < at && sample->records[sample->first].count == 1;)
            sample->first++;
    }
}

static void judge(Sample *sample, const CsvSettings *settings) {
    measure(sample);
    find_header(sample, settings);
    const Outline *first = &sample->records[sample->first];
    if (first->count == 1)
        return;
    int agreeing = 0, others = 0;
    for (const Outline *record = first; record < sample->records + sample->count; record++) {
        bool agrees = !record->is_faulty && record->count >= first->extent && record->count > 1 &&
                      record->extent <= first->count;
        agreeing += agrees;
        others += !agrees;
    }
    sample->score = 1 + 2 * SAMPLE_RECORDS + 2 * agreeing - others;
    /* Under another delimiter a field of many lines is many records, which may outnumber these. */
    if (sample->first == 0 && others == 0 && agreeing > 1)
        sample->score += 2 * SAMPLE_RECORDS;
}

static bool try_delimiter(const CsvSource *source, const CsvFile *file, char delimiter,
                          Sample *sample, Error *err) {
    *sample = (Sample){delimiter};
    if (!take_sample(source, file, sample, err))
        return false;
    if (sample->count > 0)
        judge(sample, &source->settings);
    return true;
}

/* One name, and below it numbers that the commas would cut in two. */
static bool is_column_of_decimals(const Sample *sample) {
    return sample->delimiter == ',' && !sample->has_header && sample->first == 1 &&
           sample->usual_count == 2 && sample->records[1].typed == 3;
}

/* Commas are the likeliest within values, so they lose a tie. */
static bool choose_delimiter(const CsvSource *source, const CsvFile *file, Sample *best,
                             Error *err) {
    char given = source->settings.delimiter;
    if (!try_delimiter(source, file, (char)(given ? given : ','), best, err))
        return false;
    if (given != 0)
        return true;
    if (best->declared != 0)
        return try_delimiter(source, file, best->declared, best, err);
    for (const char *delimiter = "|;\t"; *delimiter != '\0'; delimiter++) {
        Sample sample;
        if (!try_delimiter(source, file, *delimiter, &sample, err))
            return false;
        if (sample.score > 0 && sample.score >= best->score)
            *best = sample;
    }
    return !is_column_of_decimals(best) || try_delimiter(source, file, ';', best, err);
}

static const char *name_of(Arena *arena, const CsvField *field) {
    char *text = arena_alloc(arena, field->text.size_bytes + 1);
    return csv_column_name(arena, (Slice){text, csv_field_copy(field, text)});
}

static bool name_slots(const CsvSource *source, CsvFile *file, const Sample *sample,
                       const CsvRecord *record, Error *err) {
    if (file->has_header && record->fault != NULL)
        return error_set(err, ERR_CONFIG, "%s:%" PRIu64 ": column %zu of the header: %s",
                         file->path, record->line, record->faulty_field + 1, record->fault);
    size_t count = file->has_header ? record->count : sample->usual_count;
    if (count > CSV_MAX_COLUMNS)
        return error_set(err, ERR_CONFIG, "%s has %zu columns, and the limit is %d", file->path,
                         count, CSV_MAX_COLUMNS);
    while (file->has_header && count > 1 && count > sample->width &&
           csv_field_is_empty(&record->fields[count - 1]))
        count--;
    file->slot_count = count;
    file->slots = ARENA_NEW(source->arena, CsvSlot, count);
    for (size_t i = 0; i < count; i++)
        file->slots[i].name = file->has_header ? name_of(source->arena, &record->fields[i]) : "";
    return true;
}

static void explain(const CsvSource *source, const CsvFile *file, const Sample *sample) {
    Arena *arena = source->arena;
    uint64_t line = sample->records[sample->first].line;
    if (source->settings.encoding[0] == '\0' && text_equal(file->encoding, CSV_WINDOWS))
        csv_warn(source,
                 arena_printf(arena, "%s is not UTF-8, and is read as " CSV_WINDOWS, file->path),
                 "If it is in another code page, set \"encoding\" (--encoding).");
    if (sample->first > 0)
        csv_warn(source,
                 arena_printf(arena, "%s: what is above line %" PRIu64 " is taken for a title",
                              file->path, line),
                 "If it is not, set \"header\" (--header) to the header's line.");
    if (!file->has_header && source->settings.header == HEADER_DETECTED)
        csv_warn(source,
                 arena_printf(arena, "%s seems to have no header, so line %" PRIu64 " is a row",
                              file->path, line),
                 "If it names the columns, set \"header\" (--header) to true.");
}

/* In one column of text a title, a header and a row look alike. A table that exists needs no such
 * check, as it lacks a column of the wrong name. */
static bool check_header(const CsvSource *source, const CsvFile *file, const Sample *sample,
                         Error *err) {
    const Outline *header = &sample->records[sample->first];
    size_t below_count = sample->count - sample->first - 1;
    if (!file->has_header || source->settings.header != HEADER_DETECTED ||
        csv_existing_table(source) != NULL)
        return true;
    bool is_bare = header->count == 1 && below_count > 0 && header[1].typed == 0;
    if (is_bare && below_count > 1 && header[1].line > header->line + 1 &&
        header[2].line == header[1].line + 1) {
        error_set(err, ERR_CONFIG,
                  "%s:%" PRIu64 " is ambiguous: with a blank line and one column of text below "
                  "it, it may be a title or the header",
                  file->path, header->line);
        return error_hint(
            err, "Set \"header\" (--header) to the header's line: %" PRIu64 " or %" PRIu64 ".",
            header->line, header[1].line);
    }
    if (is_bare || has_values(sample, sample->first))
        csv_warn(source,
                 arena_printf(source->arena,
                              "%s:%" PRIu64 " is taken for the header, but may be a title or a row",
                              file->path, header->line),
                 "Set \"header\" (--header) to the header's line, or to false if there is none.");
    return true;
}

bool csv_layout_detect(const CsvSource *source, CsvFile *file, Error *err) {
    Sample sample;
    file->encoding = source->settings.encoding;
    if ((file->encoding[0] == '\0' &&
         !csv_encoding_detect(file->path, source->stop, &file->encoding, err)) ||
        !choose_delimiter(source, file, &sample, err))
        return false;
    file->delimiter = sample.delimiter;
    if (sample.count == 0)
        return true;
    uint64_t line = sample.records[sample.first].line;
    file->has_header = sample.has_header;
    file->first_line = line + file->has_header;
    explain(source, file, &sample);
    if (!check_header(source, file, &sample, err))
        return false;
    CsvRecords records;
    bool going = csv_file_open(source, file, &records, err);
    do
        going = going && csv_records_next(&records, err);
    while (going && records.record.line != 0 && records.record.line < line);
    going = going && csv_file_check_unchanged(file, err) &&
            name_slots(source, file, &sample, &records.record, err);
    csv_records_close(&records);
    return going;
}
