/* Reads a row of x_buckets. */
#include "base/text.h"
#include "operator/buckets/bucket.h"

enum { MAX_RANGES = 1600 };

static const Option OPTIONS[] = {
    {"cols", OPTION_OBJECT, NULL, NULL, "Each watched column's range"},
    {"columns", OPTION_OBJECT, NULL, NULL, "The same"},
    {"open_after", OPTION_INT, "N", "1", "Breaches in a row that open an incident", 1, INT32_MAX},
    {"close_after", OPTION_INT, "N", "1", "Samples in range in a row that close it", 1, INT32_MAX},
    {"target", OPTION_TEXT, "TABLE", NULL, "The table for its incidents"},
    {0},
};

static const Option RANGE_OPTIONS[] = {
    {"lo", OPTION_ANY, NULL, NULL, "The lowest value in range"},
    {"hi", OPTION_ANY, NULL, NULL, "The highest"},
    {0},
};

static void drop_nulls(json_t *object) {
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, name, value) {
        if (json_is_null(value))
            json_object_del(object, name);
    }
}

static bool check_members(Arena *arena, const Option *options, json_t *object, Error *err) {
    Findings findings = {.arena = arena};
    drop_nulls(object);
    config_check(&(Config){options, object}, "", &findings);
    if (findings.count == 0)
        return true;
    error_set(err, ERR_CONFIG, "%s", findings.items[0].message);
    return error_hint(err, "%s", findings.items[0].hint);
}

static bool read_bound(const json_t *range, const char *name, double *bound, Error *err) {
    const json_t *value = json_object_get(range, name);
    if (json_is_number(value))
        *bound = json_number_value(value);
    return value == NULL || json_is_number(value) ||
           error_set(err, ERR_CONFIG, "\"%s\" takes a number", name);
}

static bool read_definition(Arena *arena, json_t *definition, Bucket *bucket, Error *err) {
    if (!check_members(arena, OPTIONS, definition, err))
        return false;
    Config config = {OPTIONS, definition};
    json_t *cols = json_object_get(definition, "cols"),
           *columns = json_object_get(definition, "columns"), *given;
    json_t *ranges = cols ? cols : columns;
    if ((cols && columns) || json_object_size(ranges) == 0 ||
        json_object_size(ranges) > MAX_RANGES) {
        error_set(err, ERR_CONFIG, "it needs either \"cols\" or \"columns\", with 1 to %d columns",
                  MAX_RANGES);
        return error_hint(err, "Write {\"cols\": {\"COLUMN\": {\"lo\": 0, \"hi\": 100}}}");
    }
    if (config_text(&config, "target")[0] != '\0')
        bucket->target = arena_strdup(arena, config_text(&config, "target"));
    bucket->open_after = config_int(&config, "open_after");
    bucket->close_after = config_int(&config, "close_after");
    const char *name;
    json_object_foreach(ranges, name, given) {
        Bounds range = {arena_strdup(arena, name), -INFINITY, INFINITY};
        if (!check_members(arena, RANGE_OPTIONS, given, err) ||
            !read_bound(given, "lo", &range.lo, err) || !read_bound(given, "hi", &range.hi, err) ||
            (range.lo > range.hi && !error_set(err, ERR_CONFIG, "\"lo\" is above \"hi\"")))
            return error_wrap(err, "the range of \"%.100s\"", name);
        ARENA_PUSH(arena, bucket->ranges, bucket->range_count, range);
    }
    return true;
}

bool bucket_parse(Arena *arena, const Formula *stored, Bucket *bucket, Error *err) {
    *bucket = (Bucket){stored->name, BUCKET_SHARED_TARGET,
                       .is_inert = text_equal(stored->type, "profile")};
    if (bucket->is_inert)
        return true;
    if (!text_equal(stored->type, "fixed"))
        return error_set(err, ERR_CONFIG, "its type \"%.100s\" is neither fixed nor profile",
                         stored->type);
    json_error_t error;
    json_t *definition = json_loads(stored->text, JSON_REJECT_DUPLICATES, &error);
    bool parsed = definition
                      ? read_definition(arena, definition, bucket, err)
                      : error_set(err, ERR_CONFIG, "its definition is not JSON: %s", error.text);
    json_decref(definition);
    return parsed;
}
