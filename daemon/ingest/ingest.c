#include "ingest/ingest.h"

#include "base/alloc.h"
#include "inference/scheduler.h"
#include "ingest/discovery.h"
#include "ingest/gauges.h"
#include "ingest/ring.h"
#include "shm_protocol/locks.h"
#include "store/gauge.h"

#include <errno.h>
#include <unistd.h>
#include <utlist.h>

/* A producer makes no system call, so it cannot wake us: the wait between polls decides both the idle
 * cost and the rate that a ring can take without warning. It is ALERT_MS at most for a while after a
 * new producer or heavy traffic, and CALM_MS otherwise. */
enum { POLL_MIN_MS = 1, POLL_ALERT_MS = 16, POLL_CALM_MS = 80, UPKEEP_MS = 500, RING_BYTES_PER_PASS = 256 * 1024 };
#define TARGET_FILL 0.125
#define HEAVY_FILL (1.0 / 32)
#define ALERT_NS (2 * NS_PER_SECOND)

static const char *const EXIT_NAMES[EXIT_KINDS] = {"closed", "died", "set_aside"};

static void dismiss(struct ingest *ingest, struct producer *producer, bool seized) {
    enum producer_exit how = seized ? producer_finish(producer) : EXIT_SET_ASIDE;
    const char *model = producer->engine.model ? producer->engine.model->name : NULL;
    ingest->exits[how]->value++;
    if (how == EXIT_SET_ASIDE)
        loss_count(ingest->store, producer->damage, 1, producer->file_name, NULL);
    LOG(how == EXIT_DIED && producer->engine.open_requests ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "producer gone",
        LOG_TEXT("how", EXIT_NAMES[how]), LOG_TEXT("model_name", model), LOG_TEXT("pid", producer->pid),
        LOG_INTEGER("open_requests", producer->engine.open_requests));
    if (how == EXIT_DIED)
        ingest_report(producer, "died");
    if (seized)
        segment_remove(&producer->segment, ingest->directory, producer->file_name);
    discovery_release(ingest->discovery, producer->file_name, !seized);
    DL_DELETE(ingest->producers, producer);
    ingest->producer_count--;
    producer_free(producer);
}

/* Returns whether the producer is still with us. */
static bool check_life(struct ingest *ingest, struct producer *producer) {
    bool seized = segment_seize(&producer->segment);
    if (!seized && !producer->damage)
        return true;
    dismiss(ingest, producer, seized);
    return false;
}

void ingest_adopt(struct ingest *ingest, struct producer *producer, const char *file_name) {
    producer_start(producer, ingest, file_name);
    DL_APPEND(ingest->producers, producer);
    ingest->producer_count++;
    if (!check_life(ingest, producer))
        return;
    LOG(LOG_LEVEL_DEBUG, "producer found", LOG_TEXT("model_name", producer->engine.model->name),
        LOG_TEXT("pid", producer->pid), LOG_TEXT("segment", file_name));
    ingest_hurry(ingest);
}

enum thoroughness {
    BUSY_RINGS,    /* a share of each ring, and only of producers that have new records */
    ALL_PRODUCERS, /* the same, and the others' dictionaries, cells and tallies too */
    EVERYTHING
};

/* Returns the share of the fullest ring that was waiting. */
static double drain_all(struct ingest *ingest, enum thoroughness how) {
    double fullest = 0;
    uint64_t now_ns = monotonic_ns();
    for (struct producer *producer = ingest->producers, *next; producer; producer = next) {
        next = producer->next;
        if (how != EVERYTHING && now_ns < producer->rest_until_ns)
            continue;
        if (how == BUSY_RINGS && !rings_have_news(producer))
            continue;
        fullest = fmax(fullest, producer_drain(producer, how == EVERYTHING ? UINT64_MAX : RING_BYTES_PER_PASS));
        if (producer->damage)
            check_life(ingest, producer);
    }
    return fullest;
}

