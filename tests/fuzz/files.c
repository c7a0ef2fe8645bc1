/* What people write. Definitions are read as `validate` reads them, so no server is reached. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "lang/blueprint.h"
#include "source/csv/csv.h"

/* The path of a file that holds it, until the next call. */
static const char *as_file(Arena *arena, Slice input) {
    static int fd = -1;
    fd = fd < 0 ? memfd_create("input", 0) : fd;
    FUZZ_EXPECT(ftruncate(fd, 0) == 0 &&
                pwrite(fd, input.data, input.size_bytes, 0) == (ssize_t)input.size_bytes);
    return arena_printf(arena, "/proc/self/fd/%d", fd);
}

static bool take_rows(void *context, Batch *batch, Error *err) {
    (void)err;
    fuzz_visit_cells(batch, true);
    *(size_t *)context += batch->row_count;
    return true;
}

static bool pass_over(void *context, const char *place, Slice text, Error *err) {
    (void)context;
    (void)text;
    FUZZ_EXPECT(place[0] != '\0' && err->message[0] != '\0');
    return true;
}

bool fuzz_csv(Arena *arena, Slice input) {
    json_t *values = json_pack("{ss}", "path", as_file(arena, input));
    Node node = {"csv", &reader_csv.base, .config = {reader_csv.base.options, values}, .path = ""};
    Findings warnings = {arena};
    ReaderSetup setup = {arena, &node, .warnings = &warnings};
    void *state;
    size_t count = 0;
    Error err = {0};
    bool read = reader_csv.describe(&setup, &state, &err) != NULL &&
                reader_csv.read(&setup, state, &(Reception){&count, take_rows, pass_over}, &err);
    FUZZ_EXPECT(read || err.code != ERR_NONE);
    json_decref(values);
    return read && count > 0;
}

bool fuzz_blueprint(Arena *arena, Slice input) {
    Blueprint blueprint;
    blueprint_read(as_file(arena, input), &(Author){0}, NULL, &blueprint);
    json_t *diagnostics = document_diagnose(&blueprint.document, &blueprint.findings);
    bool is_valid = !findings_have_problem(&blueprint.findings);
    FUZZ_EXPECT(is_valid || json_array_size(diagnostics) > 0);
    json_decref(diagnostics);
    blueprint_free(&blueprint);
    return is_valid;
}

bool fuzz_workspace(Arena *arena, Slice input) {
    Workspace workspace;
    const Author author = {0};
    const char *file = as_file(arena, input);
    workspace_read(&author, &file, 1, WORKSPACE_OFFLINE, &workspace);
    json_t *diagnostics = workspace_diagnose(&workspace);
    bool is_valid = !workspace_has_errors(&workspace);
    FUZZ_EXPECT(is_valid || json_array_size(diagnostics) > 0);
    json_decref(diagnostics);
    workspace_free(&workspace);
    return is_valid;
}
