/* Objects on S3, and on servers that speak its protocol. */
#include <inttypes.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "sink/iceberg/storage.h"

enum { TRIES = 4, FIRST_PAUSE_MS = 100, PIECE_BYTES = 256 << 10, MAX_RANGE_BYTES = 32 << 20 };

typedef struct {
    const char *method, *location;
    const char *query; /* sorted and encoded, as a signature needs; it is about the bucket */
    const char *range;
    int fd; /* of the body, or -1 */
    const char *bucket, *key;
} Request;

static const char *region_of(const S3Access *access) {
    return access->region[0] ? access->region : "us-east-1";
}

Http *s3_connect(const S3Access *access, const char *service, const IceAddress *address,
                 const Event *stop) {
    Arena arena = {0};
    HttpOptions options = {.ca_file = address->ca_file[0] ? address->ca_file : NULL,
                           .stop = stop,
                           .is_guests = address->is_guests};
    if (access->access_key[0] != '\0' && service[0] != '\0') {
        options.user = access->access_key;
        options.password = access->secret_key;
        options.signing = arena_printf(&arena, "aws:amz:%s:%s", region_of(access), service);
    }
    Http *http = http_open(&options);
    arena_free(&arena);
    return http;
}

static void add_signed(Arena *arena, const S3Access *access, Slice digest, const char **headers,
                       size_t *count) {
    Buffer line = {0};
    buffer_add_text(&line, "x-amz-content-sha256: ");
    buffer_add_hex(&line, digest);
    headers[(*count)++] = buffer_finish(&line, arena);
    if (access->session_token[0] != '\0')
        headers[(*count)++] =
            arena_printf(arena, "x-amz-security-token: %s", access->session_token);
}

void s3_add_headers(Arena *arena, const S3Access *access, Slice body, const char **headers,
                    size_t *count) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size_bytes = 0;
    EVP_Digest(body.data ? body.data : "", body.size_bytes, digest, &size_bytes, EVP_sha256(),
               NULL);
    add_signed(arena, access, (Slice){(const char *)digest, size_bytes}, headers, count);
}

