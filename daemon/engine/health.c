#include "engine/health.h"

#include "engine/arrivals.h"
#include "engine/describe.h"
#include "engine/incidents.h"
#include "engine/model_series.h"
#include "engine/ranks.h"

/* Of two times, either of which may be 0 for none. */
static uint64_t later(uint64_t a_ns, uint64_t b_ns) {
    return !a_ns || (b_ns && time_is_before(a_ns, b_ns)) ? b_ns : a_ns;
}

static uint64_t earlier(uint64_t a_ns, uint64_t b_ns) {
    return !a_ns || (b_ns && time_is_before(b_ns, a_ns)) ? b_ns : a_ns;
}

static bool has_lasted(uint64_t since_ns, uint64_t until_ns, uint64_t length_ns) {
    return !time_is_before(until_ns, since_ns) && until_ns - since_ns >= length_ns;
}

static uint64_t patience_ns(const struct engine *engine) {
    return engine->model->models->settings->stall_after_ns;
}

/* Shorter ones excuse nothing, or another thread's garbage collections would hide a hung loop. */
static uint64_t long_pause_ns(const struct engine *engine) {
    return patience_ns(engine) / 10;
}

/* Each member keeps the start of the work, so that it is in the notes of whichever are left. */
static void set_work_since(struct engine *engine, uint64_t since_ns) {
    for (struct producer *member = engine->members; member; member = member->next_member)
        member->signs.work_since_ns = since_ns;
}

void health_note_pause(struct producer *producer, uint64_t length_ns) {
    if (length_ns >= long_pause_ns(producer->engine))
        set_work_since(producer->engine, 0);
}

void health_note_loss(struct producer *producer, enum loss loss) {
    if (LOSSES[loss].metric == METRIC_RECORDS_DROPPED)
        health_note_progress(producer);
    else if (loss == LOSS_ZERO_TIME || loss == LOSS_FUTURE_TIME || loss == LOSS_ORDER || loss == LOSS_SCHEDULER)
        health_note_alive(producer);
}

/* For a client of protocol 1.0, any call was a sign of life, and it cannot say that a long step is
 * under way. So its arrivals still count, until a request times out. */
static struct signs signs_of(const struct producer *producer) {
    struct signs signs = producer->signs;
    signs.alive_ns = later(signs.alive_ns, producer->heard_ns);
    signs.progress_ns = later(signs.progress_ns, producer->heard_ns);
    if (producer->reports_progress || time_is_before(signs.alive_ns, producer->timeout_ns))
        return signs;
    signs.alive_ns = later(signs.alive_ns, producer->arrival_ns);
    signs.progress_ns = later(signs.progress_ns, producer->arrival_ns);
    return signs;
}

/* An engine that never publishes cannot say that it is idle. But if its last act was to complete a
 * request, any that began before that one and is still open has most likely been leaked. */
static uint64_t overtaken_ns(const struct producer *producer) {
    bool has_stepped_since =
        producer->activity.step_since_ns || time_is_before(producer->completed_ns, producer->last_step_ns);
    return has_stepped_since ? 0 : producer->overtaken_ns;
}

bool health_state_has_work(const struct producer *producer) {
    const struct scheduler_state *state = &producer->scheduler;
    if (!producer->reports_progress)
        return state->waiting || state->running;
    /* Nothing was published at level off, so a state from before that is stale. */
    if (producer->published_ns && time_is_before(producer->published_ns, producer->off_ns))
        return false;
    return state->waiting || state->running || state->prefilling || state->swapped;
}

bool health_has_work(const struct engine *engine) {
    uint64_t stated_ns = engine->lost.published_ns; /* the last time at which it had no work */
    uint64_t overtaken = 0;
    uint64_t newest_ns = 0;
    bool has_publisher = false;
    bool has_stepped = false;
    bool is_state_timed = true;
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        if (health_state_has_work(member) || member->heard_ns)
            return true;
        if (member->scheduler.publishers) {
            has_publisher = true;
            is_state_timed &= member->published_ns != 0;
            stated_ns = later(stated_ns, later(member->published_ns, member->off_ns));
        }
        has_stepped |= member->has_stepped;
        overtaken = later(overtaken, later(overtaken_ns(member), member->off_ns));
        if (member->reports_progress && member->open_requests)
            newest_ns = later(newest_ns, member->requests.newest.arrived_ns);
    }
    if (!has_publisher && engine->lost.had_work)
        return true;
    if (!newest_ns || !is_state_timed)
        return false;
    return stated_ns ? time_is_before(stated_ns, newest_ns) : has_stepped && time_is_before(overtaken, newest_ns);
}

void health_pass_on_signs(const struct producer *from, struct producer *to) {
    to->signs.alive_ns = later(to->signs.alive_ns, from->signs.alive_ns);
    to->signs.progress_ns = later(to->signs.progress_ns, from->signs.progress_ns);
}

