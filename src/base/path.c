#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"

char *path_absolute(Arena *arena, const char *path) {
    /* Resolves the longest start of the path that exists. */
    char resolved[PATH_MAX];
    char *start = arena_printf(arena, "%s%s", path[0] == '/' ? "/" : "./", path);
    const char *whole = arena_strdup(arena, start);
    while (realpath(start, resolved) == NULL) {
        char *slash = strrchr(start, '/');
        if (slash == NULL || slash == start)
            return arena_strdup(arena, path);
        *slash = '\0';
    }
    const char *rest = whole + strlen(start);
    return arena_printf(arena, "%s%s", text_equal(resolved, "/") && *rest ? "" : resolved, rest);
}

char *path_folder(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (slash == NULL || slash == path)
        return arena_strdup(arena, slash ? "/" : ".");
    return arena_text(arena, (Slice){path, (size_t)(slash - path)});
}

static bool make_folder(const char *path, mode_t mode, Error *err) {
    char start[PATH_MAX];
    text_copy(start, sizeof start, path);
    for (size_t at = 1, size = strlen(start); at <= size; at++) {
        if (start[at] != '/' && at < size)
            continue;
        start[at] = '\0';
        if (mkdir(start, mode) != 0 && errno != EEXIST)
            return error_set(err, ERR_CONFIG, "cannot create the folder %s: %s", start,
                             strerror(errno));
        start[at] = path[at];
    }
    return true;
}

bool path_make_folder(const char *path, Error *err) {
    return make_folder(path, 0700, err);
}

bool path_make_open_folder(const char *path, Error *err) {
    return make_folder(path, 0777, err);
}

const char *path_state_folder(Arena *arena) {
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (state != NULL && state[0] == '/')
        return arena_printf(arena, "%s/tailrace", state);
    if (home == NULL || home[0] == '\0') {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : ".";
    }
    return arena_printf(arena, "%s/.local/state/tailrace", home);
}

const char *path_temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder != NULL && folder[0] != '\0' ? folder : "/tmp";
}

int path_open_temporary(void) {
    Buffer path = {0};
    buffer_printf(&path, "%s/tailrace-XXXXXX", path_temporary_folder());
    int fd = mkostemp((char *)buffer_text(&path), O_CLOEXEC);
    if (fd >= 0)
        unlink(path.data);
    buffer_free(&path);
    return fd;
}
