#include "store/accounts/totp.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdio.h>

#include "base/buffer.h"

enum { STEP_SECONDS = 30, DIGITS = 6, MODULUS = 1000000 };

const char *totp_base32(Arena *arena, Slice key) {
    static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    Buffer text = {0};
    uint32_t bits = 0;
    int held = 0;
    for (size_t i = 0; i < key.size_bytes; i++) {
        bits = (bits & 0xff) << 8 | (uint8_t)key.data[i];
        for (held += 8; held >= 5; held -= 5)
            buffer_add_char(&text, ALPHABET[bits >> (held - 5) & 31]);
    }
    if (held > 0)
        buffer_add_char(&text, ALPHABET[bits << (5 - held) & 31]);
    return buffer_finish(&text, arena);
}

static bool is_code_of(Slice key, int64_t step, const char *code) {
    uint64_t counter = __builtin_bswap64((uint64_t)step);
    uint8_t mac[EVP_MAX_MD_SIZE];
    unsigned size_bytes = 0;
    if (HMAC(EVP_sha1(), key.data, (int)key.size_bytes, (const uint8_t *)&counter, sizeof counter,
             mac, &size_bytes) == NULL)
        return false;
    uint32_t number;
    char expected[DIGITS + 1];
    memcpy(&number, mac + (mac[size_bytes - 1] & 15), sizeof number);
    snprintf(expected, sizeof expected, "%06u", (__builtin_bswap32(number) & INT32_MAX) % MODULUS);
    return CRYPTO_memcmp(expected, code, DIGITS) == 0;
}

/* The latest, so that a code which two steps share is used up for both. */
int64_t totp_match(Slice key, const char *code, int64_t unix_seconds) {
    int64_t now = unix_seconds / STEP_SECONDS, found = 0;
    for (int64_t step = now - 1; strlen(code) == DIGITS && step <= now + 1; step++)
        found = is_code_of(key, step, code) ? step : found;
    return found;
}
