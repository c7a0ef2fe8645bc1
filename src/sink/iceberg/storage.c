#include "sink/iceberg/storage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

enum { MAX_WHOLE_BYTES = 64 << 20 };

void storage_use(Storage *storage, const S3Access *access) {
    S3Access *own = &storage->access;
    if (storage->address->folder != NULL ||
        (storage->http != NULL && text_equal(own->endpoint, access->endpoint) &&
         text_equal(own->region, access->region) &&
         text_equal(own->access_key, access->access_key) &&
         text_equal(own->secret_key, access->secret_key) &&
         text_equal(own->session_token, access->session_token)))
        return;
    Arena *arena = &storage->kept;
    http_close(storage->http);
    arena_reset(arena);
    *own =
        (S3Access){arena_strdup(arena, access->endpoint), arena_strdup(arena, access->region),
                   arena_strdup(arena, access->access_key), arena_strdup(arena, access->secret_key),
                   arena_strdup(arena, access->session_token)};
    storage->http = s3_connect(own, "s3", storage->address, storage->stop);
}

void storage_close(Storage *storage) {
    http_close(storage->http);
    arena_free(&storage->kept);
    arena_free(&storage->scratch);
}

const char *storage_path(const char *location) {
    const char *path = text_after(location, "file://");
    path = path ? path : text_after(location, "file:");
    return path ? path : location;
}

static bool is_local(const Storage *storage) {
    return storage->address->folder != NULL;
}

bool storage_disk_failed(const char *action, const char *path, Error *err) {
    int cause = errno;
    bool may_pass = cause == ENOSPC || cause == EDQUOT || cause == EIO || cause == EMFILE ||
                    cause == ENFILE || cause == EINTR || cause == ESTALE || cause == EFBIG;
    error_set(err,
              may_pass          ? ERR_TRANSIENT
              : cause == ENOENT ? ERR_SCHEMA
                                : ERR_CONFIG,
              "cannot %s %s: %s", action, path, strerror(cause));
    return cause == EACCES || cause == EROFS || cause == ENOTDIR
               ? error_hint(err, "Name a folder in which you can read and write.")
               : false;
}

static bool check_local(const char *location, Error *err) {
    if (storage_path(location)[0] == '/')
        return true;
    error_set(err, ERR_CONFIG, "a table in a local folder has a file elsewhere: %s", location);
    return error_hint(err, "Reach that table through its catalog, with iceberg+https://.");
}

static bool read_part(int fd, const char *path, uint64_t offset, size_t size_bytes, Buffer *out,
                      Error *err) {
    struct stat status;
    if (fstat(fd, &status) != 0)
        return storage_disk_failed("read", path, err);
    uint64_t whole = (uint64_t)status.st_size;
    if (size_bytes == 0 && whole > MAX_WHOLE_BYTES)
        return error_set(err, ERR_CONFIG, "%s is larger than the limit of 64 MiB", path);
    for (size_t left = size_bytes ? size_bytes : whole; left > 0;) {
        ssize_t got =
            offset + left > whole ? 0 : pread(fd, buffer_reserve(out, left), left, (off_t)offset);
        if (got <= 0)
            return got < 0 ? storage_disk_failed("read", path, err)
                           : error_set(err, ERR_CONFIG, "%s is shorter than its table says", path);
        out->size_bytes += (size_t)got;
        offset += (uint64_t)got;
        left -= (size_t)got;
    }
    return true;
}

bool storage_read(Storage *storage, const char *location, uint64_t offset, size_t size_bytes,
                  Buffer *out, Error *err) {
    if (!is_local(storage))
        return s3_read(storage, location, offset, size_bytes, out, err);
    if (!check_local(location, err) || !event_check_stop(storage->stop, err))
        return false;
    const char *path = storage_path(location);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return storage_disk_failed("read", path, err);
    bool read = read_part(fd, path, offset, size_bytes, out, err);
    close(fd);
    return read;
}

bool storage_list(Storage *storage, Arena *arena, const char *folder, Names *names, Error *err) {
    *names = (Names){0};
    if (!is_local(storage))
        return s3_list(storage, arena, folder, names, err);
    DIR *listing = opendir(storage_path(folder));
    if (listing == NULL)
        return errno == ENOENT || storage_disk_failed("list", storage_path(folder), err);
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing)) != NULL;)
        if (entry->d_name[0] != '.')
            ARENA_PUSH(arena, names->items, names->count, arena_strdup(arena, entry->d_name));
    bool listed = errno == 0 || storage_disk_failed("list", storage_path(folder), err);
    closedir(listing);
    return listed;
}

bool storage_remove(Storage *storage, const char *location, Error *err) {
    if (!is_local(storage))
        return s3_remove(storage, location, err);
    return check_local(location, err) &&
           (unlink(storage_path(location)) == 0 || errno == ENOENT ||
            storage_disk_failed("remove", storage_path(location), err));
}

static const char *draft_name(const Storage *storage, const char *location) {
    return is_local(storage) ? storage_path(location) : path_temporary_folder();
}

bool storage_begin(Storage *storage, const char *location, int *fd, Error *err) {
    const char *path = draft_name(storage, location);
    arena_reset(&storage->scratch);
    if (is_local(storage) && (!check_local(location, err) ||
                              !path_make_open_folder(path_folder(&storage->scratch, path), err)))
        return false;
    *fd = is_local(storage) ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                            : path_open_temporary();
    return *fd >= 0 || storage_disk_failed("write to", path, err);
}

bool storage_append(const Storage *storage, const char *location, int fd, Slice bytes, Error *err) {
    for (size_t done = 0; done < bytes.size_bytes;) {
        ssize_t count = write(fd, bytes.data + done, bytes.size_bytes - done);
        if (count < 0)
            return storage_disk_failed("write to", draft_name(storage, location), err);
        done += (size_t)count;
    }
    return true;
}

bool storage_sync_folder(const char *path, Error *err) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = (fd >= 0 && fsync(fd) == 0) || storage_disk_failed("sync", path, err);
    if (fd >= 0)
        close(fd);
    return synced;
}

bool storage_finish(Storage *storage, const char *location, int fd, Error *err) {
    const char *path = storage_path(location);
    bool finished = !is_local(storage)
                        ? s3_upload(storage, location, fd, err)
                        : (fsync(fd) == 0 || storage_disk_failed("sync", path, err)) &&
                              storage_sync_folder(path_folder(&storage->scratch, path), err);
    close(fd);
    return finished;
}

bool storage_put(Storage *storage, const char *location, Slice bytes, Error *err) {
    int fd;
    if (!storage_begin(storage, location, &fd, err))
        return false;
    if (storage_append(storage, location, fd, bytes, err))
        return storage_finish(storage, location, fd, err);
    close(fd);
    return false;
}
