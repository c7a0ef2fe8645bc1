/* Builds a pool's rows from its shelves, a level at a time for many keys at once. Nothing that has
 * been built is kept, so the order in which its parts came makes no difference. */
#include <stdlib.h>

#include "base/text.h"
#include "data/cast.h"
#include "data/document.h"
#include "engine/pool/groups.h"

enum { MOST_BYTES = 8 << 20 };
#define NONE UINT32_MAX

/* The rows of one level that match some values. */
typedef struct {
    Batch *rows;
    uint32_t *firsts;   /* by value, and one more: where its rows start in order */
    uint32_t *order;    /* NULL if it is that of the rows */
    uint32_t *value_of; /* by the parent's row; or NONE */
    bool is_single, is_cut, is_damaged;
} Fetched;

typedef struct {
    Assembler *assembler;
    const Group *group;
    const Tree *tree;
    Fetched *levels;
    uint32_t *chosen;      /* by level that has one row to a root: that row, or NONE */
    size_t element_count;  /* of the document so far */
    const Branch *crowded; /* a flat embed with several rows */
} Work;

static bool take_found(void *context, const Found *found) {
    Fetched *fetched = context;
    Scanner in = scanner_of(found->data);
    changes_decode_image(&in, fetched->rows, batch_add_row(fetched->rows, OP_SNAPSHOT, 0, 0),
                         false);
    fetched->is_damaged |= !scanner_done(&in);
    fetched->firsts[found->index + 1]++;
    fetched->is_cut = !fetched->is_single && fetched->rows->arena->used_bytes > MOST_BYTES;
    return !fetched->is_cut;
}

typedef struct {
    Slice bytes;
    uint32_t row;
} Sorted;

static int compare_sorted(const void *a, const void *b) {
    const Sorted *x = a, *y = b;
    int order = link_compare(x->bytes, y->bytes);
    return order != 0 ? order : (x->row > y->row) - (x->row < y->row);
}

