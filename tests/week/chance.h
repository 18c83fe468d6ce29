/* Seeded random numbers. */
#pragma once

#include <math.h>
#include <stdint.h>

/* SplitMix64. */
static inline uint64_t chance_bits(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Above 0 and below 1. */
static inline double chance_uniform(uint64_t *state) {
    return ((double)(chance_bits(state) >> 12) + 0.5) * 0x1p-52;
}

static inline double chance_lognormal(uint64_t *state, double median, double sigma) {
    double radius = sqrt(-2 * log(chance_uniform(state)));
    return median * exp(sigma * radius * cos(2 * M_PI * chance_uniform(state)));
}

/* Within `share` of `middle`, and mostly nearer. It is far cheaper than a lognormal. */
static inline double chance_near(uint64_t *state, double middle, double share) {
    uint64_t bits = chance_bits(state);
    double offset = ((double)(bits >> 32) - (double)(uint32_t)bits) * 0x1p-32;
    return middle * (1 + share * offset);
}
