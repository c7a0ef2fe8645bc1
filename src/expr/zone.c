/* RFC 8536 describes the files. */
#include "expr/zone.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>

#include "expr/digits.h"
#include "expr/instant.h"

#define ZONE_FOLDER "/usr/share/zoneinfo/"

enum { MAX_NAME_BYTES = 64, MAX_FILE_BYTES = 64 * 1024, BUCKET_COUNT = 256, TYPE_BYTES_EACH = 6 };

/* When the clocks change each year. Week 5 is the last. */
typedef struct {
    int month, week, day_of_week, local_seconds;
} Changeover;

struct Zone {
    const Zone *next;
    const char *name;
    size_t change_count;
    int64_t *changes;
    int *offsets; /* offsets[i] holds until changes[i] */
    /* The rule for all times after the last change. */
    int standard_offset, summer_offset;
    Changeover summer_start, summer_end;
};

static struct {
    pthread_mutex_t lock;
    Arena arena;
    const Zone *buckets[BUCKET_COUNT];
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* [+-]hours[:minutes[:seconds]] */
static int scan_clock(Scanner *in, int most_hours) {
    bool negative = digits_scan_sign(in);
    int seconds = digits_scan_up_to(in, most_hours) * HOUR_SECONDS;
    if (scan_if(in, ':'))
        seconds += digits_scan_up_to(in, 59) * 60;
    if (scan_if(in, ':'))
        seconds += digits_scan_up_to(in, 59);
    return negative ? -seconds : seconds;
}

bool zone_parse_offset(Slice text, int *offset) {
    Scanner in = scanner_of(text);
    *offset = scan_clock(&in, 23);
    return scanner_done(&in) && memchr(text.data, ':', text.size_bytes) != NULL;
}

/* CET or <+03>. False if there is none. */
static bool skip_abbreviation(Scanner *in) {
    const char *start = in->at;
    if (scan_if(in, '<')) {
        while (!in->failed && scan_u8(in) != '>')
            continue;
    }
    while (in->at < in->end && isalpha((unsigned char)*in->at))
        in->at++;
    return in->at > start;
}

/* Of POSIX's three forms, the database uses only this one: ,M3.5.0/2 */
static Changeover scan_changeover(Scanner *in) {
    Changeover when;
    in->failed |= !scan_if(in, ',') || !scan_if(in, 'M');
    when.month = digits_scan_up_to(in, 12);
    in->failed |= !scan_if(in, '.');
    when.week = digits_scan_up_to(in, 5);
    in->failed |= !scan_if(in, '.');
    when.day_of_week = digits_scan_up_to(in, 6);
    when.local_seconds = scan_if(in, '/') ? scan_clock(in, 167) : 2 * HOUR_SECONDS;
    return when;
}

/* A line such as CET-1CEST,M3.5.0,M10.5.0/3, whose offsets count westwards. */
static void scan_rule(Scanner *in, Zone *zone) {
    in->failed |= !scan_if(in, '\n');
    zone->standard_offset =
        skip_abbreviation(in) ? -scan_clock(in, 24) : zone->offsets[zone->change_count];
    zone->summer_offset = zone->standard_offset;
    if (skip_abbreviation(in)) {
        bool is_an_hour = in->at < in->end && *in->at == ',';
        zone->summer_offset =
            is_an_hour ? zone->standard_offset + HOUR_SECONDS : -scan_clock(in, 24);
        zone->summer_start = scan_changeover(in);
        zone->summer_end = scan_changeover(in);
    }
    in->failed |= !scan_if(in, '\n');
}

typedef struct {
    Slice times, type_indexes, types;
} Block;

static Block scan_block(Scanner *in, size_t time_bytes) {
    in->failed |= !slice_is(scan_bytes(in, 4), "TZif");
    scan_bytes(in, 16);
    size_t flag_count = scan_be32(in);
    flag_count += scan_be32(in);
    size_t leap_count = scan_be32(in), change_count = scan_be32(in);
    size_t type_count = scan_be32(in), name_bytes = scan_be32(in);
    Block block;
    block.times = scan_bytes(in, change_count * time_bytes);
    block.type_indexes = scan_bytes(in, change_count);
    block.types = scan_bytes(in, type_count * TYPE_BYTES_EACH);
    scan_bytes(in, name_bytes + leap_count * (time_bytes + 4) + flag_count);
    return block;
}

static Zone *parse_zone(Arena *arena, Slice file) {
    Scanner in = scanner_of(file);
    scan_block(&in, sizeof(int32_t)); /* for old readers */
    Block block = scan_block(&in, sizeof(int64_t));
    if (in.failed)
        return NULL;
    Zone *zone = ARENA_NEW(arena, Zone, 1);
    zone->change_count = block.type_indexes.size_bytes;
    zone->changes = ARENA_NEW(arena, int64_t, zone->change_count);
    zone->offsets = ARENA_NEW(arena, int, zone->change_count + 1);
    Scanner times = scanner_of(block.times);
    for (size_t i = 0; i < zone->change_count; i++)
        zone->changes[i] = (int64_t)scan_be64(&times);
    for (size_t i = 0; i <= zone->change_count; i++) {
        Scanner types = scanner_of(block.types);
        scan_bytes(&types, i == 0 ? 0 : (uint8_t)block.type_indexes.data[i - 1] * TYPE_BYTES_EACH);
        zone->offsets[i] = (int32_t)scan_be32(&types);
        in.failed |= types.failed;
    }
    scan_rule(&in, zone);
    return in.failed ? NULL : zone;
}

/* A name may come from a row. With no dots and no empty parts it cannot leave the folder, and a
 * file has too few names to fill the cache. */
static bool is_zone_name(Slice name) {
    for (size_t i = 0; i < name.size_bytes; i++) {
        char c = name.data[i];
        bool follows_part = i > 0 && name.data[i - 1] != '/';
        if (!isalnum((unsigned char)c) && c != '_' && c != '-' && c != '+' &&
            (c != '/' || !follows_part))
            return false;
    }
    return true;
}

static Zone *read_zone(Arena *arena, Slice name) {
    char path[sizeof ZONE_FOLDER + MAX_NAME_BYTES];
    snprintf(path, sizeof path, ZONE_FOLDER "%.*s", (int)name.size_bytes, name.data);
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return NULL;
    Buffer bytes = {0};
    bytes.size_bytes = fread(buffer_reserve(&bytes, MAX_FILE_BYTES), 1, MAX_FILE_BYTES, file);
    fclose(file);
    Zone *zone = parse_zone(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return zone;
}

const Zone *zone_find(Slice name) {
    if (name.size_bytes > MAX_NAME_BYTES || !is_zone_name(name))
        return NULL;
    const Zone **bucket = &cache.buckets[hash64(name, 0) % BUCKET_COUNT];
    pthread_mutex_lock(&cache.lock);
    const Zone *zone = *bucket;
    while (zone != NULL && !slice_is(name, zone->name))
        zone = zone->next;
    Zone *fresh = zone == NULL ? read_zone(&cache.arena, name) : NULL;
    if (fresh != NULL) {
        fresh->name = arena_text(&cache.arena, name);
        fresh->next = *bucket;
        zone = *bucket = fresh;
    }
    pthread_mutex_unlock(&cache.lock);
    return zone;
}

static int64_t changeover_time(Changeover when, int year, int offset_before) {
    /* The last week is the one before the next month's first. */
    int64_t first = when.week < 5 ? civil_days(year, when.month, 1 + 7 * (when.week - 1))
                                  : civil_days(year + when.month / 12, when.month % 12 + 1, 1) - 7;
    int64_t day = first + (when.day_of_week - civil_day_of_week(first) + 7) % 7;
    return day * DAY_SECONDS + when.local_seconds - offset_before;
}

static int offset_by_rule(const Zone *zone, int64_t time) {
    if (zone->summer_offset == zone->standard_offset)
        return zone->standard_offset;
    int year = civil_from_seconds(time + zone->standard_offset).year;
    int64_t start = changeover_time(zone->summer_start, year, zone->standard_offset);
    int64_t end = changeover_time(zone->summer_end, year, zone->summer_offset);
    bool is_summer = start < end ? time >= start && time < end : time >= start || time < end;
    return is_summer ? zone->summer_offset : zone->standard_offset;
}

int zone_offset(const Zone *zone, int64_t unix_seconds) {
    size_t low = 0, high = zone->change_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (zone->changes[middle] <= unix_seconds)
            low = middle + 1;
        else
            high = middle;
    }
    return low < zone->change_count ? zone->offsets[low] : offset_by_rule(zone, unix_seconds);
}