static void poll_rings(struct ingest *ingest, enum thoroughness how);
static void on_poll_timer(uv_timer_t *timer) {
    poll_rings(timer->data, BUSY_RINGS);
}
static void on_backlog(uv_idle_t *idle) {
    poll_rings(idle->data, BUSY_RINGS);
}

/* Drains, and sets the time of the next poll. It aims to find the fullest ring an eighth full: it
 * speeds up at once, and slows down by steps. */
static void poll_rings(struct ingest *ingest, enum thoroughness how) {
    uint64_t now_ns = monotonic_ns();
    double waited_ms = (double)(now_ns - ingest->polled_ns) / NS_PER_MS;
    bool expecting = discovery_retry(ingest->discovery);
    double fullest = drain_all(ingest, how);
    if (fullest >= HEAVY_FILL)
        ingest->alert_until_ns = now_ns + ALERT_NS;
    double longest_ms = now_ns < ingest->alert_until_ns ? POLL_ALERT_MS : POLL_CALM_MS;
    double next_ms = fmin(fmin(waited_ms * TARGET_FILL / fullest, (double)ingest->poll_ms * 2), longest_ms);
    ingest->polled_ns = now_ns;
    ingest->poll_ms = next_ms > POLL_MIN_MS ? (uint64_t)next_ms : POLL_MIN_MS;
    /* An idle handle, unlike a timer of 0 ms, lets HTTP have its turn between passes. */
    if (fullest >= 2 * TARGET_FILL)
        uv_idle_start(&ingest->backlog, on_backlog);
    else
        uv_idle_stop(&ingest->backlog);
    if (ingest->producers || expecting)
        uv_timer_start(&ingest->poll_timer, on_poll_timer, ingest->poll_ms, 0);
}

void ingest_hurry(struct ingest *ingest) {
    ingest->alert_until_ns = monotonic_ns() + ALERT_NS;
    if (uv_is_active((uv_handle_t *)&ingest->poll_timer) && ingest->poll_ms == POLL_MIN_MS)
        return;
    ingest->poll_ms = POLL_MIN_MS;
    uv_timer_start(&ingest->poll_timer, on_poll_timer, POLL_MIN_MS, 0);
}

static void check_stall(struct ingest *ingest, struct producer *producer, uint64_t now_ns) {
    const struct model *model = producer->engine.model;
    double idle_seconds = producer_idle_seconds(producer, now_ns);
    bool stalled =
        scheduler_has_work(&producer->engine) && idle_seconds >= ns_to_seconds(ingest->settings->stall_after_ns);
    if (stalled != producer->stalled)
        LOG(stalled ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, stalled ? "producer stalled" : "producer no longer stalled",
            LOG_TEXT("model_name", model->name), LOG_TEXT("pid", producer->pid),
            LOG_INTEGER("waiting", producer->engine.scheduler.waiting),
            LOG_INTEGER("running", producer->engine.scheduler.running));
    if (stalled && !producer->stalled)
        ingest_report(producer, "stalled");
    producer->stalled = stalled;
    if (!producer->idle_gauge) {
        const char *values[] = {model->name, producer->pid};
        producer->idle_gauge = store_builtin(ingest->store, METRIC_PRODUCER_IDLE, producer->labels.bytes, values);
        producer->stalled_gauge = store_builtin(ingest->store, METRIC_PRODUCER_STALLED, producer->labels.bytes, values);
    }
    gauge_set(producer->idle_gauge, round(idle_seconds * 1000) / 1000);
    gauge_set(producer->stalled_gauge, stalled);
}

static void check_producers(struct ingest *ingest) {
    uint64_t now_ns = monotonic_ns();
    for (struct producer *producer = ingest->producers, *next; producer; producer = next) {
        next = producer->next;
        if (check_life(ingest, producer))
            check_stall(ingest, producer, now_ns);
    }
    loss_count(ingest->store, LOSS_QUANTILE_MEMORY, ingest->store->budget.samples_refused, NULL, NULL);
    ingest->store->budget.samples_refused = 0;
}

