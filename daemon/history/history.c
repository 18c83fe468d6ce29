#include "history/history.h"

#include "base/least.h"
#include "base/quantity.h"
#include "explain/finished.h"
#include "history/news.h"
#include "history/open_names.h"
#include "history/slicer.h"

#include <errno.h>
#include <strings.h>

enum { MOST_INQUIRIES = 16 };
/* An idle engine's slices are written this many at a time, to spare the disk. */
enum { QUIET_SLICES = 30 };
/* With hundreds of busy models, slices get longer, so that cutting takes at most this share of the loop. */
enum { REST_PER_CUT = 25 };
#define TURN_NS (2 * NS_PER_MS)
#define LEAST_SLICE_NS (50 * NS_PER_MS) /* for a query that wants the latest */
#define HALF_TICK_NS (NS_PER_SECOND / 2)
#define OPENING_PATIENCE_NS NS_PER_SECOND

struct history {
    struct history_source source;
    struct journal journal;
    struct database database;
    struct writer *writer;
    struct readers *readers;
    struct news news;
    struct slicer slicer;
    struct open_names open_names;
    struct history_status status;

    uv_timer_t tick, early_cut;
    uv_idle_t cutting;
    int open_handles;
    bool is_stuck;
    uint64_t cut_work_ns;
    unsigned quiet_slices;
    double latest_seconds; /* of what earlier daemons stored, or this one before the clock was set back */
    struct inquiry *awaiting_next_cut, *awaiting_this_cut;
    size_t awaiting_count;
    void (*on_change)(void *data);
    void *change_data;
};

const char *history_parse_size(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t *bytes = field;
    *bytes = 0;
    if (strcasecmp(text, "off") == 0)
        return NULL;
    bool is_valid = quantity_parse_bytes(text, bytes) && (!*bytes || *bytes >= LEAST_HISTORY_BYTES);
    return is_valid ? NULL : "a size of 1M or more, such as 1G, or off";
}

static void on_request(void *data, struct explained *request) {
    news_add_request(&((struct history *)data)->news, request);
}

static void on_incident(struct journal *journal, const struct incident *incident) {
    news_add_incident(&CONTAINER_OF(journal, struct history, journal)->news, incident);
}

static void on_forgetting(struct journal *journal, struct model *model) {
    slicer_take(&CONTAINER_OF(journal, struct history, journal)->slicer, model);
}

static void on_resumed_row(struct journal *journal, const struct producer *producer, const struct request *row) {
    open_names_recall(&CONTAINER_OF(journal, struct history, journal)->open_names, producer, row);
}

static void report_own(struct history *history, const char *kind, const char *text) {
    news_add_incident(&history->news, &(struct incident){.kind = kind, .time_ns = monotonic_ns(), .text = text});
}

static void tell_watcher(void *data) {
    struct history *history = data;
    if (history->on_change)
        history->on_change(history->change_data);
}

static void pass_on(struct history *history, struct inquiry **list, bool is_to_run) {
    while (*list) {
        struct inquiry *inquiry = *list;
        DL_DELETE(*list, inquiry);
        history->awaiting_count--;
        inquiry->ticket = writer_wake(history->writer);
        if (is_to_run)
            readers_add(history->readers, inquiry);
        inquiry_drop(inquiry);
    }
}

static void finish_cut(struct history *history) {
    bool has_activity;
    struct parcel *slice = slicer_finish_cut(&history->slicer, &has_activity);
    if (slice)
        writer_add(history->writer, slice);
    history->quiet_slices += slice != NULL;
    if (news_hand_over(&history->news) || has_activity || history->quiet_slices >= QUIET_SLICES) {
        history->quiet_slices = 0;
        writer_wake(history->writer);
    }
}

static void on_early_cut(uv_timer_t *timer);

static uint64_t rest_ns(const struct history *history) {
    uint64_t due_ns = history->slicer.cut_ns + history->cut_work_ns * REST_PER_CUT;
    return (uint64_t)time_between(monotonic_ns(), due_ns);
}

