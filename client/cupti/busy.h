/* The length of the union of spans that arrive in any order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is empty. */
struct busy {
    struct busy_span {
        uint64_t start_ns;
        uint64_t end_ns;
    } * spans; /* the first `merged` are in order and apart; the rest have just been added */
    size_t merged;
    size_t count;
    size_t capacity;
    uint64_t forgotten_ns; /* where the spans that were let go, to bound the memory, ended */
};

/* Returns false if the span cannot be counted in full: it is too late, or there is no memory. */
bool busy_add(struct busy *busy, uint64_t start_ns, uint64_t end_ns);

/* How much the union has grown since the last call. */
uint64_t busy_take(struct busy *busy);

void busy_clear(struct busy *busy);
