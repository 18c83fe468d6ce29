#include "format/snapshot_engine.h"

#include "engine/describe.h"
#include "engine/explainer.h"

/* Frees the buffer. Null if it is empty. */
static json_t *take_text(struct buffer *text) {
    json_t *value = json_from_text(text->size ? buffer_text(text) : NULL);
    buffer_free(text);
    return value;
}

static json_t *age(bool is_known, uint64_t since_ns, uint64_t now_ns) {
    return json_from_estimate(is_known && now_ns ? seconds_since(since_ns, now_ns) : NAN);
}

json_t *snapshot_activity(const struct activity *activity, uint64_t now_ns) {
    struct buffer text = {0};
    describe_activity(activity, now_ns, &text);
    json_t *object = json_object();
    json_put(object, "text", take_text(&text));
    json_put(object, "in_step", json_boolean(activity->step_since_ns));
    json_put(object, "step_seconds", age(activity->step_since_ns, activity->step_since_ns, now_ns));
    json_put(object, "phase", json_from_text(activity->phase.name));
    json_put(object, "phase_seconds", age(activity->phase.name, activity->phase.since_ns, now_ns));
    json_put(object, "pause", json_from_text(activity->pause.name));
    json_put(object, "pause_seconds", age(activity->pause.name, activity->pause.since_ns, now_ns));
    json_put(object, "last_phase", json_from_text(activity->last_phase));
    return object;
}

json_t *snapshot_problem(const struct engine *engine) {
    struct buffer text = {0};
    if (engine_is_sick(engine))
        describe_sickness(engine, monotonic_ns(), &text);
    return take_text(&text);
}

static json_t *distribution(const struct series *series, const json_t *context, uint64_t now_ns) {
    (void)context;
    return json_from_histogram(series, "_seconds", now_ns);
}

/* At a limit, a rank's series is the overflow series, which is everybody's. */
static const struct series *own(const struct series *series) {
    return series && series != series->family->overflow ? series : NULL;
}

static json_t *phases(struct long_json *json, const struct rank *rank) {
    struct series_list list = {.make = distribution, .key_label = "phase"};
    for (const struct rank_phase *phase = rank->phases; phase; phase = phase->hh.next)
        if (own(phase->series))
            *ARRAY_APPEND(const struct series *, list.series) = phase->series;
    return long_json_list(json, list);
}

static const char *ending(const struct rank *rank) {
    if (rank->producer)
        return NULL;
    return rank->has_died ? "died" : "closed";
}

json_t *snapshot_rank(struct long_json *json, const struct rank *rank) {
    uint64_t now_ns = monotonic_ns();
    json->now_ns = now_ns;
    double rounds = series_value(own(rank->rounds));
    double lasts = series_value(own(rank->lasts));
    json_t *object = json_object();
    json_put(object, "rank", json_integer(rank->number));
    json_put(object, "stage", json_integer(rank->stage->number));
    json_put(object, "pid", rank->pid ? json_integer(rank->pid) : json_null());
    json_put(object, "ended", json_from_text(ending(rank)));
    json_put(object, "activity", snapshot_activity(rank_activity(rank), rank->producer ? now_ns : 0));
    json_put(object, "round", json_from_double(rank->arrivals ? (double)(rank->arrivals - 1) : NAN));
    json_put(object, "behind", json_boolean(rank->is_late));
    json_put(object, "blamed", json_boolean(rank->is_blamed));
    json_put(object, "straggler", json_boolean(rank->is_straggler));
    json_put(object, "cost_ratio", json_from_estimate(rank->cost));
    json_put(object, "recently_last_ratio",
             json_from_estimate(isnan(rank->cost) ? NAN : ratio(rank->recent_lasts, STAGE_WINDOW)));
    json_put(object, "rounds", json_from_double(rounds));
    json_put(object, "arrived_last", json_from_double(lasts));
    json_put(object, "arrived_last_ratio", json_from_estimate(ratio(lasts, rounds)));
    json_put(object, "mean_lateness_seconds", json_from_estimate(ratio(series_value(own(rank->lateness)), lasts)));
    json_put(object, "requests_begun", json_from_double(rank->producer ? (double)rank->producer->requests_begun : NAN));
    json_put(object, "step", json_from_histogram(own(rank->steps), "_seconds", now_ns));
    json_put(object, "phases", phases(json, rank));
    return object;
}

/* A pause on any member holds up all. */
static const struct activity *engine_activity(const struct engine *engine) {
    for (const struct producer *member = engine->members; member; member = member->next_member)
        if (member->activity.pause.name)
            return &member->activity;
    return &engine_subject(engine)->activity;
}

static json_t *slowdown_json(const struct timeline *timeline, const struct slowdown *slowdown) {
    json_t *object = json_object();
    json_put(object, "since_unix_seconds", json_from_unix_seconds(unix_seconds_at(slowdown->since_ns)));
    json_put(object, "until_unix_seconds",
             json_from_unix_seconds(slowdown->until_ns ? unix_seconds_at(slowdown->until_ns) : NAN));
    json_put(object, "ratio", json_from_estimate(slowdown->ratio));
    json_put(object, "phase", json_from_text(names_text(&timeline->phases, slowdown->phase)));
    json_put(object, "accepted", json_boolean(slowdown->was_accepted));
    return object;
}

static void put_slowdowns(json_t *object, const struct timeline *timeline) {
    const struct slowdown_watch *watch = timeline ? &timeline->judge.slowdowns : NULL;
    json_t *past = json_array();
    for (size_t i = 0; watch && i < watch->past_count; i++)
        json_array_append_new(past, slowdown_json(timeline, &watch->past[i]));
    json_put(object, "slowdown", watch && watch->is_on ? slowdown_json(timeline, &watch->current) : json_null());
    json_put(object, "past_slowdowns", past);
}

json_t *snapshot_engine(const struct engine *engine) {
    uint64_t now_ns = monotonic_ns();
    bool counts_time = engine->signs.work_since_ns != 0;
    json_t *pids = json_array();
    for (const struct producer *member = engine->members; member; member = member->next_member)
        json_array_append_new(pids, json_integer(member->pid));

    json_t *object = json_object();
    json_put(object, "model_name", json_from_text(engine->model->name));
    json_put(object, "labels", json_from_labels(engine->model->labels, "model_name"));
    json_put(object, "proxied", json_boolean(engine_subject(engine)->is_proxy));
    json_put(object, "group", json_from_text(engine->group));
    json_put(object, "pids", pids);
    json_put(object, "health", json_string(HEALTH_NAMES[engine->health]));
    json_put(object, "ready", json_boolean(engine_is_ready(engine)));
    json_put(object, "problem", snapshot_problem(engine));
    json_put(object, "not_judged_reason", json_from_text(engine_unjudged_reason(engine)));
    json_put(object, "has_work", json_boolean(engine->has_work));
    json_put(object, "silent_seconds", age(counts_time, engine->signs.alive_ns, now_ns));
    json_put(object, "no_progress_seconds", age(counts_time, engine->signs.progress_ns, now_ns));
    json_put(object, "activity", snapshot_activity(engine_activity(engine), now_ns));
    json_put(object, "group_size", engine->size ? json_integer(engine->size) : json_null());
    put_slowdowns(object, engine_timeline(engine));
    return object;
}
