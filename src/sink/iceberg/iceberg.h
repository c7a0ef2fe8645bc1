/* The Iceberg sink. New rows go to data files as they come, and their keys to a log. A commit looks
 * the keys up in the index, writes the rows that they replace as position deletes, and adds both
 * kinds of file in one snapshot.
 *
 * Each table commits by itself, with a mark that says how far it has got, and passes over changes
 * that are behind its mark. Every commit names its parent, and is made only if the mark is still
 * ours. So a request that lands late, or an owner that wakes, either adds just what was due or
 * fails. */
#pragma once

#include "plan/sink.h"
#include "sink/iceberg/avro.h"
#include "sink/iceberg/catalog.h"
#include "sink/iceberg/index.h"
#include "sink/iceberg/parquet.h"

/* The ids of Avro fields: of a manifest in its list, */
#define MANIFEST_PATH "500"
#define MANIFEST_BYTES "501"
#define MANIFEST_SPEC "502"
#define MANIFEST_SNAPSHOT "503"
#define MANIFEST_ADDED_FILES "504"
#define MANIFEST_KEPT_FILES "505"
#define MANIFEST_ADDED_ROWS "512"
#define MANIFEST_KEPT_ROWS "513"
#define MANIFEST_SEQUENCE "515"
#define MANIFEST_LOWEST_SEQUENCE "516"
#define MANIFEST_CONTENT "517"
/* of an entry in a manifest, */
#define ENTRY_STATUS "0"
#define ENTRY_SNAPSHOT "1"
#define ENTRY_FILE "2"
#define ENTRY_SEQUENCE "3"
#define ENTRY_FILE_SEQUENCE "4"
/* and of its file. */
#define FILE_PATH "100"
#define FILE_FORMAT "101"
#define FILE_ROWS "103"
#define FILE_BYTES "104"
#define FILE_CONTENT "134"
#define FILE_ID "id" /* in the index; ours alone */

typedef enum { STATUS_KEPT, STATUS_ADDED, STATUS_DELETED } EntryStatus;
typedef enum { CONTENT_DATA, CONTENT_POSITIONS, CONTENT_EQUALITIES } Content;

#define MARK_PREFIX "tailrace."

/* A pipeline's record in a table's properties. */
typedef struct {
    int64_t token; /* -1 if there is none */
    uint32_t table_id;
    uint32_t generation; /* of the copy that was published last */
    Position position;   /* the table has all changes before it */
    int64_t sequence;    /* of the snapshot that it came with */
} Mark;

/* What one thread needs for reading and writing files. */
typedef struct {
    Storage storage;
    ZSTD_CCtx *compressor;
    S3Access lent; /* if it has an access key, in place of a table's */
} Desk;

typedef struct IceSink IceSink;
typedef struct IceTable IceTable;

/* Writes rows to one file after another. */
typedef struct {
    const IceTable *table;
    Desk *desk;
    Content content;
    PqWriter *writer; /* NULL between files */
    Buffer location;
    int fd;
    int64_t row_count, size_bytes;
} IceFile;

/* What a field is fed, if it is not a column by its index. */
enum { FEED_NOTHING = -1, FEED_OP = -2, FEED_LSN = -3, FEED_DELETED = -4, FEED_SYNCED_AT = -5 };

struct IceTable {
    IceSink *sink;
    Target *target;
    const char *name;
    json_t *loaded;         /* see CatalogKind; NULL if it does not exist */
    const json_t *metadata; /* these two borrow from that */
    S3Access access;
    const char *location, *uuid;
    int64_t schema_id;
    Mark mark;
    bool was_wound_back;

    json_t *schema; /* which files are written in: the table's, or the one that a copy brings */
    PqField *fields;
    int *feeds; /* by field */
    size_t field_count;
    PqField *key_fields; /* of a keyless table, all that are logged */
    int *key_feeds;
    size_t key_count;