static void on_upkeep(uv_timer_t *timer) {
    struct ingest *ingest = timer->data;
    /* Drained first, or a daemon that was itself paused would take its producers for stalled. */
    poll_rings(ingest, ALL_PRODUCERS);
    check_producers(ingest);
    discovery_upkeep(ingest->discovery);
}

void ingest_drain(struct ingest *ingest) {
    discovery_catch_up(ingest->discovery);
    poll_rings(ingest, EVERYTHING);
}

void ingest_refresh(struct ingest *ingest) {
    ingest_drain(ingest);
    check_producers(ingest);
    gauges_refresh(ingest);
    gauge_set(ingest->producers_gauge, (double)ingest->producer_count);
    gauge_set(ingest->waiting_gauge, (double)ingest->waiting_count);
    inference_refresh(ingest->inference, monotonic_ns());
}

/* A directory takes only read locks, which do not exclude each other. So a daemon locks, and then
 * looks for another. Two that start together both step back, and try again at different times. */
static bool claim_channel(int directory, const char *channel) {
    off_t byte = imshm_channel_byte(channel);
    for (int attempt = 0; attempt < 5; attempt++) {
        if (imshm_try_lock(directory, F_RDLCK, byte) && !imshm_is_locked(directory, byte))
            return true;
        imshm_try_lock(directory, F_UNLCK, byte);
        usleep((useconds_t)(monotonic_ns() / 7 % 20000));
    }
    return false;
}

bool ingest_start(struct ingest *ingest, uv_loop_t *loop, const struct ingest_settings *settings,
                  struct inference *inference, struct recorder *recorder, struct buffer *error) {
    struct store *store = inference->store;
    *ingest = (struct ingest){
        .settings = settings, .store = store, .inference = inference, .recorder = recorder, .poll_ms = POLL_MIN_MS};
    ingest->directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (ingest->directory < 0) {
        buffer_printf(error, "cannot open " IMSHM_DIRECTORY ": %s", strerror(errno));
        return false;
    }
    if (!claim_channel(ingest->directory, settings->channel)) {
        buffer_printf(
            error, "another infermeterd is already serving channel \"%s\"; stop it, or choose another with --channel",
            settings->channel);
        close(ingest->directory);
        return false;
    }
    ingest->records = store_builtin(store, METRIC_RECORDS, NULL, NULL);
    ingest->producers_gauge = store_builtin(store, METRIC_PRODUCERS, NULL, NULL);
    ingest->waiting_gauge = store_builtin(store, METRIC_PRODUCERS_WAITING, NULL, NULL);
    for (size_t i = 0; i < EXIT_KINDS; i++)
        ingest->exits[i] = store_builtin(store, METRIC_PRODUCER_EXITS, NULL, &EXIT_NAMES[i]);

    segment_guard_start();
    uv_timer_init(loop, &ingest->poll_timer);
    uv_timer_init(loop, &ingest->upkeep_timer);
    uv_idle_init(loop, &ingest->backlog);
    ingest->poll_timer.data = ingest->upkeep_timer.data = ingest->backlog.data = ingest;
    ingest->discovery = discovery_start(ingest, loop);
    /* Nothing is drained before the loop runs, so a start that fails later takes nothing with it. */
    uv_timer_start(&ingest->upkeep_timer, on_upkeep, 0, UPKEEP_MS);
    return true;
}

void ingest_stop(struct ingest *ingest) {
    while (ingest->producers) {
        struct producer *producer = ingest->producers;
        DL_DELETE(ingest->producers, producer);
        producer_free(producer);
    }
    discovery_stop(ingest->discovery);
    uv_close((uv_handle_t *)&ingest->poll_timer, NULL);
    uv_close((uv_handle_t *)&ingest->upkeep_timer, NULL);
    uv_close((uv_handle_t *)&ingest->backlog, NULL);
    close(ingest->directory);
}
