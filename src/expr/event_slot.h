/* An event's program runs over vectors that are lined up for it, one for each thing it reads. */
#pragma once

#include "expr/event.h"

typedef enum {
    SLOT_AFTER,
    SLOT_BEFORE,
    SLOT_HAS_AFTER,
    SLOT_HAS_BEFORE,
    SLOT_OP,
    SLOT_TS
} SlotKind;

typedef struct {
    SlotKind kind;
    size_t column; /* of the first four */
} Slot;

struct EventProgram {
    const Program *program; /* NULL if the table is not known */
    Slot *slots;
    size_t slot_count;
    EventFacts facts;
};
