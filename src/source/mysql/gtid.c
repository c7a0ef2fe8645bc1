#include "source/mysql/gtid.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "data/value.h"

void gtid_set_free(GtidSet *set) {
    free(set->ranges);
    *set = (GtidSet){0};
}

void gtid_set_copy(GtidSet *to, const GtidSet *from) {
    GtidRange *ranges = memory_resize(to->ranges, (from->count + 1) * sizeof *ranges);
    for (size_t i = 0; i < from->count; i++)
        ranges[i] = from->ranges[i];
    *to = (GtidSet){ranges, from->count, from->total};
}

static int compare_origins(const GtidRange *a, const GtidRange *b) {
    int order = memcmp(a->uuid, b->uuid, sizeof a->uuid);
    return order != 0 ? order : strcmp(a->tag, b->tag);
}

static uint64_t size_of(const GtidRange *range) {
    return range->last - range->first + 1;
}

/* Puts one range in the place of so many. */
static void splice(GtidSet *set, size_t at, size_t count, const GtidRange *range) {
    for (size_t i = at; i < at + count; i++)
        set->total -= size_of(&set->ranges[i]);
    if (count == 0)
        set->ranges = memory_resize(set->ranges, (set->count + 1) * sizeof *range);
    if (count != 1)
        memmove(&set->ranges[at + 1], &set->ranges[at + count],
                (set->count - at - count) * sizeof *range);
    set->ranges[at] = *range;
    set->count = set->count + 1 - count;
    set->total += size_of(range);
}

/* The first range that overlaps or touches this one, or comes after it. */
static size_t find(const GtidSet *set, const GtidRange *range) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare_origins(&set->ranges[middle], range);
        if (order < 0 || (order == 0 && set->ranges[middle].last + 1 < range->first))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void gtid_set_add(GtidSet *set, const GtidRange *range) {
    GtidRange merged = *range;
    size_t at = find(set, range), end = at;
    for (; end < set->count && compare_origins(&set->ranges[end], range) == 0 &&
           set->ranges[end].first <= range->last + 1;
         end++) {
        const GtidRange *other = &set->ranges[end];
        merged.first = other->first < merged.first ? other->first : merged.first;
        merged.last = other->last > merged.last ? other->last : merged.last;
    }
    splice(set, at, end - at, &merged);
}

bool gtid_set_covers(const GtidSet *set, const GtidSet *part) {
    for (size_t i = 0; i < part->count; i++) {
        const GtidRange *range = &part->ranges[i];
        size_t at = find(set, range);
        if (at == set->count || compare_origins(&set->ranges[at], range) != 0 ||
            set->ranges[at].first > range->first || set->ranges[at].last < range->last)
            return false;
    }
    return true;
}

bool gtid_set_advance(GtidSet *set, const GtidRange *range) {
    size_t at = 0;
    while (at < set->count && set->ranges[at].domain < range->domain)
        at++;
    bool is_known = at < set->count && set->ranges[at].domain == range->domain;
    if (is_known && set->ranges[at].last >= range->last)
        return false;
    splice(set, at, is_known,
           &(GtidRange){
               .domain = range->domain, .server = range->server, .first = 1, .last = range->last});
    return true;
}

static void add_le64(Buffer *out, uint64_t value) {
    buffer_add(out, &value, sizeof value);
}

static size_t count_of_origin(const GtidSet *set, size_t at) {
    size_t end = at;
    while (end < set->count && compare_origins(&set->ranges[end], &set->ranges[at]) == 0)
        end++;
    return end - at;
}

/* With tags, a byte of 1 stands at both ends of the count, and each uuid is followed by a tag. */
void gtid_set_encode(Buffer *out, const GtidSet *set) {
    uint64_t origin_count = 0;
    bool has_tags = false;
    for (size_t at = 0; at < set->count; at += count_of_origin(set, at), origin_count++)
        has_tags |= set->ranges[at].tag[0] != '\0';
    add_le64(out, has_tags ? UINT64_C(1) << 56 | origin_count << 8 | 1 : origin_count);
    for (size_t at = 0; at < set->count;) {
        const GtidRange *origin = &set->ranges[at];
        size_t end = at + count_of_origin(set, at);
        buffer_add(out, origin->uuid, sizeof origin->uuid);
        if (has_tags) {
            buffer_add_char(out, (char)(strlen(origin->tag) << 1));
            buffer_add_text(out, origin->tag);
        }
        add_le64(out, end - at);
        for (; at < end; at++) {
            add_le64(out, set->ranges[at].first);
            add_le64(out, set->ranges[at].last + 1);
        }
    }
}

