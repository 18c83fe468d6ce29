/* Every access that can race goes through these. They wrap compiler builtins rather than
 * <stdatomic.h>, so that one plain struct serves C, C++ and another process alike. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__linux__) || !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "infermeter needs 64-bit little-endian Linux"
#endif
static_assert(__GCC_ATOMIC_LLONG_LOCK_FREE == 2, "a hidden lock would not span processes");

#define IMSHM_LOAD(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define IMSHM_STORE(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define IMSHM_ACQUIRE(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define IMSHM_RELEASE(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define IMSHM_EXCHANGE(p, v) __atomic_exchange_n(p, v, __ATOMIC_ACQ_REL)
#define IMSHM_FETCH_ADD(p, v) __atomic_fetch_add(p, v, __ATOMIC_ACQ_REL)
#define IMSHM_SWAP_IF(p, seen, v) __atomic_compare_exchange_n(p, seen, v, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)

/* Doubles travel as their bits. */
static inline uint64_t imshm_bits(double value) {
    uint64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double imshm_double(uint64_t bits) {
    double value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

/* Lock-free: a retry means that another thread's addition went through. */
static inline void imshm_add_double(uint64_t *cell, double amount) {
    uint64_t seen = IMSHM_LOAD(cell);
    while (!IMSHM_SWAP_IF(cell, &seen, imshm_bits(imshm_double(seen) + amount)))
        continue;
}
