#include "otlp/courier.h"

#include "base/least.h"
#include "base/random.h"
#include "format/gzip.h"
#include "otlp/envelope.h"

enum { FIRST_BACKOFF_MS = 1000, LONGEST_BACKOFF_MS = 30000 };

static const struct signal_info {
    const char *name;
    enum loss refused, late;
} SIGNALS[SIGNAL_COUNT] = {[SIGNAL_METRICS] = {"metrics", LOSS_OTLP_POINTS_REFUSED, LOSS_OTLP_POINTS_LATE},
                           [SIGNAL_TRACES] = {"traces", LOSS_OTLP_SPANS_REFUSED, LOSS_OTLP_SPANS_LATE}};

static const char *shown_url(const struct courier *courier) {
    return courier->post.route->endpoint.shown;
}

void courier_count_late(const struct courier *courier, uint64_t count) {
    loss_count(SIGNALS[courier->signal].late, count, shown_url(courier), NULL);
}

static uint64_t ms_left(const struct courier *courier) {
    uint64_t now_ns = monotonic_ns();
    return courier->deadline_ns > now_ns ? (courier->deadline_ns - now_ns) / NS_PER_MS : 0;
}

static void try_batch(struct courier *courier) {
    uint64_t timeout_ms = least(courier->post.route->attempt_ms, ms_left(courier));
    courier->stage = COURIER_POSTING;
    post_send(&courier->post, &courier->batch, timeout_ms ? timeout_ms : 1);
}

static void on_timer(uv_timer_t *timer) {
    struct courier *courier = timer->data;
    if (courier->stage == COURIER_WAITING) {
        counter_add(courier->retries, 1);
        try_batch(courier);
    } else {
        courier->stage = COURIER_READY;
        courier->on_ready(courier);
    }
}

static void start_timer(struct courier *courier, uint64_t ms) {
    uv_update_time(courier->timer.loop);
    /* The loop's time is rounded down, and a receiver that asked for a wait gets all of it. */
    uv_timer_start(&courier->timer, on_timer, ms ? ms + 1 : 0, 0);
}

/* Is done with the batch, and takes no other for a while. */
static void rest(struct courier *courier, uint64_t ms) {
    buffer_free(&courier->batch);
    courier->item_count = 0;
    courier->stage = COURIER_RESTING;
    start_timer(courier, ms);
}

/* From half of the backoff up to all of it, so that a fleet does not come back at one moment. */
static uint64_t take_backoff_ms(struct courier *courier) {
    uint64_t backoff_ms = courier->backoff_ms;
    courier->backoff_ms = least(2 * backoff_ms, LONGEST_BACKOFF_MS);
    return backoff_ms - random_number() % (backoff_ms / 2);
}

static void retry_or_give_up(struct courier *courier, uint64_t asked_ms) {
    uint64_t wait_ms = asked_ms || courier->is_hurried ? asked_ms : take_backoff_ms(courier);
    courier->was_asked_to_wait = asked_ms != 0;
    courier->was_late = courier->is_hurried || wait_ms >= ms_left(courier);
    if (courier->was_late) {
        courier_count_late(courier, courier->item_count);
        rest(courier, wait_ms);
    } else {
        courier->stage = COURIER_WAITING;
        start_timer(courier, wait_ms);
    }
}

static void note_health(struct courier *courier, bool is_failing, const char *why) {
    if (is_failing && !courier->is_failing)
        LOG(LOG_LEVEL_WARN, "an OTLP export has failed", LOG_TEXT("url", shown_url(courier)), LOG_TEXT("error", why),
            LOG_ABOUT_EXPORT);
    if (!is_failing && courier->is_failing)
        LOG(LOG_LEVEL_INFO, "OTLP export works again", LOG_TEXT("url", shown_url(courier)));
    courier->is_failing = is_failing;
    if (is_failing && courier->on_failure)
        courier->on_failure(courier);
}