static bool locate(Storage *storage, Request *request, Error *err) {
    const char *location = request->location, *rest = strstr(location, "://");
    arena_reset(&storage->scratch);
    size_t size =
        rest ? strspn(rest + 3, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_")
             : 0;
    if (size == 0 || !text_after(location, "s3") ||
        (rest[3 + size] != '/' && rest[3 + size] != '\0')) {
        error_set(err, ERR_CONFIG, "the catalog puts a table in %s, which is not on S3", location);
        return error_hint(err, "Use a warehouse in s3://, or a local folder with iceberg:DIR.");
    }
    if (storage->access.access_key[0] == '\0') {
        error_set(err, ERR_CONFIG, "there is no key for S3, and the catalog gives none");
        return error_hint(err, "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and for another "
                               "server than Amazon's add s3_endpoint=URL to the address.");
    }
    request->bucket = arena_text(&storage->scratch, (Slice){rest + 3, size});
    request->key = rest + 3 + size + (rest[3 + size] == '/');
    return true;
}

static const char *url_of(Storage *storage, const Request *request) {
    const char *endpoint = storage->access.endpoint, *region = region_of(&storage->access);
    Buffer url = {0};
    if (endpoint[0] != '\0')
        buffer_printf(&url, "%s%s%s", endpoint, text_matches(endpoint, "*/") ? "" : "/",
                      request->bucket);
    else if (strchr(request->bucket, '.') != NULL) /* no certificate covers such a host */
        buffer_printf(&url, "https://s3.%s.amazonaws.com/%s", region, request->bucket);
    else
        buffer_printf(&url, "https://%s.s3.%s.amazonaws.com", request->bucket, region);
    buffer_add_char(&url, '/');
    if (request->query != NULL)
        buffer_printf(&url, "?%s", request->query);
    for (const char *c = request->key; request->query == NULL && *c != '\0'; c++) {
        if (*c == '/')
            buffer_add_char(&url, '/');
        else
            url_encode(&url, (const char[]){*c, '\0'});
    }
    return buffer_finish(&url, &storage->scratch);
}

/* The file is read twice, since its hash is signed. */
static bool send_file(Storage *storage, const Request *request, HttpReply *reply, Error *err) {
    char *piece = arena_alloc(&storage->scratch, PIECE_BYTES);
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned digest_bytes = 0;
    EVP_MD_CTX *hash = memory_check(EVP_MD_CTX_new());
    off_t size_bytes = 0;
    ssize_t got;
    EVP_DigestInit(hash, EVP_sha256());
    for (; (got = pread(request->fd, piece, PIECE_BYTES, size_bytes)) > 0; size_bytes += got)
        EVP_DigestUpdate(hash, piece, (size_t)got);
    EVP_DigestFinal(hash, digest, &digest_bytes);
    EVP_MD_CTX_free(hash);
    if (got < 0)
        return storage_disk_failed("read a file in", path_temporary_folder(), err);
    const char *headers[3] = {"Content-Type: application/octet-stream"};
    size_t count = 1;
    add_signed(&storage->scratch, &storage->access, (Slice){(const char *)digest, digest_bytes},
               headers, &count);
    http_begin_put(storage->http, url_of(storage, request), (size_t)size_bytes, headers, count);
    bool refused = false;
    for (off_t at = 0; at < size_bytes && !refused; at += got) {
        if ((got = pread(request->fd, piece, PIECE_BYTES, at)) <= 0)
            return storage_disk_failed("read a file in", path_temporary_folder(), err);
        if (!http_write(storage->http, (Slice){piece, (size_t)got}, &refused, err))
            return false;
    }
    return http_end(storage->http, reply, err);
}

/* The text of the next such element, or NULL. */
static const char *next_element(Arena *arena, const char **xml, const char *name) {
    static const char *const ENTITIES[] = {"&&amp;",  "<&lt;",   ">&gt;", "\"&quot;",
                                           "'&apos;", "\"&#34;", "'&#39;"};
    const char *tag = arena_printf(arena, "<%s>", name), *at = strstr(*xml, tag);
    if (at == NULL)
        return NULL;
    Buffer text = {0};
    for (at += strlen(tag); *at != '<' && *at != '\0';) {
        size_t i = 0;
        while (i < COUNT_OF(ENTITIES) && (*at != '&' || !text_after(at, ENTITIES[i] + 1)))
            i++;
        buffer_add(&text, i < COUNT_OF(ENTITIES) ? ENTITIES[i] : at, 1);
        at += i < COUNT_OF(ENTITIES) ? strlen(ENTITIES[i] + 1) : 1;
    }
    *xml = at;
    return buffer_finish(&text, arena);
}

/* Only the code is told: the rest of a refusal may quote the key. */
static bool refused(Storage *storage, const Request *request, const HttpReply *reply, Error *err) {
    const char *xml = reply->body.data, *code = next_element(&storage->scratch, &xml, "Code");
    code = code ? code : "no reason";
    bool is_vended = ice_borrows_key(storage->address);
    bool may_pass = reply->status >= 500 || reply->status == 429 || reply->status == 408 ||
                    text_equal(code, "RequestTimeout") ||
                    (is_vended && text_equal(code, "ExpiredToken"));
    error_set(err,
              may_pass                        ? ERR_TRANSIENT
              : text_equal(code, "NoSuchKey") ? ERR_SCHEMA
                                              : ERR_CONFIG,
              "S3 refused to %s %s: %.60s (HTTP %ld)", request->query ? "list" : request->method,
              request->location, code, reply->status);
    if (text_equal(code, "NoSuchBucket"))
        return error_hint(err, "Create the bucket %s, or check the warehouse and s3_endpoint.",
                          request->bucket);
    return err->code != ERR_CONFIG
               ? false
               : error_hint(err,
                            "Check the key for S3, its region and endpoint, and that it may "
                            "list, get, put and delete objects in the bucket %s.",
                            request->bucket);
}

static bool send_once(Storage *storage, const Request *request, HttpReply *reply, Error *err) {
    *reply = (HttpReply){0, slice_of("")};
    const char *headers[3] = {request->range};
    size_t count = request->range != NULL;
    s3_add_headers(&storage->scratch, &storage->access, (Slice){0}, headers, &count);
    if (request->fd >= 0 ? send_file(storage, request, reply, err)
                         : http_send(storage->http, request->method, url_of(storage, request),
                                     (Slice){0}, headers, count, reply, err))
        return reply->status / 100 == 2 || refused(storage, request, reply, err);
    if (err->code == ERR_TRANSIENT)
        error_hint(err, "Check s3_endpoint in the address, and that the server runs.");
    return error_wrap(err, "S3");
}

/* Every request can be repeated. */
static bool send_request(Storage *storage, const Request *request, HttpReply *reply, Error *err) {
    for (int tries = 1; !send_once(storage, request, reply, err); tries++) {
        if (err->code != ERR_TRANSIENT || tries == TRIES)
            return false;
        event_wait(storage->stop, NULL, FIRST_PAUSE_MS << tries);
    }
    return true;
}

bool s3_read(Storage *storage, const char *location, uint64_t offset, size_t size_bytes,
             Buffer *out, Error *err) {
    do {
        size_t part = size_bytes < MAX_RANGE_BYTES ? size_bytes : MAX_RANGE_BYTES;
        Request request = {"GET", location, .fd = -1};
        HttpReply reply;
        if (!locate(storage, &request, err))
            return false;
        if (part > 0)
            request.range = arena_printf(&storage->scratch, "Range: bytes=%" PRIu64 "-%" PRIu64,
                                         offset, offset + part - 1);
        if (!send_request(storage, &request, &reply, err))
            return false;
        if (part > 0 && reply.body.size_bytes != part)
            return error_set(err, ERR_CONFIG, "%s is not of the size that its table says",
                             location);
        buffer_add_slice(out, reply.body);
        offset += part;
        size_bytes -= part;
    } while (size_bytes > 0);
    return true;
}

bool s3_list(Storage *storage, Arena *arena, const char *folder, Names *names, Error *err) {
    for (const char *token = ""; token != NULL;) {
        Request request = {"GET", folder, .fd = -1};
        HttpReply reply;
        if (!locate(storage, &request, err))
            return false;
        Arena *scratch = &storage->scratch;
        const char *start = arena_printf(scratch, "%s%s", request.key, request.key[0] ? "/" : "");
        Buffer query = {0};
        buffer_add_text(&query, token[0] ? "continuation-token=" : "");
        url_encode(&query, token);
        buffer_item(&query, "&", "delimiter=%%2F&list-type=2&prefix=");
        url_encode(&query, start);
        request.query = buffer_finish(&query, scratch);
        if (!send_request(storage, &request, &reply, err))
            return false;
        const char *xml = reply.body.data, *name, *before = token;
        if (strstr(xml, "</ListBucketResult>") == NULL)
            return error_set(err, ERR_TRANSIENT, "S3 sent a malformed list of %s", folder);
        for (const char *key; (key = next_element(scratch, &xml, "Key")) != NULL;)
            if ((name = text_after(key, start)) != NULL && name[0] != '\0')
                ARENA_PUSH(arena, names->items, names->count, arena_strdup(arena, name));
        xml = reply.body.data;
        token = next_element(arena, &xml, "NextContinuationToken");
        token = token != NULL && token[0] != '\0' && !text_equal(token, before) ? token : NULL;
    }
    return true;
}

bool s3_remove(Storage *storage, const char *location, Error *err) {
    Request request = {"DELETE", location, .fd = -1};
    HttpReply reply;
    return locate(storage, &request, err) &&
           (send_request(storage, &request, &reply, err) || err->code == ERR_SCHEMA);
}

bool s3_upload(Storage *storage, const char *location, int fd, Error *err) {
    Request request = {"PUT", location, .fd = fd};
    HttpReply reply;
    return locate(storage, &request, err) && send_request(storage, &request, &reply, err);
}
