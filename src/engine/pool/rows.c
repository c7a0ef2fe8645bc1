/* Keeps an input's rows on its shelf, and marks in the journal the links that have changed. */
#include <stdlib.h>

#include "engine/pool/intake.h"

enum { PAGE_ROWS = 4096, PAGE_BYTES = 4 << 20, SQLITE_FATES_AT_ONCE = 256 };

static Slice origin_of(Arena *arena, Buffer *scratch, const Layout *layout, Image image) {
    if (layout_has_origin(layout))
        return value_bytes(TYPE_BYTES, image_value(image, layout->own_count));
    return link_value(arena, scratch, layout->table, layout_origin(layout), image, true);
}

static int32_t number_of(const Layout *layout, Image image) {
    return layout_has_origin(layout) ? (int32_t)image_value(image, layout->own_count + 1)->integer
                                     : 0;
}

static Slice keep(Arena *arena, Slice bytes) {
    return bytes.data ? (Slice){arena_text(arena, bytes), bytes.size_bytes} : bytes;
}

static ShelfRow shelve(Arena *arena, Buffer *scratch, const Layout *layout, Image image,
                       Slice origin) {
    ShelfRow row = {origin, number_of(layout, image),
                    arena_alloc(arena, layout->link_count * sizeof(Slice))};
    for (size_t i = 0; i < layout->link_count; i++) {
        /* A root is found whatever its key, whereas NULL matches no other row. */
        bool is_key = layout->is_root && layout_find_link(layout, layout->up) == (int)i + 1;
        row.links[i] = link_value(arena, scratch, layout->table, layout->links[i], image, is_key);
    }
    scratch->size_bytes = 0;
    changes_encode_image(scratch, layout->table, image.columns, image.row);
    row.data = keep(arena, buffer_slice(scratch));
    return row;
}

ShelfRow *rows_to_shelve(Arena *arena, Buffer *scratch, const Layout *layout, const Batch *batch) {
    ShelfRow *rows = arena_alloc(arena, batch->row_count * sizeof *rows);
    for (size_t row = 0; row < batch->row_count; row++) {
        Image image = batch_new_image(batch, row);
        rows[row] = shelve(arena, scratch, layout, image, origin_of(arena, scratch, layout, image));
    }
    return rows;
}

typedef struct {
    Batch *batch;
    Buffer origin;
    int32_t number;
    bool is_damaged;
} Page;

static bool add_to_page(void *context, const Found *found) {
    Page *page = context;
    Scanner in = scanner_of(found->data);
    changes_decode_image(&in, page->batch, batch_add_row(page->batch, OP_SNAPSHOT, 0, 0), false);
    page->is_damaged |= !scanner_done(&in);
    page->origin.size_bytes = 0;
    buffer_add_slice(&page->origin, found->origin);
    page->number = found->number;
    return page->batch->arena->used_bytes < PAGE_BYTES;
}

bool rows_scan(Db *db, const Shelf *shelf, const Table *table, BatchVisitor *visit, void *context,
               Error *err) {
    Arena arena = {0};
    Page page = {0};
    bool going = true;
    for (bool has_more = true; going && has_more;) {
        arena_reset(&arena);
        page.batch = batch_new(&arena, table);
        Search search = {.most_rows = PAGE_ROWS,
                         .after_origin = keep(&arena, buffer_slice(&page.origin)),
                         .after_number = page.number};
        going =
            shelf_page(db, shelf, &search, add_to_page, &page, err) &&
            (!page.is_damaged || error_set(err, ERR_CONFIG, "a row in %s is damaged", shelf->name));
        has_more = page.batch->row_count > 0;
        going = going && (!has_more || visit(context, page.batch, err));
    }
    buffer_free(&page.origin);
    arena_free(&arena);
    return going;
}

typedef struct {
    Intake *intake;
    const Input *input;
    Shelf shelf;
    bool marks;
} Taking;

/* old may have no columns. */
static void mark(const Taking *taking, Slice link, Image old) {
    Intake *intake = taking->intake;
    const Layout *layout = taking->input->layout;
    if (link.data == NULL || !taking->marks)
        return;
    intake->bytes.size_bytes = 0;
    for (size_t i = 0; old.columns != NULL && layout->is_root && i < layout->up.count; i++) {
        size_t column = layout->up.columns[i];
        changes_encode_image(
            &intake->bytes, &(Table){.columns = &layout->table->columns[column], .column_count = 1},
            &old.columns[column], old.row);
    }
    mark_encode(&intake->entry,
                &(Mark){taking->input->record.table_id, link, buffer_slice(&intake->bytes)});
}

static bool mark_gone(void *context, Batch *batch, Error *err) {
    const Taking *taking = context;
    const Layout *layout = taking->input->layout;
    for (size_t row = 0; row < batch->row_count; row++) {
        Image old = batch_new_image(batch, row);
        mark(taking,
             link_value(batch->arena, &taking->intake->bytes, layout->table, layout->up, old,
                        layout->is_root),
             old);
    }
    return intake_flush(taking->intake, false, err);
}

static bool mark_found(void *context, const Found *found) {
    const Taking *taking = context;
    Batch *old =
        found->data.data ? batch_new(&taking->intake->scratch, taking->input->layout->table) : NULL;
    Scanner in = scanner_of(found->data.data ? found->data : slice_of(""));
    if (old != NULL) {
        batch_reserve(old, 1);
        changes_decode_image(&in, old, batch_add_row(old, OP_DELETE, 0, 0), false);
    }
    mark(taking, found->first_link, (Image){old ? old->after : NULL, 0});
    return true;
}

