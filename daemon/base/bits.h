/* A double as its bits. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t bits_of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
