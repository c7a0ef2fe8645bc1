/* A file's text as UTF-8, whatever its compression and encoding. */
#pragma once

#include <iconv.h>
#include <stdio.h>
#include <zlib.h>

#include "base/buffer.h"
#include "base/event.h"

#define CSV_UTF8 "UTF-8"
#define CSV_WINDOWS "Windows-1252"

typedef struct {
    const char *path;
    FILE *file;
    Buffer ahead;    /* the last piece read of the file */
    z_stream stream; /* its input is the rest of that piece, even if the file is plain */
    bool is_gzip, is_in_member;
    bool converts;
    iconv_t converter;
    size_t unit_bytes; /* of the encoding */
    Buffer raw;        /* read, and not yet converted */
    bool has_ended;
} CsvInput;

bool csv_encoding_is_known(const char *encoding);
MUST_USE bool csv_encoding_detect(const char *path, const Event *stop, const char **encoding,
                                  Error *err);

/* csv_input_close must follow, even if it fails. */
MUST_USE bool csv_input_open(CsvInput *input, const char *path, const char *encoding, Error *err);
/* Reads about that much, and appends its text. What is not of the encoding is not UTF-8 there. */
MUST_USE bool csv_input_read(CsvInput *input, Buffer *out, size_t size_bytes, Error *err);
void csv_input_close(CsvInput *input);

/* How many bytes at the start are ASCII other than NUL. */
static inline size_t csv_plain_bytes(Slice text) {
    const uint64_t ones = UINT64_C(0x0101010101010101);
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= text.size_bytes; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        if ((word | (word - ones)) & ones << 7)
            break;
    }
    while (at < text.size_bytes && (signed char)text.data[at] > 0)
        at++;
    return at;
}
