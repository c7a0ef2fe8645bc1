/* The files that a path stands for, and their rows. */
#include <errno.h>
#include <glob.h>

#include "base/text.h"
#include "source/csv/parts.h"

static bool add_file(CsvSource *source, const char *path, Error *err) {
    CsvFile file = {arena_strdup(source->arena, path)};
    if (stat(path, &file.seen) != 0)
        return error_set(err, ERR_CONFIG, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(file.seen.st_mode)) {
        error_set(err, ERR_CONFIG, "%s is not an ordinary file", path);
        return error_hint(err, "%s",
                          S_ISDIR(file.seen.st_mode)
                              ? "Name its files with a pattern, such as '*.csv'."
                              : "It has to be read more than once, so save it to a file first.");
    }
    ARENA_PUSH(source->arena, source->files, source->file_count, file);
    return true;
}

/* The longest start of the pattern that names a folder stands for just that folder. */
static const char *escape_folder(Arena *arena, const char *pattern) {
    char *folder = arena_strdup(arena, pattern), *slash;
    struct stat found;
    while ((slash = strrchr(folder, '/')) != NULL) {
        *slash = '\0';
        if (stat(folder, &found) == 0)
            break;
    }
    size_t size_bytes = slash ? strlen(folder) : 0;
    Buffer out = {0};
    for (size_t i = 0; pattern[i] != '\0'; i++) {
        if (i < size_bytes && strchr("*?[\\", pattern[i]) != NULL)
            buffer_add_char(&out, '\\');
        buffer_add_char(&out, pattern[i]);
    }
    return buffer_finish(&out, arena);
}

bool csv_files_find(CsvSource *source, const char *pattern, Error *err) {
    struct stat found;
    if (stat(pattern, &found) == 0 || strpbrk(pattern, "*?[") == NULL)
        return add_file(source, pattern, err);
    glob_t matches = {0};
    bool added = true;
    int status = glob(escape_folder(source->arena, pattern), GLOB_MARK, NULL, &matches);
    for (size_t i = 0; status == 0 && added && i < matches.gl_pathc; i++)
        added =
            text_matches(matches.gl_pathv[i], "*/") || add_file(source, matches.gl_pathv[i], err);
    globfree(&matches);
    return added &&
           (source->file_count > 0 || error_set(err, ERR_CONFIG, "no file matches %s", pattern));
}

bool csv_file_check_unchanged(const CsvFile *file, Error *err) {
    struct stat now;
    if (stat(file->path, &now) == 0 && now.st_ino == file->seen.st_ino &&
        now.st_size == file->seen.st_size && now.st_mtim.tv_sec == file->seen.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == file->seen.st_mtim.tv_nsec)
        return true;
    error_set(err, ERR_TRANSIENT, "%s changed while it was being read", file->path);
    return error_hint(err, "Write a file under another name, and rename it when it is complete.");
}

bool csv_file_open(const CsvSource *source, const CsvFile *file, CsvRecords *records, Error *err) {
    return csv_records_open(records, file->path, file->encoding, file->delimiter, source->stop,
                            err);
}

bool csv_file_next_row(const CsvFile *file, CsvRecords *records, Error *err) {
    CsvRecord *record = &records->record;
    do {
        if (!csv_records_next(records, err))
            return false;
    } while (record->line != 0 && record->line < file->first_line);
    if (record->line == 0 || record->fault != NULL || record->count == file->slot_count)
        return true;
    size_t at = record->count < file->slot_count ? record->count : file->slot_count;
    while (at < record->count && at < CSV_MAX_COLUMNS && csv_field_is_empty(&record->fields[at]))
        at++;
    record->faulty_field = at;
    if (record->count < file->slot_count)
        record->fault = "the row ends before this column";
    else if (at < record->count)
        record->fault = "the row has more fields than the file has columns";
    return true;
}

static bool step(CsvCursor *cursor, const CsvFile *file, Error *err) {
    bool was_open = cursor->is_open;
    cursor->is_open = true;
    return (was_open || (csv_file_open(cursor->source, file, &cursor->records, err) &&
                         csv_file_check_unchanged(file, err))) &&
           csv_file_next_row(file, &cursor->records, err);
}

bool csv_cursor_next(CsvCursor *cursor, const CsvRecord **record, Error *err) {
    for (*record = NULL; cursor->file_index < cursor->source->file_count; cursor->file_index++) {
        const CsvFile *file = &cursor->source->files[cursor->file_index];
        if (file->slot_count == 0)
            continue;
        if (!step(cursor, file, err))
            return false;
        if (cursor->records.record.line != 0) {
            *record = &cursor->records.record;
            return true;
        }
        csv_cursor_close(cursor);
        if (!csv_file_check_unchanged(file, err))
            return false;
    }
    return true;
}

void csv_cursor_close(CsvCursor *cursor) {
    if (cursor->is_open)
        csv_records_close(&cursor->records);
    cursor->is_open = false;
}

void csv_warn(const CsvSource *source, const char *message, const char *hint) {
    enum { MOST_WARNINGS = 20 };
    size_t alike_count = 0;
    for (size_t i = 0; i < source->warnings->count; i++) {
        const char *other = source->warnings->items[i].hint;
        alike_count += other != NULL && text_equal(other, hint);
    }
    if (alike_count >= MOST_WARNINGS)
        return;
    findings_add(source->warnings, FINDING_WARNING, "%s", message);
    findings_hint(source->warnings, "%s", hint);
}

const char *csv_excerpt(Arena *arena, Slice text) {
    enum { MOST_BYTES = 60 };
    bool is_long = text.size_bytes > MOST_BYTES;
    char *excerpt = arena_printf(arena, "%.*s%s", is_long ? MOST_BYTES : (int)text.size_bytes,
                                 text.data, is_long ? "..." : "");
    text_make_printable(excerpt);
    return excerpt;
}
