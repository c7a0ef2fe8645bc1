#include "store/formulas.h"

#include "base/hash.h"

#define MATCHING " WHERE table_name = coalesce($1, table_name) AND name = coalesce($2, name)"

static const struct {
    const char *table, *load, *list, *put, *remove;
} SQL[] = {
    [FORMULAS_CALC] =
        {"x_calc_columns",
         "SELECT name, formula FROM x_calc_columns WHERE table_name = $1 ORDER BY name LIMIT $2",
         "SELECT table_name, name, formula FROM x_calc_columns" MATCHING " ORDER BY 1, 2",
         "INSERT INTO x_calc_columns (table_name, name, formula) VALUES ($1, $2, $3)"
         " ON CONFLICT (table_name, name) DO UPDATE SET formula = $3",
         "DELETE FROM x_calc_columns" MATCHING},
    [FORMULAS_BUCKETS] =
        {"x_buckets",
         "SELECT name, definition, type FROM x_buckets WHERE table_name = $1 ORDER BY name LIMIT "
         "$2",
         "SELECT table_name, name, definition, type FROM x_buckets" MATCHING " ORDER BY 1, 2",
         "INSERT INTO x_buckets (table_name, name, definition, type) VALUES ($1, $2, $3, $4)"
         " ON CONFLICT (table_name, name) DO UPDATE SET definition = $3, type = $4",
         "DELETE FROM x_buckets" MATCHING},
};

bool formulas_load(Db *db, Arena *arena, FormulaSort sort, const char *table_name,
                   Formulas *formulas, Error *err) {
    Rows rows;
    if (!db_query(db, arena, SQL[sort].load,
                  PARAMS(param_text(table_name), param_int(MAX_FORMULAS + 1)), &rows, err))
        return false;
    if (rows.count > MAX_FORMULAS)
        return error_set(err, ERR_CONFIG, "%s has more than %d rows for %s", SQL[sort].table,
                         MAX_FORMULAS, table_name);
    Formula *items = ARENA_NEW(arena, Formula, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        items[i] =
            (Formula){rows_text(&rows, i, 0), rows_text(&rows, i, 1), rows_text(&rows, i, 2)};
    *formulas = (Formulas){items, rows.count};
    return true;
}

uint64_t formulas_hash(const Formulas *formulas, uint64_t seed) {
    for (const Formula *item = formulas->items; item < formulas->items + formulas->count; item++)
        seed = hash64(slice_of(item->text),
                      hash64(slice_of(item->name), hash64(slice_of(item->type), seed)));
    return seed + 1;
}

bool formulas_put(Db *db, FormulaSort sort, const char *table_name, const Formula *formula,
                  Error *err) {
    const Param params[] = {param_text(table_name), param_text(formula->name),
                            param_text(formula->text), param_text(formula->type)};
    return db_exec(db, SQL[sort].put, (Params){params, COUNT_OF(params) - (sort == FORMULAS_CALC)},
                   err);
}

bool formulas_list(Db *db, Arena *arena, FormulaSort sort, const char *table_name, const char *name,
                   Rows *rows, Error *err) {
    return db_query(db, arena, SQL[sort].list, PARAMS(param_text(table_name), param_text(name)),
                    rows, err);
}

bool formulas_remove(Db *db, FormulaSort sort, const char *table_name, const char *name,
                     Error *err) {
    return db_exec(db, SQL[sort].remove, PARAMS(param_text(table_name), param_text(name)), err);
}
