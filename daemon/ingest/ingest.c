#include "ingest/ingest.h"

#include "engine/models.h"
#include "engine/producers.h"
#include "ingest/roster.h"

#include <sys/resource.h>

/* A producer makes no system call, so it cannot wake us: the wait between polls decides both the idle
 * cost and the rate that a ring can take without warning. It is ALERT_MS at most for a while after a
 * new producer or heavy traffic, and CALM_MS otherwise. */
enum { POLL_MIN_MS = 1, POLL_ALERT_MS = 16, POLL_CALM_MS = 80, UPKEEP_MS = 500, UPKEEPS_PER_SCAN = 4 };
#define TARGET_FILL 0.125
#define HEAVY_FILL (1.0 / 32)
#define ALERT_NS (2 * NS_PER_SECOND)
#define TURN_NS (2 * NS_PER_MS)

/* For the daemon's own files, and for a look at one more segment. */
enum { OWN_DESCRIPTORS = 32 };

enum refresh_stage {
    REFRESH_NONE,
    REFRESH_AWAITS_SEARCH, /* one that began earlier will not do */
    REFRESH_SEARCHES,
    REFRESH_DRAINS,
    REFRESH_DRAINS_AGAIN /* for gauges at a limit, and for what was refused by a producer that has since ended */
};

struct ingest {
    const struct ingest_settings *settings;
    struct consumers consumers;
    struct discovery *discovery;
    struct roster roster;
    struct series *producers_gauge, *waiting_gauge;

    enum search wanted_search;
    uint64_t places; /* for live producers, as of the last search */
    bool has_tidying, is_halted;
    bool expects_traffic; /* a producer has arrived in this turn, or is about to */
    enum refresh_stage refresh_stage;
    uint64_t refreshes_asked, refreshes_begun, refreshes_finished;

    uv_timer_t poll_timer, upkeep_timer;
    uv_idle_t backlog;
    int open_handles;
    uint64_t poll_ms, polled_ns, alert_until_ns, upkeeps;
};

/* Each producer takes a descriptor, and with none left the daemon could not answer. */
static uint64_t count_places(const struct ingest_settings *settings) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return settings->max_producers;
    uint64_t spare = settings->spare_descriptors + OWN_DESCRIPTORS;
    uint64_t places = limit.rlim_cur - (spare < limit.rlim_cur / 2 ? spare : limit.rlim_cur / 2);
    return places < settings->max_producers ? places : settings->max_producers;
}

static void want_search(struct ingest *ingest, enum search search) {
    if (search > ingest->wanted_search)
        ingest->wanted_search = search;
}

static void begin_search(struct ingest *ingest) {
    /* Nothing says that one which waits has ended, or that it has a place now. So a refresh looks. */
    if (ingest->refresh_stage == REFRESH_AWAITS_SEARCH && discovery_waiting_count(ingest->discovery))
        want_search(ingest, SEARCH_ALL);
    discovery_begin(ingest->discovery, ingest->wanted_search);
    ingest->expects_traffic |= ingest->wanted_search == SEARCH_NEWS && discovery_has_pending(ingest->discovery);
    ingest->wanted_search = SEARCH_NONE;
    if (discovery_is_searching(ingest->discovery))
        ingest->places = count_places(ingest->settings);
    if (ingest->refresh_stage == REFRESH_AWAITS_SEARCH)
        ingest->refresh_stage = REFRESH_SEARCHES;
}

static void explain_waiting(const struct ingest *ingest) {
    if (ingest->places == ingest->settings->max_producers)
        LOG_ONCE(NULL, LOG_LEVEL_WARN, "there are more producers than --max-producers, so some wait undrained",
                 LOG_INTEGER("limit", ingest->places));
    else
        LOG_ONCE(NULL, LOG_LEVEL_WARN,
                 "the daemon is short of descriptors, so some producers wait undrained: raise the limit on open files",
                 LOG_INTEGER("room_for", ingest->places));
}

static void search_some(struct ingest *ingest) {
    struct roster *roster = &ingest->roster;
    if (!discovery_is_searching(ingest->discovery) || roster->count >= ingest->places)
        roster_unpark(roster);
    if (!discovery_is_searching(ingest->discovery) && ingest->wanted_search)
        begin_search(ingest);
    if (!discovery_is_searching(ingest->discovery))
        return;
    roster_find_ended(roster);
    if (roster->urgent)
        return;
    size_t waiting_count = discovery_waiting_count(ingest->discovery);
    struct reader *reader = discovery_step(ingest->discovery, roster->count < ingest->places);
    if (discovery_waiting_count(ingest->discovery) > waiting_count)
        explain_waiting(ingest);
    if (reader)
        roster_add(roster, reader);
    ingest->expects_traffic |= reader != NULL;
}

