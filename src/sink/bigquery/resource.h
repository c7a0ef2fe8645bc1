/* Reads the JSON in which BigQuery describes a table. A table that does not exist is NULL. */
#pragma once

#include <strings.h>

#include "base/json.h"

static inline json_t *bq_fields(const json_t *resource) {
    return json_object_get(json_object_get(resource, "schema"), "fields");
}

/* Its place among the table's columns, or -1. */
static inline int bq_field_index(const json_t *resource, const char *name) {
    const json_t *fields = bq_fields(resource);
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (strcasecmp(field_text(json_array_get(fields, i), "name"), name) == 0)
            return (int)i;
    return -1;
}

static inline const json_t *bq_field(const json_t *resource, const char *name) {
    int index = bq_field_index(resource, name);
    return index < 0 ? NULL : json_array_get(bq_fields(resource), (size_t)index);
}

static inline const char *bq_label(const json_t *resource, const char *name) {
    return field_text(json_object_get(resource, "labels"), name);
}

/* Some rows were streamed lately. A query sees those, but tabledata.list may not. */
static inline bool bq_has_buffer(const json_t *resource) {
    return json_object_get(resource, "streamingBuffer") != NULL;
}

static inline const char *bq_view_query(const json_t *resource) {
    return field_text(json_object_get(resource, "view"), "query");
}
