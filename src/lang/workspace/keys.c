/* The grammar of tapstate/v1. */
#include "lang/workspace/form.h"

#define NAMES(name, help, ...)                                                                     \
    { name, AS_NAME | AS_LIST, help, .items = AS_NAME, __VA_ARGS__ }
#define RECORD(name, help, form_name)                                                              \
    { name, AS_RECORD, help, .form = &(form_name) }
#define CHOICE(name, help, values, ...)                                                            \
    { name, AS_TEXT, help, .choices = (values), __VA_ARGS__ }

static const Form NOTHING = {"options"};
#define OPTIONS_KEY RECORD("options", "Reserved: it must be empty", NOTHING)
#define EXPERIMENTAL_KEY                                                                           \
    { "experimental", AS_MAP, "Ignored" }

static const Key METADATA_KEYS[] = {
    {"description", AS_TEXT, "Free text"},
    {"labels", AS_MAP, "Free texts, by name", .items = AS_TEXT},
    {0},
};
static const Form METADATA = {"metadata", {METADATA_KEYS}};

static const Key COMMON_KEYS[] = {
    CHOICE("version", "The format", WORKSPACE_VERSION, .is_required = true),
    {"kind", AS_TEXT, "What kind of resource it is", .is_required = true},
    {"id", AS_ID, "Its name, which no other resource has", .is_required = true},
    RECORD("metadata", "For people", METADATA),
    EXPERIMENTAL_KEY,
    {0},
};

static const Key BATCH_KEYS[] = {
    {"max_records", AS_INT, "A batch closes at this many rows (default: 1024)", .lowest = 1,
     .highest = 65536},
    {"max_wait", AS_TEXT, "Or this long after its first: 0ms (the default) to 60s"},
    {0},
};
static const Form BATCH = {"batch", {BATCH_KEYS}};

static const Key EXECUTION_KEYS[] = {
    {"parallelism", AS_INT, "How many threads to split the keys over", .lowest = 1,
     .highest = 1024},
    RECORD("batch", "When a batch closes", BATCH),
    {0},
};
static const Form EXECUTION = {"execution", {EXECUTION_KEYS}};
#define EXECUTION_KEY RECORD("execution", "Threads and batches", EXECUTION)

static const Key TABLE_KEYS[] = {
    {"name", AS_NAME, "The table, or schema.table", .is_required = true},
    {"filter", AS_NAME, "The condition that a row must meet, over bare column names"},
    NAMES("pk", "The columns that identify a row, in place of its primary key"),
    OPTIONS_KEY,
    {0},
};
static const Form TABLE = {"table", {TABLE_KEYS}};

static const Key SRS_KEYS[] = {
    {"enabled", AS_SWITCH, "No effect"},   {"key", AS_TEXT, "No effect"},
    {"retention", AS_TEXT, "No effect"},   CHOICE("schema_evolution", "No effect", "track|ignore"),
    {"queryable", AS_SWITCH, "No effect"}, {0},
};
static const Form SRS = {"srs", {SRS_KEYS}};

static const Key SOURCE_KEYS[] = {
    {"connector", AS_NAME, "What it connects to, such as postgres", .is_required = true},
    {"config", AS_MAP, "The connector's settings"},
    CHOICE("mode", "How it is read; a target needs none", SOURCE_MODES),
    {"tables", AS_LIST, "Names, /patterns/ or maps with a name (default: all)",
     .items = AS_NAME | AS_RECORD, .form = &TABLE},
    RECORD("srs", "No effect: each pipeline reads the source's own log", SRS),
    EXECUTION_KEY,
    OPTIONS_KEY,
    {0},
};

static const Form EMBED;
#define EMBED_KEY                                                                                  \
    { "embed", AS_LIST, "What its rows hold", .items = AS_RECORD, .form = &EMBED }
#define TRACKING_KEY                                                                               \
    { "trackKeyChanges", AS_SWITCH, "No effect: keys are always tracked" }

static const Key EMBED_KEYS[] = {
    {"from", AS_NAME, "The alias of the child rows", .is_required = true},
    {"on", AS_MAP, "The columns that match, as child: parent", .items = AS_NAME,
     .is_required = true, .is_filled = true},
    CHOICE("as", "Its shape in the parent: array, object or flat", "array|object|flat",
           .is_required = true),
    {"path", AS_NAME, "Its field in the parent"},
    NAMES("key", "The columns that identify a child (default: its table's key)"),
    NAMES("arrayKey", "The columns that identify and order an array's elements"),
    TRACKING_KEY,
    {"ignoreUpdates", AS_SWITCH, "No effect"},
    EMBED_KEY,
    {0},
};
static const Form EMBED = {"embed", {EMBED_KEYS}};

static const Key ROOT_KEYS[] = {
    {"from", AS_NAME, "The alias of the rows that become documents", .is_required = true},
    NAMES("key", "The columns that identify a document (default: its table's key)"),
    {"mode", AS_TEXT, "upsert, or append"},
    TRACKING_KEY,
    EMBED_KEY,
    {0},
};
static const Form ROOT = {"root", {ROOT_KEYS}};

