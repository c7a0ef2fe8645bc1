/* A sealed secret is "v1:" and the base64 of a salt, a nonce and an XSalsa20-Poly1305 box. The
 * box's key comes from the passphrase and the salt by Argon2id. The key file holds a passphrase,
 * so its contents can be given to another host as TAILRACE_KEY. */
#include "store/secret.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

enum {
    MIN_PASSPHRASE_BYTES = 16,
    MAX_KEY_FILE_BYTES = 1024,
    ARGON_PASSES = 3,
    ARGON_BYTES = 4 << 20,
    HEADER_BYTES = crypto_pwhash_SALTBYTES + crypto_secretbox_NONCEBYTES,
    OVERHEAD_BYTES = HEADER_BYTES + crypto_secretbox_MACBYTES,
    BULK_OVERHEAD_BYTES = crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES,
};

static void start_sodium(void) {
    if (sodium_init() < 0)
        abort();
}

const char *secret_random_id(Arena *arena, size_t size_bytes) {
    start_sodium();
    char *bytes = arena_alloc(arena, size_bytes);
    randombytes_buf(bytes, size_bytes);
    Buffer hex = {0};
    buffer_add_hex(&hex, (Slice){bytes, size_bytes});
    return buffer_finish(&hex, arena);
}

const char *secret_digest(Arena *arena, const char *secret) {
    uint8_t digest[crypto_generichash_BYTES];
    Buffer hex = {0};
    start_sodium();
    crypto_generichash(digest, sizeof digest, (const uint8_t *)secret, strlen(secret), NULL, 0);
    buffer_add_hex(&hex, (Slice){(const char *)digest, sizeof digest});
    return buffer_finish(&hex, arena);
}

