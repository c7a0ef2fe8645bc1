/* A shape is text, int, number, bool, time, object or any; a name from the list below; (a|b) for a
 * choice; [shape]; or {name:shape ...}. A ? after a shape allows null, one after a member's name
 * lets it be absent, and ..Name brings in another's members. */
#include "api/shapes.h"

#include <ctype.h>

#include "base/error.h"
#include "base/slice.h"

static const char *const SHAPES[][2] = {
    {"Error", "{error:{code:text message:text hint:text} diagnostics?:[Diagnostic]}"},
    {"Done", "{done:bool}"},
    {"Login", "{logged_in:bool needs_code:bool}"},
    {"Link", "{path:text}"},
    {"Account", "{id:text email:text role:(viewer|editor|admin) has_mfa:bool}"},
    {"User", "{..Account created_at:time}"},
    {"Session", "{user:Account? organization:{id:text plan:text max_pipelines:int? "
                "pipeline_count:int} scopes:[text] passed_mfa:bool csrf_token:text?}"},
    {"Token", "{id:text name:text scope:text created_by:text? created_at:time expires_at:time?}"},
    {"AuditEntry", "{id:int at:time actor:text action:text subject:text detail:text}"},
    {"PipelineFacts",
     "{id:text version:int kind:(replicate|workspace|blueprint) project:text "
     "state:(new|copying|streaming|idle|retrying|paused|completed|failed) lag_seconds:number "
     "last_error:text? hint?:text? owner:text? source:text destination:text retained_bytes:int? "
     "slot_limit_bytes:int resets:int last_reset:text? substitutions:int dead_letters:int rows:int "
     "bytes:int errors:int rows_per_second:number}"},
    {"PipelineSummary", "{..PipelineFacts warning_count:int}"},
    {"Pipeline", "{..PipelineFacts warnings:[text] tables:[Table] wires:[Wire] nodes?:[{id:text "
                 "type:text parallelism:{requested:int effective:int}}]}"},
    {"Table",
     "{name:text state:text rows_copied:int rows_estimated:int changes:int substitutions:int "
     "refused:int generation:int cursor?:text from?:text to?:text writers?:int}"},
    {"Wire", "{from:text to:text rows:int}"},
    {"Graph", "{nodes:[{id:text title:text type:text role:(start|step|end) detail:text}] "
              "wires:[Wire] events:[{from:text to:text event:text}]}"},
    {"Version",
     "{version:int published_at:time current:bool author:text definition:object text:text}"},
    {"Costs", "{has_slot:bool pause:text pause_keeping_slot:text resume:text recopy:text "
              "verify:text? rollback:text delete:text}"},
    {"DeadLetter",
     "{id:int table:text op:text lsn:text key:object? row:object? reason:text stored_at:time}"},
    {"Difference", "{kind:text key:object}"},
    {"Verdict",
     "{id:text equal:bool running:bool not_carried:[text] tables:[{name:text from?:text to?:text "
     "source_rows:int destination_rows:int missing:int extra:int differing:int unsettled:int "
     "repaired?:int keys:[Difference] keys_before_repair?:[Difference]}]}"},
    {"Diagnostic", "{file:text line:int column:int severity:(error|warning) code:text "
                   "resource?:text path:text message:text hint:text}"},
    {"Published", "{id:text version:int changed:bool rebuilds?:[text]}"},
    {"Publication", "{..Published pipelines:[Published] diagnostics:[Diagnostic]}"},
    {"Validation", "{valid:bool pipelines:[text] diagnostics:[Diagnostic]}"},
    {"Sample", "{id:text type:text table?:text columns:[text] rows:[object]}"},
    {"Connection", "{id:text connector:text address:text project:text}"},
    {"SourceTable", "{source:text name:text schema:text table:text key:[text] unique_keys:[[text]] "
                    "columns:[{name:text type?:text}]}"},
    {"Incident", "{entity:text? ts:text? bucket:text channel:text event:text value:any lo:any "
                 "hi:any table:text}"},
};

static json_t *read_shape(const char **at);

static Slice read_word(const char **at) {
    Slice word = {*at, 0};
    for (; isalnum((unsigned char)**at) || **at == '_'; ++*at)
        word.size_bytes++;
    return word;
}

static bool read_if(const char **at, char c) {
    bool is_there = **at == c;
    *at += is_there;
    return is_there;
}

static void include(json_t *properties, json_t *required, Slice name) {
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
        json_t *other = slice_is(name, SHAPES[i][0]) ? shape_schema(SHAPES[i][1]) : NULL;
        json_object_update(properties, json_object_get(other, "properties"));
        json_array_extend(required, json_object_get(other, "required"));
        json_decref(other);
    }
}

static json_t *read_members(const char **at) {
    json_t *properties = json_object(), *required = json_array();
    do {
        if (read_if(at, '.')) {
            read_if(at, '.');
            include(properties, required, read_word(at));
            continue;
        }
        Slice name = read_word(at);
        if (!read_if(at, '?'))
            json_array_append_new(required, json_stringn(name.data, name.size_bytes));
        read_if(at, ':');
        json_object_setn_new(properties, name.data, name.size_bytes, read_shape(at));
    } while (read_if(at, ' '));
    read_if(at, '}');
    return json_pack("{ss so so}", "type", "object", "properties", properties, "required",
                     required);
}

static json_t *read_choices(const char **at) {
    json_t *choices = json_array();
    do {
        Slice word = read_word(at);
        json_array_append_new(choices, json_stringn(word.data, word.size_bytes));
    } while (read_if(at, '|'));
    read_if(at, ')');
    return json_pack("{ss so}", "type", "string", "enum", choices);
}

static json_t *read_name(const char **at) {
    static const char *const TYPES[][2] = {
        {"text", "string"},  {"time", "string"},   {"int", "integer"}, {"number", "number"},
        {"bool", "boolean"}, {"object", "object"}, {"any", NULL}};
    Slice word = read_word(at);
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (slice_is(word, TYPES[i][0]))
            return json_pack("{ss* ss*}", "type", TYPES[i][1], "format",
                             slice_is(word, "time") ? "date-time" : NULL);
    return json_pack("{ss+%}", "$ref", "#/components/schemas/", word.data, word.size_bytes);
}

static json_t *read_shape(const char **at) {
    json_t *schema;
    if (read_if(at, '[')) {
        schema = json_pack("{ss so}", "type", "array", "items", read_shape(at));
        read_if(at, ']');
    } else {
        schema = read_if(at, '{')   ? read_members(at)
                 : read_if(at, '(') ? read_choices(at)
                                    : read_name(at);
    }
    return read_if(at, '?') ? json_pack("{s[o{ss}]}", "anyOf", schema, "type", "null") : schema;
}

json_t *shape_schema(const char *shape) {
    return read_shape(&shape);
}

json_t *shapes_named(void) {
    json_t *schemas = json_object();
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++)
        json_object_set_new(schemas, SHAPES[i][0], shape_schema(SHAPES[i][1]));
    return schemas;
}
