#include "expr/datum.h"

#include "base/text.h"
#include "data/value.h"
#include "expr/instant.h"
#include "expr/numeric.h"

const char *kind_name(Kind kind) {
    static const char *const names[] = {"null",    "bool",   "int",   "uint",      "double",
                                        "decimal", "string", "bytes", "timestamp", "duration",
                                        "list",    "map",    "type",  "null",      "error"};
    return names[kind];
}

const char *kinds_name(Kinds kinds) {
    if (kinds != K_NULL)
        kinds &= ~(Kinds)K_NULL;
    return __builtin_popcount(kinds) == 1 ? kind_name((Kind)__builtin_ctz(kinds)) : "dyn";
}

static const char *kind_type_name(Kind kind) {
    return kind == KIND_NULL        ? "null_type"
           : kind == KIND_TIMESTAMP ? "google.protobuf.Timestamp"
           : kind == KIND_DURATION  ? "google.protobuf.Duration"
                                    : kind_name(kind);
}

bool kind_from_type_name(const char *name, Kind *kind) {
    for (*kind = KIND_NULL; *kind <= KIND_TYPE; (*kind)++)
        if (text_equal(name, kind_type_name(*kind)))
            return true;
    return false;
}

Kind kinds_widest(Kinds numbers) {
    return numbers & (K_DECIMAL | K_UINT) ? KIND_DECIMAL
           : numbers & K_DOUBLE           ? KIND_DOUBLE
                                          : KIND_INT;
}

void datum_format(Buffer *out, Datum datum) {
    switch (datum.kind) {
    case KIND_BOOL:
        buffer_add_text(out, datum.integer ? "true" : "false");
        break;
    case KIND_INT:
        buffer_add_int(out, datum.integer);
        break;
    case KIND_UINT:
        buffer_add_digits(out, datum.natural, 1);
        break;
    case KIND_DOUBLE:
        value_format(out, TYPE_FLOAT64, (Value){.real = datum.real});
        break;
    case KIND_DECIMAL:
        numeric_format(out, datum.numeric);
        break;
    case KIND_STRING:
        buffer_add_slice(out, datum_slice(datum));
        break;
    case KIND_TIMESTAMP:
        instant_format(out, datum);
        break;
    case KIND_DURATION:
        duration_format(out, datum.integer);
        break;
    case KIND_TYPE:
        buffer_add_text(out, kind_type_name((Kind)datum.integer));
        break;
    default:
        buffer_add_text(out, kind_name(datum.kind));
    }
}