bool gtid_set_decode(GtidSet *set, Slice encoded) {
    Scanner in = scanner_of(encoded);
    uint64_t origin_count = scan_le(&in, 8);
    bool has_tags = origin_count >> 56 == 1;
    origin_count = has_tags ? origin_count << 8 >> 16 : origin_count;
    for (; origin_count > 0 && !in.failed; origin_count--) {
        GtidRange range = {0};
        scan_into(&in, range.uuid, sizeof range.uuid);
        size_t tag_bytes = has_tags ? scan_u8(&in) >> 1 : 0;
        in.failed |= tag_bytes >= GTID_TAG_BYTES;
        scan_into(&in, range.tag, in.failed ? 0 : tag_bytes);
        for (uint64_t count = scan_le(&in, 8); count > 0 && !in.failed; count--) {
            range.first = scan_le(&in, 8);
            range.last = scan_le(&in, 8) - 1;
            in.failed |= range.last < range.first || range.last > INT64_MAX;
            if (!in.failed)
                gtid_set_add(set, &range);
        }
    }
    return !in.failed;
}

static bool is_at_digit(const Scanner *in) {
    return in->at < in->end && isdigit((unsigned char)*in->at);
}

static uint64_t scan_number(Scanner *in) {
    const char *start = in->at;
    int64_t number = 0;
    while (is_at_digit(in))
        in->at++;
    in->failed |= !text_to_int((Slice){start, (size_t)(in->at - start)}, &number);
    return (uint64_t)number;
}

static void scan_domain(Scanner *in, GtidSet *set) {
    GtidRange range = {.domain = (uint32_t)scan_number(in)};
    in->failed |= !scan_if(in, '-');
    range.server = (uint32_t)scan_number(in);
    in->failed |= !scan_if(in, '-');
    range.last = scan_number(in);
    if (!in->failed)
        gtid_set_advance(set, &range);
}

static void scan_tag(Scanner *in, GtidRange *range) {
    size_t size = 0;
    while (in->at < in->end && *in->at != ':' && size < GTID_TAG_BYTES - 1)
        range->tag[size++] = *in->at++;
    range->tag[size] = '\0';
}

static void scan_origin(Scanner *in, GtidSet *set) {
    GtidRange range = {0};
    for (size_t i = 0; i < sizeof range.uuid; i++) {
        scan_if(in, '-');
        int high = text_hex_digit((char)scan_u8(in)), low = text_hex_digit((char)scan_u8(in));
        in->failed |= high < 0 || low < 0;
        range.uuid[i] = (uint8_t)(high * 16 + low);
    }
    while (!in->failed && scan_if(in, ':')) {
        if (!is_at_digit(in)) {
            scan_tag(in, &range);
            continue;
        }
        range.first = scan_number(in);
        range.last = scan_if(in, '-') ? scan_number(in) : range.first;
        in->failed |= range.last < range.first;
        if (!in->failed)
            gtid_set_add(set, &range);
    }
}

bool gtid_set_parse(GtidSet *set, const char *text, bool is_mariadb) {
    Scanner in = scanner_of(slice_of(text));
    while (!in.failed && scanner_left(&in) > 0) {
        (is_mariadb ? scan_domain : scan_origin)(&in, set);
        while (scan_if(&in, ',') || scan_if(&in, '\n'))
            continue;
    }
    return !in.failed;
}

void gtid_set_format(Buffer *out, const GtidSet *set, bool is_mariadb) {
    for (size_t i = 0; i < set->count; i++) {
        const GtidRange *range = &set->ranges[i];
        bool is_first = is_mariadb || i == 0 || compare_origins(range - 1, range) != 0;
        buffer_add_text(out, is_first && i > 0 ? "," : "");
        if (is_mariadb) {
            buffer_printf(out, "%" PRIu32 "-%" PRIu32 "-%" PRIu64, range->domain, range->server,
                          range->last);
            continue;
        }
        if (is_first) {
            value_format_uuid(out, (const char *)range->uuid);
            buffer_printf(out, "%s%s", range->tag[0] ? ":" : "", range->tag);
        }
        buffer_printf(out, ":%" PRIu64 "-%" PRIu64, range->first, range->last);
    }
}
