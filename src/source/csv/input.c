#include "source/csv/input.h"

#include <errno.h>
#include <strings.h>

#include "base/text.h"

#define GZIP_MARK "\x1f\x8b"

static bool starts_with(Slice bytes, const char *mark) {
    return bytes.size_bytes >= strlen(mark) && memcmp(bytes.data, mark, strlen(mark)) == 0;
}

static bool open_converter(const char *encoding, iconv_t *converter) {
    *converter = iconv_open(CSV_UTF8, encoding);
    return (intptr_t)*converter != -1;
}

bool csv_encoding_is_known(const char *encoding) {
    iconv_t converter;
    /* After a slash iconv takes orders, such as to drop what it cannot read. */
    return encoding[0] != '\0' && strchr(encoding, '/') == NULL &&
           open_converter(encoding, &converter) && iconv_close(converter) == 0;
}

static bool read_plain(CsvInput *input, Buffer *out, size_t size_bytes, Error *err) {
    out->size_bytes += fread(buffer_reserve(out, size_bytes), 1, size_bytes, input->file);
    return !ferror(input->file) ||
           error_set(err, ERR_CONFIG, "cannot read %s: %s", input->path, strerror(errno));
}

/* Leaves the stream with no input only at the end of the file. */
static bool read_ahead(CsvInput *input, Error *err) {
    enum { AHEAD_BYTES = 16 * 1024 };
    if (input->stream.avail_in > 0)
        return true;
    buffer_clear(&input->ahead);
    if (!read_plain(input, &input->ahead, AHEAD_BYTES, err))
        return false;
    input->stream.next_in = (Bytef *)input->ahead.data;
    input->stream.avail_in = (uInt)input->ahead.size_bytes;
    return true;
}

static bool detect_gzip(CsvInput *input, Error *err) {
    enum { GZIP_ONLY = 16 };
    if (!read_ahead(input, err))
        return false;
    if (!starts_with(buffer_slice(&input->ahead), GZIP_MARK))
        return true;
    input->is_gzip = inflateInit2(&input->stream, GZIP_ONLY + MAX_WBITS) == Z_OK;
    return input->is_gzip ||
           error_set(err, ERR_CONFIG, "cannot read %s: zlib does not start", input->path);
}

bool csv_input_open(CsvInput *input, const char *path, const char *encoding, Error *err) {
    *input = (CsvInput){path, fopen(path, "rbe")};
    if (input->file == NULL)
        return error_set(err, ERR_CONFIG, "cannot read %s: %s", path, strerror(errno));
    if (!detect_gzip(input, err))
        return false;
    if (strcasecmp(encoding, CSV_UTF8) == 0)
        return true;
    input->unit_bytes = strcasestr(encoding, "UTF-16") != NULL ? 2 : 1;
    input->converts = open_converter(encoding, &input->converter);
    return input->converts ||
           error_set(err, ERR_CONFIG, "this system cannot read the encoding %s", encoding);
}

void csv_input_close(CsvInput *input) {
    if (input->file != NULL)
        fclose(input->file);
    if (input->is_gzip)
        inflateEnd(&input->stream);
    buffer_free(&input->ahead);
    if (input->converts)
        iconv_close(input->converter);
    buffer_free(&input->raw);
}

/* Passes over zeros, which pad a file to a block. Finds no member at the end of the file. */
static bool find_member(CsvInput *input, Error *err) {
    z_stream *stream = &input->stream;
    for (;; stream->next_in++, stream->avail_in--) {
        if (!read_ahead(input, err))
            return false;
        if (stream->avail_in == 0)
            return true;
        if (*stream->next_in != 0)
            break;
    }
    if (*stream->next_in != (Bytef)GZIP_MARK[0]) {
        error_set(err, ERR_CONFIG, "cannot read %s: other bytes follow its gzip stream",
                  input->path);
        return error_hint(err, "If they are rows, compress them too, or give them their own file.");
    }
    inflateReset(stream);
    input->is_in_member = true;
    return true;
}

/* gzread would take whatever follows the last member for the end of the file. */
static bool read_gzip(CsvInput *input, Buffer *out, size_t size_bytes, Error *err) {
    z_stream *stream = &input->stream;
    stream->next_out = (Bytef *)buffer_reserve(out, size_bytes);
    stream->avail_out = (uInt)size_bytes;
    while (stream->avail_out > 0) {
        if (!(input->is_in_member ? read_ahead(input, err) : find_member(input, err)))
            return false;
        if (!input->is_in_member)
            break;
        int code = inflate(stream, Z_NO_FLUSH);
        if (code != Z_OK && code != Z_STREAM_END) {
            error_set(err, ERR_CONFIG, "cannot read %s: %s", input->path,
                      code == Z_BUF_ERROR   ? "unexpected end of file"
                      : stream->msg != NULL ? stream->msg
                                            : zError(code));
            return error_hint(err, "The file is damaged, or cut short.");
        }
        input->is_in_member = code == Z_OK;
    }
    out->size_bytes += size_bytes - stream->avail_out;
    return true;
}

static bool read_uncompressed(CsvInput *input, Buffer *out, size_t size_bytes, Error *err) {
    z_stream *stream = &input->stream;
    size_t held_bytes = stream->avail_in < size_bytes ? stream->avail_in : size_bytes;
    buffer_add(out, stream->next_in, held_bytes);
    stream->next_in += held_bytes;
    stream->avail_in -= (uInt)held_bytes;
    return read_plain(input, out, size_bytes - held_bytes, err);
}