    /* Since the last commit. */
    IceFile file;
    int64_t file_id;
    json_t *added;
    bool has_changes, needs_lookups, is_truncated, is_publishing;
};

struct IceSink {
    Sink base;
    const Node *node;
    const Owner *owner;
    Arena arena, scratch;
    IceAddress address;
    Desk desk;
    Catalog catalog;
    Index index;
    json_t *entry_schema, *list_schema; /* Avro's */
    IceTable *tables;
    size_t table_count;
    bool told_of_litter;
};

static inline Param ice_id_of(const IceTable *table) {
    return param_int(table->target->state->id);
}

/* table.c */
void ice_open_desk(Desk *desk, const IceSink *sink);
void ice_close_desk(Desk *desk);
/* Set up for the table's files. */
Storage *ice_storage(const IceTable *table, Desk *desk);
/* Its "data" or "metadata", into the sink's scratch. */
MUST_USE bool ice_list_folder(const IceTable *table, const char *name, Names *names, Error *err);
/* Takes the table as it is now. */
MUST_USE bool ice_load(IceTable *table, Error *err);
/* The same, but fails unless all is as we left it, apart from other writers' rows. See also
 * ice_check_unjoined. */
MUST_USE bool ice_refresh(IceTable *table, Error *err);
MUST_USE bool ice_check_token(const IceTable *table, Error *err);
void ice_close_table(IceTable *table);
const char *ice_mark_name(Arena *arena, const IceSink *sink);
Mark ice_read_mark(const IceTable *table, const char *name);
/* Properties that hold it. */
json_t *ice_mark_to_json(IceSink *sink, const Mark *mark);
/* An update that removes a property. */
json_t *ice_removal_of(const char *name);
/* The item of a list in the metadata that has this id, or NULL. */
json_t *ice_find(const IceTable *table, const char *list, const char *id_name, int64_t id);
json_t *ice_current_snapshot(const IceTable *table);
json_t *ice_parent_of(const IceTable *table, const json_t *snapshot);
json_t *ice_current_schema(const IceTable *table);
/* Whether it has a mark, and that is for the target's table. */
bool ice_is_ours(const IceTable *table);
/* A UUID for a file's name. It tells the table, the pipeline and its token, and rises. From any
 * thread. */
const char *ice_new_name(Arena *arena, const IceTable *table);
/* Whether the file is the pipeline's, from no later owner than that. */
bool ice_is_own_name(const IceTable *table, const char *file_name, int64_t token);

/* sharing.c */
/* The name of the property that says that another pipeline has appended, or NULL if it lacks it. */
const char *ice_own_notice(const IceTable *table);
/* Another pipeline has published a copy in it. */
bool ice_is_claimed(const IceTable *table);
/* Fails with ERR_OUTDATED if the next commit would remove such rows unasked. */
MUST_USE bool ice_check_unjoined(const IceTable *table, Error *err);
/* Adds their notices. */
void ice_tell_others(const IceTable *table, json_t *properties);
void ice_drop_notice(const IceTable *table, json_t *updates);

/* schema.c */
extern const char *const ice_own_names[];
PqField ice_field_of(const Column *column);
/* These give a new reference. */
json_t *ice_schema_new(const IceTable *table);
/* As far as the target's reshape can be followed with the rows that the table has. */
json_t *ice_schema_alter(const IceTable *table);
/* The rest of it. */
json_t *ice_schema_rebuild(const IceTable *table, const json_t *altered);
bool ice_schema_equal(const json_t *a, const json_t *b);
/* Appends those that make it current, and gives its id. */
int64_t ice_add_schema_updates(const IceTable *table, const json_t *schema, json_t *updates);
/* Takes the reference, and sets the fields. Gives why it does not fit the source, or NULL. */
const char *ice_bind(IceTable *table, json_t *schema);

/* values.c */
typedef struct {
    Image image;
    Version version;
    Op op; /* OP_DELETE takes the image's row away */
} IceRow;

