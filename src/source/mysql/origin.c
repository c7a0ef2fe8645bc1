/* An origin is stored as
 *
 *   {"id", "highest_number", "seen", "server", "breaks", "why", "definition",
 *    "eras": [{"until", "definition"}]}
 *
 * and a definition as
 *
 *   {"schema", "name", "key_index", "is_transactional", "columns": [{"name", "number", "type",
 *    "is_nullable", "is_serial", "is_generated", "key_part", "fill"}]} */
#include "source/mysql/origin.h"

#include <ctype.h>
#include <strings.h>

#include "base/json.h"
#include "base/text.h"

static json_t *column_json(const MyColumnRecord *column, bool is_whole) {
    if (!is_whole)
        return json_pack("{ss si}", "name", column->name, "number", column->number);
    return json_pack("{ss si ss sb sb sb si ss*}", "name", column->name, "number", column->number,
                     "type", column->type, "is_nullable", column->is_nullable, "is_serial",
                     column->is_serial, "is_generated", column->is_generated, "key_part",
                     column->key_part, "fill", column->fill);
}

static json_t *definition_json(const MyDefinition *definition, bool is_whole) {
    json_t *columns = json_array();
    for (size_t i = 0; i < definition->column_count; i++)
        json_array_append_new(columns, column_json(&definition->columns[i], is_whole));
    return json_pack("{ss ss ss sb so}", "schema", definition->name.schema, "name",
                     definition->name.name, "key_index", definition->key_index, "is_transactional",
                     definition->is_transactional, "columns", columns);
}

const char *my_origin_format(Arena *arena, const MyOrigin *origin) {
    json_t *eras = json_array();
    for (const MyEra *era = origin->eras; era != NULL && era < origin->eras + origin->era_count;
         era++)
        json_array_append_new(eras,
                              json_pack("{sI so}", "until", (json_int_t)era->until, "definition",
                                        definition_json(&era->definition, false)));
    return json_finish(arena,
                       json_pack("{ss si sI ss sI ss so so}", "id", origin->id, "highest_number",
                                 origin->highest_number, "seen", (json_int_t)origin->seen, "server",
                                 origin->server, "breaks", (json_int_t)origin->break_count, "why",
                                 origin->why, "definition",
                                 definition_json(&origin->definition, true), "eras", eras));
}

static const char *copy_field(Arena *arena, const json_t *json, const char *name) {
    return arena_strdup(arena, field_text(json, name));
}

static MyDefinition parse_definition(Arena *arena, const json_t *holder) {
    const json_t *json = json_object_get(holder, "definition");
    const json_t *columns = json_object_get(json, "columns");
    MyDefinition definition = {{copy_field(arena, json, "schema"), copy_field(arena, json, "name")},
                               ARENA_NEW(arena, MyColumnRecord, json_array_size(columns)),
                               json_array_size(columns),
                               copy_field(arena, json, "key_index"),
                               field_is(json, "is_transactional")};
    size_t i;
    json_t *item;
    json_array_foreach(columns, i, item)
        definition.columns[i] = (MyColumnRecord){
            copy_field(arena, item, "name"),
            (int)field_int(item, "number"),
            copy_field(arena, item, "type"),
            field_is(item, "is_nullable"),
            field_is(item, "is_serial"),
            field_is(item, "is_generated"),
            (int)field_int(item, "key_part"),
            json_object_get(item, "fill") ? copy_field(arena, item, "fill") : NULL};
    return definition;
}

MyOrigin *my_origin_parse(Arena *arena, const char *text) {
    json_t *json = json_loads(text, 0, NULL), *item;
    MyOrigin *origin = ARENA_NEW(arena, MyOrigin, 1);
    *origin = (MyOrigin){copy_field(arena, json, "id"),          parse_definition(arena, json),
                         (int)field_int(json, "highest_number"), field_count(json, "seen"),
                         copy_field(arena, json, "server"),      field_int(json, "breaks"),
                         copy_field(arena, json, "why")};
    size_t i;
    json_array_foreach(json_object_get(json, "eras"), i, item)
        ARENA_PUSH(arena, origin->eras, origin->era_count,
                   ((MyEra){field_count(item, "until"), parse_definition(arena, item)}));
    json_decref(json);
    return origin;
}

