#include "expr/natural.h"

enum { LIMB_DIGITS = 9, BASE = 1000000000 };

static const uint32_t POWERS[LIMB_DIGITS] = {1,      10,      100,      1000,     10000,
                                             100000, 1000000, 10000000, 100000000};

static Natural trimmed(const uint32_t *limbs, size_t count) {
    while (count > 0 && limbs[count - 1] == 0)
        count--;
    return (Natural){limbs, count};
}

static uint32_t limb_at(Natural number, size_t index) {
    return index < number.count ? number.limbs[index] : 0;
}

Natural natural_of(Arena *arena, uint64_t value) {
    uint32_t *limbs = ARENA_NEW(arena, uint32_t, 3);
    for (size_t i = 0; value > 0; value /= BASE)
        limbs[i++] = (uint32_t)(value % BASE);
    return trimmed(limbs, 3);
}

Natural natural_parse(Arena *arena, Slice high, Slice low) {
    size_t size = high.size_bytes + low.size_bytes, count = size / LIMB_DIGITS + 1;
    uint32_t *limbs = ARENA_NEW(arena, uint32_t, count);
    for (size_t i = 0; i < size; i++) {
        const char *digit = i < high.size_bytes ? high.data + i : low.data + (i - high.size_bytes);
        uint32_t *limb = &limbs[(size - 1 - i) / LIMB_DIGITS];
        *limb = *limb * 10 + (uint32_t)(*digit - '0');
    }
    return trimmed(limbs, count);
}

void natural_format(Buffer *out, Natural number, int min_digits) {
    int digits = natural_digit_count(number);
    for (; min_digits > digits; min_digits--)
        buffer_add_char(out, '0');
    for (size_t i = number.count; i-- > 0;)
        buffer_add_digits(out, number.limbs[i], i + 1 == number.count ? 1 : LIMB_DIGITS);
}

int natural_digit_count(Natural number) {
    if (number.count == 0)
        return 0;
    int top = 1;
    while (top < LIMB_DIGITS && number.limbs[number.count - 1] >= POWERS[top])
        top++;
    return (int)(number.count - 1) * LIMB_DIGITS + top;
}

int natural_trailing_zeros(Natural number) {
    for (size_t i = 0; i < number.count; i++) {
        if (number.limbs[i] == 0)
            continue;
        int zeros = (int)i * LIMB_DIGITS;
        for (uint32_t limb = number.limbs[i]; limb % 10 == 0; limb /= 10)
            zeros++;
        return zeros;
    }
    return 0;
}

int natural_compare(Natural a, Natural b) {
    if (a.count != b.count)
        return a.count < b.count ? -1 : 1;
    for (size_t i = a.count; i-- > 0;)
        if (a.limbs[i] != b.limbs[i])
            return a.limbs[i] < b.limbs[i] ? -1 : 1;
    return 0;
}

Natural natural_add(Arena *arena, Natural a, Natural b) {
    size_t count = (a.count > b.count ? a.count : b.count) + 1;
    uint32_t *limbs = ARENA_NEW(arena, uint32_t, count), carry = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t sum = limb_at(a, i) + limb_at(b, i) + carry;
        carry = sum >= BASE;
        limbs[i] = sum - carry * BASE;
    }
    return trimmed(limbs, count);
}

/* Takes factor times b from count limbs. The result must not be negative. */
static void subtract_multiple(uint32_t *limbs, size_t count, Natural b, uint32_t factor) {
    uint64_t owed = 0;
    for (size_t i = 0; i < count; i++) {
        owed += (uint64_t)limb_at(b, i) * factor;
        uint32_t part = (uint32_t)(owed % BASE), borrow = limbs[i] < part;
        limbs[i] = limbs[i] + borrow * BASE - part;
        owed = owed / BASE + borrow;
    }
}

/* With a zero limb on top. */
static uint32_t *copy_limbs(Arena *arena, Natural number) {
    uint32_t *limbs = ARENA_NEW(arena, uint32_t, number.count + 1);
    return memcpy(limbs, number.limbs, number.count * sizeof *limbs);
}

Natural natural_subtract(Arena *arena, Natural a, Natural b) {
    uint32_t *limbs = copy_limbs(arena, a);
    subtract_multiple(limbs, a.count, b, 1);
    return trimmed(limbs, a.count);
}

/* Adds factor times b to limbs, whose limb above b's highest must be zero. */
static void add_multiple(uint32_t *limbs, Natural b, uint32_t factor) {
    uint64_t carry = 0;
    for (size_t i = 0; i < b.count; i++, carry /= BASE) {
        carry += limbs[i] + (uint64_t)b.limbs[i] * factor;
        limbs[i] = (uint32_t)(carry % BASE);
    }
    limbs[b.count] = (uint32_t)carry;
}

Natural natural_multiply(Arena *arena, Natural a, Natural b) {
    uint32_t *limbs = ARENA_NEW(arena, uint32_t, a.count + b.count);
    for (size_t i = 0; i < a.count; i++)
        add_multiple(limbs + i, b, a.limbs[i]);
    return trimmed(limbs, a.count + b.count);
}

Natural natural_shift(Arena *arena, Natural number, int places) {
    if (places == 0)
        return number;
    size_t whole = (size_t)places / LIMB_DIGITS, count = whole + number.count + 1;
    uint32_t *limbs = ARENA_NEW(arena, uint32_t, count);
    add_multiple(limbs + whole, number, POWERS[places % LIMB_DIGITS]);
    return trimmed(limbs, count);
}

/* The limbs from top down, as a number of that top limb's units. */
static double leading(const uint32_t *limbs, size_t top) {
    double value = 0, unit = 1;
    for (size_t i = 0; i <= top && i < 4; i++) {
        value += limbs[top - i] * unit;
        unit /= BASE;
    }
    return value;
}

Natural natural_divide(Arena *arena, Natural a, Natural b, Natural *remainder) {
    size_t count = a.count < b.count ? 0 : a.count - b.count + 1;
    uint32_t *quotient = ARENA_NEW(arena, uint32_t, count), *rest = copy_limbs(arena, a);
    double divisor = leading(b.limbs, b.count - 1);
    for (size_t i = count; i-- > 0;) {
        /* The estimate is good to a millionth. Less a margin, it is right or one too small. */
        double estimate = leading(rest + i, b.count) / divisor * BASE - 0.001;
        quotient[i] = estimate > 0 ? (uint32_t)estimate : 0;
        subtract_multiple(rest + i, b.count + 1, b, quotient[i]);
        if (natural_compare(trimmed(rest + i, b.count + 1), b) >= 0) {
            subtract_multiple(rest + i, b.count + 1, b, 1);
            quotient[i]++;
        }
    }
    *remainder = trimmed(rest, a.count);
    return trimmed(quotient, count);
}