static bool read_bytes(CsvInput *input, Buffer *out, size_t size_bytes, Error *err) {
    size_t before_bytes = out->size_bytes;
    if (!(input->is_gzip ? read_gzip : read_uncompressed)(input, out, size_bytes, err))
        return false;
    input->has_ended = out->size_bytes - before_bytes < size_bytes;
    return true;
}

static void convert(CsvInput *input, Buffer *out) {
    char *from = input->raw.data;
    size_t left = input->raw.size_bytes;
    while (left > 0) {
        size_t room = 2 * left + 16;
        char *to = buffer_reserve(out, room);
        int failure = iconv(input->converter, &from, &left, &to, &room) == SIZE_MAX ? errno : 0;
        out->size_bytes = (size_t)(to - out->data);
        if (failure == EINVAL && !input->has_ended)
            break;
        if (failure == 0 || failure == E2BIG)
            continue;
        size_t skipped = left < input->unit_bytes ? left : input->unit_bytes;
        buffer_add_char(out, '\xff');
        from += skipped;
        left -= skipped;
    }
    memmove(input->raw.data, from, left);
    input->raw.size_bytes = left;
}

/* Some code pages hold a letter back, in case an accent follows it. */
static void finish_converting(CsvInput *input, Buffer *out) {
    size_t room = 16;
    char *to = buffer_reserve(out, room);
    iconv(input->converter, NULL, NULL, &to, &room);
    out->size_bytes = (size_t)(to - out->data);
}

bool csv_input_read(CsvInput *input, Buffer *out, size_t size_bytes, Error *err) {
    if (!read_bytes(input, input->converts ? &input->raw : out, size_bytes, err))
        return false;
    if (input->converts)
        convert(input, out);
    if (input->converts && input->has_ended)
        finish_converting(input, out);
    return true;
}

/* By a byte order mark, or by the NULs that UTF-16 has beside each delimiter and digit. */
static const char *encoding_of_start(Slice start) {
    size_t nuls[2] = {0}, size_bytes = start.size_bytes < 1024 ? start.size_bytes : 1024;
    for (size_t i = 0; i < size_bytes; i++)
        nuls[i % 2] += start.data[i] == '\0';
    if (starts_with(start, "\xef\xbb\xbf"))
        return CSV_UTF8;
    if (starts_with(start, "\xff\xfe") || nuls[1] > size_bytes / 8 + 4 * nuls[0])
        return "UTF-16LE";
    if (starts_with(start, "\xfe\xff") || nuls[0] > size_bytes / 8 + 4 * nuls[1])
        return "UTF-16BE";
    return NULL;
}

typedef struct {
    size_t valid, invalid; /* as UTF-8 */
} Runs;

/* Counts the runs of bytes above ASCII, and leaves in the buffer one that may go on. */
static void count_runs(Buffer *bytes, bool is_last, Runs *runs) {
    Scanner in = scanner_of(buffer_slice(bytes));
    Slice run = {in.at, 0};
    while (scanner_left(&in) > 0) {
        in.at += csv_plain_bytes((Slice){in.at, scanner_left(&in)});
        for (run = (Slice){in.at, 0}; in.at < in.end && (signed char)*in.at < 0; in.at++)
            run.size_bytes++;
        if (in.at == in.end && !is_last && run.size_bytes < bytes->size_bytes)
            break;
        if (run.size_bytes > 0)
            ++*(text_is_utf8(run) ? &runs->valid : &runs->invalid);
        run.size_bytes = 0;
        scan_if(&in, '\0');
    }
    memmove(bytes->data, run.data, run.size_bytes);
    bytes->size_bytes = run.size_bytes;
}

/* The majority decides: a damaged byte must not turn every other accent into two. */
static bool detect(CsvInput *input, Buffer *bytes, const Event *stop, const char **encoding,
                   Error *err) {
    enum { PIECE_BYTES = 256 * 1024, ENOUGH_RUNS = 1000 };
    if (!csv_input_read(input, bytes, PIECE_BYTES, err))
        return false;
    if (starts_with(buffer_slice(bytes), "PK\3\4") ||
        starts_with(buffer_slice(bytes), "\xd0\xcf\x11\xe0")) {
        error_set(err, ERR_CONFIG, "%s is a workbook or an archive, and not text", input->path);
        return error_hint(err, "Save it as CSV, or unpack it.");
    }
    *encoding = encoding_of_start(buffer_slice(bytes));
    for (Runs runs = {0}; *encoding == NULL;) {
        count_runs(bytes, input->has_ended, &runs);
        if (input->has_ended || runs.valid + runs.invalid >= ENOUGH_RUNS)
            *encoding = runs.invalid > runs.valid ? CSV_WINDOWS : CSV_UTF8;
        else if (!event_check_stop(stop, err) || !csv_input_read(input, bytes, PIECE_BYTES, err))
            return false;
    }
    return true;
}

bool csv_encoding_detect(const char *path, const Event *stop, const char **encoding, Error *err) {
    CsvInput input;
    Buffer bytes = {0};
    bool detected =
        csv_input_open(&input, path, CSV_UTF8, err) && detect(&input, &bytes, stop, encoding, err);
    csv_input_close(&input);
    buffer_free(&bytes);
    return detected;
}