bool ice_may_not_fit(const Column *column);
/* False if it has a key that the table cannot hold, and so is no row of the table. */
bool ice_key_fits(const IceTable *table, Image image);
/* Fails with ERR_DATA if the table cannot take one of the rows from that one on. */
MUST_USE bool ice_check_rows(const IceTable *table, const Batch *batch, size_t first, Error *err);
/* Of up to PQ_MAX_ROWS: all fields, counting substitutions; or just the key's. */
PqRows ice_convert(Arena *arena, const IceTable *table, const IceRow *rows, size_t count,
                   bool only_key);
/* Of rows of the key's fields. It is valid until the buffer changes. */
Slice ice_key_of(const IceTable *table, const PqRows *keys, size_t row, Buffer *out);
Value ice_value_of(Arena *arena, const PqField *field, const PqCell *cell);
void ice_approximate(const Sink *base, Batch *batch);

/* files.c */
extern const PqField ice_delete_fields[2];
MUST_USE bool ice_file_write(IceFile *file, const PqRows *rows, Error *err);
bool ice_file_is_full(const IceFile *file);
/* Moves its rows from memory to the disk. */
MUST_USE bool ice_file_spill(IceFile *file, Error *err);
/* Makes it durable and appends its record, with that id, if it has been begun. */
MUST_USE bool ice_file_end(IceFile *file, int64_t id, json_t *records, Error *err);
void ice_file_abandon(IceFile *file);
MUST_USE bool ice_file_read(const IceTable *table, const char *location, int64_t size_bytes,
                            const PqField *fields, size_t count, PqVisitor *visit, void *context,
                            Error *err);

/* manifest.c */
json_t *ice_entry_schema(void);
json_t *ice_list_schema(void);
/* snapshot may be NULL. The caller releases the list in any case. */
MUST_USE bool ice_read_manifests(const IceTable *table, const json_t *snapshot, json_t **list,
                                 Error *err);
/* The live ones, with what they inherit filled in. header may be NULL; see avro_read. */
MUST_USE bool ice_read_entries(const IceTable *table, const json_t *manifest, json_t **header,
                               AvroVisitor *visit, void *context, Error *err);
bool ice_manifest_is_small(const json_t *manifest);
/* Of live files in the manifests of that content. */
int64_t ice_count_rows(const json_t *manifests, Content content);
int64_t ice_count_files(const json_t *manifests, Content content);

typedef struct {
    const IceTable *table;
    Desk *desk;
    Content content;
    int64_t snapshot, sequence, schema_id;
    uint32_t generation; /* of the copy that it stages; else 0 */
    json_t *list;        /* gets each manifest that is written */
    json_t *record;
    Buffer entries;
    size_t entry_count;
} ManifestWriter;

/* The entry of a new file need only have that. */
MUST_USE bool ice_manifest_add(ManifestWriter *writer, json_t *entry, EntryStatus status,
                               Error *err);
MUST_USE bool ice_manifest_add_file(ManifestWriter *writer, json_t *file, Error *err);
/* Writes one, even if it is empty. */
MUST_USE bool ice_manifest_write(ManifestWriter *writer, Error *err);
/* Writes what is left after a success, and frees it in any case. */
MUST_USE bool ice_manifest_end(ManifestWriter *writer, bool succeeded, Error *err);

/* revise.c */
typedef struct {
    const char *operation;
    bool drops_all;
    bool merges;     /* small manifests */
    json_t *staged;  /* manifests whose files are added; these three may be NULL */
    json_t *added;   /* files */
    json_t *removed; /* an object, with files' paths as its keys */
    Mark mark;       /* but for its token and sequence */
    bool brings_schema;
    bool tells_others; /* that the table is shared */
    int64_t snapshot;  /* set by ice_revise */
} Revision;