static void sort_arrays(Work *work, const Branch *branch, Fetched *fetched, size_t value_count) {
    Arena *arena = &work->assembler->scratch;
    Buffer *bytes = &work->assembler->bytes;
    size_t count = fetched->rows->row_count;
    Sorted *sorted = arena_alloc(arena, count * sizeof *sorted);
    for (uint32_t row = 0; row < count; row++) {
        bytes->size_bytes = 0;
        link_add(bytes, branch->layout->table, branch->order, batch_new_image(fetched->rows, row));
        sorted[row] = (Sorted){{arena_text(arena, buffer_slice(bytes)), bytes->size_bytes}, row};
    }
    for (size_t i = 0; i < value_count; i++)
        qsort(sorted + fetched->firsts[i], fetched->firsts[i + 1] - fetched->firsts[i],
              sizeof *sorted, compare_sorted);
    fetched->order = arena_alloc(arena, count * sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        fetched->order[i] = sorted[i].row;
}

static bool fetch(Work *work, size_t index, const Slice *values, size_t count, bool is_single,
                  Error *err) {
    Arena *arena = &work->assembler->scratch;
    const Branch *branch = &work->tree->branches[index];
    Fetched *fetched = &work->levels[index];
    fetched->rows = batch_new(arena, branch->layout->table);
    fetched->firsts = ARENA_NEW(arena, uint32_t, count + 1);
    fetched->is_single = is_single;
    /* One more than a document may have shows that it has too many. */
    Search search = {branch->shelf.first_link, values, count,
                     is_single && index > 0 ? work->group->most_elements + 1 : INT32_MAX, true};
    if (!shelf_find(work->assembler->tap->db, &branch->shelf, &search, take_found, fetched, err))
        return false;
    for (size_t i = 0; i < count; i++)
        fetched->firsts[i + 1] += fetched->firsts[i];
    if (branch->order.count > 0 && !fetched->is_cut)
        sort_arrays(work, branch, fetched, count);
    return !fetched->is_damaged ||
           error_set(err, ERR_CONFIG, "a row in %s is damaged", branch->shelf.name);
}

static bool fetch_children(Work *work, size_t index, bool is_single, Error *err) {
    Arena *arena = &work->assembler->scratch;
    const Branch *branch = &work->tree->branches[index];
    const Batch *parents = work->levels[branch->level->parent].rows;
    Sorted *sorted = arena_alloc(arena, parents->row_count * sizeof *sorted);
    Slice *values = arena_alloc(arena, parents->row_count * sizeof *values);
    uint32_t *value_of = work->levels[index].value_of =
        arena_alloc(arena, parents->row_count * sizeof *value_of);
    size_t linked = 0, count = 0;
    for (uint32_t row = 0; row < parents->row_count; row++) {
        value_of[row] = NONE;
        sorted[linked] =
            (Sorted){link_value(arena, &work->assembler->bytes, parents->table, branch->from_parent,
                                batch_new_image(parents, row), false),
                     row};
        linked += sorted[linked].bytes.data != NULL;
    }
    qsort(sorted, linked, sizeof *sorted, compare_sorted);
    for (size_t i = 0; i < linked; i++) {
        if (count == 0 || !slice_equal(sorted[i].bytes, values[count - 1]))
            values[count++] = sorted[i].bytes;
        value_of[sorted[i].row] = (uint32_t)count - 1;
    }
    return fetch(work, index, values, count, is_single, err);
}

/* *fits is false if those are too many for one go. */
static bool fetch_all(Work *work, const Mark *marks, size_t count, bool *fits, Error *err) {
    Arena *arena = &work->assembler->scratch;
    arena_reset(arena);
    work->levels = ARENA_NEW(arena, Fetched, work->tree->branch_count);
    work->chosen = ARENA_NEW(arena, uint32_t, work->tree->branch_count);
    Slice *values = arena_alloc(arena, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = marks[i].link;
    *fits = true;
    for (size_t i = 0; *fits && i < work->tree->branch_count; i++) {
        if (i == 0 ? !fetch(work, 0, values, count, count == 1, err)
                   : !fetch_children(work, i, count == 1, err))
            return false;
        *fits = !work->levels[i].is_cut;
    }
    return true;
}

static void note_displaced(const Work *work, const Branch *branch) {
    static const char *const WHATS[] = {
        [SHAPE_ROOT] = "several rows have one key, and the last is taken",
        [SHAPE_OBJECT] = "several rows match an object, and the last by key is taken",
        [SHAPE_INNER] = "several rows match a join, and the last by key is taken "
                        "[engine.join-dimension-row-displaced]",
        [SHAPE_LEFT] = "several rows match a join, and the last by key is taken "
                       "[engine.join-dimension-row-displaced]"};
    const Owner *owner = work->assembler->owner;
    if (owner->count_substitution != NULL)
        owner->count_substitution(owner->context, work->group->table,
                                  branch->level->name[0] ? branch->level->name : NULL,
                                  WHATS[branch->level->shape]);
}

typedef struct {
    uint32_t first, end;
} Span;

static Span matches_of(const Work *work, size_t index, uint32_t parent_row) {
    const Fetched *fetched = &work->levels[index];
    uint32_t value = index == 0 || parent_row == NONE ? parent_row : fetched->value_of[parent_row];
    return value == NONE ? (Span){0, 0}
                         : (Span){fetched->firsts[value], fetched->firsts[value + 1]};
}

/* Of a level that is no array. For the root, parent_row is the value's index. */
static uint32_t choose(Work *work, size_t index, uint32_t parent_row) {
    const Branch *branch = &work->tree->branches[index];
    Span span = matches_of(work, index, parent_row);
    if (span.end - span.first > 1 && branch->level->shape == SHAPE_FLAT)
        work->crowded = branch;
    else if (span.end - span.first > 1)
        note_displaced(work, branch);
    work->element_count += index > 0 ? span.end - span.first : 0;
    return span.end > span.first ? span.end - 1 : NONE;
}

static bool add_embed(Work *work, size_t index, uint32_t parent_row);

static void add_members(Work *work, size_t index, uint32_t row) {
    Buffer *text = &work->assembler->text;
    const Branch *branch = &work->tree->branches[index];
    const Vector *cells = work->levels[index].rows->after;
    for (size_t i = 0; i < branch->layout->own_count; i++) {
        const Column *column = &branch->layout->table->columns[i];
        bool is_present = cells[i].states[row] == CELL_PRESENT;
        if (branch->names[i].data == NULL || (!is_present && column->is_optional))
            continue;
        buffer_add_slice(text, branch->names[i]);
        if (is_present)
            document_add_value(text, column, cells[i].values[row]);
        else
            buffer_add_text(text, "null");
        buffer_add_char(text, ',');
    }
    for (size_t child = index + 1; child < work->tree->branch_count; child++) {
        const Branch *embed = &work->tree->branches[child];
        size_t start = text->size_bytes;
        if (embed->level->parent != index)
            continue;
        if (embed->level->shape == SHAPE_FLAT) {
            uint32_t chosen = choose(work, child, row);
            if (chosen != NONE)
                add_members(work, child, chosen);
            continue;
        }
        buffer_add_slice(text, embed->name);
        if (add_embed(work, child, row))
            buffer_add_char(text, ',');
        else
            text->size_bytes = start;
    }
}

/* In place of the comma after the last item. */
static void close_list(Buffer *text, char bracket) {
    text->size_bytes -= text->data[text->size_bytes - 1] == ',';
    buffer_add_char(text, bracket);
}

static void add_object(Work *work, size_t index, uint32_t row) {
    buffer_add_char(&work->assembler->text, '{');
    add_members(work, index, row);
    close_list(&work->assembler->text, '}');
}

/* False for an object without a match. */
static bool add_embed(Work *work, size_t index, uint32_t parent_row) {
    Buffer *text = &work->assembler->text;
    if (work->tree->branches[index].level->shape == SHAPE_OBJECT) {
        uint32_t chosen = choose(work, index, parent_row);
        if (chosen != NONE)
            add_object(work, index, chosen);
        return chosen != NONE;
    }
    const uint32_t *order = work->levels[index].order;
    Span span = matches_of(work, index, parent_row);
    work->element_count += span.end - span.first;
    buffer_add_char(text, '[');
    for (uint32_t i = span.first; i < span.end && work->element_count <= work->group->most_elements;
         i++) {
        add_object(work, index, order ? order[i] : i);
        buffer_add_char(text, ',');
    }
    close_list(text, ']');
    return true;
}

bool assemble_cell(Batch *batch, size_t column, const Column *from, Image image, size_t index,
                   Error *err) {
    const Column *to = &batch->table->columns[column];
    Vector *vector = &batch->after[column];
    size_t row = batch->row_count - 1;
    bool is_present = image_state(image, index) == CELL_PRESENT;
    vector->states[row] = is_present ? CELL_PRESENT : CELL_NULL;
    if (!is_present)
        return true;
    const Value *value = image_value(image, index);
    vector->values[row] = type_is_blob(from->kind)
                              ? value_of_bytes(batch->arena, value_bytes(from->kind, value))
                              : *value;
    return (from->kind == to->kind && from->is_loose == to->is_loose) ||
           cast_value(batch->arena, from, to, &vector->values[row], &vector->states[row], err);
}

static bool fill_row(Work *work, Batch *batch, bool only_key, Error *err) {
    const Tree *tree = work->tree;
    Buffer *text = &work->assembler->text;
    size_t row = batch->row_count - 1;
    for (size_t i = 0; i < tree->field_count; i++) {
        const Field *field = &tree->fields[i];
        const Branch *branch = &tree->branches[field->branch];
        if (only_key && !batch->table->columns[i].is_key)
            continue;
        uint32_t from =
            work->chosen[field->sort == FIELD_EMBED ? branch->level->parent : field->branch];
        batch->after[i].states[row] = CELL_NULL;
        text->size_bytes = 0;
        if (field->sort == FIELD_MARK)
            vector_set(&batch->after[i], row,
                       value_of_bytes(batch->arena, slice_of(branch->layout->mark)));
        else if (field->sort == FIELD_EMBED && from != NONE && add_embed(work, field->branch, from))
            vector_set(&batch->after[i], row, value_of_bytes(batch->arena, buffer_slice(text)));
        else if (field->sort == FIELD_CELL && from != NONE &&
                 !assemble_cell(batch, i, &branch->layout->table->columns[field->column],
                                batch_new_image(work->levels[field->branch].rows, from),
                                field->column, err))
            return false;
    }
    return true;
}

static bool check_limits(const Work *work, Error *err) {
    if (work->crowded != NULL) {
        error_set(
            err, ERR_CONFIG,
            "several rows of \"%s\" match one parent in \"%s\" [nest.flat-cardinality-violation]",
            work->crowded->level->alias, work->group->node->id);
        return error_hint(err, "Remove all but one, or embed them as an array.");
    }
    if (work->element_count <= work->group->most_elements)
        return true;
    error_set(
        err, ERR_CONFIG,
        "a document of \"%s\" would embed more than %s rows [nest.root-fanout-limit-exceeded]",
        work->group->node->id, text_count(work->group->most_elements).text);
    return error_hint(err, "Raise max_elements_per_document, or filter the embedded rows.");
}

/* Its root is gone, so the key comes from the mark. */
static bool give_delete(Work *work, const Mark *mark, Batch **given, Error *err) {
    const Layout *layout = work->tree->branches->layout;
    Batch *roots = work->levels->rows;
    Scanner in = scanner_of(mark->key);
    size_t row = work->chosen[0] = (uint32_t)batch_add_row(roots, OP_DELETE, 0, 0);
    for (size_t i = 0; i < layout->up.count; i++) {
        Batch part = *roots;
        part.table =
            &(Table){.columns = &layout->table->columns[layout->up.columns[i]], .column_count = 1};
        part.after = &roots->after[layout->up.columns[i]];
        changes_decode_image(&in, &part, row, false);
    }
    if (!scanner_done(&in))
        return true; /* It is from before the input was laid out anew, and a copy has followed. */
    *given = work->assembler->add(work->assembler->context, work->group, OP_DELETE);
    return fill_row(work, *given, true, err);
}

static bool give(Work *work, const Mark *mark, uint32_t value, bool is_copy, Batch **given,
                 Error *err) {
    const Tree *tree = work->tree;
    bool is_matched = true;
    work->element_count = 0;
    work->chosen[0] = choose(work, 0, value);
    if (work->chosen[0] == NONE)
        return is_copy || mark->key.size_bytes == 0 || give_delete(work, mark, given, err);
    for (size_t i = 1; i < tree->branch_count; i++) {
        const Level *level = tree->branches[i].level;
        work->chosen[i] =
            level->shape >= SHAPE_FLAT ? choose(work, i, work->chosen[level->parent]) : NONE;
        is_matched &= level->shape != SHAPE_INNER || work->chosen[i] != NONE;
    }
    if (!is_matched && is_copy)
        return true;
    *given = work->assembler->add(work->assembler->context, work->group,
                                  is_copy      ? OP_SNAPSHOT
                                  : is_matched ? OP_UPDATE
                                               : OP_DELETE);
    return fill_row(work, *given, !is_matched, err) && check_limits(work, err);
}

bool assemble(Assembler *assembler, const Group *group, const Tree *tree, const Mark *marks,
              size_t *count, bool is_copy, Error *err) {
    Work work = {assembler, group, tree};
    for (bool fits = false; !fits; *count = fits ? *count : (*count + 3) / 4)
        if (!fetch_all(&work, marks, *count, &fits, err))
            return false;
    Batch *given = NULL;
    size_t start_bytes = 0;
    for (uint32_t i = 0; i < *count; i++) {
        if (!give(&work, &marks[i], i, is_copy, &given, err))
            return false;
        start_bytes = start_bytes == 0 && given != NULL ? given->arena->used_bytes : start_bytes;
        if (given != NULL && given->arena->used_bytes - start_bytes > MOST_BYTES / 2)
            *count = i + 1;
    }
    return true;
}

void assembler_free(Assembler *assembler) {
    arena_free(&assembler->scratch);
    buffer_free(&assembler->text);
    buffer_free(&assembler->bytes);
}
