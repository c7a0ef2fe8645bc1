/* From the log to a snapshot. Keys are looked up only now, in the table as it is, so a commit that
 * meets another writer's can be made again. */
#include "base/fault.h"
#include "base/log.h"
#include "sink/iceberg/iceberg.h"

static bool is_keyed(const IceTable *table) {
    return table->target->table->key_count > 0;
}

/* Deletes every row that has the key; or of a keyless table, one. */
static bool remove_rows(const IceTable *table, Param key, bool *found, Error *err) {
    Index *index = &table->sink->index;
    for (*found = false; is_keyed(table) || !*found;) {
        sqlite3_stmt *place =
            index_start(index, "SELECT file, pos FROM places WHERE tbl = ?1 AND key = ?2",
                        PARAMS(ice_id_of(table), key));
        bool has_row, was_live;
        if (!index_step(index, place, &has_row, err))
            return false;
        if (!has_row)
            return true;
        Param file = param_int(sqlite3_column_int64(place, 0)),
              pos = param_int(sqlite3_column_int64(place, 1));
        sqlite3_reset(place);
        if (!index_run(index,
                       "DELETE FROM places WHERE tbl = ?1 AND key = ?2 AND file = ?3 AND pos = ?4",
                       PARAMS(ice_id_of(table), key, file, pos), err) ||
            !ice_bury(index, file.integer, pos.integer, &was_live, err) ||
            (was_live &&
             !index_run(index, "INSERT INTO fresh VALUES (?1, ?2)", PARAMS(file, pos), err)))
            return false;
        *found |= was_live;
    }
    return true;
}

static bool replay_log(const IceTable *table, size_t *missing_count, Error *err) {
    Index *index = &table->sink->index;
    sqlite3_stmt *log =
        index_start(index, "SELECT key, file, pos FROM log WHERE tbl = ?1 ORDER BY key, seq",
                    PARAMS(ice_id_of(table)));
    for (bool has_row; index_step(index, log, &has_row, err);) {
        if (!has_row)
            return true;
        Param key =
            param_bytes((Slice){sqlite3_column_blob(log, 0), (size_t)sqlite3_column_bytes(log, 0)});
        Param file = param_int(sqlite3_column_int64(log, 1)),
              pos = param_int(sqlite3_column_int64(log, 2));
        bool is_removal = file.integer == 0, found = true;
        if (((is_removal || is_keyed(table)) && !remove_rows(table, key, &found, err)) ||
            (!is_removal && !index_run(index, "INSERT INTO places VALUES (?1, ?2, ?3, ?4)",
                                       PARAMS(ice_id_of(table), key, file, pos), err)))
            return false;
        *missing_count += !found && !is_keyed(table);
    }
    return false;
}

static bool log_staged(void *context, json_t *entry, Error *err) {
    json_t *file = json_object_get(entry, ENTRY_FILE);
    return ice_note_file(context, file, true, err) &&
           ice_read_keys(context, field_text(file, FILE_PATH), field_int(file, FILE_BYTES),
                         field_int(file, FILE_ID), true, err);
}

static bool revise_by_keys(IceTable *table, Revision *revision, Error *err) {
    size_t i, missing_count = 0, data_count = json_array_size(revision->added);
    json_t *each;
    bool going = !revision->drops_all || ice_forget(table, err);
    json_array_foreach(revision->staged, i, each)
        going = going && ice_read_entries(table, each, NULL, log_staged, table, err);
    json_array_foreach(revision->added, i, each)
        going = going && ice_note_file(table, each, true, err);
    if (!going || !replay_log(table, &missing_count, err) ||
        !ice_write_deletes(table, revision->added, err))
        return false;
    if (json_array_size(revision->added) > data_count && !revision->drops_all)
        revision->operation = data_count > 0 || revision->staged != NULL ? "overwrite" : "delete";
    if (!ice_revise(table, revision, err))
        return false;
    target_count_missing(table->target, missing_count);
    return ice_note_snapshot(table, revision->snapshot, err);
}

static bool check_still_empty(const IceTable *table, Error *err) {
    json_t *manifests;
    bool read = ice_read_manifests(table, ice_current_snapshot(table), &manifests, err);
    bool has_rows = ice_count_rows(manifests, CONTENT_DATA) > 0;
    json_decref(manifests);
    if (!read || has_rows)
        return read && target_was_filled(table->target, err);
    return table->target->is_claimed || !ice_is_claimed(table) ||
           target_was_claimed(table->target, err);
}

