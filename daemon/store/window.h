/* "The last 60 s" is the current five-second slice of time and the eleven before it. */
#pragma once

#include "base/clock.h"

#include <math.h>
#include <stdbool.h>

enum { WINDOW_SLICES = 12 };
#define WINDOW_SLICE_NS (5 * NS_PER_SECOND)
#define WINDOW_NS (WINDOW_SLICES * WINDOW_SLICE_NS)

/* An epoch numbers a slice. This one is for data of unknown age, and lies in no window. */
#define EPOCH_LONG_AGO UINT64_C(0)
/* And this stands for no slice at all. */
#define EPOCH_NONE UINT64_MAX

static inline uint64_t epoch_at(uint64_t now_ns) {
    return now_ns / WINDOW_SLICE_NS + WINDOW_SLICES;
}
static inline bool epoch_is_recent(uint64_t epoch, uint64_t now) {
    return now - epoch < WINDOW_SLICES;
}

/* How much time the window holds at `now_ns`, for data that began at `since_ns`. */
static inline double window_seconds(uint64_t now_ns, uint64_t since_ns) {
    uint64_t held = WINDOW_NS - WINDOW_SLICE_NS + now_ns % WINDOW_SLICE_NS;
    uint64_t age = now_ns - since_ns;
    return ns_to_seconds(age < held ? age : held);
}

/* A recent sum, or a recent peak of values that are not negative. */
struct window {
    struct window_slice {
        uint64_t epoch;
        double value;
    } slices[WINDOW_SLICES + 1]; /* the last takes what happened long ago */
};

static inline double *window_cell(struct window *window, uint64_t epoch) {
    struct window_slice *slice = &window->slices[epoch == EPOCH_LONG_AGO ? WINDOW_SLICES : epoch % WINDOW_SLICES];
    if (slice->epoch != epoch)
        *slice = (struct window_slice){epoch, 0};
    return &slice->value;
}

static inline void window_add(struct window *window, uint64_t epoch, double amount) {
    *window_cell(window, epoch) += amount;
}

static inline void window_raise(struct window *window, uint64_t epoch, double value) {
    double *peak = window_cell(window, epoch);
    if (value > *peak)
        *peak = value;
}

static inline double window_sum(const struct window *window, uint64_t now) {
    double sum = 0;
    for (int i = 0; i < WINDOW_SLICES; i++)
        sum += epoch_is_recent(window->slices[i].epoch, now) ? window->slices[i].value : 0;
    return sum;
}

static inline double window_peak(const struct window *window, uint64_t now) {
    double peak = 0;
    for (int i = 0; i < WINDOW_SLICES; i++)
        if (epoch_is_recent(window->slices[i].epoch, now))
            peak = fmax(peak, window->slices[i].value);
    return peak;
}