bool health_note_look(struct producer *producer, uint64_t began_ns) {
    struct engine *engine = producer->engine;
    /* Being found counts as progress, but shows none. */
    if (producer->looked_ns && time_is_before(producer->looked_ns, producer->signs.progress_ns))
        engine->seen_progress_ns = later(engine->seen_progress_ns, producer->signs.progress_ns);
    producer->looked_ns = began_ns;
    engine->looked_count += !producer->has_looked;
    producer->has_looked = true;
    return engine->looked_count == engine->member_count;
}

/* The start of the oldest pause that is open, or 0. */
static uint64_t find_pause(const struct engine *engine) {
    uint64_t since_ns = 0;
    for (const struct producer *member = engine->members; member; member = member->next_member)
        if (member->activity.pause.name)
            since_ns = earlier(since_ns, member->activity.pause.since_ns);
    return since_ns;
}

static void gather_signs(struct engine *engine, bool counts_time, uint64_t now_ns) {
    struct signs signs = {0};
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        struct signs own = signs_of(member);
        signs.alive_ns = later(signs.alive_ns, own.alive_ns);
        signs.progress_ns = later(signs.progress_ns, own.progress_ns);
        signs.work_since_ns = earlier(signs.work_since_ns, own.work_since_ns);
    }
    /* A loop that was silent was not running without progress, so the end of a stall starts the time again. */
    if (engine->health == HEALTH_STALLED && time_is_before(engine->signs.alive_ns, signs.alive_ns))
        signs.work_since_ns = signs.alive_ns;
    signs.work_since_ns = counts_time ? earlier(signs.work_since_ns, now_ns) : 0;
    set_work_since(engine, signs.work_since_ns);
    signs.alive_ns = later(signs.alive_ns, signs.work_since_ns);
    signs.progress_ns = later(signs.progress_ns, signs.work_since_ns);
    engine->signs = signs;
}

static enum health diagnose(struct engine *engine, uint64_t now_ns) {
    bool is_judged = !engine_unjudged_reason(engine);
    uint64_t paused_ns = find_pause(engine);
    bool is_long_paused = paused_ns && has_lasted(paused_ns, now_ns, long_pause_ns(engine));
    engine->has_work = health_has_work(engine);
    bool counts_time = engine->has_work && is_judged && !is_long_paused;
    gather_signs(engine, counts_time, now_ns);
    if (!is_judged)
        return HEALTH_NOT_JUDGED;
    if (counts_time && has_lasted(engine->signs.alive_ns, earlier(paused_ns, now_ns), patience_ns(engine)))
        return HEALTH_STALLED;
    /* Up to its last sign and not up to now, or every stall would pass through starvation. */
    if (counts_time && has_lasted(engine->signs.progress_ns, engine->signs.alive_ns, patience_ns(engine)))
        return HEALTH_STARVED;
    if (paused_ns)
        return HEALTH_PAUSED;
    /* To a proxy, a wait for a first token may be a hang or may be work. */
    bool may_have_work = engine->members->is_proxy && engine->members->open_requests;
    return engine->has_work || may_have_work ? HEALTH_WORKING : HEALTH_IDLE;
}

/* A group that makes progress so long after it lost a member did not need it. */
static void forget_outlived(struct engine *engine) {
    uint64_t latest_ns = engine->seen_progress_ns;
    if (!latest_ns)
        return;
    if (engine->lost.died_ns && has_lasted(engine->lost.died_ns, latest_ns, patience_ns(engine)))
        engine->lost = (struct lost_member){0};
    for (struct rank *rank = engine->ranks, *next; rank; rank = next) {
        next = rank->next;
        if (!rank->producer && has_lasted(rank->ended_ns, latest_ns, patience_ns(engine)))
            rank_remove(engine, rank);
    }
}

static void show_producer(struct producer *producer, bool is_stalled, uint64_t now_ns) {
    const struct model *model = producer->model;
    if (!producer->idle_gauge) {
        const char *values[] = {model->name, producer->pid_label};
        producer->idle_gauge = store_hold_builtin(model->models->store, METRIC_PRODUCER_IDLE, producer->labels, values);
        producer->stalled_gauge =
            store_hold_builtin(model->models->store, METRIC_PRODUCER_STALLED, producer->labels, values);
    }
    producer->is_stalled = is_stalled;
    gauge_set(producer->idle_gauge, round(producer_idle_seconds(producer, now_ns) * 1000) / 1000);
    gauge_set(producer->stalled_gauge, is_stalled);
}

