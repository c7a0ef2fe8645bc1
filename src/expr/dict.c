#include "expr/dict.h"

#include "expr/compare.h"
#include "expr/numeric.h"

enum { MOST_SEARCHED = 8 };

Dict *dict_new(Eval *eval, size_t capacity) {
    size_t slot_count = capacity > MOST_SEARCHED;
    while (slot_count > 0 && slot_count < 2 * capacity)
        slot_count *= 2;
    if (!eval_spend(eval, capacity, 2 * capacity * sizeof(Datum) + slot_count * sizeof(uint32_t)))
        return NULL;
    Dict *dict = ARENA_NEW(eval->arena, Dict, 1);
    dict->keys = arena_alloc(eval->arena, 2 * capacity * sizeof(Datum));
    dict->values = dict->keys + capacity;
    dict->slots = ARENA_NEW(eval->arena, uint32_t, slot_count);
    dict->slot_count = slot_count;
    return dict;
}

static uint64_t hash_key(Eval *eval, Datum key) {
    if (key.kind == KIND_STRING)
        return eval_scan(eval, key.size) ? hash64(datum_slice(key), 0) : 0;
    /* Equal numbers of any kinds have one nearest double. Adding 0 drops the sign of -0. */
    double real = datum_is(key, K_NUMBER) ? number_to_double(eval, key) + 0.0 : 0;
    return hash64((Slice){(const char *)&real, sizeof real}, 0);
}

/* The key's index, or the count if it is absent, with *slot where it would go. */
static size_t locate(Eval *eval, const Dict *dict, Datum key, size_t *slot) {
    if (dict->slot_count == 0) {
        size_t index = 0;
        while (index < dict->count && !datum_equal(eval, dict->keys[index], key))
            index++;
        return index;
    }
    size_t mask = dict->slot_count - 1;
    for (*slot = hash_key(eval, key) & mask; dict->slots[*slot] != 0; *slot = (*slot + 1) & mask) {
        size_t index = dict->slots[*slot] - 1;
        if (!eval_spend(eval, 1, 0) || datum_equal(eval, dict->keys[index], key))
            return index;
    }
    return dict->count;
}

bool dict_put(Eval *eval, Dict *dict, Datum key, Datum value) {
    size_t slot = 0, index = locate(eval, dict, key, &slot);
    dict->values[index] = value;
    if (index < dict->count)
        return false;
    dict->keys[dict->count++] = key;
    if (dict->slot_count > 0)
        dict->slots[slot] = (uint32_t)dict->count;
    return true;
}

const Datum *dict_find(Eval *eval, const Dict *dict, Datum key) {
    size_t slot, index = locate(eval, dict, key, &slot);
    return index < dict->count ? &dict->values[index] : NULL;
}
