#include "source/csv/records.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

enum { PIECE_BYTES = 64 * 1024, MAX_ROW_BYTES = CSV_MAX_ROW_MIB << 20 };

static size_t pending_bytes(const CsvRecords *records) {
    return records->window.size_bytes - records->offset;
}

/* A record that is cut off is split again from its start, so the window doubles. */
static bool refill(CsvRecords *records, Error *err) {
    Buffer *window = &records->window;
    size_t kept = pending_bytes(records);
    size_t more = kept < MAX_ROW_BYTES / 2 ? kept : MAX_ROW_BYTES - kept;
    if (kept > 0)
        memmove(window->data, window->data + records->offset, kept);
    window->size_bytes = kept;
    records->offset = 0;
    if (!event_check_stop(records->stop, err) ||
        !csv_input_read(&records->input, window, more > PIECE_BYTES ? more : PIECE_BYTES, err))
        return false;
    *buffer_reserve(window, 1) = '\n';
    return true;
}

bool csv_records_open(CsvRecords *records, const char *path, const char *encoding, char delimiter,
                      const Event *stop, Error *err) {
    *records = (CsvRecords){.stop = stop, .delimiter = delimiter, .line = 1};
    records->record.fields = memory_zeroed(CSV_MAX_COLUMNS * sizeof(CsvField));
    records->ends_field['\n'] = records->ends_field['\r'] = true;
    records->ends_field[(uint8_t)delimiter] = true;
    if (!csv_input_open(&records->input, path, encoding, err) || !refill(records, err))
        return false;
    if (pending_bytes(records) >= 3 && memcmp(records->window.data, "\xef\xbb\xbf", 3) == 0)
        records->offset = 3;
    return true;
}

void csv_records_close(CsvRecords *records) {
    csv_input_close(&records->input);
    buffer_free(&records->window);
    free(records->record.fields);
}

static const char *find_line_end(const char *at) {
    while (*at != '\n' && *at != '\r')
        at++;
    return at;
}

static void pass_line_end(CsvRecords *records, const char *at) {
    size_t offset = (size_t)(at - records->window.data);
    records->offset = offset + (offset < records->window.size_bytes);
    records->follows_return = *at == '\r';
    records->line++;
}

static const char *skip_spaces(const char *at, char delimiter) {
    while (*at == ' ' && delimiter != ' ')
        at++;
    return at;
}

/* Gives the closing quote, or the end. */
static const char *scan_quoted(const char *at, const char *end, CsvField *field, uint64_t *line) {
    const char *start = at;
    for (; at < end; at++) {
        if (*at > '"')
            continue;
        if (*at == '"' && at[1] != '"')
            break;
        if (*at == '"') {
            field->has_pairs = true;
            at++;
        }
        *line += *at == '\r' || (*at == '\n' && at[-1] != '\r');
    }
    field->text = (Slice){start, (size_t)(at - start)};
    return at;
}

static void give_up(CsvRecords *records, const char *field, uint64_t line, const char *fault) {
    CsvRecord *record = &records->record;
    record->fault = fault;
    record->faulty_field = record->count - 1;
    record->text.size_bytes = (size_t)(find_line_end(field) - record->text.data);
    records->offset = (size_t)(field - records->window.data);
    records->line = line;
    records->skips_line = true;
}

