#include "data/relay.h"

#include "base/thread.h"

typedef struct {
    BatchReader *read;
    void *context;
    Arena arena;
    Batch *batch;
    bool is_read, is_last;
    Error err;
} Leg;

static void read_leg(void *argument) {
    Leg *leg = argument;
    leg->is_read = leg->read(leg->context, &leg->arena, &leg->batch, &leg->is_last, &leg->err);
}

bool relay_batches(BatchReader *read, void *read_context, bool overlaps, BatchVisitor *visit,
                   void *context, Error *err) {
    Leg legs[] = {{read, read_context}, {read, read_context}}, *leg = legs;
    bool going = true, has_more = true;
    for (read_leg(leg); going && has_more && leg->is_read;) {
        Leg *next = overlaps ? &legs[leg == legs] : leg;
        Thread thread = {0};
        has_more = !leg->is_last;
        if (has_more && overlaps)
            thread_start(&thread, "relay", read_leg, next);
        going = leg->batch->row_count == 0 || visit(context, leg->batch, err);
        thread_join(&thread);
        if (going && has_more && !overlaps)
            read_leg(next);
        leg = next;
    }
    if (going && has_more)
        *err = leg->err;
    arena_free(&legs[0].arena);
    arena_free(&legs[1].arena);
    return going && !has_more;
}
