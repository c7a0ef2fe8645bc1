/* A pipeline that appends to a table tells those that filled it, or their next copy or truncate
 * would remove its rows. The notice is a property, named after their kin and with a plus sign. It
 * comes in the commit that brings the rows, and outlasts its writer as those do. */
#include "base/text.h"
#include "sink/iceberg/iceberg.h"

static const char *notice_name(const IceTable *table, const char *uid) {
    Arena *arena = &table->sink->scratch;
    return arena_printf(arena, MARK_PREFIX "%s+", uid_kin(arena, uid));
}

const char *ice_own_notice(const IceTable *table) {
    const char *name = notice_name(table, table->sink->owner->uid);
    return json_object_get(json_object_get(table->metadata, "properties"), name) ? name : NULL;
}

bool ice_check_unjoined(const IceTable *table, Error *err) {
    const Target *target = table->target;
    bool would_empty = table->is_publishing ? !target->was_joined : table->is_truncated;
    return !would_empty || target_is_shared(target) || ice_own_notice(table) == NULL ||
           error_set(err, ERR_OUTDATED, "another pipeline has appended to it");
}

static bool marks_anothers_copy(const IceTable *table, const char *name) {
    const char *uid = text_after(name, MARK_PREFIX);
    return uid != NULL && !owner_is_kin(table->sink->owner, uid) &&
           ice_read_mark(table, name).generation > 0;
}

bool ice_is_claimed(const IceTable *table) {
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(table->metadata, "properties"), name, value) {
        if (marks_anothers_copy(table, name))
            return true;
    }
    return false;
}

void ice_tell_others(const IceTable *table, json_t *properties) {
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(table->metadata, "properties"), name, value) {
        if (marks_anothers_copy(table, name))
            json_object_set_new(properties, notice_name(table, text_after(name, MARK_PREFIX)),
                                json_string("shared"));
    }
}

void ice_drop_notice(const IceTable *table, json_t *updates) {
    const char *name = ice_own_notice(table);
    if (name != NULL)
        json_array_append_new(updates, ice_removal_of(name));
}
