/* Partial updates of JSON. A diff is an operation, a path such as $.a."b c"[last-1], and a value.
 */
#include <jansson.h>

#include "client/mysql.h"
#include "source/mysql/jsonb.h"

typedef enum { DIFF_REPLACE, DIFF_INSERT, DIFF_REMOVE } DiffOp;

/* Where a step of a path leads in a container. */
typedef struct {
    size_t index;
    bool exists; /* else it is where a new member would go */
    Slice key;
} Spot;

static Slice scan_key(Arena *arena, Scanner *path) {
    const char *start = path->at;
    if (!scan_if(path, '"')) {
        while (path->at < path->end && *path->at != '.' && *path->at != '[')
            path->at++;
        return (Slice){start, (size_t)(path->at - start)};
    }
    while (!path->failed && !scan_if(path, '"'))
        scan_bytes(path, scanner_left(path) > 0 && *path->at == '\\' ? 2 : 1);
    json_t *text =
        json_loadb(start, (size_t)(path->at - start), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    Slice key = {json_string_value(text), json_string_length(text)};
    key.data = arena_text(arena, key);
    path->failed |= text == NULL;
    json_decref(text);
    return key;
}

/* Keys are in the order of their lengths, and then of their bytes. */
static Spot find_key(const Jsonb *object, Slice key) {
    size_t low = 0, high = object->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        Slice other = object->members[middle].key;
        if (other.size_bytes != key.size_bytes ? other.size_bytes < key.size_bytes
                                               : memcmp(other.data, key.data, key.size_bytes) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return (Spot){low, low < object->count && slice_equal(object->members[low].key, key), key};
}

static Spot scan_index(Scanner *path, size_t count) {
    bool from_end = scanner_left(path) > 0 && *path->at == 'l';
    if (from_end) {
        path->failed |= !slice_is(scan_bytes(path, strlen("last")), "last");
        scan_if(path, '-');
    }
    size_t number = 0;
    while (!path->failed && !scan_if(path, ']')) {
        unsigned digit = scan_u8(path) - (unsigned)'0';
        number = number * 10 + digit;
        path->failed |= digit > 9 || number > UINT32_MAX;
    }
    if (number >= count)
        return (Spot){from_end ? 0 : count, false};
    return (Spot){from_end ? count - 1 - number : number, true};
}

static void insert(Arena *arena, Jsonb *container, size_t index, Jsonb member) {
    if (container->count == container->capacity) {
        container->capacity *= 2;
        container->members = memcpy(ARENA_NEW(arena, Jsonb, container->capacity),
                                    container->members, container->count * sizeof member);
    }
    Jsonb *at = &container->members[index];
    memmove(at + 1, at, (container->count++ - index) * sizeof member);
    *at = member;
}

static bool apply(Arena *arena, Jsonb *at, DiffOp op, Scanner path, Jsonb value) {
    path.failed = !scan_if(&path, '$');
    while (!path.failed && scanner_left(&path) > 0) {
        bool is_key = scan_if(&path, '.');
        if (!is_key && !scan_if(&path, '['))
            return false;
        /* What is no array is its own first element. */
        if (!is_key && !jsonb_is_array(at)) {
            path.failed |= !scan_index(&path, 1).exists;
            continue;
        }
        if (is_key != jsonb_is_object(at) || !jsonb_open(arena, at))
            return false;
        Spot spot = is_key ? find_key(at, scan_key(arena, &path)) : scan_index(&path, at->count);
        if (scanner_done(&path) && op == DIFF_INSERT) {
            value.key = spot.key;
            insert(arena, at, spot.index, value);
            return !is_key || !spot.exists;
        }
        if (!spot.exists)
            return false;
        Jsonb *member = &at->members[spot.index];
        if (scanner_done(&path) && op == DIFF_REMOVE) {
            memmove(member, member + 1, (--at->count - spot.index) * sizeof *member);
            return true;
        }
        at = member;
    }
    value.key = at->key;
    *at = value;
    return !path.failed && op == DIFF_REPLACE;
}

bool jsonb_apply_diffs(Arena *arena, Jsonb *root, Slice diffs) {
    for (Scanner in = scanner_of(diffs); scanner_left(&in) > 0;) {
        DiffOp op = scan_u8(&in);
        Slice path = scan_bytes(&in, my_scan_length(&in));
        Slice value = scan_bytes(&in, op == DIFF_REMOVE ? 0 : my_scan_length(&in));
        if (in.failed || !apply(arena, root, op, scanner_of(path), jsonb_of(value)))
            return false;
    }
    return true;
}