static void plan_early_cut(struct history *history) {
    if (!history->awaiting_next_cut || history->slicer.is_cutting)
        return;
    double wait_ns =
        fmax(time_between(monotonic_ns(), history->slicer.cut_ns + LEAST_SLICE_NS), (double)rest_ns(history));
    uv_timer_start(&history->early_cut, on_early_cut, least((uint64_t)wait_ns, NS_PER_SECOND) / NS_PER_MS, 0);
}

static void cut_some(uv_idle_t *idle) {
    struct history *history = idle->data;
    /* By the thread's own time, or one preemption would pass for a lot of work. */
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool has_finished = slicer_cut_some(&history->slicer, history->source.models, monotonic_ns() + TURN_NS);
    history->cut_work_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    if (!has_finished) {
        uv_idle_start(idle, cut_some);
        return;
    }
    uv_idle_stop(idle);
    finish_cut(history);
    pass_on(history, &history->awaiting_this_cut, true);
    plan_early_cut(history);
}

/* While the writer's queue is full, the slice stays open and grows longer, which loses nothing. */
static void cut(struct history *history, bool is_on_the_second) {
    struct slicer *slicer = &history->slicer;
    if (slicer->is_cutting)
        return;
    struct writer_report report = writer_report(history->writer);
    slicer->most_bytes = (size_t)report.facts.room.slice_bytes;
    if (report.queued_figure_bytes >= MOST_QUEUED_FIGURE_BYTES) {
        pass_on(history, &history->awaiting_next_cut, true);
        return;
    }
    history->awaiting_this_cut = history->awaiting_next_cut;
    history->awaiting_next_cut = NULL;
    history->cut_work_ns = 0;
    int64_t end_ms = slicer->end_ms;
    slicer_begin_cut(slicer, is_on_the_second);
    if (slicer->start_ms < end_ms)
        history->latest_seconds = fmax(history->latest_seconds, (double)end_ms / 1000 + 1);
    cut_some(&history->cutting);
}

static void on_early_cut(uv_timer_t *timer) {
    struct history *history = timer->data;
    if (history->awaiting_next_cut)
        cut(history, false);
}

static void on_tick(uv_timer_t *timer);

static void plan_tick(struct history *history) {
    uv_update_time(history->tick.loop);
    uv_timer_start(&history->tick, on_tick, (uint64_t)(1001 - unix_ms() % 1000), 0);
}

static void on_tick(uv_timer_t *timer) {
    struct history *history = timer->data;
    if (history->source.models->producers)
        history->source.drain(history->source.drain_data);
    if (rest_ns(history) < HALF_TICK_NS)
        cut(history, true);
    if (news_hand_over(&history->news))
        writer_wake(history->writer);
    if (readers_load(history->readers))
        tell_watcher(history);
    plan_tick(history);
}

/* A reference such as @12 must go on meaning the same request. If the file cannot say how far they have got,
 * the time in microseconds is beyond any. */
static void go_on_from_file(struct history *history) {
    writer_wait(history->writer, 0, monotonic_ns() + OPENING_PATIENCE_NS);
    struct archive_facts facts = writer_report(history->writer).facts;
    struct models *models = history->source.models;
    if (!facts.was_opened) {
        models->last_request_serial = (uint64_t)unix_ms() * 1000;
        return;
    }
    struct sql sql;
    database_begin_reading(&history->database, &sql);
    uint64_t last_open = open_names_load(&history->open_names, &sql);
    database_end_reading(&history->database, &sql);
    models->last_request_serial = last_open > (uint64_t)facts.last_serial ? last_open : (uint64_t)facts.last_serial;
    history->latest_seconds = (double)facts.latest_end_ns / 1e9;
}

static void connect_models(struct history *history) {
    struct models *models = history->source.models;
    news_start(&history->news, history->writer);
    slicer_start(&history->slicer, (size_t)writer_report(history->writer).facts.room.slice_bytes);
    history->journal = (struct journal){on_incident, on_forgetting, on_resumed_row};
    models->journal = &history->journal;
    models->finished->on_news = on_request;
    models->finished->news_data = history;
}

static void free_history(struct history *history) {
    if (history->writer)
        writer_free(history->writer);
    database_free(&history->database);
    free(history);
}

