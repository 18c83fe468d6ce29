#include "incidents.h"

#include "metrics.h"
#include "pretend.h"
#include "scheduler.h"
#include "traffic.h"

#include <unistd.h>

enum { FIRST_AFTER_SECONDS = 5, SECONDS_APART = 20, MOST_RUNNING_WITH_ROOM = 8, PREFILL_TOKENS_A_SECOND = 28000 };

static double next_at = INFINITY;
static double blocks_return_at = INFINITY;

static void block_the_loop(double seconds) {
    usleep((useconds_t)(seconds * 1e6));
}

static void collect_all_garbage(double seconds) {
    infermeter_pause_begin(metrics.handle, metrics.gc, metrics_now());
    block_the_loop(seconds);
    infermeter_pause_end(metrics.handle, metrics.gc, metrics_now());
}

static void send_long_prompt(double seconds) {
    traffic_send_long_prompt((uint32_t)(seconds * PREFILL_TOKENS_A_SECOND));
}

static void stumble(double seconds) {
    pretend_to_stumble(WORK_VERIFY, seconds * 1e6);
}

static void lend_blocks(double seconds) {
    scheduler_lend_blocks(UINT32_MAX);
    blocks_return_at = seconds_now() + seconds;
}

static const struct incident {
    void (*happen)(double seconds);
    double seconds;
    const char *part; /* of a request's time, in which it should show */
    const char *story;
    bool needs_room; /* in a busy engine it would only join the queue */
} INCIDENTS[] = {
    {collect_all_garbage, 0.9, "pause", "a full garbage collection stops the engine", false},
    {send_long_prompt, 0.5, "other_prefill", "somebody's very long prompt takes the engine", true},
    {stumble, 0.8, "slow_step", "one pass of the model hangs", false},
    {lend_blocks, 2, "preempted", "something else takes the KV cache", false},
    {block_the_loop, 0.8, "between_steps", "a blocking call holds up the loop", false},
};

void incidents_start(void) {
    next_at = seconds_now() + FIRST_AFTER_SECONDS;
}

void incidents_happen(void) {
    static size_t count;
    double now = seconds_now();
    if (now >= blocks_return_at) {
        scheduler_lend_blocks(0);
        blocks_return_at = INFINITY;
    }
    /* It waits for requests to hit. */
    if (now < next_at || scheduler_running() < 2)
        return;
    const struct incident *incident = &INCIDENTS[count % (sizeof INCIDENTS / sizeof *INCIDENTS)];
    bool has_room = scheduler_running() <= MOST_RUNNING_WITH_ROOM && scheduler_shortage() == SHORT_OF_NOTHING;
    if (incident->needs_room && !has_room) {
        count += now > next_at + SECONDS_APART; /* it gives way to the next */
        return;
    }
    count++;
    next_at = now + SECONDS_APART;
    printf("Incident (%s): %s for about %g s.\n", incident->part, incident->story, incident->seconds);
    fflush(stdout);
    incident->happen(incident->seconds);
}