/* Written under another name and then linked, so that a crash or a rival leaves no half a key. */
static bool create_key_file(const Store *store, Arena *arena, const char *path, Error *err) {
    if (!path_make_folder(store->folder, err))
        return false;
    char *draft = arena_printf(arena, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool made = fd >= 0 && dprintf(fd, "%s\n", secret_random_id(arena, 32)) > 0 && fsync(fd) == 0 &&
                (link(draft, path) == 0 || errno == EEXIST);
    if (!made)
        error_set(err, ERR_CONFIG, "cannot create the key file %s: %s", path, strerror(errno));
    if (fd >= 0) {
        close(fd);
        unlink(draft);
    }
    int folder = open(store->folder, O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return made;
}

static const char *read_key_file(Arena *arena, const char *path, Error *err) {
    char *text = arena_zeroed(arena, MAX_KEY_FILE_BYTES + 1);
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool was_read = fd >= 0 && fstat(fd, &status) == 0 && read(fd, text, MAX_KEY_FILE_BYTES) >= 0;
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (!was_read) {
        error_set(err, ERR_CONFIG, "cannot read the key file %s: %s", path, strerror(cause));
        error_hint(err, "Restore it, or set TAILRACE_KEY to the key that the pipeline was "
                        "published with.");
        return NULL;
    }
    if ((status.st_mode & 077) != 0) {
        error_set(err, ERR_CONFIG, "other users have access to the key file %s", path);
        error_hint(err, "Run: chmod 600 %s", path);
        return NULL;
    }
    text[strcspn(text, "\r\n")] = '\0';
    return text;
}

static bool derive_key(const Store *store, Arena *arena, bool may_create, const uint8_t *salt,
                       uint8_t *key, Error *err) {
    const char *passphrase = getenv("TAILRACE_KEY"), *origin = "TAILRACE_KEY";
    if (passphrase == NULL || passphrase[0] == '\0') {
        origin = arena_printf(arena, "%s/tailrace.key", store->folder);
        if (may_create && access(origin, F_OK) != 0 && !create_key_file(store, arena, origin, err))
            return false;
        passphrase = read_key_file(arena, origin, err);
        if (passphrase == NULL)
            return false;
    }
    if (strlen(passphrase) < MIN_PASSPHRASE_BYTES) {
        error_set(err, ERR_CONFIG, "%s holds fewer than %d characters", origin,
                  MIN_PASSPHRASE_BYTES);
        return error_hint(err, "Use a long random key, such as `openssl rand -hex 32` prints.");
    }
    return crypto_pwhash(key, crypto_secretbox_KEYBYTES, passphrase, strlen(passphrase), salt,
                         ARGON_PASSES, ARGON_BYTES, crypto_pwhash_ALG_ARGON2ID13) == 0 ||
           error_set(err, ERR_TRANSIENT, "not enough memory to derive the key");
}

bool secret_seal(const Store *store, Arena *arena, const char *plain, const char **sealed,
                 Error *err) {
    *sealed = "";
    if (plain[0] == '\0')
        return true;
    start_sodium();
    size_t size_bytes = OVERHEAD_BYTES + strlen(plain);
    uint8_t *box = arena_alloc(arena, size_bytes), key[crypto_secretbox_KEYBYTES];
    randombytes_buf(box, HEADER_BYTES);
    if (!derive_key(store, arena, true, box, key, err))
        return false;
    crypto_secretbox_easy(box + HEADER_BYTES, (const uint8_t *)plain, strlen(plain),
                          box + crypto_pwhash_SALTBYTES, key);
    sodium_memzero(key, sizeof key);
    size_t text_bytes = sodium_base64_encoded_len(size_bytes, sodium_base64_VARIANT_ORIGINAL);
    char *text = sodium_bin2base64(arena_alloc(arena, text_bytes), text_bytes, box, size_bytes,
                                   sodium_base64_VARIANT_ORIGINAL);
    *sealed = arena_printf(arena, "v1:%s", text);
    return true;
}

bool secret_open(const Store *store, Arena *arena, const char *sealed, const char **plain,
                 Error *err) {
    *plain = "";
    if (sealed[0] == '\0')
        return true;
    start_sodium();
    const char *text = text_after(sealed, "v1:");
    size_t size_bytes = strlen(sealed);
    uint8_t *box = arena_alloc(arena, size_bytes), key[crypto_secretbox_KEYBYTES];
    if (text == NULL ||
        sodium_base642bin(box, size_bytes, text, strlen(text), NULL, &size_bytes, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0 ||
        size_bytes < OVERHEAD_BYTES)
        return error_set(err, ERR_CONFIG, "the pipeline's stored credentials are damaged");
    if (!derive_key(store, arena, false, box, key, err))
        return false;
    uint8_t *out = arena_zeroed(arena, size_bytes - OVERHEAD_BYTES + 1);
    bool opened = crypto_secretbox_open_easy(out, box + HEADER_BYTES, size_bytes - HEADER_BYTES,
                                             box + crypto_pwhash_SALTBYTES, key) == 0;
    sodium_memzero(key, sizeof key);
    *plain = (const char *)out;
    if (opened)
        return true;
    error_set(err, ERR_CONFIG, "the pipeline's stored credentials were sealed under another key");
    return error_hint(err,
                      "Set TAILRACE_KEY to that key, or run the pipeline's replicate or publish "
                      "command again, which seals them under this one.");
}

static bool derive_bulk_key(const Store *store, Arena *arena, BulkKey *key, Error *err) {
    static_assert(sizeof key->bytes == crypto_secretbox_KEYBYTES, "the size of a key");
    uint8_t salt[crypto_pwhash_SALTBYTES];
    if (key->is_derived)
        return true;
    start_sodium();
    crypto_generichash(salt, sizeof salt, (const uint8_t *)store->id, strlen(store->id), NULL, 0);
    return key->is_derived = derive_key(store, arena, true, salt, key->bytes, err);
}

bool secret_seal_bulk(const Store *store, Arena *arena, BulkKey *key, Slice plain, Slice *sealed,
                      Error *err) {
    if (!derive_bulk_key(store, arena, key, err))
        return false;
    uint8_t *box = arena_alloc(arena, BULK_OVERHEAD_BYTES + plain.size_bytes);
    randombytes_buf(box, crypto_secretbox_NONCEBYTES);
    crypto_secretbox_easy(box + crypto_secretbox_NONCEBYTES, (const uint8_t *)plain.data,
                          plain.size_bytes, box, key->bytes);
    *sealed = (Slice){(const char *)box, BULK_OVERHEAD_BYTES + plain.size_bytes};
    return true;
}

bool secret_open_bulk(const Store *store, Arena *arena, BulkKey *key, Slice sealed, Slice *plain,
                      Error *err) {
    if (!derive_bulk_key(store, arena, key, err))
        return false;
    const uint8_t *box = (const uint8_t *)sealed.data;
    uint8_t *out = arena_alloc(arena, sealed.size_bytes);
    if (sealed.size_bytes < BULK_OVERHEAD_BYTES ||
        crypto_secretbox_open_easy(out, box + crypto_secretbox_NONCEBYTES,
                                   sealed.size_bytes - crypto_secretbox_NONCEBYTES, box,
                                   key->bytes) != 0)
        return error_set(err, ERR_DATA, "it is damaged, or was sealed under another key");
    *plain = (Slice){(const char *)out, sealed.size_bytes - BULK_OVERHEAD_BYTES};
    return true;
}
