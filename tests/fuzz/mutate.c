/* Stands in for libFuzzer in a build without it, and takes the same arguments:
 * --target=NAME -runs=N -seed=N -exact_artifact_path=FILE FOLDER
 * Each file in the folder is run, and then so many damaged copies of them. A file whose name starts
 * with "good" must be accepted, which shows that the target gets past its first checks. */
#include <glob.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "unit.h"

static const char *artifact;
static Slice current;

static void save_input(void) {
    FILE *out = fopen(artifact, "wb");
    fwrite(current.data, 1, current.size_bytes, out);
    fclose(out);
}

static const char *option(char **arguments, const char *prefix) {
    while (*arguments != NULL && text_after(*arguments, prefix) == NULL)
        arguments++;
    FUZZ_EXPECT(*arguments != NULL);
    return text_after(*arguments, prefix);
}

static Slice read_file(Arena *arena, const char *path) {
    enum { MOST_BYTES = 1 << 20 };
    char *bytes = arena_alloc(arena, MOST_BYTES);
    FILE *in = fopen(path, "rb");
    size_t size_bytes = fread(bytes, 1, MOST_BYTES, in);
    fclose(in);
    FUZZ_EXPECT(size_bytes > 0);
    return (Slice){bytes, size_bytes};
}

/* Replaces a few bytes with a byte, a piece of the other input, or nothing. */
static Slice damaged(Arena *arena, Slice input, Slice other, uint64_t *seed) {
    static const char edges[] = {0, 1, 0x7f, '\x80', '\xff'};
    size_t at = next_random(seed) % (input.size_bytes + 1), left = input.size_bytes - at;
    size_t from = next_random(seed) % other.size_bytes, sort = next_random(seed) % 4;
    char byte = (char)(sort ? (char)next_random(seed) : edges[next_random(seed) % sizeof edges]);
    Slice piece = {&byte, 1};
    if (sort == 3)
        piece = (Slice){other.data + from, next_random(seed) % 32 % (other.size_bytes - from)};
    size_t cut = sort == 3 ? next_random(seed) % 16 : 1;
    cut = cut < left ? cut : left;
    size_t size_bytes = input.size_bytes - cut + piece.size_bytes;
    char *bytes = arena_alloc(arena, size_bytes);
    memcpy(bytes, input.data, at);
    memcpy(bytes + at, piece.data, piece.size_bytes);
    memcpy(bytes + at + piece.size_bytes, input.data + at + cut, left - cut);
    return (Slice){bytes, size_bytes};
}

int main(int count, char **arguments) {
    LLVMFuzzerInitialize(&count, &arguments);
    artifact = option(arguments, "-exact_artifact_path=");
    __sanitizer_set_death_callback(save_input);
    Arena arena = {0}, scratch = {0};
    glob_t files;
    if (glob(arena_printf(&arena, "%s/*", arguments[count - 1]), 0, NULL, &files) != 0 ||
        files.gl_pathc == 0)
        abort();
    Slice *inputs = ARENA_NEW(&arena, Slice, files.gl_pathc);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        current = inputs[i] = read_file(&arena, files.gl_pathv[i]);
        FUZZ_EXPECT(fuzz_accepts(current) || !text_after(strrchr(files.gl_pathv[i], '/'), "/good"));
    }
    uint64_t seed = strtoull(option(arguments, "-seed="), NULL, 10);
    for (long left = strtol(option(arguments, "-runs="), NULL, 10); left > 0; left--) {
        current = inputs[next_random(&seed) % files.gl_pathc];
        do
            current =
                damaged(&scratch, current, inputs[next_random(&seed) % files.gl_pathc], &seed);
        while (next_random(&seed) % 2);
        fuzz_accepts(current);
        arena_free(&scratch);
    }
    globfree(&files);
    arena_free(&arena);
    return 0;
}
