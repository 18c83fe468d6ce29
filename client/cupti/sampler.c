/*            level kernel              window over
 *   DORMANT ------------> TRACING <----------------> RESTING
 *      ^                     |        next is due       |
 *      |                     +------ any problem -------+---> FAILED
 *      +------------------------- level lowered --------+---------+
 */
#include "sampler.h"

#include "buffers.h"
#include "coverage.h"
#include "session.h"
#include "settings.h"

#include <infermeter/log.h>
#include <infermeter/remove.h>

#define NS_PER_MS UINT64_C(1000000)
#define TICK_NS (100 * NS_PER_MS)
/* How long after a window we wait for kernels that were still queued, before leaving CUPTI. */
#define SETTLE_NS (2000 * NS_PER_MS)

enum { DEFAULT_WINDOW_MS = 500, DEFAULT_PERIOD_MS = 30000, MAX_MS = 86400000, DEFAULT_NAMES = 500, MAX_NAMES = 10000 };

struct sampler {
    infermeter *m;
    struct totals *totals;
    uint64_t window_ns;
    uint64_t period_ns;
    uint64_t random;
    enum { DORMANT, TRACING, RESTING, FAILED } state;
    uint64_t due_ns;     /* when the window or the rest ends */
    uint64_t counted_ns; /* the end of the traced time that the coverage has been given */
    struct coverage coverage;
    bool has_told_version;
    infermeter_gauge_id up;
    infermeter_counter_id sampled_seconds;
};

static uint64_t now_ns(void) {
    return imcore_clock_ns(CLOCK_MONOTONIC);
}

static void warn(infermeter *m, const char *advice, const char *detail) {
    infermeter_field field = infermeter_text("detail", detail);
    infermeter_log(m, INFERMETER_LOG_WARN, advice, &field, 1);
}

static uint32_t read_count(infermeter *m, const char *name, uint32_t fallback, uint32_t most) {
    uint32_t count = fallback;
    if (!setting_count(name, most, &count))
        warn(m, "a setting is not a whole number in its range, and was ignored", name);
    return count;
}

struct sampler *sampler_new(infermeter *m) {
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return NULL;
    sampler->m = m;
    sampler->window_ns = read_count(m, "INFERMETER_KERNEL_WINDOW_MS", DEFAULT_WINDOW_MS, MAX_MS) * NS_PER_MS;
    sampler->period_ns = read_count(m, "INFERMETER_KERNEL_PERIOD_MS", DEFAULT_PERIOD_MS, MAX_MS) * NS_PER_MS;
    sampler->random = now_ns() ^ (uint64_t)getpid() << 32;
    sampler->totals = totals_new(m, read_count(m, "INFERMETER_KERNEL_NAMES", DEFAULT_NAMES, MAX_NAMES));
    if (sampler->totals)
        return sampler;
    free(sampler);
    return NULL;
}

bool sampler_is_attached(const struct sampler *sampler) {
    return sampler->state == TRACING || sampler->state == RESTING;
}

/* From half to one and a half times the mean, so that windows cannot fall in step with the load. */
static uint64_t next_rest_ns(struct sampler *sampler) {
    uint64_t mean_ns = sampler->period_ns - sampler->window_ns;
    sampler->random = sampler->random * 6364136223846793005U + 1442695040888963407U;
    return mean_ns / 2 + (sampler->random >> 16) % mean_ns;
}

static void count_traced_time(struct sampler *sampler) {
    uint64_t until_ns = now_ns();
    if (sampler->state != TRACING)
        return;
    coverage_add_time(&sampler->coverage, until_ns - sampler->counted_ns);
    sampler->counted_ns = until_ns;
}

/* Launches are asked about last, so that no record comes before the news of its launch. */
static void read_buffers(struct sampler *sampler) {
    buffers_read(sampler->totals);
    struct record_counts counts = totals_publish(sampler->totals);
    uint64_t sampled_ns = coverage_add_records(&sampler->coverage, session_saw_launches(), counts);
    if (sampled_ns)
        infermeter_add(sampler->m, sampler->sampled_seconds, (double)sampled_ns / 1e9);
}

/* It also undoes an attach that got half way. */
static void detach(struct sampler *sampler) {
    count_traced_time(sampler);
    session_end();
    if (sampler_is_attached(sampler) && session_is_trusted())
        read_buffers(sampler);
    buffers_give_up();
    totals_clear_spans(sampler->totals);
}

static const char *open_window(struct sampler *sampler) {
    const char *problem = session_trace(true);
    if (problem)
        return problem;
    if (sampler->state != TRACING)
        sampler->counted_ns = now_ns();
    sampler->state = TRACING;
    sampler->due_ns = sampler->counted_ns + sampler->window_ns;
    return NULL;
}