static void finish_refresh(struct ingest *ingest) {
    /* A group whose members' looks are out of step has been judged before all of these. And every rank that
     * there is has now been found. */
    for (struct engine *engine = ingest->consumers.models->engines; engine; engine = engine->hh.next) {
        bool was_gathering = engine->gathering != 0;
        engine->gathering = 0;
        if (engine->looked_count || was_gathering)
            consumers_judge(&ingest->consumers, engine);
    }
    producers_refresh(ingest->consumers.models, monotonic_ns());
    gauge_set(ingest->producers_gauge, (double)ingest->roster.count);
    gauge_set(ingest->waiting_gauge, (double)discovery_waiting_count(ingest->discovery));
    ingest->refreshes_finished = ingest->refreshes_begun;
    ingest->refresh_stage = REFRESH_NONE;
}

static void advance_refresh(struct ingest *ingest) {
    struct roster *roster = &ingest->roster;
    if (ingest->refresh_stage == REFRESH_NONE && ingest->refreshes_asked > ingest->refreshes_begun) {
        ingest->refreshes_begun++;
        ingest->refresh_stage = REFRESH_AWAITS_SEARCH;
        want_search(ingest, SEARCH_NEWS);
        roster->knows_who_ended = false;
        roster_find_ended(roster);
    }
    if (ingest->refresh_stage == REFRESH_SEARCHES && !discovery_is_searching(ingest->discovery)) {
        ingest->refresh_stage = REFRESH_DRAINS;
        roster_ask(roster, PASS_COMPLETE);
    }
    if (ingest->refresh_stage == REFRESH_DRAINS && !roster->owing_count) {
        ingest->refresh_stage = REFRESH_DRAINS_AGAIN;
        roster_ask_again(roster);
    }
    if (ingest->refresh_stage == REFRESH_DRAINS_AGAIN && !roster->owing_count &&
        !store_has_doomed(ingest->consumers.models->store))
        finish_refresh(ingest);
}

/* Returns whether there is more. */
static bool tidy_some(struct ingest *ingest) {
    enum { PIECES = 32 };
    struct models *models = ingest->consumers.models;
    bool frees_memory = true;
    for (int piece = 0; piece < PIECES && frees_memory; piece++)
        frees_memory = models_free_memory(models);
    if (ingest->has_tidying)
        ingest->has_tidying = models_tidy(models, monotonic_ns());
    return frees_memory || ingest->has_tidying;
}

/* Gives each kind of work a slice in turn. Returns whether any is left. */
static bool work(struct ingest *ingest, uint64_t until_ns) {
    ingest->roster.knows_who_ended = false;
    advance_refresh(ingest);
    for (;;) {
        search_some(ingest);
        advance_refresh(ingest);
        roster_work(&ingest->roster);
        bool more = tidy_some(ingest);
        advance_refresh(ingest);
        more |= roster_has_work(&ingest->roster) || discovery_is_searching(ingest->discovery) ||
                ingest->wanted_search || ingest->refreshes_asked > ingest->refreshes_finished;
        if (!more || monotonic_ns() >= until_ns)
            return more;
    }
}

static void on_poll_timer(uv_timer_t *timer);
static void on_backlog(uv_idle_t *idle);

/* Aims to find the fullest ring an eighth full: it speeds up at once, and slows down by steps. */
static uint64_t next_poll_ms(struct ingest *ingest, uint64_t now_ns) {
    double fullest = ingest->roster.fullest;
    double waited_ms = (double)(now_ns - ingest->polled_ns) / NS_PER_MS;
    if (fullest >= HEAVY_FILL || ingest->expects_traffic)
        ingest->alert_until_ns = now_ns + ALERT_NS;
    if (ingest->expects_traffic)
        return POLL_MIN_MS;
    double longest_ms = now_ns < ingest->alert_until_ns ? POLL_ALERT_MS : POLL_CALM_MS;
    double next_ms = fmin(fmin(waited_ms * TARGET_FILL / fullest, (double)ingest->poll_ms * 2), longest_ms);
    return next_ms > POLL_MIN_MS ? (uint64_t)next_ms : POLL_MIN_MS;
}

/* Works for a while, and sets the time of the next poll. */
static void take_turn(struct ingest *ingest, uint64_t work_ns) {
    if (ingest->is_halted)
        return;
    uint64_t now_ns = monotonic_ns();
    ingest->roster.fullest = 0;
    ingest->expects_traffic = false;
    bool more = work(ingest, now_ns + work_ns);
    ingest->poll_ms = next_poll_ms(ingest, now_ns);
    ingest->polled_ns = now_ns;
    /* An idle handle, unlike a timer of 0 ms, lets HTTP have its turn in between. */
    if (more || ingest->roster.fullest >= 2 * TARGET_FILL)
        uv_idle_start(&ingest->backlog, on_backlog);
    else
        uv_idle_stop(&ingest->backlog);
    if (ingest->roster.count || discovery_has_pending(ingest->discovery))
        uv_timer_start(&ingest->poll_timer, on_poll_timer, ingest->poll_ms, 0);
}

