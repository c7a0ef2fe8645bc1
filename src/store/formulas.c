#include "store/formulas.h"

#include "base/hash.h"

bool formulas_load(Db *db, Arena *arena, const char *table_name, Formulas *formulas, Error *err) {
    Rows rows;
    if (!db_query(db, arena,
                  "SELECT name, formula FROM x_calc_columns WHERE table_name = $1"
                  " ORDER BY name LIMIT $2",
                  PARAMS(param_text(table_name), param_int(MAX_FORMULAS + 1)), &rows, err))
        return false;
    if (rows.count > MAX_FORMULAS)
        return error_set(err, ERR_CONFIG, "x_calc_columns has more than %d formulas for %s",
                         MAX_FORMULAS, table_name);
    Formula *items = ARENA_NEW(arena, Formula, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        items[i] = (Formula){rows_text(&rows, i, 0), rows_text(&rows, i, 1)};
    *formulas = (Formulas){items, rows.count};
    return true;
}

uint64_t formulas_hash(const Formulas *formulas, uint64_t seed) {
    for (size_t i = 0; i < formulas->count; i++)
        seed = hash64(slice_of(formulas->items[i].text),
                      hash64(slice_of(formulas->items[i].name), seed));
    return seed + 1;
}