static void on_answer(struct post *post, const struct answer *answer, const char *why, uint64_t wait_ms) {
    struct courier *courier = CONTAINER_OF(post, struct courier, post);
    note_health(courier, answer->verdict != BATCH_ACCEPTED, why);
    if (answer->verdict == BATCH_TO_RETRY) {
        retry_or_give_up(courier, wait_ms);
        return;
    }
    uint64_t count = courier->item_count;
    uint64_t refused = answer->verdict == BATCH_REFUSED ? count : least(answer->rejected, count);
    loss_count(SIGNALS[courier->signal].refused, refused, shown_url(courier), *why ? why : NULL);
    if (!refused && *why)
        LOG_ONCE(why, LOG_LEVEL_WARN, "the OTLP receiver has a warning", LOG_TEXT("url", shown_url(courier)),
                 LOG_TEXT("warning", why), LOG_ABOUT_EXPORT);
    counter_add(courier->exported, (double)(count - refused));
    courier->backoff_ms = FIRST_BACKOFF_MS;
    courier->was_late = false;
    rest(courier, 0);
}

static void drop_unpacked(struct courier *courier) {
    if (courier->unpacked)
        courier->unpacked->destroy(courier->unpacked);
    courier->unpacked = NULL;
    uv_idle_stop(&courier->packer);
}

static void on_pack(uv_idle_t *packer) {
    struct courier *courier = packer->data;
    for (uint64_t until_ns = monotonic_ns() + OTLP_TURN_NS;
         courier->unpacked->next(courier->unpacked, &courier->batch);)
        if (monotonic_ns() >= until_ns)
            return;
    drop_unpacked(courier);
    try_batch(courier);
}

void courier_send(struct courier *courier, struct buffer *items, uint64_t count, uint64_t deadline_ns) {
    struct body *body = envelope_body(courier->context->settings->resource.bytes, items);
    courier->unpacked = courier->post.route->compression == COMPRESSION_GZIP ? gzip_body(body) : body;
    courier->item_count = count;
    courier->deadline_ns = deadline_ns;
    courier->stage = COURIER_PACKING;
    uv_idle_start(&courier->packer, on_pack);
}

void courier_hurry(struct courier *courier) {
    courier->is_hurried = true;
    if (courier->stage >= COURIER_WAITING && !courier->was_asked_to_wait)
        start_timer(courier, 0);
}

bool courier_waits_until(const struct courier *courier, uint64_t time_ns) {
    uint64_t wait_ns = uv_timer_get_due_in(&courier->timer) * NS_PER_MS;
    return courier->stage >= COURIER_WAITING && monotonic_ns() + wait_ns > time_ns;
}

void courier_start(struct courier *courier, struct otlp_context *context, enum otlp_signal signal,
                   void (*on_ready)(struct courier *courier)) {
    const struct signal_info *info = &SIGNALS[signal];
    uv_loop_t *loop = context->transfers.timer.loop;
    *courier =
        (struct courier){.on_ready = on_ready, .context = context, .signal = signal, .backoff_ms = FIRST_BACKOFF_MS};
    courier->post = (struct post){.transfers = &context->transfers,
                                  .route = &context->settings->routes[signal],
                                  .headers_file = &context->headers_file,
                                  .on_answer = on_answer};
    post_open(&courier->post);
    uv_idle_init(loop, &courier->packer);
    uv_timer_init(loop, &courier->timer);
    courier->packer.data = courier;
    courier->timer.data = courier;
    courier->exported = store_hold_builtin(context->store, METRIC_OTLP_EXPORTED, NULL, &info->name);
    courier->retries = store_hold_builtin(context->store, METRIC_OTLP_RETRIES, NULL, &info->name);
    store_show_losses(context->store, LOSSES[info->late].metric);

    LOG(LOG_LEVEL_INFO, "exporting over OTLP", LOG_TEXT("signal", info->name), LOG_TEXT("url", shown_url(courier)));
    if (courier->post.route->endpoint.has_grpc_port)
        LOG_ONCE(NULL, LOG_LEVEL_WARN, "port 4317 is usually for OTLP over gRPC, and the daemon speaks HTTP: try 4318",
                 LOG_TEXT("url", shown_url(courier)), LOG_ABOUT_EXPORT);
}

void courier_stop(struct courier *courier) {
    courier_count_late(courier, courier->item_count);
    post_close(&courier->post);
    drop_unpacked(courier);
    buffer_free(&courier->batch);
    uv_close((uv_handle_t *)&courier->packer, NULL);
    uv_close((uv_handle_t *)&courier->timer, NULL);
}