static void poll_rings(struct ingest *ingest) {
    if (discovery_has_pending(ingest->discovery))
        want_search(ingest, SEARCH_PENDING);
    roster_ask(&ingest->roster, PASS_RECORDS);
    take_turn(ingest, TURN_NS);
}

static void on_poll_timer(uv_timer_t *timer) {
    poll_rings(timer->data);
}

static void on_backlog(uv_idle_t *idle) {
    poll_rings(idle->data);
}

static void on_news(void *ingest) {
    want_search(ingest, SEARCH_NEWS);
    poll_rings(ingest);
}

static void on_upkeep(uv_timer_t *timer) {
    struct ingest *ingest = timer->data;
    struct roster *roster = &ingest->roster;
    bool has_place = discovery_waiting_count(ingest->discovery) && roster->count < count_places(ingest->settings);
    want_search(ingest, ++ingest->upkeeps % UPKEEPS_PER_SCAN == 0 || has_place ? SEARCH_ALL : SEARCH_NEWS);
    roster->knows_who_ended = false;
    roster_find_ended(roster);
    roster_ask(roster, PASS_HEALTH);
    ingest->has_tidying = true;
    store_return_memory(ingest->consumers.models->store);
    take_turn(ingest, TURN_NS);
}

uint64_t ingest_ask_refresh(struct ingest *ingest) {
    ingest->refreshes_asked = ingest->refreshes_begun + 1;
    return ingest->refreshes_asked;
}

bool ingest_refresh(struct ingest *ingest, uint64_t ticket, uint64_t work_ns) {
    if (ingest->refreshes_finished < ticket)
        take_turn(ingest, work_ns);
    return ingest->refreshes_finished >= ticket || ingest->is_halted;
}

void ingest_drain(struct ingest *ingest) {
    want_search(ingest, SEARCH_NEWS);
    roster_ask(&ingest->roster, PASS_HEALTH);
    take_turn(ingest, TURN_NS);
}

void ingest_halt(struct ingest *ingest) {
    ingest->is_halted = true;
    discovery_halt(ingest->discovery);
    uv_timer_stop(&ingest->poll_timer);
    uv_timer_stop(&ingest->upkeep_timer);
    uv_idle_stop(&ingest->backlog);
}

void ingest_watch_incidents(struct ingest *ingest,
                            void (*on_incident)(void *data, const struct producer *producer, const char *reason),
                            void *data) {
    ingest->consumers.on_incident = on_incident;
    ingest->consumers.incident_data = data;
}

struct ingest *ingest_start(uv_loop_t *loop, const struct ingest_settings *settings, struct models *models,
                            struct recorder *recorder, struct buffer *error) {
    struct ingest *ingest = alloc_zeroed(sizeof *ingest);
    ingest->discovery = discovery_start(loop, settings->channel, on_news, ingest, error);
    if (!ingest->discovery) {
        free(ingest);
        return NULL;
    }
    ingest->settings = settings;
    ingest->consumers = (struct consumers){.models = models,
                                           .recorder = recorder,
                                           .log_rate = settings->log_rate,
                                           .records = store_hold_builtin(models->store, METRIC_RECORDS, NULL, NULL)};
    ingest->producers_gauge = store_hold_builtin(models->store, METRIC_PRODUCERS, NULL, NULL);
    ingest->waiting_gauge = store_hold_builtin(models->store, METRIC_PRODUCERS_WAITING, NULL, NULL);
    ingest->poll_ms = POLL_MIN_MS;
    roster_start(&ingest->roster, &ingest->consumers, ingest->discovery);

    uv_timer_init(loop, &ingest->poll_timer);
    uv_timer_init(loop, &ingest->upkeep_timer);
    uv_idle_init(loop, &ingest->backlog);
    ingest->poll_timer.data = ingest->upkeep_timer.data = ingest->backlog.data = ingest;
    ingest->open_handles = 3;
    uv_timer_start(&ingest->upkeep_timer, on_upkeep, 0, UPKEEP_MS);
    return ingest;
}

static void on_closed(uv_handle_t *handle) {
    struct ingest *ingest = handle->data;
    if (--ingest->open_handles == 0)
        free(ingest);
}

void ingest_stop(struct ingest *ingest) {
    roster_stop(&ingest->roster);
    discovery_stop(ingest->discovery);
    uv_close((uv_handle_t *)&ingest->poll_timer, on_closed);
    uv_close((uv_handle_t *)&ingest->upkeep_timer, on_closed);
    uv_close((uv_handle_t *)&ingest->backlog, on_closed);
}
