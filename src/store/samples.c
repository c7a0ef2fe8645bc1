#include "store/samples.h"

#include "base/clock.h"
#include "base/json.h"

enum { MIN_SPAN_MS = 1000 };

bool samples_put(Store *store, const char *pipeline, const json_t *status, Error *err) {
    int64_t now_ms = clock_wall_ms();
    return db_exec(
        &store->db,
        "INSERT INTO x_samples AS old VALUES ($1, $2, $3, $4, $5) ON CONFLICT (pipeline, slot)"
        " DO UPDATE SET at_ms = $3, row_count = $5, lag_ms = CASE"
        " WHEN old.at_ms > $6 AND old.lag_ms > $4 THEN old.lag_ms ELSE $4 END",
        PARAMS(param_text(pipeline), param_int(now_ms / SAMPLE_MS % SAMPLE_SLOTS),
               param_int(now_ms), param_int((int64_t)(field_number(status, "lag_seconds") * 1000)),
               param_int(field_int(status, "rows")), param_int(now_ms - SAMPLE_MS)),
        err);
}

json_t *samples_list(Store *store, const char *pipeline, int64_t last_ms, Error *err) {
    enum { AT, LAG, ROWS };
    Arena arena = {0};
    Rows rows;
    int64_t since_ms = clock_wall_ms() - last_ms;
    json_t *list =
        store_query(
            store, &arena,
            "SELECT at_ms, lag_ms, row_count FROM x_samples WHERE pipeline = $1 ORDER BY at_ms",
            PARAMS(param_text(pipeline)), &rows, err)
            ? json_array()
            : NULL;
    for (size_t i = 0; list != NULL && i < rows.count; i++) {
        size_t former = i > 0 ? i - 1 : 0;
        int64_t at_ms = rows_int(&rows, i, AT), span_ms = at_ms - rows_int(&rows, former, AT);
        int64_t count = rows_int(&rows, i, ROWS) - rows_int(&rows, former, ROWS);
        /* Rows that follow a gap have come at its end, or a status would have been stored. */
        span_ms = span_ms > 2L * SAMPLE_MS ? SAMPLE_MS
                  : span_ms < MIN_SPAN_MS  ? MIN_SPAN_MS
                                           : span_ms;
        if (at_ms >= since_ms)
            json_array_append_new(
                list, json_pack("{sI sf sf}", "at_ms", (json_int_t)at_ms, "lag_seconds",
                                (double)rows_int(&rows, i, LAG) / 1000, "rows_per_second",
                                count > 0 ? (double)count * 1000 / (double)span_ms : 0.0));
    }
    arena_free(&arena);
    return list;
}
