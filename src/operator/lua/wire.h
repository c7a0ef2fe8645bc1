/* What the engine and a script's process say to each other. A frame is its type in a byte, its size
 * in four, and that many bytes. A text is its size in four bytes, and then those. */
#pragma once

#include "data/value.h"

#define SCRIPT_CHUNK "script" /* Lua's messages begin with this, a colon and the line */

typedef enum {
    /* Milliseconds for a row, bytes of memory, the script, a count of columns, and for each its
     * name with a NUL, its kind and whether it is loose. */
    FRAME_START,
    /* A count of rows, and for each cell a CellState and any value. */
    FRAME_ROWS,

    /* Either is answered by any number of these two, */
    FRAME_ALIVE,
    FRAME_PRINT,
    /* and then by one of the rest. For rows: how many were returned, whether any call returned
     * several, and for each call a count and the rows. A row is whether it is the very table that
     * was passed in, its fields, and FIELD_END. */
    FRAME_DONE,
    /* These have the place in the request of a row that is not worth trying again, or NO_ROW; the
       script's line, or 0; and a message. */
    FRAME_ERROR,
    FRAME_EXHAUSTED, /* after this and the next, the process ends */
    FRAME_STUCK,
} FrameType;

/* A field is its number in two bytes, a tag, and any value. The input's columns have the first
 * numbers, and a field that is the first with its number in the frame has a name before its tag.
 * A tag is a TypeKind or one of these. */
enum { TAG_NULL = 100, TAG_COPY /* of the input's column whose number follows */ };

enum {
    FRAME_HEAD_BYTES = 5,
    FIELD_END = UINT16_MAX,
    NO_ROW = INT32_MAX,
    SCRIPT_MAX_NEW_FIELDS = 1600,
    SCRIPT_MAX_NAME_BYTES = 63,
    SCRIPT_MAX_MESSAGE_BYTES = 600,
    SCRIPT_MAX_PRINTS = 100,
};

static inline void frame_begin(Buffer *frame, FrameType type) {
    buffer_clear(frame);
    buffer_add_char(frame, (char)type);
    buffer_add_be32(frame, 0);
}

static inline void frame_end(Buffer *frame) {
    buffer_set_be32(frame, 1, (uint32_t)(frame->size_bytes - FRAME_HEAD_BYTES));
}

static inline void frame_add_text(Buffer *frame, Slice text) {
    buffer_add_be32(frame, (uint32_t)text.size_bytes);
    buffer_add_slice(frame, text);
}

static inline Slice frame_scan_text(Scanner *in) {
    return scan_bytes(in, scan_be32(in));
}

static inline void frame_add_value(Buffer *frame, TypeKind kind, Value value) {
    if (type_is_blob(kind))
        frame_add_text(frame, value_bytes(kind, &value));
    else
        buffer_add(frame, &value, sizeof value);
}

static inline Value frame_scan_value(Scanner *in, Arena *arena, TypeKind kind) {
    if (type_is_blob(kind))
        return value_of_bytes(arena, frame_scan_text(in));
    Value value;
    scan_into(in, &value, sizeof value);
    return value;
}