/* False if it takes more of the file to tell. */
static bool split(CsvRecords *records) {
    CsvRecord *record = &records->record;
    const char *at = records->window.data + records->offset, *end = at + pending_bytes(records);
    const char delimiter = records->delimiter, *start;
    uint64_t line = records->line, field_line;
    size_t count = 0;
    bool is_open = false;
    *record = (CsvRecord){line, {at, 0}, record->fields};
    for (;; at++) {
        CsvField field = {0};
        field_line = line;
        start = at;
        at = skip_spaces(at, delimiter);
        if (*at == '"') {
            field.is_quoted = true;
            at = scan_quoted(at + 1, end, &field, &line);
            is_open = at == end;
            at = skip_spaces(at + !is_open, delimiter);
        } else {
            while (!records->ends_field[(uint8_t)*at])
                at++;
            field.text = (Slice){start, (size_t)(at - start)};
        }
        if (count++ < CSV_MAX_COLUMNS)
            record->fields[count - 1] = field;
        if (*at != delimiter)
            break;
    }
    record->count = count;
    record->text.size_bytes = (size_t)(at - record->text.data);
    bool is_long = record->text.size_bytes > MAX_ROW_BYTES;
    if (at == end && !records->input.has_ended && !is_long)
        return false;
    if (is_long)
        give_up(records, start, field_line,
                is_open ? "its quote is not closed within the 16 MiB that a row may have"
                        : "the row is longer than 16 MiB");
    else if (is_open)
        give_up(records, start, field_line, "its quote is never closed");
    else if (*at != '\n' && *at != '\r')
        give_up(records, start, field_line,
                line == field_line ? "there is text after its closing quote"
                                   : "its quote is not closed where a field ends");
    else {
        records->line = line;
        pass_line_end(records, at);
    }
    return true;
}

static size_t stored_count(const CsvRecord *record) {
    return record->count < CSV_MAX_COLUMNS ? record->count : CSV_MAX_COLUMNS;
}

static void check_text(CsvRecord *record) {
    if (record->fault != NULL || csv_plain_bytes(record->text) == record->text.size_bytes)
        return;
    for (size_t i = 0; record->fault == NULL && i < stored_count(record); i++) {
        Slice text = record->fields[i].text;
        record->faulty_field = i;
        if (csv_plain_bytes(text) == text.size_bytes)
            continue;
        if (memchr(text.data, '\0', text.size_bytes) != NULL)
            record->fault = "it has a NUL character";
        else if (!text_is_utf8(text))
            record->fault = "it has bytes that are not of the file's \"encoding\"";
    }
}

static bool is_blank(const CsvRecord *record) {
    for (size_t i = 0; i < stored_count(record); i++)
        if (record->fields[i].is_quoted || !csv_field_is_empty(&record->fields[i]))
            return false;
    return record->fault == NULL;
}

static void skip_line(CsvRecords *records) {
    const char *at = find_line_end(records->window.data + records->offset);
    records->offset = (size_t)(at - records->window.data);
    records->skips_line = pending_bytes(records) == 0;
    if (!records->skips_line)
        pass_line_end(records, at);
}

bool csv_records_next(CsvRecords *records, Error *err) {
    for (;;) {
        bool needs_more = pending_bytes(records) == 0;
        if (needs_more && records->input.has_ended) {
            records->record.line = 0;
            return true;
        }
        if (!needs_more && records->follows_return) {
            records->offset += records->window.data[records->offset] == '\n';
            records->follows_return = false;
        } else if (!needs_more && records->skips_line) {
            skip_line(records);
        } else if (needs_more || !split(records)) {
            if (!refill(records, err))
                return false;
        } else if (!is_blank(&records->record)) {
            check_text(&records->record);
            return true;
        }
    }
}

static size_t space_bytes(const char *at, size_t left) {
    return *at == ' ' || *at == '\t' ? 1 : left >= 2 && memcmp(at, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

Slice csv_trim_slowly(Slice text) {
    const char *at = text.data, *end = at + text.size_bytes;
    for (size_t size; at < end && (size = space_bytes(at, (size_t)(end - at))) > 0;)
        at += size;
    while (at < end) {
        size_t size = end[-1] == '\xa0' && end - at >= 2 ? 2 : 1;
        if (space_bytes(end - size, size) != size)
            break;
        end -= size;
    }
    return (Slice){at, (size_t)(end - at)};
}

size_t csv_field_copy(const CsvField *field, char *out) {
    size_t size_bytes = 0;
    for (size_t i = 0; i < field->text.size_bytes; i++) {
        out[size_bytes++] = field->text.data[i];
        i += field->has_pairs && field->text.data[i] == '"';
    }
    return size_bytes;
}
