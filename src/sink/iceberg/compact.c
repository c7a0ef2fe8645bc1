/* Keeps a table's files few. Small ones fall into tiers by their rows, and a full tier is merged,
 * so a row is rewritten once for each tier. A file that is a third dead is rewritten too. */
#include "base/fault.h"
#include "sink/iceberg/iceberg.h"

enum {
    TIER_COUNT = 6,
    TIER_FILES = 8,
    LOWEST_TIER_ROWS = 512,
    SMALL_BYTES = 16 << 20,
    SMALL_DELETES = 1 << 17,
    ROUND_BYTES = 256 << 20, /* of data files; the stream waits meanwhile */
    MAX_MANIFESTS = 32,
};

enum { COLUMN_ID, COLUMN_PATH, COLUMN_CONTENT, COLUMN_ROWS, COLUMN_BYTES, COLUMN_DEAD };

typedef struct {
    IceTable *table;
    Rows files;
    bool *is_chosen; /* by file */
    Revision revision;
    IceFile out;
} Round;

/* -1 if it is large. */
static int tier_of(const Rows *files, size_t i) {
    int64_t live = rows_int(files, i, COLUMN_ROWS) - rows_int(files, i, COLUMN_DEAD);
    if (rows_int(files, i, COLUMN_CONTENT) == CONTENT_DATA
            ? rows_int(files, i, COLUMN_BYTES) >= SMALL_BYTES
            : live >= SMALL_DELETES)
        return -1;
    int tier = 0;
    for (int64_t most = LOWEST_TIER_ROWS; live >= most && tier < TIER_COUNT - 1; most *= TIER_FILES)
        tier++;
    return tier;
}

static bool choose(Round *round) {
    const Rows *files = &round->files;
    int counts[CONTENT_POSITIONS + 1][TIER_COUNT] = {{0}};
    int64_t total_bytes = 0;
    for (size_t i = 0; i < files->count; i++)
        if (tier_of(files, i) >= 0)
            counts[rows_int(files, i, COLUMN_CONTENT) != CONTENT_DATA][tier_of(files, i)]++;
    for (size_t i = 0; i < files->count && total_bytes < ROUND_BYTES; i++) {
        int tier = tier_of(files, i);
        int64_t rows = rows_int(files, i, COLUMN_ROWS);
        round->is_chosen[i] =
            (tier >= 0 &&
             counts[rows_int(files, i, COLUMN_CONTENT) != CONTENT_DATA][tier] >= TIER_FILES) ||
            (rows >= LOWEST_TIER_ROWS && rows_int(files, i, COLUMN_DEAD) >= rows / 3);
        total_bytes += round->is_chosen[i] ? rows_int(files, i, COLUMN_BYTES) : 0;
    }
    return total_bytes > 0;
}

/* A delete that outlived its row would falsify the totals that some readers count by. */
static bool choose_holders(Round *round, int64_t file, Error *err) {
    Index *index = &round->table->sink->index;
    sqlite3_stmt *holders =
        index_start(index, "SELECT holder FROM refers WHERE file = ?1", PARAMS(param_int(file)));
    for (bool has_row; index_step(index, holders, &has_row, err);) {
        if (!has_row)
            return true;
        for (size_t i = 0; i < round->files.count; i++)
            round->is_chosen[i] |=
                rows_int(&round->files, i, COLUMN_ID) == sqlite3_column_int64(holders, 0);
    }
    return false;
}

static bool rewrite_rows(void *context, PqRows *rows, Error *err) {
    Round *round = context;
    const IceTable *table = round->table;
    for (size_t i = 0; i < table->field_count; i++)
        if (table->fields[i].is_required && memchr(rows->columns[i].present, false, rows->count))
            return error_set(err, ERR_CONFIG, "it has no value for the required column \"%s\"",
                             table->fields[i].name);
    return ice_file_write(&round->out, rows, err) &&
           (!ice_file_is_full(&round->out) ||
            ice_file_end(&round->out, 0, round->revision.added, err));
}

