/* Makes the rows of each new image. Deletes are dropped: the engine remembers what each row gave,
 * and removes what it gives no longer. */
#include <stdlib.h>

#include "data/array.h"
#include "data/cast.h"
#include "data/document.h"
#include "operator/unwind/json_parts.h"
#include "operator/unwind/unwind.h"

typedef struct {
    uint32_t parent;
    int32_t position; /* -1 in the row that is kept of no elements */
    uint8_t state;
    bool is_replaced; /* by a later one of the same key */
    Value value;
    const Blob *key; /* NULL if it has none */
} Element;

typedef struct {
    const Unwind *unwind;
    Arena *arena;
    Element *elements;
    size_t count;
    size_t first; /* of the row that is being read */
    uint32_t parent;
    Findings *warnings; /* may be NULL */
} Expansion;

static Slice bytes_of(const Blob *blob) {
    return blob ? (Slice){blob->data, blob->size_bytes} : slice_of("");
}

static void add(Expansion *all, uint8_t state, Value value) {
    Element element = {all->parent, (int32_t)(all->count - all->first), state, .value = value};
    ARENA_PUSH(all->arena, all->elements, all->count, element);
}

static bool read_json(Expansion *all, Value value) {
    Slice json = json_trim(bytes_of(value.blob)), part;
    Scanner in = scanner_of(json);
    if (!scan_if(&in, '[')) {
        if (!slice_is(json, "null"))
            add(all, CELL_PRESENT, value);
        return true;
    }
    while (json_next_part(&in, &part))
        add(all, slice_is(part, "null") ? CELL_NULL : CELL_PRESENT,
            value_of_bytes(all->arena, part));
    return scan_if(&in, ']') && scanner_done(&in);
}

/* Of all its dimensions, as unnest gives them. */
static bool read_array(Expansion *all, const Column *column, Value array) {
    ArrayReader reader = array_reader_of(column, bytes_of(array.blob));
    ArrayToken token;
    for (Slice text; (token = array_next(&reader, &text)) < ARRAY_END;) {
        Value value = {0};
        if (token == ARRAY_ELEMENT &&
            !value_parse(all->arena, all->unwind->element.kind, text, &value))
            break;
        if (token == ARRAY_ELEMENT || token == ARRAY_NULL)
            add(all, token == ARRAY_NULL ? CELL_NULL : CELL_PRESENT, value);
    }
    array_reader_free(&reader);
    return token == ARRAY_END;
}

static bool read_cell(Expansion *all, Image image, Error *err) {
    size_t path = all->unwind->path;
    const Column *column = &all->unwind->input->columns[path];
    TypeKind kind;
    if (image_state(image, path) == CELL_UNSENT)
        return error_set(err, ERR_DATA, "the source did not send the value of column \"%s\"",
                         column->name);
    if (image_state(image, path) == CELL_NULL)
        return true;
    Value value = *image_value(image, path);
    bool is_read = true;
    if (unwind_is_json(column->kind))
        is_read = read_json(all, value);
    else if (array_element_kind(column, &kind))
        is_read = read_array(all, column, value);
    else
        add(all, CELL_PRESENT, value);
    return is_read ||
           error_set(err, ERR_DATA, "the array in column \"%s\" is malformed", column->name);
}

static int by_key(const void *left, const void *right) {
    const Element *a = *(Element *const *)left, *b = *(Element *const *)right;
    Slice x = bytes_of(a->key), y = bytes_of(b->key);
    if (x.size_bytes != y.size_bytes)
        return x.size_bytes < y.size_bytes ? -1 : 1;
    int order = memcmp(x.data, y.data, x.size_bytes);
    return order != 0 ? order : a->position - b->position;
}

static void warn(const Expansion *all, bool has_repeats) {
    const Unwind *unwind = all->unwind;
    const char *array = unwind->table->columns[unwind->path].name,
               *key = unwind->table->columns[unwind->key].name;
    if (has_repeats)
        findings_add(all->warnings, FINDING_WARNING,
                     "elements of \"%s\" have the same \"%s\", and \"%s\" keeps only the last "
                     "[transform.unwind-rows-share-a-key]",
                     array, key, unwind->id);
    else
        findings_add(all->warnings, FINDING_WARNING,
                     "an element of \"%s\" has no \"%s\", and \"%s\" keys it by the empty string",
                     array, key, unwind->id);
}

static void find_keys(Expansion *all) {
    const Unwind *unwind = all->unwind;
    size_t count = all->count - all->first;
    bool has_repeats = false, has_keyless = false;
    Element **sorted = (Element **)arena_alloc(all->arena, count * sizeof(Element *));
    for (size_t i = 0; i < count; i++) {
        Element *element = sorted[i] = &all->elements[all->first + i];
        Slice member;
        if (element->state == CELL_PRESENT && unwind_is_json(unwind->element.kind) &&
            json_find_member(all->arena, bytes_of(element->value.blob),
                             unwind->table->columns[unwind->key].name, &member) &&
            !slice_is(member, "null"))
            element->key = value_of_bytes(all->arena, json_part_text(all->arena, member)).blob;
        has_keyless |= element->key == NULL;
    }
    qsort((void *)sorted, count, sizeof(Element *), by_key);
    for (size_t i = 1; i < count; i++) {
        sorted[i - 1]->is_replaced =
            slice_equal(bytes_of(sorted[i - 1]->key), bytes_of(sorted[i]->key));
        has_repeats |= sorted[i - 1]->is_replaced;
    }
    if (all->warnings != NULL && (has_repeats || has_keyless))
        warn(all, has_repeats);
}

