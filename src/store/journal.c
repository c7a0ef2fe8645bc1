#include "store/journal.h"

#include "base/clock.h"

#define OF_JOURNAL " WHERE pipeline = $1 AND node = $2"
#define NAMES(journal) param_text((journal)->pipeline), param_text((journal)->node)

bool journal_look(const Journal *journal, Arena *arena, JournalState *state, Error *err) {
    Rows rows;
    if (!db_query(journal->db, arena,
                  "SELECT tail, head, size_bytes, revision FROM x_journals" OF_JOURNAL,
                  PARAMS(NAMES(journal)), &rows, err))
        return false;
    *state = rows.count == 0 ? (JournalState){1, 1}
                             : (JournalState){rows_int(&rows, 0, 0), rows_int(&rows, 0, 1),
                                              rows_int(&rows, 0, 2), rows_int(&rows, 0, 3)};
    return true;
}

bool journal_read(const Journal *journal, Arena *arena, int64_t first, size_t most_bytes,
                  JournalEntry **entries, size_t *count, Error *err) {
    Rows sizes, rows;
    if (!db_query(journal->db, arena,
                  "SELECT length(entry) FROM x_journal_entries" OF_JOURNAL
                  " AND number >= $3 ORDER BY number LIMIT 512",
                  PARAMS(NAMES(journal), param_int(first)), &sizes, err))
        return false;
    *count = 0;
    for (size_t size_bytes = 0; *count < sizes.count && size_bytes < most_bytes;)
        size_bytes += (size_t)rows_int(&sizes, (*count)++, 0);
    if (!db_query(journal->db, arena,
                  "SELECT number, written_at_ms, entry FROM x_journal_entries" OF_JOURNAL
                  " AND number >= $3 AND number < $4 ORDER BY number",
                  PARAMS(NAMES(journal), param_int(first), param_int(first + (int64_t)*count)),
                  &rows, err))
        return false;
    *count = rows.count;
    *entries = ARENA_NEW(arena, JournalEntry, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*entries)[i] =
            (JournalEntry){rows_int(&rows, i, 0), rows_int(&rows, i, 1), rows_cell(&rows, i, 2)};
    return true;
}

bool journal_add(const Journal *journal, Slice entry, Error *err) {
    return db_exec(journal->db,
                   "INSERT INTO x_journals AS old VALUES ($1, $2, 1, 2, $3, 0) ON CONFLICT "
                   "(pipeline, node)"
                   " DO UPDATE SET head = old.head + 1, size_bytes = old.size_bytes + "
                   "excluded.size_bytes",
                   PARAMS(NAMES(journal), param_int((int64_t)entry.size_bytes)), err) &&
           db_exec(journal->db,
                   "INSERT INTO x_journal_entries SELECT pipeline, node, head - 1, $3, $4 FROM "
                   "x_journals" OF_JOURNAL,
                   PARAMS(NAMES(journal), param_int(clock_wall_ms()), param_bytes(entry)), err);
}

bool journal_revise(const Journal *journal, Error *err) {
    return db_exec(
        journal->db,
        "INSERT INTO x_journals AS old VALUES ($1, $2, 1, 1, 0, 1) ON CONFLICT (pipeline, node)"
        " DO UPDATE SET revision = old.revision + 1",
        PARAMS(NAMES(journal)), err);
}

bool journal_trim(const Journal *journal, int64_t below, int64_t until_ms, int64_t *tail,
                  Error *err) {
    Arena arena = {0};
    Rows found = {0};
    bool trimmed =
        db_query(journal->db, &arena,
                 "SELECT coalesce(min(number), $3) FROM x_journal_entries" OF_JOURNAL
                 " AND number < $3 AND written_at_ms > $4",
                 PARAMS(NAMES(journal), param_int(below), param_int(until_ms)), &found, err);
    *tail = rows_int(&found, 0, 0);
    Params span = PARAMS(NAMES(journal), param_int(*tail));
    arena_free(&arena);
    return trimmed &&
           db_exec(journal->db,
                   "UPDATE x_journals SET tail = $3, size_bytes = size_bytes - (SELECT "
                   "coalesce(sum(length(entry)), 0)"
                   " FROM x_journal_entries" OF_JOURNAL " AND number < $3)" OF_JOURNAL
                   " AND tail < $3",
                   span, err) &&
           db_exec(journal->db, "DELETE FROM x_journal_entries" OF_JOURNAL " AND number < $3", span,
                   err);
}
