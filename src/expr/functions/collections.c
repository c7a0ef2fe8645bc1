/* Lists and maps. */
#include "expr/compare.h"
#include "expr/dict.h"
#include "expr/function.h"
#include "expr/numeric.h"

static Datum count_items(Eval *eval, const Call *call) {
    (void)eval;
    Datum collection = call->operands[0];
    return datum_int(collection.kind == KIND_MAP ? (int64_t)collection.dict->count
                                                 : collection.size);
}

static Datum concatenate(Eval *eval, const Call *call) {
    Datum a = call->operands[0], b = call->operands[1];
    if (a.size == 0 || b.size == 0)
        return a.size == 0 ? b : a;
    size_t count = (size_t)a.size + b.size;
    Datum *items = eval_alloc(eval, count * sizeof *items);
    if (items == NULL)
        return eval_exceeded(eval);
    memcpy(items, a.items, a.size * sizeof *items);
    memcpy(items + a.size, b.items, b.size * sizeof *items);
    return datum_list(items, count);
}

static Datum list_item(Eval *eval, const Call *call) {
    Datum list = call->operands[0], index = call->operands[1];
    double position = number_to_double(eval, index);
    if (position >= 0 && position < list.size &&
        datum_equal(eval, index, datum_int((int64_t)position)))
        return list.items[(size_t)position];
    return eval_fail(eval, "a list of size %u has no index %s", list.size, eval_quote(eval, index));
}

static Datum map_item(Eval *eval, const Call *call) {
    Datum key = call->operands[1];
    const Datum *value = dict_find(eval, call->operands[0].dict, key);
    return value ? *value : eval_fail(eval, "the map has no key %s", eval_quote(eval, key));
}

/* A field's name is part of the expression, so there is no need to hide it. */
static Datum map_field(Eval *eval, const Call *call) {
    Datum name = call->operands[1];
    const Datum *value = dict_find(eval, call->operands[0].dict, name);
    return value ? *value : eval_fail(eval, "the map has no key \"%.60s\"", name.data);
}

static Datum in_list(Eval *eval, const Call *call) {
    Datum list = call->operands[1];
    for (size_t i = 0; i < list.size; i++) {
        if (!eval_spend(eval, 1, 0))
            return eval_exceeded(eval);
        if (datum_equal(eval, call->operands[0], list.items[i]))
            return datum_bool(true);
    }
    return datum_bool(false);
}

static Datum in_map(Eval *eval, const Call *call) {
    return datum_bool(dict_find(eval, call->operands[1].dict, call->operands[0]) != NULL);
}

static Datum has(Eval *eval, const Call *call) {
    Datum target = call->operands[0];
    return datum_bool(
        target.kind != KIND_SQL_NULL &&
        (call->count == 1 || dict_find(eval, target.dict, call->operands[1]) != NULL));
}

const Overload collection_overloads[] = {
    {"size", AS_EITHER, {K_LIST | K_MAP | K_BYTES}, K_INT, count_items, 0, NULL},
    {"+", AS_FUNCTION, {K_LIST, K_LIST}, K_LIST, concatenate, 0, NULL},
    {"[]", AS_FUNCTION, {K_LIST, K_NUMBER}, K_ITEM, list_item, 0, NULL},
    {"[]", AS_FUNCTION, {K_MAP, K_KEY | K_NUMBER}, K_ITEM, map_item, 0, NULL},
    {".", AS_FUNCTION, {K_MAP, K_STRING}, K_ITEM, map_field, 0, NULL},
    {"in", AS_FUNCTION, {K_ANY, K_LIST}, K_BOOL, in_list, 0, NULL},
    {"in", AS_FUNCTION, {K_ANY, K_MAP}, K_BOOL, in_map, 0, NULL},
    {"has", AS_FUNCTION, {K_MAP | K_SQL_NULL, K_STRING}, K_BOOL, has, 0, NULL},
    {"has", AS_FUNCTION, {K_ANY | K_SQL_NULL}, K_BOOL, has, 0, NULL},
    {0},
};