static const Key STATE_KEYS[] = {{"database", AS_TEXT, "No effect: state is in the store"}, {0}};
static const Form STATE = {"state", {STATE_KEYS}};

static const Key NEST_KEYS[] = {
    {"root", AS_RECORD, "The rows that become documents, and what they embed", .form = &ROOT,
     .is_required = true},
    {"max_elements_per_document", AS_INT, "How many rows a document may embed (default: 20000)",
     .lowest = 1, .highest = INT32_MAX},
    {"entries_in_memory", AS_INT, "No effect", .lowest = 1, .highest = INT32_MAX},
    RECORD("state", "No effect", STATE),
    NAMES("primary_key", "No effect"),
    CHOICE("order", "No effect", "main_first|sub_first"),
    {0},
};

static const Key JOIN_KEYS[] = {
    CHOICE("engine", "Write builtin", "builtin", .is_required = true),
    {"sql", AS_NAME, "One SELECT over the aliases", .is_required = true},
    {0},
};

static const Key JS_KEYS[] = {
    {"script", AS_NAME, "JavaScript, which cannot be run here", .is_required = true},
    {0},
};

static const Key LUA_KEYS[] = {
    NAMES("key", "The columns that identify the rows that it returns"),
    {0},
};

const StepType form_step_types[] = {
    {"filter", "filter"},
    {"map", "map"},
    {"union", "union"},
    {"unwind", "unwind"},
    {"nest", "nest", NEST_KEYS, .has_aliases = true},
    {"join", "join", JOIN_KEYS, .has_aliases = true},
    {"lua", "LuaTransform", LUA_KEYS},
    {"on_value_change", "OnValueChange"},
    {"bucket_checks", "BucketChecks"},
    {"js", NULL, JS_KEYS},
    {0},
};

static const Key TRANSFORM_KEYS[] = {
    {"type", AS_TEXT, "What it does, such as filter", .is_required = true},
    OPTIONS_KEY,
    {0},
};

static const Key STEP_KEYS[] = {
    {"id", AS_ID, "Its name in the pipeline (default: its type and position)"},
    {"from", AS_NAME | AS_LIST | AS_MAP,
     "Tables and steps; for nest and join, by alias (default: the step before)", .items = AS_NAME},
    EXECUTION_KEY,
    OPTIONS_KEY,
    {0},
};
static const Key INLINE_STEP_KEYS[] = {
    {"type", AS_TEXT, "What it does, such as filter"},
    EXPERIMENTAL_KEY,
    {0},
};
static const Key USE_KEYS[] = {
    {"use", AS_NAME, "The id of a reusable resource", .is_required = true},
    {0},
};
static const Form USED_STEP = {"used_step", {USE_KEYS, STEP_KEYS}};
static const Form STEP = {"step", {STEP_KEYS, INLINE_STEP_KEYS}, &USED_STEP, .has_body = true};

#define WRITE_MODE_KEY                                                                             \
    CHOICE("write_mode", "Keep rows by key (the default), or add every change", "upsert|append")
#define FULL_LOAD_KEY                                                                              \
    CHOICE("on_full_load", "What to do about rows that the table holds already",                   \
           "append|clear|fail")

static const Key WARM_KEYS[] = {
    {"collection", AS_NAME, "The table in the store", .is_required = true},
    NAMES("indexes", "Columns that get an index each"),
    {0},
};
static const Key HOT_KEYS[] = {{"ttl", AS_NAME, "How long rows stay", .is_required = true}, {0}};
static const Key COLD_KEYS[] = {NAMES("partition_by", "Columns"), {0}};
static const Form WARM = {"warm", {WARM_KEYS}};
static const Form HOT = {"hot", {HOT_KEYS}};
static const Form COLD = {"cold", {COLD_KEYS}};

static const Key STORAGE_KEYS[] = {
    RECORD("warm", "Its table", WARM),
    RECORD("hot", "Cannot be run here", HOT),
    RECORD("cold", "Cannot be run here", COLD),
    {0},
};
static const Form STORAGE = {"storage", {STORAGE_KEYS}};

static const Key VIEW_KEYS[] = {
    NAMES("primary_key", "The column or columns that identify a row", .is_required = true,
          .is_filled = true),
    RECORD("storage", "Where it is kept", STORAGE),
    WRITE_MODE_KEY,
    FULL_LOAD_KEY,
    EXECUTION_KEY,
    {0},
};
static const Key OUTPUT_KEYS[] = {
    {"id", AS_ID, "Its name in the pipeline"},
    NAMES("from", "The steps or tables that feed it", .is_filled = true),
    {0},
};
static const Form USED_OUTPUT = {"used_output", {USE_KEYS, OUTPUT_KEYS}};
static const Form INLINE_VIEW = {"inline_view", {OUTPUT_KEYS, VIEW_KEYS}, &USED_OUTPUT};

