/* CEL's maps. They keep the order in which their keys were added. */
#pragma once

#include "expr/eval.h"

struct Dict {
    Datum *keys, *values;
    size_t count;
    uint32_t *slots;   /* a hash table of indexes plus one */
    size_t slot_count; /* a power of two, or 0 if the map is small enough to search */
};

/* NULL if a limit is passed. */
Dict *dict_new(Eval *eval, size_t capacity);
/* False if it had the key, whose value is replaced. */
bool dict_put(Eval *eval, Dict *dict, Datum key, Datum value);
/* NULL if it is absent. A number finds an equal number of any kind. */
const Datum *dict_find(Eval *eval, const Dict *dict, Datum key);

static inline Datum datum_map(const Dict *dict) {
    return (Datum){.kind = KIND_MAP, .dict = dict};
}