static void show_engine(struct engine *engine) {
    const struct producer *subject = engine_subject(engine);
    bool has_loop = engine->group || subject->has_stepped || subject->published.publishers ||
                    subject->unjudged_reason || engine->health == HEALTH_PAUSED || subject->is_proxy;
    if (!engine_has_loop(engine) && has_loop) {
        engine->stalled_gauge = engine_hold_gauge(engine, METRIC_ENGINE_STALLED);
        engine->starved_gauge = engine_hold_gauge(engine, METRIC_ENGINE_STARVED);
    }
    if (!engine_has_loop(engine))
        return;
    gauge_set(engine->stalled_gauge, engine->health == HEALTH_STALLED);
    gauge_set(engine->starved_gauge, engine->health == HEALTH_STARVED);
}

static void log_change(const struct engine *engine, enum health before, uint64_t now_ns) {
    const struct producer *subject = engine_subject(engine);
    struct engine_load load = engine_load(engine);
    struct buffer problem = {0};
    const char *message = before == HEALTH_STALLED ? "producer no longer stalled" : "engine no longer starved";
    if (engine_is_sick(engine)) {
        message = engine->health == HEALTH_STALLED ? "producer stalled" : "engine starved";
        describe_sickness(engine, now_ns, &problem);
    }
    LOG(engine_is_sick(engine) ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, message, LOG_TEXT("model_name", engine->model->name),
        LOG_TEXT("pid", subject->pid_label), LOG_INTEGER("waiting", load.waiting), LOG_INTEGER("running", load.running),
        LOG_TEXT("group", engine->group), LOG_TEXT("problem", problem.size ? buffer_text(&problem) : NULL));
    buffer_free(&problem);
}

/* When the first of the members' last looks began, or 0 if one has had none. Judging as of now would
 * have a daemon that was itself paused take the engine for stalled. */
static uint64_t take_looks(struct engine *engine) {
    uint64_t looked_ns = 0;
    bool are_all_known = true;
    engine->looked_count = 0;
    for (struct producer *member = engine->members; member; member = member->next_member) {
        member->has_looked = false;
        are_all_known &= member->looked_ns != 0;
        looked_ns = earlier(looked_ns, member->looked_ns);
    }
    return are_all_known ? looked_ns : 0;
}

bool health_judge(struct engine *engine) {
    uint64_t now_ns = take_looks(engine);
    if (!now_ns)
        return false;
    enum health before = engine->health;
    engine->judged_ns = now_ns;
    arrivals_assess_when_gathered(engine, now_ns);
    if (engine->group)
        forget_outlived(engine);
    engine->health = diagnose(engine, now_ns);

    bool is_stalled = engine->health == HEALTH_STALLED;
    bool blames_live_rank = ranks_blame(engine, is_stalled);
    for (struct producer *member = engine->members; member; member = member->next_member)
        show_producer(member, blames_live_rank ? member->rank && member->rank->is_blamed : is_stalled, now_ns);
    show_engine(engine);
    incidents_note_engine(engine);
    if (engine->health != before && (engine_is_sick(engine) || before >= HEALTH_STARVED)) {
        log_change(engine, before, now_ns);
        incidents_note_health(engine, now_ns);
    }
    return engine->health != before && engine_is_sick(engine);
}

void health_hide_producer(struct producer *producer) {
    if (!producer->idle_gauge)
        return;
    store_release(producer->idle_gauge);
    store_release(producer->stalled_gauge);
    producer->idle_gauge = NULL;
}

void health_hide_engine(struct engine *engine) {
    if (!engine_has_loop(engine))
        return;
    store_release(engine->stalled_gauge);
    store_release(engine->starved_gauge);
    if (engine->slowdown_gauge)
        store_release(engine->slowdown_gauge);
    engine->stalled_gauge = NULL;
    engine->slowdown_gauge = NULL;
}

void health_resume(struct producer *producer, const struct notes *notes) {
    producer->has_notes = notes->signs.alive_ns && notes->signs.progress_ns;
    if (!producer->has_notes) {
        health_note_progress(producer);
        return;
    }
    producer->signs = notes->signs;
    /* If it has been silent for so long, it has not been running without progress. */
    if (has_lasted(notes->signs.alive_ns, producer->now_ns, patience_ns(producer->engine)))
        producer->signs.progress_ns = producer->now_ns;
    producer->noted_loss = notes->lost;
    producer->has_stepped = notes->has_stepped;
    producer->held_rank = notes->held_rank;
    producer->off_ns = notes->off_ns;
    producer->overtaken_ns = notes->overtaken_ns;
    producer->completed_ns = notes->signs.alive_ns;
}

struct notes health_notes(const struct producer *producer) {
    return (struct notes){.signs = signs_of(producer),
                          .lost = producer->engine->lost,
                          .oldest = producer->requests.oldest,
                          .newest = producer->requests.newest,
                          .overtaken_ns = overtaken_ns(producer),
                          .off_ns = producer->off_ns,
                          .open_since_ns = producer->requests.all_since_ns,
                          .held_rank = producer->rank != NULL,
                          .has_stepped = producer->has_stepped};
}