static const char *close_window(struct sampler *sampler) {
    const char *problem = session_trace(false);
    count_traced_time(sampler);
    sampler->state = RESTING;
    sampler->due_ns = sampler->counted_ns + (sampler->period_ns > sampler->window_ns ? next_rest_ns(sampler) : 0);
    return problem;
}

static const char *known_fault(uint32_t version) {
    if (version < CUPTI_STOPS_SAFELY)
        return "before 13.0 Update 1, it can deadlock or crash as tracing stops";
    if (version < CUPTI_KEEPS_GRAPH_IDS)
        return "before 13.1 Update 1, it can lose the lanes of a graph's kernels after the first window";
    return NULL;
}

static void tell_version(struct sampler *sampler) {
    const char *fault = known_fault(cupti.version);
    infermeter_field fields[] = {infermeter_integer("cupti_version", cupti.version), infermeter_text("detail", fault)};
    if (sampler->has_told_version)
        return;
    sampler->has_told_version = true;
    if (fault)
        infermeter_log(sampler->m, INFERMETER_LOG_WARN, "kernel tracing has started on an old CUPTI", fields, 2);
    else
        infermeter_log(sampler->m, INFERMETER_LOG_INFO, "kernel tracing has started", fields, 1);
}

static const char *attach(struct sampler *sampler) {
    sampler->up.ref = totals_register(sampler->m, IMSHM_GAUGE, "infermeter_gpu_tracing_up", NULL);
    sampler->coverage = (struct coverage){0};
    buffers_give_up(); /* those that came while we were away */
    const char *problem = session_begin();
    if (!problem)
        problem = open_window(sampler);
    if (problem)
        return problem;
    sampler->sampled_seconds.ref =
        totals_register(sampler->m, IMSHM_COUNTER, "infermeter_gpu_sampled_seconds_total", NULL);
    tell_version(sampler);
    infermeter_set(sampler->m, sampler->up, 1);
    return NULL;
}

static bool is_settling(const struct sampler *sampler) {
    return buffers_are_out() && now_ns() - sampler->counted_ns < SETTLE_NS;
}

static const char *move_window(struct sampler *sampler, bool wanted) {
    bool is_due = now_ns() >= sampler->due_ns;
    bool rests = sampler->period_ns > sampler->window_ns;
    count_traced_time(sampler);
    if (sampler->state == TRACING && (!wanted || (is_due && rests)))
        return close_window(sampler);
    if (!wanted || !is_due)
        return NULL;
    coverage_next_window(&sampler->coverage, now_ns());
    const char *problem = coverage_problem(&sampler->coverage, now_ns());
    return problem ? problem : open_window(sampler);
}

static const char *sample(struct sampler *sampler, bool wanted) {
    const char *problem = move_window(sampler, wanted);
    if (problem)
        return problem;
    if (now_ns() - sampler->counted_ns >= SETTLE_NS && !buffers_are_out()) {
        totals_clear_spans(sampler->totals);
        return session_check();
    }
    /* CUPTI hands back only full buffers unless it is asked. */
    problem = session_flush();
    if (problem)
        return problem;
    read_buffers(sampler);
    return coverage_problem(&sampler->coverage, now_ns());
}

uint64_t sampler_tick(struct sampler *sampler) {
    bool wanted = infermeter_get_level(sampler->m) == INFERMETER_LEVEL_KERNEL;
    const char *problem = NULL;
    session_tidy();
    if (sampler_is_attached(sampler))
        problem = sample(sampler, wanted);
    else if (wanted && sampler->state == DORMANT)
        problem = attach(sampler);
    if (problem) {
        warn(sampler->m, "kernel tracing is not working", problem);
        detach(sampler);
        infermeter_set(sampler->m, sampler->up, 0);
        sampler->state = FAILED;
    }
    if (!wanted && sampler->state != DORMANT && !(sampler->state == RESTING && is_settling(sampler))) {
        detach(sampler);
        infermeter_remove_gauge(sampler->m, sampler->up);
        sampler->state = DORMANT;
    }
    uint64_t next_ns = now_ns() + TICK_NS;
    return wanted && sampler_is_attached(sampler) && sampler->due_ns < next_ns ? sampler->due_ns : next_ns;
}

void sampler_free(struct sampler *sampler) {
    detach(sampler);
    if (sampler->state != DORMANT)
        infermeter_remove_gauge(sampler->m, sampler->up);
    totals_free(sampler->totals);
    free(sampler);
}
