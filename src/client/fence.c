#include "client/fence.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <strings.h>

#include "base/text.h"
#include "base/url.h"

#define MARK "guest "
#define V4(a, b, c, bits)                                                                          \
    { {[10] = 0xff, 0xff, (a), (b), (c)}, 96 + (bits) }

enum { MAX_ALLOWED = 64, V4_OFFSET = 12 };

static const Network ALL_V4 = V4(0, 0, 0, 0), GLOBAL_V6 = {{0x20}, 3},
                     NAT64 = {{0x00, 0x64, 0xff, 0x9b}, 96};

/* IANA's special-purpose ranges, and multicast. Of IPv6 only those within GLOBAL_V6. */
static const Network NOT_PUBLIC[] = {
    V4(0, 0, 0, 8),
    V4(10, 0, 0, 8),
    V4(100, 64, 0, 10),
    V4(127, 0, 0, 8),
    V4(169, 254, 0, 16),
    V4(172, 16, 0, 12),
    V4(192, 0, 0, 24),
    V4(192, 0, 2, 24),
    V4(192, 88, 99, 24),
    V4(192, 168, 0, 16),
    V4(198, 18, 0, 15),
    V4(198, 51, 100, 24),
    V4(203, 0, 113, 24),
    V4(224, 0, 0, 3),
    {{[10] = 0xff, 0xff, 168, 63, 129, 16}, 128}, /* the host of an Azure machine */
    {{0x20, 0x01}, 23},
    {{0x20, 0x01, 0x0d, 0xb8}, 32},
    {{0x20, 0x02}, 16},
    {{0x3f, 0xff}, 20},
};

static Network allowed_here[MAX_ALLOWED];
static size_t allowed_here_count;

static Network of_v4(const void *bytes) {
    Network host = V4(0, 0, 0, 32);
    memcpy(host.bytes + V4_OFFSET, bytes, sizeof host.bytes - V4_OFFSET);
    return host;
}

bool network_parse(const char *text, Network *network, Error *err) {
    char host[INET6_ADDRSTRLEN] = "";
    size_t size = strcspn(text, "/");
    if (size < sizeof host)
        memcpy(host, text, size);
    bool is_v4 = strchr(host, ':') == NULL;
    int64_t most_bits = is_v4 ? 32 : 128, bits = most_bits;
    *network = ALL_V4;
    if (inet_pton(is_v4 ? AF_INET : AF_INET6, host, network->bytes + (is_v4 ? V4_OFFSET : 0)) !=
            1 ||
        (text[size] != '\0' && !text_to_int(slice_of(text + size + 1), &bits)) || bits < 0 ||
        bits > most_bits)
        return error_set(err, ERR_USAGE, "\"%.100s\" is no range such as 10.0.0.0/8 or ::1", text);
    network->bits = (int)(128 - most_bits + bits);
    return true;
}

/* False for a family other than IPv4 and IPv6. */
static bool network_of(const struct sockaddr *address, Network *host) {
    *host = (Network){.bits = 128};
    if (address->sa_family == AF_INET)
        *host = of_v4(&((const struct sockaddr_in *)(const void *)address)->sin_addr);
    if (address->sa_family == AF_INET6)
        memcpy(host->bytes, &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr,
               sizeof host->bytes);
    return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

static bool is_within(const Network *host, const Network *ranges, size_t count) {
    for (const Network *range = ranges; range < ranges + count; range++) {
        int whole = range->bits / 8, rest = range->bits % 8;
        if (memcmp(host->bytes, range->bytes, (size_t)whole) == 0 &&
            (rest == 0 || (host->bytes[whole] ^ range->bytes[whole]) >> (8 - rest) == 0))
            return true;
    }
    return false;
}

Reach fence_judge(const Network *host, const Network *allowed, size_t allowed_count) {
    Network meant = is_within(host, &NAT64, 1) ? of_v4(host->bytes + V4_OFFSET) : *host;
    if (is_within(host, allowed, allowed_count))
        return REACH_ANYHOW;
    return (is_within(&meant, &ALL_V4, 1) || is_within(&meant, &GLOBAL_V6, 1)) &&
                   !is_within(&meant, NOT_PUBLIC, COUNT_OF(NOT_PUBLIC))
               ? REACH_BY_TLS
               : REACH_NONE;
}

bool fence_allow(const char *text, Error *err) {
    if (allowed_here_count == MAX_ALLOWED)
        return error_set(err, ERR_USAGE, "there are %d ranges at most", MAX_ALLOWED);
    return network_parse(text, &allowed_here[allowed_here_count++], err);
}

Reach fence_reach(const struct sockaddr *address) {
    Network host;
    return network_of(address, &host) ? fence_judge(&host, allowed_here, allowed_here_count)
                                      : REACH_NONE;
}

bool fence_look_up(Arena *arena, const char *host, Passage *passage, Error *err) {
    struct addrinfo *found;
    int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    *passage = (Passage){0};
    if (status != 0) {
        error_set(err, ERR_TRANSIENT, "cannot find the host: %s", gai_strerror(status));
        return error_hint(err, "Check the host in the address.");
    }
    for (const struct addrinfo *item = found; item != NULL; item = item->ai_next) {
        char numeric[NI_MAXHOST];
        Reach reach = fence_reach(item->ai_addr);
        if (reach == REACH_NONE || getnameinfo(item->ai_addr, item->ai_addrlen, numeric,
                                               sizeof numeric, NULL, 0, NI_NUMERICHOST) != 0)
            continue;
        ARENA_PUSH(arena, passage->items, passage->count, arena_strdup(arena, numeric));
        passage->needs_tls |= reach == REACH_BY_TLS;
    }
    freeaddrinfo(found);
    return passage->count > 0 || fence_refuse(REACH_NONE, err);
}

bool fence_foresee(Arena *arena, const char *text, Error *err) {
    Url url;
    Passage passage;
    Error ignored;
    if (!url_parse(arena, text, &url, &ignored) || text_equal(url.scheme, "bigquery"))
        return true;
    bool is_plain = text_matches(url.scheme, "*http") || strcasecmp(url.scheme, "http") == 0 ||
                    text_equal(url.scheme, "clickhouse");
    size_t bracket = url.host[0] == '[' && strlen(url.host) > 2;
    const char *host =
        arena_text(arena, (Slice){url.host + bracket, strlen(url.host) - 2 * bracket});
    if (is_plain && allowed_here_count == 0)
        return fence_refuse(REACH_BY_TLS, err);
    if (!fence_look_up(arena, host, &passage, err))
        return err->code == ERR_TRANSIENT && (!is_plain || fence_refuse(REACH_BY_TLS, err));
    return !is_plain || !passage.needs_tls || fence_refuse(REACH_BY_TLS, err);
}

bool fence_refuse(Reach reach, Error *err) {
    error_set(err, ERR_CONFIG, "an address that is given over the API must %s",
              reach == REACH_NONE ? "be a public one" : "use HTTPS or TLS");
    return error_hint(err, "The operator can open a range with --allow-network, or save this "
                           "address with tailrace connection add.");
}

bool fence_refuse_file(const char *what, Error *err) {
    error_set(err, ERR_CONFIG,
              "%s cannot be given over the API, since it is on the daemon's machine", what);
    return error_hint(err, "The operator can use it from the command line, as in tailrace "
                           "connection add.");
}

const char *fence_mark(Arena *arena, const char *secret) {
    return arena_printf(arena, MARK "%s", secret);
}

bool fence_unmark(const char **secret) {
    const char *rest = text_after(*secret, MARK);
    *secret = rest ? rest : *secret;
    return rest != NULL;
}