static bool give_type(Arena *arena, const Column *from, const Column *to, Element *element,
                      Error *err) {
    static const Column text = {"", .kind = TYPE_TEXT};
    if (element->state != CELL_PRESENT || !cast_is_needed(from, to))
        return true;
    if (unwind_is_json(to->kind)) {
        Buffer json = {0};
        document_add_value(&json, from, element->value);
        element->value = value_of_bytes(arena, buffer_slice(&json));
        buffer_free(&json);
        return true;
    }
    if (unwind_is_json(from->kind)) {
        /* Through its text, a number keeps all its digits. */
        element->value =
            value_of_bytes(arena, json_part_text(arena, json_trim(bytes_of(element->value.blob))));
        from = &text;
    }
    return cast_value(arena, from, to, &element->value, &element->state, err);
}

static bool expand_row(Expansion *all, Image image, Error *err) {
    const Unwind *unwind = all->unwind;
    all->first = all->count;
    all->parent = (uint32_t)image.row;
    if (!read_cell(all, image, err))
        return false;
    if (unwind->key >= 0 && all->count > all->first)
        find_keys(all);
    if (all->count == all->first && unwind->preserves) {
        add(all, CELL_NULL, (Value){0});
        all->elements[all->first].position = -1;
    }
    size_t kept = all->first;
    for (size_t i = all->first; i < all->count; i++) {
        if (all->elements[i].is_replaced)
            continue;
        all->elements[kept] = all->elements[i];
        if (!give_type(all->arena, &unwind->element, &unwind->table->columns[unwind->path],
                       &all->elements[kept++], err))
            return false;
    }
    all->count = kept;
    return true;
}

static void set_cell(Vector *columns, int column, size_t row, bool is_present, Value value) {
    if (column < 0)
        return;
    columns[column].states[row] = is_present ? CELL_PRESENT : CELL_NULL;
    columns[column].values[row] = value;
}

static void fill_elements(const Expansion *all, Vector *columns) {
    static const Blob empty = {0};
    const Unwind *unwind = all->unwind;
    for (size_t row = 0; row < all->count; row++) {
        const Element *element = &all->elements[row];
        Value position = {.integer = element->position},
              key = {.blob = element->key ? element->key : &empty};
        set_cell(columns, (int)unwind->path, row, element->state == CELL_PRESENT, element->value);
        set_cell(columns, unwind->index, row, element->position >= 0, position);
        set_cell(columns, unwind->key, row, element->key != NULL || !unwind->preserves, key);
        set_cell(columns, unwind->stand_in, row, true, unwind->key >= 0 ? key : position);
    }
}

/* The parents' cells under the new numbers. What comes of the elements is unsent. */
static Vector *repeat_parents(const Expansion *all, const View *made, const View *parents) {
    const Unwind *unwind = all->unwind;
    Vector *columns = ARENA_NEW(all->arena, Vector, unwind->table->column_count);
    for (size_t i = 0; i < unwind->table->column_count; i++)
        columns[i] = i < unwind->input->column_count && i != unwind->path
                         ? view_reach_back(all->arena, made, parents, i)
                         : view_new_vector(all->arena, made);
    return columns;
}

static View number_rows(const Expansion *all, const View *parents) {
    Arena *arena = all->arena;
    uint32_t *rows = ARENA_NEW(arena, uint32_t, all->count),
             *former = ARENA_NEW(arena, uint32_t, all->count);
    uint8_t *ops = ARENA_NEW(arena, uint8_t, all->count);
    for (uint32_t row = 0; row < all->count; row++) {
        rows[row] = row;
        former[row] = all->elements[row].parent;
        ops[row] = parents->ops[former[row]];
    }
    Numbering *numbering = ARENA_NEW(arena, Numbering, 1);
    *numbering = (Numbering){former, parents->numbering};
    return (View){all->unwind->table, NULL, ops, rows, all->count, all->count, numbering};
}

bool unwind_apply(void *state, const Turn *turn, View *view, Error *err) {
    Expansion all = {state, turn->arena, .warnings = turn->warnings};
    for (size_t i = 0; i < view->row_count; i++)
        if (op_has_new_image(view->ops[view->rows[i]]) &&
            !expand_row(&all, (Image){view->columns, view->rows[i]}, err))
            return false;
    View made = number_rows(&all, view);
    Vector *columns = repeat_parents(&all, &made, view);
    fill_elements(&all, columns);
    made.columns = columns;
    if (view->before != NULL) {
        view->columns = view->before;
        made.before = repeat_parents(&all, &made, view);
    }
    *view = made;
    return true;
}