/* The last that a batch says of one origin: so many rows from first_row on, or none. */
typedef struct {
    Slice origin;
    uint32_t first_row, row_count;
    bool is_gone;
} Fate;

static int compare_fates(const void *a, const void *b) {
    const Fate *x = a, *y = b;
    int order = link_compare(x->origin, y->origin);
    return order != 0 ? order : (x->first_row > y->first_row) - (x->first_row < y->first_row);
}

static Fate *list_fates(const Taking *taking, const Batch *batch, size_t first_row, size_t *count) {
    Intake *intake = taking->intake;
    const Layout *layout = taking->input->layout;
    Fate *fates = arena_alloc(&intake->scratch, 2 * (batch->row_count - first_row) * sizeof *fates);
    size_t listed = 0;
    for (uint32_t row = (uint32_t)first_row; row < batch->row_count; row++) {
        Image image = batch_new_image(batch, row);
        bool is_delete = batch->ops[row] == OP_DELETE;
        Image old = layout_has_origin(layout) ? image : batch_old_image(batch, row);
        Slice before = is_delete || (!layout_has_origin(layout) && batch_row_moves(batch, row))
                           ? origin_of(&intake->scratch, &intake->bytes, layout, old)
                           : (Slice){0};
        Slice after =
            is_delete ? (Slice){0} : origin_of(&intake->scratch, &intake->bytes, layout, image);
        if (before.data != NULL && (after.data == NULL || !slice_equal(before, after)))
            fates[listed++] = (Fate){before, row, 0, true};
        if (!is_delete && number_of(layout, image) > 0 && listed > 0)
            fates[listed - 1].row_count++;
        else if (!is_delete)
            fates[listed++] = (Fate){after, row, 1};
    }
    qsort(fates, listed, sizeof *fates, compare_fates);
    *count = 0;
    for (size_t i = 0; i < listed; i++)
        if (i + 1 == listed || !slice_equal(fates[i].origin, fates[i + 1].origin))
            fates[(*count)++] = fates[i];
    return fates;
}

static bool mark_former(const Taking *taking, const Batch *batch, const Fate *fates, size_t count,
                        Error *err) {
    Intake *intake = taking->intake;
    if (taking->shelf.first_link == SHELF_ORIGIN) {
        for (size_t i = 0; i < count; i++)
            mark(taking, fates[i].origin,
                 fates[i].is_gone ? batch_old_image(batch, fates[i].first_row) : (Image){0});
        return true;
    }
    Slice *origins = arena_alloc(&intake->scratch, count * sizeof *origins);
    for (size_t i = 0; i < count; i++)
        origins[i] = fates[i].origin;
    return !taking->marks || shelf_find(intake->tap.db, &taking->shelf,
                                        &(Search){SHELF_ORIGIN, origins, count, INT32_MAX,
                                                  taking->input->layout->is_root},
                                        mark_found, (void *)taking, err);
}

static bool take_fates(const Taking *taking, const Batch *batch, const Fate *fates, size_t count,
                       Error *err) {
    Intake *intake = taking->intake;
    Arena *arena = &intake->scratch;
    const Layout *layout = taking->input->layout;
    ShelfRow *puts = NULL, *cuts = NULL;
    size_t put_count = 0, cut_count = 0;
    for (const Fate *fate = fates; fate < fates + count; fate++) {
        if (fate->is_gone || layout_has_origin(layout))
            ARENA_PUSH(arena, cuts, cut_count,
                       ((ShelfRow){fate->origin, (int32_t)fate->row_count}));
        for (size_t row = fate->first_row; row < fate->first_row + fate->row_count; row++) {
            ShelfRow put =
                shelve(arena, &intake->bytes, layout, batch_new_image(batch, row), fate->origin);
            ARENA_PUSH(arena, puts, put_count, put);
            if (taking->shelf.first_link != SHELF_ORIGIN)
                mark(taking, put.links[taking->shelf.first_link - 1], (Image){0});
        }
    }
    return (cut_count == 0 ||
            shelf_cut(intake->tap.db, arena, &taking->shelf, cuts, cut_count, err)) &&
           (put_count == 0 ||
            shelf_put(intake->tap.db, arena, &taking->shelf, puts, put_count, true, err));
}

bool rows_take(Intake *intake, Input *input, const Batch *batch, size_t first_row, Error *err) {
    bool is_live = input->target->state->phase == PHASE_LIVE;
    /* What follows a copy will be read whole, unless the pipeline is to deliver only changes. */
    Taking taking = {
        intake, input,
        layout_shelf(input->layout, is_live ? input->record.shelf : input->record.staged),
        is_live || intake->node->stint->leg->skips_copy};
    size_t from = batch->row_count, count;
    while (from > first_row && batch->ops[from - 1] != OP_TRUNCATE)
        from--;
    if (from > first_row &&
        ((taking.marks && !rows_scan(intake->tap.db, &taking.shelf, input->layout->table, mark_gone,
                                     &taking, err)) ||
         !shelf_empty(intake->tap.db, &taking.shelf, err)))
        return false;
    const Fate *fates = list_fates(&taking, batch, from, &count);
    /* The pages that are read for some rows are then still in SQLite's cache for the writing. */
    size_t most = intake->tap.db->kind == DB_SQLITE ? SQLITE_FATES_AT_ONCE : count;
    for (size_t done = 0; done < count; done += most) {
        size_t some = count - done < most ? count - done : most;
        if (!mark_former(&taking, batch, fates + done, some, err) ||
            !take_fates(&taking, batch, fates + done, some, err))
            return false;
    }
    return intake_flush(intake, false, err);
}
