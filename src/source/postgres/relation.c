#include "source/postgres/relation.h"

#include "base/text.h"

enum { FLAG_IDENTITY = 1, MAX_FIELDS = 1600 };

typedef struct {
    const char *name;
    uint32_t type_oid;
    int32_t type_modifier;
    bool is_identity;
    size_t place; /* in the message */
} Field;

void pg_relation_init(Arena *arena, PgRelation *relation, const StreamTable *wanted) {
    const PgTable *detail = pg_table(wanted->table);
    *relation = (PgRelation){
        detail->oid, *wanted, {detail->columns, detail->column_count}, .is_known = false};
    if (wanted->logged_until > 0)
        pg_origin_columns(arena, wanted->logged_origin, &relation->earlier.items,
                          &relation->earlier.count);
    relation->columns = ARENA_NEW(arena, int, relation->present.count + relation->earlier.count);
}

/* A publication may send generated columns or not, so they are left out of every count. */
static bool is_generated(PgColumnList columns, const char *name) {
    for (size_t i = 0; i < columns.count; i++)
        if (columns.items[i]->generated != '\0' && text_equal(columns.items[i]->name, name))
            return true;
    return false;
}

static size_t count_sent(PgColumnList columns) {
    size_t count = 0;
    for (size_t i = 0; i < columns.count; i++)
        count += columns.items[i]->generated == '\0';
    return count;
}

static uint32_t type_in(PgColumnList columns, int number) {
    for (size_t i = 0; i < columns.count; i++)
        if (columns.items[i]->number == number)
            return columns.items[i]->type_oid;
    return 0;
}

static int carried_index(const Table *table, int number) {
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].number == number)
            return (int)i;
    return FIELD_IGNORED;
}

/* Since the earlier list, columns have been only added or only dropped; see origin.c. */
static PgColumnList choose_list(const PgRelation *relation, size_t field_count, bool *is_known) {
    size_t present_count = count_sent(relation->present);
    size_t earlier_count = count_sent(relation->earlier);
    bool has_shrunk = earlier_count > present_count;
    *is_known = has_shrunk ? field_count == earlier_count || field_count == present_count
                           : field_count >= earlier_count && field_count <= present_count;
    return has_shrunk && field_count == earlier_count ? relation->earlier : relation->present;
}

static void match_fields(PgRelation *relation, const Field *fields, size_t count, bool flags_tell) {
    const Table *table = relation->wanted.table;
    PgColumnList list = choose_list(relation, count, &relation->is_known);
    relation->is_present = count == count_sent(relation->present);
    for (size_t i = 0, next = 0; relation->is_known && i < count; i++) {
        while (list.items[next]->generated != '\0')
            next++;
        const PgColumn *column = list.items[next++];
        const Field *field = &fields[i];
        int index = relation->columns[field->place] = carried_index(table, column->number);
        bool is_key = index != FIELD_IGNORED && table->columns[index].is_key;
        relation->is_present &= text_equal(field->name, column->name) &&
                                field->type_oid == column->type_oid &&
                                field->type_modifier == column->type_modifier;
        relation->is_known =
            (field->type_oid == type_in(relation->present, column->number) ||
             field->type_oid == type_in(relation->earlier, column->number)) &&
            (!flags_tell || field->is_identity == is_key ||
             (field->is_identity && pg_leaves_send(pg_table(table), column->number)));
        relation->last_number = column->number;
    }
}

void pg_relation_read(PgRelation *relation, Scanner *in) {
    const Table *table = relation->wanted.table;
    const PgTable *detail = pg_table(table);
    scan_string(in); /* schema */
    scan_string(in); /* name */
    /* For a partitioned table this is the root's setting, but each leaf's is what counts. */
    char identity = (char)scan_u8(in);
    relation->sends_whole_rows = detail->partitioned ? detail->full_identity : identity == 'f';
    relation->field_count = scan_be16(in);
    in->failed |= relation->field_count > MAX_FIELDS;
    bool fits = relation->field_count <= relation->present.count + relation->earlier.count;
    Field fields[MAX_FIELDS];
    size_t count = 0;
    for (size_t place = 0; place < relation->field_count && !in->failed; place++) {
        Field *field = &fields[count];
        field->is_identity = scan_u8(in) & FLAG_IDENTITY;
        field->name = scan_string(in);
        field->type_oid = scan_be32(in);
        field->type_modifier = (int32_t)scan_be32(in);
        field->place = place;
        count += !is_generated(relation->present, field->name) &&
                 !is_generated(relation->earlier, field->name);
        if (fits)
            relation->columns[place] = FIELD_IGNORED;
    }
    relation->is_known = false;
    if (fits && !in->failed && (table->key_count > 0 || relation->sends_whole_rows))
        match_fields(relation, fields, count, identity != 'f' && !detail->partitioned);
}
