/* The parsers as a fuzzer sees them. tests/e2e/test_fuzzing.py makes the first inputs. */
#pragma once

#include "base/text.h"
#include "data/batch.h"

/* True if the input was accepted whole. Aborts on a result that breaks a promise. */
typedef bool FuzzTarget(Arena *arena, Slice input);

FuzzTarget fuzz_pgoutput, fuzz_copy, fuzz_binlog, fuzz_binary_json, fuzz_cel, fuzz_join, fuzz_csv,
    fuzz_blueprint, fuzz_workspace, fuzz_avro, fuzz_parquet;

/* libFuzzer's entry points. The first looks for --target=NAME. */
int LLVMFuzzerInitialize(const int *count, char **const *arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);
bool fuzz_accepts(Slice input);

#define FUZZ_EXPECT(condition) fuzz_expect(condition, #condition)
void fuzz_expect(bool holds, const char *what);

/* Takes the first of an input's messages, into a block of its own so that overruns are seen. */
char *fuzz_next_part(Arena *arena, Slice *rest, size_t *size_bytes);
/* A column of each kind, in their order, named c0, c1 and so on. c2 is the key. */
Table *fuzz_table(Arena *arena);
/* Formats every value. If is_utf8, text must be. */
void fuzz_visit_cells(const Batch *batch, bool is_utf8);
