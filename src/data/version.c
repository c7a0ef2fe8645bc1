#include "data/version.h"

void version_format(Buffer *out, Version version) {
    const uint64_t e18 = UINT64_C(1000000000000000000);
    uint64_t groups[3];
    size_t count = 0;
    do {
        groups[count++] = (uint64_t)(version % e18);
        version /= e18;
    } while (version > 0);
    for (size_t i = count; i-- > 0;)
        buffer_add_digits(out, groups[i], i + 1 == count ? 1 : 18);
}
