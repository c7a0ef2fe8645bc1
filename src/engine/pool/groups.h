/* The tables that a pool gives. Each is made of one tree of inputs, or in a union, of several. */
#pragma once

#include "engine/pool/layout.h"
#include "engine/pool/levels.h"
#include "engine/pool/pool.h"
#include "plan/source.h"

/* A level, with the input that has its rows. */
typedef struct {
    const Level *level;
    uint32_t table_id;
    const Layout *layout;
    Shelf shelf;
    Link from_parent;   /* the parent's columns that match */
    size_t parent_link; /* their number on its shelf */
    Link order;         /* of an array; without columns, that of the shelf */
    Slice *names; /* by own column: as a document has it, with its colon. Empty if it is left out */
    Slice name;   /* the same, of its path */
} Branch;

/* What a tree puts in one of the table's columns. */
typedef struct {
    enum { FIELD_NULL, FIELD_CELL, FIELD_EMBED, FIELD_MARK } sort;
    size_t branch, column;
} Field;

typedef struct {
    Branch *branches; /* as the levels are */
    size_t branch_count;
    Field *fields; /* by column */
    size_t field_count;
} Tree;

typedef struct {
    Table *table; /* whose detail this is */
    const Node *node;
    Tree *trees;
    size_t tree_count;
    int64_t revision; /* of the journal, when it was surveyed */
    size_t most_elements;
} Group;

/* groups.c */
MUST_USE bool groups_survey(Tap *tap, Survey *survey, Findings *findings, Error *err);

/* assemble.c */
typedef struct {
    Tap *tap;
    const Owner *owner;
    Arena scratch;
    Buffer text, bytes;
    /* Adds a row with every cell unsent, as the last of the batch that it gives. */
    Batch *(*add)(void *context, const Group *group, Op op);
    void *context;
} Assembler;

/* In a transaction: gives the present rows of a tree for the marks' links, which are distinct, and
 * unless is_copy, deletes for those that are gone. Lowers *count to how many it has done. */
MUST_USE bool assemble(Assembler *assembler, const Group *group, const Tree *tree,
                       const Mark *marks, size_t *count, bool is_copy, Error *err);
void assembler_free(Assembler *assembler);
/* Sets a cell of the batch's last row from one of an input's. */
MUST_USE bool assemble_cell(Batch *batch, size_t column, const Column *from, Image image,
                            size_t index, Error *err);

/* stream.c: these are a SourceDriver's. */
Stream *pool_stream_open(const PoolNode *node, const Owner *owner, const StreamTable *tables,
                         size_t table_count, const StreamPlace *from);
bool pool_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                      Error *err);
bool pool_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err);
bool pool_stream_acknowledge(Stream *stream, Position durable, Error *err);
void pool_stream_close(Stream *stream, Position durable);
