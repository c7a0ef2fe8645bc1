#include "engine/tally.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/path.h"

enum { GROUP_COUNT = 256, CHUNK_BYTES = 12 << 10, KEYS_PER_PASS = 1 << 18 };

/* A chunk is its link to the group's chunk before it, and then records, each followed by its key.
 */
typedef struct {
    uint64_t offset, size_bytes; /* a size of 0 is the end */
} Link;

typedef struct {
    uint64_t key_hash, row_hash;
    uint32_t table_and_side, key_bytes;
} Record;

typedef struct {
    Buffer chunk;
    Link last;
    uint64_t count, sum;
} Group;

struct Clerk {
    Tally *tally;
    Clerk *next;
    Group groups[GROUP_COUNT];
};

struct Tally {
    int fd;
    atomic_uint_fast64_t size_bytes;
    Clerk *clerks;
};

static bool file_failed(Error *err) {
    error_set(err, ERR_CONFIG, "cannot use a temporary file in %s: %s", path_temporary_folder(),
              strerror(errno));
    return error_hint(err, "Set TMPDIR to a folder with room for about 70 bytes a row.");
}

Tally *tally_open(Error *err) {
    Tally *tally = memory_zeroed(sizeof *tally);
    tally->fd = path_open_temporary();
    if (tally->fd >= 0)
        return tally;
    file_failed(err);
    free(tally);
    return NULL;
}

void tally_close(Tally *tally) {
    if (tally == NULL)
        return;
    for (Clerk *clerk = tally->clerks, *next; clerk != NULL; clerk = next) {
        next = clerk->next;
        for (size_t i = 0; i < GROUP_COUNT; i++)
            buffer_free(&clerk->groups[i].chunk);
        free(clerk);
    }
    close(tally->fd);
    free(tally);
}

Clerk *tally_clerk(Tally *tally) {
    Clerk *clerk = memory_zeroed(sizeof *clerk);
    clerk->tally = tally;
    clerk->next = tally->clerks;
    return tally->clerks = clerk;
}

static bool write_chunk(Tally *tally, Group *group, Error *err) {
    Buffer *chunk = &group->chunk;
    group->last =
        (Link){atomic_fetch_add(&tally->size_bytes, chunk->size_bytes), chunk->size_bytes};
    errno = ENOSPC; /* what a short write means */
    bool written = pwrite(tally->fd, chunk->data, chunk->size_bytes, (off_t)group->last.offset) ==
                   (ssize_t)chunk->size_bytes;
    buffer_clear(chunk);
    return written || file_failed(err);
}

static uint64_t signed_hash(uint64_t row_hash, Side side) {
    return side == SIDE_SOURCE ? row_hash : side == SIDE_DESTINATION ? -row_hash : 0;
}

bool clerk_note(Clerk *clerk, const Note *note, Error *err) {
    Group *group = &clerk->groups[note->key_hash % GROUP_COUNT];
    Record record = {note->key_hash, note->row_hash, note->table << 2 | note->side,
                     (uint32_t)note->key.size_bytes};
    if (group->chunk.size_bytes == 0)
        buffer_add(&group->chunk, &group->last, sizeof group->last);
    buffer_add(&group->chunk, &record, sizeof record);
    buffer_add_slice(&group->chunk, note->key);
    group->count++;
    group->sum += signed_hash(note->row_hash, note->side);
    return group->chunk.size_bytes < CHUNK_BYTES || write_chunk(clerk->tally, group, err);
}

typedef struct {
    uint64_t key_hash, sum;
    uint32_t counts[SIDE_CHANGED + 1];
    bool is_used, is_reported;
} Entry;

/* A group that is too large is compared a share of its keys at a time. */
typedef struct {
    Tally *tally;
    size_t group;
    uint64_t share, share_count;
    Entry *entries;
    size_t mask, used_count;
    bool is_reporting;
    DifferenceVisitor *visit;
    void *context;
    Buffer chunk;
} Pass;

static void take_record(Pass *pass, const Record *record, Slice key) {
    if ((record->key_hash >> 40) % pass->share_count != pass->share ||
        pass->used_count == pass->mask)
        return;
    size_t slot = record->key_hash / GROUP_COUNT & pass->mask;
    while (pass->entries[slot].is_used && pass->entries[slot].key_hash != record->key_hash)
        slot = (slot + 1) & pass->mask;
    Entry *entry = &pass->entries[slot];
    Side side = record->table_and_side & 3;
    if (!pass->is_reporting) {
        pass->used_count += !entry->is_used;
        entry->is_used = true;
        entry->key_hash = record->key_hash;
        entry->sum += signed_hash(record->row_hash, side);
        entry->counts[side]++;
    } else if (entry->sum != 0 && !entry->is_reported && side != SIDE_CHANGED) {
        entry->is_reported = true;
        pass->visit(pass->context,
                    &(Difference){record->table_and_side >> 2, key, entry->counts[SIDE_SOURCE],
                                  entry->counts[SIDE_DESTINATION],
                                  entry->counts[SIDE_CHANGED] > 0});
    }
}

static Link take_chunk(Pass *pass, Slice chunk) {
    Scanner in = scanner_of(chunk);
    Link before;
    scan_into(&in, &before, sizeof before);
    while (scanner_left(&in) > 0) {
        Record record;
        scan_into(&in, &record, sizeof record);
        take_record(pass, &record, scan_bytes(&in, record.key_bytes));
    }
    return before;
}

static bool read_group(Pass *pass, Error *err) {
    for (const Clerk *clerk = pass->tally->clerks; clerk != NULL; clerk = clerk->next) {
        const Group *group = &clerk->groups[pass->group];
        take_chunk(pass, buffer_slice(&group->chunk));
        for (Link link = group->last; link.size_bytes > 0;
             link = take_chunk(pass, buffer_slice(&pass->chunk))) {
            buffer_clear(&pass->chunk);
            if (pread(pass->tally->fd, buffer_extend(&pass->chunk, link.size_bytes),
                      link.size_bytes, (off_t)link.offset) != (ssize_t)link.size_bytes)
                return file_failed(err);
        }
    }
    return pass->used_count < pass->mask ||
           error_set(err, ERR_DATA, "the keys' hashes are too uneven");
}

static bool compare_group(Pass *pass, Error *err) {
    uint64_t count = 0, sum = 0;
    for (const Clerk *clerk = pass->tally->clerks; clerk != NULL; clerk = clerk->next) {
        count += clerk->groups[pass->group].count;
        sum += clerk->groups[pass->group].sum;
    }
    pass->share_count = count / KEYS_PER_PASS + 1;
    for (pass->mask = 3; pass->mask < 2 * count / pass->share_count;)
        pass->mask = 2 * pass->mask + 1;
    bool going = true;
    for (pass->share = 0; going && sum != 0 && pass->share < pass->share_count; pass->share++) {
        pass->entries = memory_zeroed((pass->mask + 1) * sizeof(Entry));
        pass->used_count = 0;
        pass->is_reporting = false;
        going = read_group(pass, err);
        pass->is_reporting = true;
        going = going && read_group(pass, err);
        free(pass->entries);
    }
    return going;
}

bool tally_compare(Tally *tally, DifferenceVisitor *visit, void *context, Error *err) {
    Pass pass = {.tally = tally, .visit = visit, .context = context};
    bool going = true;
    for (; going && pass.group < GROUP_COUNT; pass.group++)
        going = compare_group(&pass, err);
    buffer_free(&pass.chunk);
    return going;
}