static const Key RENAME_KEYS[] = {
    {"map", AS_MAP, "New names by old ones; these are final", .items = AS_NAME},
    CHOICE("case", "How to spell the others", "upper|lower|camel|pascal"),
    {"prefix", AS_TEXT, "Put before them"},
    {"suffix", AS_TEXT, "Put after them"},
    {0},
};
static const Form RENAME = {"rename", {RENAME_KEYS}};

static const Key TARGET_KEYS[] = {
    {"source", AS_NAME, "The id of the source resource to write to", .is_required = true},
    {"id", AS_ID, "Its name in the pipeline"},
    OPTIONS_KEY,
    {0},
};
static const Key SYNC_KEYS[] = {
    CHOICE("write_mode",
           "Keep rows by key (the default), add every change, or keep keyless tables too",
           "upsert|append|mirror"),
    CHOICE("ddl", "What to do when a table's columns change (default: fail)", "fail|ignore|apply"),
    FULL_LOAD_KEY,
    RECORD("rename", "The target's names for tables", RENAME),
    EXECUTION_KEY,
    {0},
};
static const Key PUSH_KEYS[] = {
    {"topic", AS_TEXT, "Sent with each request"},
    {"format", AS_NAME | AS_MAP, "An expression, or rules as in a map step (default: the event)"},
    {0},
};
static const Key QUERY_KEYS[] = {
    CHOICE("type", "rest, graphql or mcp", "rest|graphql|mcp", .is_required = true),
    {"backend", AS_NAME, "The id of a sync (default: the view)"},
    {0},
};
static const Form SYNC = {"sync", {TARGET_KEYS, SYNC_KEYS}};
static const Form PUSH = {"push", {TARGET_KEYS, PUSH_KEYS}};
static const Form QUERY = {"query", {QUERY_KEYS}};

static const Key SERVE_KEYS[] = {
    {"sync", AS_LIST, "Databases to write to", .items = AS_RECORD, .form = &SYNC},
    {"push", AS_LIST, "Webhooks to post to", .items = AS_RECORD, .form = &PUSH},
    {"query", AS_LIST, "How the view is served: type rest is at /v1/views/ID", .items = AS_RECORD,
     .form = &QUERY},
    {0},
};
static const Form INLINE_SERVE = {"inline_serve", {OUTPUT_KEYS, SERVE_KEYS}, &USED_OUTPUT};

static const Key SETTINGS_KEYS[] = {
    CHOICE("read_mode", "Whether a cdc source is copied, followed or both",
           "snapshot_and_cdc|cdc_only|snapshot_only"),
    {"start_from", AS_TEXT, "With cdc_only: latest (the default), earliest or an instant"},
    CHOICE("error_policy", "What to do about a row that fails", "fail|skip|dead_letter"),
    {"schedule", AS_NAME, "When to run again: cron fields in UTC, or an interval such as 1h"},
    {"batch_size", AS_INT, "No effect", .lowest = INT32_MIN, .highest = INT32_MAX},
    {"parallelism", AS_INT, "No effect", .lowest = INT32_MIN, .highest = INT32_MAX},
    {"copy_workers", AS_TEXT, "How many ranges to copy at once"},
    {"copy_rate", AS_TEXT, "Copy no faster than this many rows a second, or bytes: 5000, 20MB"},
    {"slot_limit", AS_TEXT, "Drop the slot, and copy again, rather than retain more log"},
    {"volume_size", AS_TEXT, "The size of the disk that holds the source's log"},
    {0},
};
static const Form SETTINGS = {"settings", {SETTINGS_KEYS}};

static const Key READ_KEYS[] = {
    {"id", AS_NAME, "The source's id", .is_required = true},
    {"srs", AS_SWITCH, "No effect"},
    {0},
};
static const Form READ = {"read", {READ_KEYS}};

static const Key PIPELINE_KEYS[] = {
    {"source", AS_NAME | AS_LIST, "The id of the source to read, or a list; [] for a draft",
     .items = AS_NAME | AS_RECORD, .form = &READ, .is_required = true},
    {"transforms", AS_LIST, "Steps, or ids of reusable ones", .items = AS_NAME | AS_RECORD,
     .form = &STEP},
    {"view", AS_NAME | AS_RECORD, "A table in the store, or the id of a reusable view",
     .form = &INLINE_VIEW},
    {"serve", AS_NAME | AS_RECORD, "Outputs to other systems, or the id of a reusable serve",
     .form = &INLINE_SERVE},
    RECORD("settings", "How it reads, and what it does about errors", SETTINGS),
    {0},
};

const Form *const form_kinds[] = {
    &(Form){"source", {COMMON_KEYS, SOURCE_KEYS}},
    &(Form){"pipeline", {COMMON_KEYS, PIPELINE_KEYS}},
    &(Form){"transform", {COMMON_KEYS, TRANSFORM_KEYS}, .has_body = true, .is_reusable = true},
    &(Form){"view", {COMMON_KEYS, VIEW_KEYS}, .is_reusable = true},
    &(Form){"serve", {COMMON_KEYS, SERVE_KEYS}, .is_reusable = true},
    NULL,
};
