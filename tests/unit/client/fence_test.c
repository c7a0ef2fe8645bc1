#include "client/fence.h"

#include "unit.h"

static Reach judge(const char *host, const char *allowed) {
    Network address, range;
    Error err;
    if (!network_parse(host, &address, &err) ||
        (allowed != NULL && !network_parse(allowed, &range, &err)))
        fail_msg("%s: %s", host, err.message);
    return fence_judge(&address, &range, allowed != NULL);
}

static void only_public_addresses_are_reached(void **state) {
    (void)state;
    static const char *const closed[] = {"0.0.0.0",
                                         "0.1.2.3",
                                         "10.0.0.1",
                                         "10.255.255.255",
                                         "100.64.0.1",
                                         "100.127.255.255",
                                         "127.0.0.1",
                                         "127.255.0.1",
                                         "169.254.0.1",
                                         "169.254.255.255",
                                         "172.16.0.1",
                                         "172.31.255.255",
                                         "192.0.0.1",
                                         "192.0.2.1",
                                         "192.168.1.1",
                                         "198.18.0.1",
                                         "198.19.255.255",
                                         "198.51.100.1",
                                         "203.0.113.1",
                                         "224.0.0.1",
                                         "240.0.0.1",
                                         "255.255.255.255",
                                         "::",
                                         "::1",
                                         "::ffff:127.0.0.1",
                                         "::ffff:10.0.0.1",
                                         "::127.0.0.1",
                                         "fc00::1",
                                         "fd12::1",
                                         "fe80::1",
                                         "fec0::1",
                                         "ff02::1",
                                         "2001:db8::1",
                                         "2001::1",
                                         "2002:7f00:1::",
                                         "64:ff9b::7f00:1",
                                         "64:ff9b:1::1"};
    static const char *const open[] = {
        "1.1.1.1",    "9.255.255.255",   "11.0.0.0",       "100.63.255.255", "100.128.0.0",
        "128.0.0.0",  "169.253.255.255", "172.15.255.255", "172.32.0.0",     "192.169.0.0",
        "198.20.0.0", "223.255.255.255", "::ffff:1.1.1.1", "2606:4700::1",   "2a00::1"};
    for (size_t i = 0; i < COUNT_OF(closed); i++)
        if (judge(closed[i], NULL) != REACH_NONE)
            fail_msg("%s can be reached", closed[i]);
    for (size_t i = 0; i < COUNT_OF(open); i++)
        if (judge(open[i], NULL) != REACH_BY_TLS)
            fail_msg("%s is not reached by TLS alone", open[i]);
}

static void an_allowed_range_opens_just_itself(void **state) {
    (void)state;
    static const struct {
        const char *host, *allowed;
        Reach want;
    } cases[] = {
        {"10.1.2.3", "10.1.0.0/16", REACH_ANYHOW},       {"10.2.0.0", "10.1.0.0/16", REACH_NONE},
        {"10.0.0.127", "10.0.0.0/25", REACH_ANYHOW},     {"10.0.0.128", "10.0.0.0/25", REACH_NONE},
        {"127.0.0.1", "127.0.0.1", REACH_ANYHOW},        {"127.0.0.2", "127.0.0.1", REACH_NONE},
        {"::ffff:10.1.2.3", "10.0.0.0/8", REACH_ANYHOW}, {"::1", "0.0.0.0/0", REACH_NONE},
        {"fd00::5", "fd00::/8", REACH_ANYHOW},           {"1.1.1.1", "10.0.0.0/8", REACH_BY_TLS},
        {"1.1.1.1", "1.1.1.0/24", REACH_ANYHOW},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (judge(cases[i].host, cases[i].allowed) != cases[i].want)
            fail_msg("%s, with %s allowed", cases[i].host, cases[i].allowed);
}

static void a_malformed_range_is_refused(void **state) {
    (void)state;
    static const char *const texts[] = {"",          "localhost",   "10.0.0/8",
                                        "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1",
                                        "::/129",    "10.0.0.0/8/8"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        Network network;
        Error err;
        if (network_parse(texts[i], &network, &err) || err.code != ERR_USAGE)
            fail_msg("\"%s\" was taken", texts[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_public_addresses_are_reached),
                                       cmocka_unit_test(an_allowed_range_opens_just_itself),
                                       cmocka_unit_test(a_malformed_range_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