/* A copy that nothing has to be looked up in is not indexed until a change needs that. */
static bool attempt(IceTable *table, void *context, Error *err) {
    Revision revision = *(const Revision *)context;
    const Target *target = table->target;
    Index *index = &table->sink->index;
    if (table->is_publishing && target->state->fill == FILL_EMPTY && table->mark.generation == 0 &&
        !check_still_empty(table, err))
        return false;
    bool may_repeat =
        target->may_repeat_keys || target_was_resumed(target) || target_is_shared(target);
    if (!table->needs_lookups &&
        !(is_keyed(table) && json_array_size(revision.staged) > 0 && may_repeat))
        return ice_revise(table, &revision, err);
    revision.added = json_copy(revision.added);
    bool revised = (revision.drops_all || ice_sync(table, true, err)) && index_begin(index, err) &&
                   index_end(index, revise_by_keys(table, &revision, err), err);
    json_decref(revision.added);
    return revised;
}

/* By this we can tell if the catalog ever loses a commit. */
static bool remember(const IceTable *table, Error *err) {
    return index_run(&table->sink->index,
                     "INSERT INTO tables (id, generation, position) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT DO UPDATE SET generation = ?2, position = ?3",
                     PARAMS(ice_id_of(table), param_int(table->mark.generation),
                            param_int((int64_t)table->mark.position)),
                     err);
}

/* Files that cannot be removed only cost room. */
static bool tidy_up(IceTable *table, bool has_published, Error *err) {
    if (!has_published && !ice_compact(table, err))
        return error_wrap(err, "compacting");
    if (ice_expire(table, has_published, err) || err->code == ERR_OUTDATED)
        return true;
    if (err->code == ERR_STOPPED || err->code == ERR_FENCED)
        return false;
    if (!table->sink->told_of_litter)
        log_warning("old files of %s stay for now: %s", table->name, err->message);
    table->sink->told_of_litter = true;
    return true;
}

static bool commit_table(IceTable *table, Position position, Error *err) {
    Target *target = table->target;
    bool is_publishing = table->is_publishing;
    Revision revision = {
        .drops_all = table->is_truncated || (is_publishing && !target_is_shared(target)),
        .added = table->added,
        .mark = {.table_id = target->state->id, target->state->generation, position},
        .brings_schema = is_publishing && target->needs_rebuild,
        .tells_others = target_is_shared(target),
    };
    revision.operation =
        revision.drops_all && ice_current_snapshot(table) != NULL ? "overwrite" : "append";
    if ((ice_borrows_key(&table->sink->address) && !ice_refresh(table, err)) ||
        !ice_file_end(&table->file, table->file_id, table->added, err))
        return false;
    if (is_publishing && !table->is_truncated &&
        !(ice_find_staged(table, &revision.staged, err) &&
          (revision.staged != NULL || error_set(err, ERR_OUTDATED, "files of its copy are gone"))))
        return false;
    bool committed = ice_persist(table, attempt, &revision, err);
    json_decref(revision.staged);
    if (!committed)
        return false;
    table->has_changes = table->is_truncated = table->is_publishing = target->needs_rebuild = false;
    target->was_joined &= !revision.drops_all;
    return remember(table, err) && ice_drop_pending(table, err) &&
           tidy_up(table, is_publishing, err);
}

bool ice_copy_publish(Sink *base, const Refusals *refusals, Error *err) {
    (void)refusals, (void)err;
    IceSink *sink = (IceSink *)base;
    for (IceTable *table = sink->tables; table < sink->tables + sink->table_count; table++)
        table->is_publishing = table->target->state->phase == PHASE_COPYING;
    return true;
}

bool ice_commit(Sink *base, Position position, Error *err) {
    IceSink *sink = (IceSink *)base;
    size_t count = 0;
    for (IceTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        if (!table->has_changes && !table->is_publishing)
            continue;
        if (count++ > 0)
            fault_point("between_tables");
        arena_reset(&sink->scratch);
        if (!commit_table(table, position, err))
            return error_wrap(err, "committing to %s", table->name);
    }
    return true;
}
