#include "control/share.h"

#include "base/memory.h"
#include "base/text.h"
#include "control/control.h"

bool share_includes(const Pipeline *pipeline) {
    Want want = control_want(pipeline);
    return pipeline->kind != KIND_PRINTER && (want == WANT_RUN || want == WANT_GUARD);
}

static size_t find_peer(const Roster *roster, const char *lock_file) {
    size_t i = 0;
    while (i < roster->peer_count && !text_equal(roster->peers[i].lock_file, lock_file))
        i++;
    return i;
}

size_t share_of(const Roster *roster, const char *lock_file) {
    size_t me = find_peer(roster, lock_file), total = 0, rank = 0;
    if (roster->peer_count == 0 || me == roster->peer_count)
        return SIZE_MAX;
    size_t *counts = memory_zeroed((roster->peer_count + 1) * sizeof *counts);
    for (size_t i = 0; i < roster->listing_count; i++) {
        const Pipeline *pipeline = &roster->listings[i].pipeline;
        size_t peer = find_peer(roster, pipeline->lock_file);
        if (!share_includes(pipeline))
            continue;
        counts[peer]++;
        total += pipeline->owner == NULL || peer < roster->peer_count;
    }
    for (size_t i = 0; i < roster->peer_count; i++)
        rank += counts[i] > counts[me] ||
                (counts[i] == counts[me] && strcmp(roster->peers[i].lock_file, lock_file) < 0);
    free(counts);
    return total / roster->peer_count + (rank < total % roster->peer_count);
}