static bool retire(Round *round, size_t i, Error *err) {
    static const char *const STATEMENTS[] = {
        ("UPDATE tables SET stale = stale + (row_count - dead_count) FROM files"
         " WHERE files.id = ?1 AND tables.id = tbl AND content = 0 AND is_read"),
        "DELETE FROM files WHERE id = ?1",
        "DELETE FROM dead WHERE file = ?1",
        "DELETE FROM refers WHERE file = ?1 OR holder = ?1",
    };
    const IceTable *table = round->table;
    const char *location = rows_text(&round->files, i, COLUMN_PATH);
    int64_t id = rows_int(&round->files, i, COLUMN_ID),
            size_bytes = rows_int(&round->files, i, COLUMN_BYTES);
    bool going = rows_int(&round->files, i, COLUMN_CONTENT) != CONTENT_DATA
                     ? ice_read_deletes(table, location, size_bytes, 0, err)
                     : choose_holders(round, id, err) &&
                           ice_read_live(table, location, size_bytes, id, table->fields,
                                         table->field_count, rewrite_rows, round, err);
    for (size_t j = 0; going && j < COUNT_OF(STATEMENTS); j++)
        going = index_run(&table->sink->index, STATEMENTS[j], PARAMS(param_int(id)), err);
    json_object_set_new_nocheck(round->revision.removed, location, json_true());
    return going;
}

/* One pass drops them all, so it waits until they are many. */
static bool purge_places(const IceTable *table, Error *err) {
    Index *index = &table->sink->index;
    Params id = PARAMS(ice_id_of(table));
    int64_t is_due;
    return index_get(index,
                     "SELECT stale > (SELECT total(row_count) / 2 FROM files WHERE tbl = ?1) FROM "
                     "tables WHERE id = ?1",
                     id, &is_due, err) &&
           (!is_due || (index_run(index,
                                  "DELETE FROM places WHERE tbl = ?1 AND file NOT IN (SELECT id "
                                  "FROM files WHERE tbl = ?1)",
                                  id, err) &&
                        index_run(index, "UPDATE tables SET stale = 0 WHERE id = ?1", id, err)));
}

/* The data files come first, so the deletes of their rows are not kept. */
static bool run_round(Round *round, Error *err) {
    IceTable *table = round->table;
    Revision *revision = &round->revision;
    size_t i;
    json_t *file;
    for (i = 0; i < round->files.count; i++)
        if (round->is_chosen[i] && !retire(round, i, err))
            return false;
    bool going = ice_file_end(&round->out, 0, revision->added, err);
    json_array_foreach(revision->added, i, file)
        going = going && ice_note_file(table, file, false, err);
    fault_point("mid_compaction");
    return going && ice_write_deletes(table, revision->added, err) && purge_places(table, err) &&
           ice_revise(table, revision, err) && ice_note_snapshot(table, revision->snapshot, err);
}

static bool has_many_manifests(const IceTable *table, bool *has_many, Error *err) {
    json_t *manifests, *manifest;
    size_t i, count = 0;
    bool read = ice_read_manifests(table, ice_current_snapshot(table), &manifests, err);
    json_array_foreach(manifests, i, manifest)
        count += ice_manifest_is_small(manifest);
    json_decref(manifests);
    *has_many = count >= MAX_MANIFESTS;
    return read;
}

/* If another writer comes first, it waits for the next commit. */
bool ice_compact(IceTable *table, Error *err) {
    IceSink *sink = table->sink;
    Round round = {table, .revision = {"replace", .merges = true, .mark = table->mark},
                   .out = {table, &sink->desk}};
    bool is_unreadable, is_due;
    if (!ice_sync(table, false, err) || !ice_has_equality_deletes(table, &is_unreadable, err) ||
        !has_many_manifests(table, &is_due, err) ||
        !sqlite_query(&sink->index.sqlite, &sink->scratch,
                      "SELECT id, path, content, row_count, size_bytes, dead_count FROM files "
                      "WHERE tbl = $1 ORDER BY content, id",
                      PARAMS(ice_id_of(table)), &round.files, err))
        return false;
    round.is_chosen = ARENA_NEW(&sink->scratch, bool, round.files.count);
    if ((is_unreadable || !choose(&round)) && !is_due)
        return true;
    round.revision.added = json_array();
    round.revision.removed = json_object();
    bool compacted =
        index_begin(&sink->index, err) && index_end(&sink->index, run_round(&round, err), err);
    ice_file_abandon(&round.out);
    json_decref(round.revision.added);
    json_decref(round.revision.removed);
    return compacted || (err->code == ERR_OUTDATED && ice_refresh(table, err));
}