bool my_definition_equal(const MyDefinition *a, const MyDefinition *b) {
    bool same = text_equal(a->name.schema, b->name.schema) &&
                text_equal(a->name.name, b->name.name) && a->column_count == b->column_count &&
                text_equal(a->key_index, b->key_index) &&
                a->is_transactional == b->is_transactional;
    for (size_t i = 0; same && i < a->column_count; i++) {
        const MyColumnRecord *x = &a->columns[i], *y = &b->columns[i];
        same = text_equal(x->name, y->name) && text_equal(x->type, y->type) &&
               x->is_nullable == y->is_nullable && x->is_serial == y->is_serial &&
               x->is_generated == y->is_generated && x->key_part == y->key_part;
    }
    return same;
}

MyColumnRecord *my_definition_find(const MyDefinition *definition, const char *name) {
    for (size_t i = 0; i < definition->column_count; i++)
        if (strcasecmp(definition->columns[i].name, name) == 0)
            return &definition->columns[i];
    return NULL;
}

/* A survey keeps an origin as it is unless something has happened to its table. */
bool my_compare(Source *base, Arena *arena, const char *origin, const Table *table, Drift *drift,
                const char **what, Error *err) {
    (void)base, (void)err;
    *drift = DRIFT_NONE;
    if (text_equal(origin, table->origin))
        return true;
    const MyOrigin *old = my_origin_parse(arena, origin), *now = my_table(table)->origin;
    bool is_same = text_equal(old->id, now->id);
    *drift = is_same && old->break_count == now->break_count ? DRIFT_SHAPE : DRIFT_ROWS;
    *what = *drift == DRIFT_SHAPE ? "its name or columns have changed"
            : is_same             ? arena_strdup(arena, now->why)
                                  : "another table has taken its name";
    return true;
}

static bool is_ascii(const char *text) {
    while (*text != '\0' && (uint8_t)*text < 0x80)
        text++;
    return *text == '\0';
}

/* How the server folds the case of letters beyond ASCII is not known here. */
static MyMatch match_part(bool folds, const char *stated, const char *name) {
    if (stated == NULL || (folds ? strcasecmp(stated, name) == 0 : text_equal(stated, name)))
        return NAME_MATCHES;
    if (text_equal(stated, MY_VAGUE_NAME))
        return is_ascii(name) ? NAME_DIFFERS : NAME_MAY_MATCH;
    for (; folds && *stated != '\0' && *name != '\0'; stated++, name++)
        if (tolower((unsigned char)*stated) != tolower((unsigned char)*name) &&
            (*stated & *name & 0x80) == 0)
            return NAME_DIFFERS;
    return folds && *stated == *name ? NAME_MAY_MATCH : NAME_DIFFERS;
}

MyMatch my_name_match(const MySource *source, MyName stated, MyName name) {
    MyMatch schema = match_part(source->folds_names, stated.schema, name.schema),
            table = match_part(source->folds_names, stated.name, name.name);
    return schema < table ? schema : table;
}

MyMatch my_member_match(const char *stated, const char *name) {
    return match_part(true, stated, name);
}

static const MyDefinition *definition_at(const Table *table, Position commit) {
    const MyOrigin *origin = my_table(table)->origin;
    for (size_t i = 0; i < origin->era_count; i++)
        if (commit < origin->eras[i].until)
            return &origin->eras[i].definition;
    return &origin->definition;
}

/* Only what a write mentions can be vague. */
bool my_table_was_named(const MySource *source, const Table *table, Position commit, MyName name) {
    bool is_vague = text_equal(name.schema, MY_VAGUE_NAME) || text_equal(name.name, MY_VAGUE_NAME);
    return my_name_match(source, name, definition_at(table, commit)->name) >=
           (is_vague ? NAME_MAY_MATCH : NAME_MATCHES);
}

const char *my_definition_name(const MyDefinition *definition, int number) {
    for (size_t i = 0; i < definition->column_count; i++)
        if (definition->columns[i].number == number)
            return definition->columns[i].name;
    return NULL;
}

const char *my_column_name(const Table *table, const Column *column) {
    return my_definition_name(&my_table(table)->origin->definition, column->number);
}

bool my_table_find_columns(const Table *table, Position commit, const char *const *names,
                           size_t count, int *columns) {
    const MyDefinition *definition = definition_at(table, commit);
    for (size_t i = 0; i < count; i++)
        columns[i] = -1;
    for (size_t column = 0; column < table->column_count; column++) {
        const char *name = my_definition_name(definition, table->columns[column].number);
        if (name == NULL)
            continue;
        size_t i = 0;
        while (i < count && strcasecmp(names[i], name) != 0)
            i++;
        if (i == count)
            return false;
        columns[i] = (int)column;
    }
    return true;
}
