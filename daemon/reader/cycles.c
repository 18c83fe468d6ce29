#include "reader/cycles.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/least.h"

#include <math.h>

/* An anchor is good to some tens of nanoseconds, so even the first interval gives the rate within 0.01%. */
#define FIRST_INTERVAL_NS NS_PER_MS
#define LONGEST_INTERVAL_NS (250 * NS_PER_MS)
#define TRUST_LASTS_NS (2 * NS_PER_SECOND)
/* Anchors are this far apart only if no producer was there. Each such gap may hide a suspend. */
#define GAP_NS (5 * TRUST_LASTS_NS)

/* COUNTER is this machine's as a header's `cycle_counter`. The barriers keep the reading between the clock's. */
#if defined(__x86_64__)
enum { COUNTER = 1 };
#define CLOCK_SOURCE "tsc\n"

static uint64_t read_counter(void) {
    __builtin_ia32_lfence();
    return __builtin_ia32_rdtsc();
}
#elif defined(__aarch64__)
enum { COUNTER = 2 };
#define CLOCK_SOURCE "arch_sys_counter\n"

static uint64_t read_counter(void) {
    uint64_t cycles;
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(cycles) : : "memory");
    return cycles;
}
#else
enum { COUNTER = 0 };
#define CLOCK_SOURCE ""

static uint64_t read_counter(void) {
    return 0;
}
#endif

static bool kernel_keeps_time_by_counter(void) {
    struct buffer name = {0};
    int error = file_read_regular("/sys/devices/system/clocksource/clocksource0/current_clocksource", 64, &name);
    bool is_counter = !error && strcmp(buffer_text(&name), CLOCK_SOURCE) == 0;
    buffer_free(&name);
    return is_counter;
}

/* The closest of a few tries, since any one may be interrupted. */
static struct cycle_anchor take_anchor(void) {
    struct cycle_anchor best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = read_counter();
        uint64_t ns = monotonic_ns();
        uint64_t width = read_counter() - before;
        if (width < narrowest)
            best = (struct cycle_anchor){before + width / 2, ns};
        narrowest = least(narrowest, width);
    }
    return best;
}

/* The median passes over an interval in which the machine was suspended, when the clock stops and the counter
 * may not. */
double cycle_rate_update(struct cycle_rate *rate, struct cycle_anchor now) {
    double *latest = rate->latest;
    if (!rate->interval_ns || now.cycles <= rate->since.cycles || now.ns - rate->since.ns > GAP_NS) {
        rate->since = now;
        rate->interval_ns = FIRST_INTERVAL_NS;
    }
    if (now.ns - rate->since.ns >= rate->interval_ns) {
        double measured = (double)(now.ns - rate->since.ns) / (double)(now.cycles - rate->since.cycles);
        latest[2] = latest[1] ? latest[1] : measured;
        latest[1] = latest[0] ? latest[0] : measured;
        latest[0] = measured;
        rate->since = now;
        rate->interval_ns = least(8 * rate->interval_ns, LONGEST_INTERVAL_NS);
    }
    return fmax(fmin(latest[0], latest[1]), fmin(fmax(latest[0], latest[1]), latest[2]));
}

static struct cycle_rate machines_rate;

uint32_t cycles_trusted_counter(uint64_t now_ns) {
    static uint64_t checked_ns;
    static bool is_trusted;
    if (!checked_ns || now_ns - checked_ns >= TRUST_LASTS_NS) {
        /* A hypervisor may start the counter anywhere, and a reading's top bit is taken. */
        is_trusted = kernel_keeps_time_by_counter() && read_counter() < IMSHM_IN_CYCLES / 2;
        checked_ns = now_ns;
        if (is_trusted)
            cycle_rate_update(&machines_rate, take_anchor());
    }
    return is_trusted ? COUNTER : 0;
}

void cycles_anchor(struct cycle_converter *converter) {
    converter->is_anchored = true;
    converter->anchor = take_anchor();
    converter->ns_per_cycle = cycle_rate_update(&machines_rate, converter->anchor);
    if (converter->ns_per_cycle || !COUNTER)
        return;
    /* Only the daemon's first reading ever waits. */
    uint64_t until_ns = converter->anchor.ns + FIRST_INTERVAL_NS;
    while (converter->anchor.ns < until_ns)
        converter->anchor = take_anchor();
    converter->ns_per_cycle = cycle_rate_update(&machines_rate, converter->anchor);
}
