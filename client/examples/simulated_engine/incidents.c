#include "incidents.h"

#include "metrics.h"
#include "pretend.h"
#include "scheduler.h"
#include "traffic.h"

enum { FIRST_AFTER_SECONDS = 5, SECONDS_APART = 20, LENT_SECONDS = 2, MOST_RUNNING_WITH_ROOM = 8 };

static double next_at = INFINITY;
static double blocks_return_at = INFINITY;

static void collect_all_garbage(void) {
    infermeter_pause_begin(metrics.handle, metrics.gc, metrics_now());
    pretend_to_work(WORK_OTHER, 900000);
    infermeter_pause_end(metrics.handle, metrics.gc, metrics_now());
}

static void send_long_prompt(void) {
    traffic_send_long_prompt(14000);
}

static void stumble(void) {
    pretend_to_stumble(WORK_VERIFY, 800000);
}

static void lend_blocks(void) {
    scheduler_lend_blocks(UINT32_MAX);
    blocks_return_at = seconds_now() + LENT_SECONDS;
}

static void block_the_loop(void) {
    pretend_to_work(WORK_OTHER, 800000);
}

static const struct incident {
    void (*happen)(void);
    const char *part; /* of a request's time, in which it should show */
    const char *story;
    bool needs_room; /* in a busy engine it would only join the queue */
} INCIDENTS[] = {
    {collect_all_garbage, "pause", "a full garbage collection stops the engine", false},
    {send_long_prompt, "other_prefill", "somebody sends a very long prompt", true},
    {stumble, "slow_step", "one pass of the model takes far too long", false},
    {lend_blocks, "preempted", "something else takes the KV cache for a while", false},
    {block_the_loop, "between_steps", "a blocking call holds up the loop", false},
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
    if (incident->needs_room &&
        (scheduler_running() > MOST_RUNNING_WITH_ROOM || scheduler_shortage() != SHORT_OF_NOTHING))
        return;
    count++;
    next_at = now + SECONDS_APART;
    printf("Incident (%s): %s.\n", incident->part, incident->story);
    fflush(stdout);
    incident->happen();
}
