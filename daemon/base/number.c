#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;

/* Every power of ten that a double holds exactly. */
static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static char *put(char *out, const char *text, size_t length) {
    return (char *)memcpy(out, text, length) + length;
}

/* Writes the last `count` digits of `value`, two at a time, ending just before `end`. */
static void put_digits(char *end, uint64_t value, int count) {
    static const char PAIRS[] = "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
                                "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
                                "8081828384858687888990919293949596979899";
    for (; count >= 2; count -= 2, value /= 100)
        memcpy(end -= 2, PAIRS + value % 100 * 2, 2);
    if (count)
        end[-1] = (char)('0' + value % 10);
}

static int digit_count(uint64_t value) {
    int count = 1;
    for (; value >= 10000; value /= 10000)
        count += 4;
    return count + (value >= 10) + (value >= 100) + (value >= 1000);
}

char *number_unsigned(char *out, uint64_t value) {
    int count = digit_count(value);
    put_digits(out + count, value, count);
    return out + count;
}

/* Writes digits / 10^places, which is not whole, without trailing zeros. */
static char *put_decimal(char *out, uint64_t digits, int places) {
    for (; places > 4 && digits % 10000 == 0; places -= 4)
        digits /= 10000;
    for (; digits % 10 == 0; places--)
        digits /= 10;
    int count = digit_count(digits);
    count = count > places ? count : places + 1;
    put_digits(out + count + 1, digits, count);
    for (int i = 0; i < count - places; i++)
        out[i] = out[i + 1];
    out[count - places] = '.';
    return out + count + 1;
}

/* A scrape prints thousands of sums, and printf takes ten times as long as this. For a value that
 * is not whole, from 1e-6 to 1e15: 15 digits if they read back, else 17, which always do. */
static char *put_fraction(char *out, double value) {
    int places = 0;
    while (value * POWERS[places + 4] < 1e14 && places < 16)
        places += 4;
    while (value * POWERS[places] < 1e14)
        places++;
    uint64_t digits = (uint64_t)(value * POWERS[places] + 0.5);
    if ((double)digits / POWERS[places] == value)
        return put_decimal(out, digits, places);

    int exponent;
    uint128 scaled = (uint128)(uint64_t)(frexp(value, &exponent) * 0x1p53) * (uint64_t)POWERS[places / 2] *
                     (uint64_t)POWERS[places - places / 2 + 2];
    return put_decimal(out, (uint64_t)((scaled >> (52 - exponent)) + 1) / 2, places + 2);
}

/* The fewest significant digits, from `least` up, that read back. */
static int shortest_digits(double value, int least) {
    char text[NUMBER_MAX_BYTES];
    for (; least < 17; least++) {
        snprintf(text, sizeof text, "%.*e", least - 1, value);
        if (strtod(text, NULL) == value)
            break;
    }
    return least;
}

char *number_double(char *out, double value) {
    if (isnan(value))
        return put(out, "NaN", 3);
    if (isinf(value))
        return put(out, value > 0 ? "+Inf" : "-Inf", 4);
    if (value < 0)
        *out++ = '-';
    value = fabs(value);
    if (value <= 0x1p53 && value == (double)(int64_t)value)
        return number_unsigned(out, (uint64_t)(int64_t)value);
    if (value > 1e-6 && value < 1e15)
        return put_fraction(out, value);
    return out + snprintf(out, NUMBER_MAX_BYTES - 1, "%.*g", shortest_digits(value, 15), value);
}

char *number_bound(char *out, double value) {
    if (!isfinite(value))
        return number_double(out, value);
    if (value == 0)
        return put(out, "0.0", 3);
    int digits = shortest_digits(value, 1);
    int length = snprintf(out, NUMBER_MAX_BYTES, "%.*e", digits - 1, value);
    int exponent = (int)strtol(strchr(out, 'e') + 1, NULL, 10);
    int places = digits - 1 - exponent;
    if (exponent < -4 || exponent >= 6)
        return out + length;
    return out + snprintf(out, NUMBER_MAX_BYTES, "%.*f", places > 0 ? places : 1, value);
}
