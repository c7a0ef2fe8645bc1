/* Members of a status object, for display. One that is missing reads as "" or 0. */
#pragma once

#include <jansson.h>
#include <stdint.h>

static inline const char *field_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static inline double field_number(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static inline uint64_t field_count(const json_t *object, const char *name) {
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

/* Of that member of each table. */
static inline uint64_t field_total(const json_t *status, const char *name) {
    const json_t *tables = json_object_get(status, "tables");
    uint64_t total = 0;
    for (size_t i = 0; i < json_array_size(tables); i++)
        total += field_count(json_array_get(tables, i), name);
    return total;
}