struct history *history_start(uv_loop_t *loop, const struct history_settings *settings,
                              const struct history_source *source, struct buffer *error) {
    struct history *history = alloc_zeroed(sizeof *history);
    history->source = *source;
    database_init(&history->database, settings->directory, source->channel, settings->keeps_reserve);
    history->writer = writer_start(&history->database, (int64_t)settings->limit_bytes);
    if (history->writer)
        history->readers = readers_start(loop, &history->database, history->writer, tell_watcher, history);
    if (!history->readers) {
        buffer_printf(error, "--history-size: cannot start a thread: %s", strerror(errno));
        if (!history->writer || writer_stop(history->writer))
            free_history(history);
        return NULL;
    }
    history->status = (struct history_status){.path = history->database.path, .limit_bytes = settings->limit_bytes};
    go_on_from_file(history);
    connect_models(history);
    report_own(history, "daemon_started", "The daemon started.");

    uv_timer_init(loop, &history->tick);
    uv_timer_init(loop, &history->early_cut);
    uv_idle_init(loop, &history->cutting);
    history->tick.data = history;
    history->early_cut.data = history;
    history->cutting.data = history;
    history->open_handles = 3;
    plan_tick(history);
    return history;
}

void history_finish(struct history *history) {
    struct models *models = history->source.models;
    report_own(history, "daemon_stopped", "The daemon stopped.");
    /* One that was under way has passed some models already, so it takes a second cut. */
    for (int cuts = history->slicer.is_cutting ? 2 : 1; cuts; cuts--) {
        if (!history->slicer.is_cutting)
            slicer_begin_cut(&history->slicer, false);
        slicer_cut_some(&history->slicer, models, UINT64_MAX);
        finish_cut(history);
    }
    size_t most_names = (size_t)writer_report(history->writer).facts.room.most_open_names;
    writer_add(history->writer, open_names_pack(&history->open_names, models, most_names));
    models->journal = NULL;
    models->finished->on_news = NULL;
    database_release_reserve(&history->database);
}

static void on_closed(uv_handle_t *handle) {
    struct history *history = handle->data;
    if (--history->open_handles == 0 && !history->is_stuck)
        free_history(history);
}

void history_stop(struct history *history) {
    pass_on(history, &history->awaiting_next_cut, false);
    pass_on(history, &history->awaiting_this_cut, false);
    history->is_stuck = !readers_stop(history->readers);
    history->is_stuck |= !writer_stop(history->writer);
    news_free(&history->news);
    uv_close((uv_handle_t *)&history->tick, on_closed);
    uv_close((uv_handle_t *)&history->early_cut, on_closed);
    uv_close((uv_handle_t *)&history->cutting, on_closed);
}

const struct history_status *history_status(struct history *history) {
    struct writer_report report = writer_report(history->writer);
    history->status.bytes = (uint64_t)report.facts.bytes;
    history->status.extent = report.facts.extent;
    history->status.fault = LOSSES[report.fault.loss].reason;
    memcpy(history->status.problem, report.problem, sizeof report.problem);
    return &history->status;
}

bool history_may_reach(const struct history *history, double unix_seconds) {
    return unix_seconds <= history->latest_seconds;
}

uint64_t history_number_requests(struct history *history) {
    news_hand_over(&history->news);
    writer_wake(history->writer);
    return history->news.last_number;
}

bool history_is_busy(struct history *history) {
    return history->awaiting_count + readers_load(history->readers) >= MOST_INQUIRIES;
}

void history_ask(struct history *history, struct inquiry *inquiry, int64_t to_ms) {
    inquiry->asked_ns = monotonic_ns();
    news_hand_over(&history->news);
    if (to_ms <= history->slicer.end_ms && !history->slicer.is_cutting) {
        inquiry->ticket = writer_wake(history->writer);
        readers_add(history->readers, inquiry);
        return;
    }
    atomic_fetch_add(&inquiry->references, 1);
    DL_APPEND(history->awaiting_next_cut, inquiry);
    history->awaiting_count++;
    plan_early_cut(history);
}

void history_watch(struct history *history, void (*on_change)(void *data), void *data) {
    history->on_change = on_change;
    history->change_data = data;
}
