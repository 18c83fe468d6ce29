#include "traffic.h"

#include "metrics.h"
#include "model.h"
#include "pretend.h"
#include "process.h"
#include "scheduler.h"

#include <infermeter/log.h>

static uint32_t begun;

/* Apart from drand48, so that every run gets the same requests at the same times. */
static double chance(void) {
    static unsigned short seed[3] = {1, 2, 3};
    return erand48(seed);
}

static double around(double mean, double most) {
    return fmin(-mean * log(1 - chance()), most);
}

static struct request make_up(void) {
    struct request r = {0};
    r.prompt_tokens = 32 + (uint32_t)around(500, 4000);
    r.wanted_tokens = 8 + (uint32_t)around(220, 1000);
    r.cached_tokens = chance() < 0.6 ? (uint32_t)(r.prompt_tokens * chance()) : 0;
    if ((begun + 1) % 200 == 20)
        r.prompt_tokens += MODEL_MAX_PROMPT_TOKENS;
    return r;
}

/* A request begins when it arrived, and not when the loop got round to it. */
static void arrive(struct request r, double seconds_ago) {
    infermeter *m = metrics.handle;
    if (!scheduler_has_room()) {
        infermeter_add(m, metrics.rejected_requests, 1);
        INFERMETER_LOG_ONCE(m, INFERMETER_LOG_WARN, "queue full", infermeter_integer("running", scheduler_running()));
        return;
    }
    begun++;
    snprintf(r.id, sizeof r.id, "sim-%08x-%u", process_run_id(), begun);
    snprintf(r.traceparent, sizeof r.traceparent, "00-%016x%016x-%016x-01", process_run_id(), begun, begun);
    infermeter_request_begin(m, &r.metrics, r.prompt_tokens, metrics_now() - (uint64_t)(seconds_ago * 1e9));
    infermeter_request_identify(m, &r.metrics, r.id, r.traceparent);
    if (r.prompt_tokens > MODEL_MAX_PROMPT_TOKENS)
        infermeter_request_refuse(m, &r.metrics, metrics_now());
    else
        scheduler_add(&r);
}

void traffic_send_long_prompt(uint32_t tokens) {
    arrive((struct request){.prompt_tokens = tokens, .wanted_tokens = 20}, 0);
}

void traffic_take_in(void) {
    static double start;
    static double next_arrival; /* in seconds since the start */
    if (!begun)
        start = seconds_now();
    double elapsed = seconds_now() - start;
    /* The load swells and ebbs, so that the queue has something to show. */
    while (next_arrival <= elapsed) {
        arrive(make_up(), elapsed - next_arrival);
        next_arrival += around(1 / (9 + 6 * sin(next_arrival / 6)), INFINITY);
    }
}

uint32_t traffic_requests_begun(void) {
    return begun;
}
