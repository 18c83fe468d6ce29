/* Phases timed by the CPU's cycle counter, which is cheaper to read than the clock. The daemon turns the
 * readings into time.
 *
 *     infermeter_cycle_stamp t = infermeter_cycles_now(m);
 *     run_attention();
 *     t = infermeter_cycles_mark(m, attention, t);
 *     run_sampling();
 *     t = infermeter_cycles_mark(m, sampling, t);
 *
 * The counter is read only while the daemon says that it can be trusted, which is while the kernel keeps its own
 * time by it. Otherwise these calls read the clock, as they do until a daemon has found the process. */
#ifndef INFERMETER_CYCLES_H
#define INFERMETER_CYCLES_H

#include <infermeter.h>

/* A moment, by the counter or by the clock. It is of use only to infermeter_cycles_mark. */
typedef struct {
    uint64_t reading;
} infermeter_cycle_stamp;

/* What a header's `cycle_counter` may be. */
enum { IMCORE_COUNTER_TSC = 1, IMCORE_COUNTER_CNTVCT = 2 };

/* Whether the daemon has allowed this machine's counter. It is read without a barrier, which would cost as much as
 * the clock does. So the CPU may take the reading some nanoseconds early or late. */
IMCORE_HOT bool imcore_read_cycles(const struct imshm_header *header, uint64_t *cycles) {
    uint32_t allowed = IMSHM_LOAD(&header->cycle_counter);
#if defined(__x86_64__)
    if (IMCORE_LIKELY(allowed == IMCORE_COUNTER_TSC)) {
        *cycles = __builtin_ia32_rdtsc();
        return true;
    }
#elif defined(__aarch64__)
    if (IMCORE_LIKELY(allowed == IMCORE_COUNTER_CNTVCT)) {
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(*cycles));
        return true;
    }
#endif
    (void)allowed;
    *cycles = 0;
    return false;
}

/* Now. At level off nothing is read, and a phase that starts then gives no sample. */
IMCORE_HOT infermeter_cycle_stamp infermeter_cycles_now(infermeter *m) {
    infermeter_cycle_stamp now = {0};
    const struct imshm_header *header = imcore_active(m);
    uint64_t cycles;
    if (header)
        now.reading = imcore_read_cycles(header, &cycles) ? cycles | IMSHM_IN_CYCLES : imcore_clock_ns(CLOCK_MONOTONIC);
    return now;
}

/* As infermeter_mark: records the time since `start` and returns now, which can start the next phase. */
IMCORE_HOT infermeter_cycle_stamp infermeter_cycles_mark(infermeter *m, infermeter_phase_id phase,
                                                         infermeter_cycle_stamp start) {
    infermeter_cycle_stamp now = infermeter_cycles_now(m);
    if (now.reading)
        imcore_span(m, phase.ref, start.reading, now.reading);
    return now;
}

/* Whether these calls read the counter now, and not the clock. */
static inline bool infermeter_cycles_in_use(infermeter *m) {
    return infermeter_cycles_now(m).reading >= IMSHM_IN_CYCLES;
}

#endif