/* Commits a snapshot. ERR_OUTDATED: it did not happen, since the table has changed. */
MUST_USE bool ice_revise(IceTable *table, Revision *revision, Error *err);
/* Releases the updates. */
MUST_USE bool ice_update(IceTable *table, json_t *updates, Error *err);
/* Refreshes the table after a commit of ours. */
MUST_USE bool ice_confirm(IceTable *table, Error *err);
/* Refreshes the table and calls attempt, until no other writer comes between the two. */
MUST_USE bool ice_persist(IceTable *table,
                          bool (*attempt)(IceTable *table, void *context, Error *err),
                          void *context, Error *err);

/* sync.c */
/* Brings the index up to the table's snapshot: its files and deletes, and perhaps its keys. */
MUST_USE bool ice_sync(const IceTable *table, bool with_keys, Error *err);
/* Which only a copy can get rid of. After ice_sync. */
MUST_USE bool ice_has_equality_deletes(const IceTable *table, bool *has_any, Error *err);
MUST_USE bool ice_check_readable(const IceTable *table, Error *err);
/* The rest are parts of a transaction of the index. */
MUST_USE bool ice_forget(const IceTable *table, Error *err);
/* Gives it an id, if it has none. */
MUST_USE bool ice_note_file(const IceTable *table, json_t *file, bool is_read, Error *err);
MUST_USE bool ice_note_snapshot(const IceTable *table, int64_t snapshot, Error *err);
/* Adds a data file's keys to the log, before the changes; or else to those that are found. */
MUST_USE bool ice_read_keys(const IceTable *table, const char *location, int64_t size_bytes,
                            int64_t id, bool to_log, Error *err);

/* deletes.c */
/* False in *was_live if it is dead already, or its file is gone. */
MUST_USE bool ice_bury(Index *index, int64_t file, int64_t pos, bool *was_live, Error *err);
/* Buries what a delete file names; or with no holder, makes it fresh again. */
MUST_USE bool ice_read_deletes(const IceTable *table, const char *location, int64_t size_bytes,
                               int64_t holder, Error *err);
/* Moves the fresh ones to files, which it notes and appends. */
MUST_USE bool ice_write_deletes(const IceTable *table, json_t *records, Error *err);
/* The rows of a data file that are not dead. */
MUST_USE bool ice_read_live(const IceTable *table, const char *location, int64_t size_bytes,
                            int64_t id, const PqField *fields, size_t count, PqVisitor *visit,
                            void *context, Error *err);

/* inspect.c */
bool ice_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err);
bool ice_attach(Sink *base, Position *position, Error *err);
bool ice_rehearse(Sink *base, Error *err);
MUST_USE bool ice_create(IceTable *table, Error *err);
const char *ice_index_name(IceSink *sink);

/* copy.c */
bool ice_copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err);
Loader *ice_loader_open(Sink *base, Error *err);
bool ice_loader_write(Loader *loader, const Batch *batch, Error *err);
bool ice_loader_flush(Loader *loader, Error *err);
void ice_loader_close(Loader *loader);
/* The manifests of its unfinished copy, or NULL if any of that is lost. */
MUST_USE bool ice_find_staged(IceTable *table, json_t **manifests, Error *err);
bool ice_release(Sink *base, Error *err);

/* write.c */
bool ice_write(Sink *base, const Changes *changes, Error *err);
/* Of changes since the last commit. */
MUST_USE bool ice_drop_pending(IceTable *table, Error *err);

/* commit.c */
bool ice_copy_publish(Sink *base, const Refusals *refusals, Error *err);
bool ice_commit(Sink *base, Position position, Error *err);

/* compact.c */
MUST_USE bool ice_compact(IceTable *table, Error *err);

/* expire.c: these come right after a commit of ours, when no earlier one can land any more. */
/* With is_urgent, it does not wait until there is much to do. */
MUST_USE bool ice_expire(IceTable *table, bool is_urgent, Error *err);
/* Removes the pipeline's files that no snapshot has, and those that only the expired ones had. */
MUST_USE bool ice_sweep(const IceTable *table, const json_t *expired, int64_t token, Error *err);

/* scan.c */
bool ice_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err);
