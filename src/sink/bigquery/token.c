#include "sink/bigquery/token.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <sodium.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

enum { LIFE_SECONDS = 3600, EARLY_SECONDS = 300, MAX_TOKEN_BYTES = 8192 };

static EVP_PKEY *load_key(const char *pem) {
    BIO *in = memory_check(BIO_new_mem_buf(pem, -1));
    /* Given no passphrase at all, OpenSSL would ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(in, NULL, NULL, "");
    BIO_free(in);
    ERR_clear_error();
    return key;
}

bool bq_key_is_usable(const char *private_key) {
    EVP_PKEY *key = load_key(private_key);
    bool is_usable = key != NULL && EVP_PKEY_get_base_id(key) == EVP_PKEY_RSA;
    EVP_PKEY_free(key);
    return is_usable;
}

static const char *base64url(Arena *arena, Slice bytes) {
    const int variant = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    size_t size = sodium_base64_encoded_len(bytes.size_bytes, variant);
    return sodium_bin2base64(arena_alloc(arena, size), size, (const uint8_t *)bytes.data,
                             bytes.size_bytes, variant);
}

/* RS256. NULL on failure. */
static const char *signature_of(Arena *arena, const char *pem, const char *text) {
    EVP_PKEY *key = load_key(pem);
    EVP_MD_CTX *context = memory_check(EVP_MD_CTX_new());
    size_t size = key ? (size_t)EVP_PKEY_get_size(key) : 0;
    uint8_t *bytes = arena_alloc(arena, size);
    bool is_signed =
        key != NULL && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestSign(context, bytes, &size, (const uint8_t *)text, strlen(text)) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return is_signed ? base64url(arena, (Slice){(const char *)bytes, size}) : NULL;
}

static const char *jwt_of(Arena *arena, const BqAddress *address) {
    json_int_t now = clock_wall_us() / 1000000;
    const char *header =
        json_finish(arena, json_pack("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid",
                                     address->key_id[0] ? address->key_id : NULL));
    const char *claims =
        json_finish(arena, json_pack("{ss ss ss sI sI}", "iss", address->email, "scope",
                                     "https://www.googleapis.com/auth/bigquery", "aud",
                                     BQ_TOKEN_URL, "iat", now, "exp", now + LIFE_SECONDS));
    const char *text = arena_printf(arena, "%s.%s", base64url(arena, slice_of(header)),
                                    base64url(arena, slice_of(claims)));
    const char *signature = signature_of(arena, address->private_key, text);
    return signature ? arena_printf(arena, "%s.%s", text, signature) : NULL;
}

/* It goes into a header as it is. */
static bool is_token(const char *text) {
    size_t size = 0;
    while (text[size] > ' ' && text[size] < 0x7f)
        size++;
    return size > 0 && size <= MAX_TOKEN_BYTES && text[size] == '\0';
}

static bool take_reply(BqToken *token, long status, const json_t *reply, Error *err) {
    const char *text = field_text(reply, "access_token");
    int64_t seconds = field_int(reply, "expires_in");
    if (status == 200 && is_token(text) && seconds > 0) {
        int64_t life_ms = (seconds < LIFE_SECONDS ? seconds : LIFE_SECONDS) * 1000;
        int64_t early_ms = life_ms / 2 < EARLY_SECONDS * 1000 ? life_ms / 2 : EARLY_SECONDS * 1000;
        token->renew_ms = clock_monotonic_ms() + life_ms - early_ms;
        buffer_printf(&token->header, "Authorization: Bearer %s", text);
        return true;
    }
    if (status == 200 || status == 408 || status == 429 || status >= 500)
        return error_set(err, ERR_TRANSIENT, "the answer has no token (HTTP %ld)", status);
    error_set(err, ERR_CONFIG, "the key was refused: %.100s: %.300s (HTTP %ld)",
              field_text(reply, "error"), field_text(reply, "error_description"), status);
    text_make_printable(err->message);
    return error_hint(err, "Check that the account and its key still exist and are enabled, and "
                           "that this machine's clock is right.");
}

static bool renew(BqToken *token, Error *err) {
    static const char *const HEADERS[] = {"Content-Type: application/x-www-form-urlencoded"};
    Arena arena = {0};
    HttpReply reply;
    buffer_clear(&token->header);
    const char *jwt = jwt_of(&arena, token->address);
    const char *form = arena_printf(
        &arena,
        "grant_type=urn%%3Aietf%%3Aparams%%3Aoauth%%3Agrant-type%%3Ajwt-bearer&assertion=%s",
        jwt ? jwt : "");
    bool going = (jwt != NULL || error_set(err, ERR_CONFIG, "the key cannot sign")) &&
                 http_post_with(token->http, token->address->token_url, slice_of(form), HEADERS,
                                COUNT_OF(HEADERS), &reply, err);
    json_t *json = going ? json_loadb(reply.body.data, reply.body.size_bytes, 0, NULL) : NULL;
    going = going && take_reply(token, reply.status, json, err);
    json_decref(json);
    arena_free(&arena);
    return going || error_wrap(err, "signing in as %s", token->address->email);
}

void bq_token_init(BqToken *token, const BqAddress *address, const HttpOptions *options) {
    *token = (BqToken){address, .http = http_open(options)};
    pthread_mutex_init(&token->lock, NULL);
}

void bq_token_destroy(BqToken *token) {
    pthread_mutex_destroy(&token->lock);
    http_close(token->http);
    buffer_free(&token->header);
}

bool bq_token_get(BqToken *token, bool was_refused, Buffer *header, Error *err) {
    pthread_mutex_lock(&token->lock);
    bool is_good =
        token->header.size_bytes > 0 && clock_monotonic_ms() < token->renew_ms &&
        !(was_refused && slice_equal(buffer_slice(header), buffer_slice(&token->header)));
    is_good = is_good || renew(token, err);
    buffer_clear(header);
    buffer_add_slice(header, buffer_slice(&token->header));
    pthread_mutex_unlock(&token->lock);
    return is_good;
}
