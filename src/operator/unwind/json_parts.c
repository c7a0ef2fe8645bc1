#include "operator/unwind/json_parts.h"

#include "data/loose.h"

static bool is_space(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

Slice json_trim(Slice json) {
    while (json.size_bytes > 0 && is_space(json.data[0]))
        json = (Slice){json.data + 1, json.size_bytes - 1};
    while (json.size_bytes > 0 && is_space(json.data[json.size_bytes - 1]))
        json.size_bytes--;
    return json;
}

static void skip_string(Scanner *in) {
    for (uint8_t c; !in->failed && (c = scan_u8(in)) != '"';)
        if (c == '\\')
            scan_u8(in);
}

bool json_next_part(Scanner *in, Slice *part) {
    const char *start = in->at;
    for (size_t depth = 0; !in->failed;) {
        uint8_t c = scan_u8(in);
        bool closes = c == ']' || c == '}';
        if (depth == 0 && (closes || c == ',' || c == ':')) {
            in->at -= closes;
            *part = json_trim((Slice){start, (size_t)(in->at - start) - !closes});
            in->failed = part->size_bytes == 0 && !closes;
            return part->size_bytes > 0;
        }
        if (c == '"')
            skip_string(in);
        depth = depth + (c == '[' || c == '{') - closes;
    }
    return false;
}

Slice json_part_text(Arena *arena, Slice part) {
    if (part.size_bytes < 2 || part.data[0] != '"')
        return part;
    if (memchr(part.data, '\\', part.size_bytes) == NULL)
        return (Slice){part.data + 1, part.size_bytes - 2};
    Value value = value_of_bytes(arena, part);
    TypeKind kind;
    loose_unwrap(arena, &value, &kind);
    return value_bytes(TYPE_TEXT, &value);
}

bool json_find_member(Arena *arena, Slice json, const char *name, Slice *member) {
    Scanner in = scanner_of(json_trim(json));
    bool is_object = scan_if(&in, '{'), is_found = false;
    for (Slice key, value; is_object && json_next_part(&in, &key) && json_next_part(&in, &value);) {
        if (slice_is(json_part_text(arena, key), name)) {
            *member = value;
            is_found = true;
        }
    }
    return is_found;
}
