#include "cli/health_text.h"

#include "cli/snapshot.h"
#include "cli/styled.h"

#include <string.h>

/* Shorter pauses come and go between two looks, and would only make a line flicker. */
#define SHORTEST_PAUSE_SECONDS 1.0

static bool has_health(const json_t *engine, const char *health) {
    return text_is(engine, "health", health);
}

const char *engine_text(const json_t *engine) {
    if (json_at(engine, "group"))
        return textf("%s (group %s)", model_text(engine), printable(text_at(engine, "group")));
    return textf("%s (pid %.0f)", model_text(engine), json_number_value(json_array_get(json_at(engine, "pids"), 0)));
}

const char *rank_text(const json_t *rank) {
    const char *pid = json_at(rank, "pid") ? textf(" (pid %.0f)", number_at(rank, "pid")) : "";
    return textf("rank %.0f%s", number_at(rank, "rank"), pid);
}

/* The daemon's sentence leaves out the labels, which may be all that tells replicas apart. */
static const char *problem_text(const char *lead, const json_t *engine) {
    const char *labels = labels_text(json_at(engine, "labels"));
    return textf("%s: %s.%s", lead, printable(text_at(engine, "problem")),
                 *labels ? textf(" Its labels are %s.", labels) : "");
}

const char *stalled_text(const json_t *engine) {
    return has_health(engine, "stalled") ? problem_text("Stalled", engine) : NULL;
}

const char *starved_text(const json_t *engine) {
    return has_health(engine, "starved") ? problem_text("Starved", engine) : NULL;
}

const char *paused_text(const json_t *engine) {
    if (!has_health(engine, "paused") || !(number_at(engine, "activity.pause_seconds") >= SHORTEST_PAUSE_SECONDS))
        return NULL;
    return textf("Paused: %s is %s.", engine_text(engine), printable(text_at(engine, "activity.text")));
}

const char *not_judged_text(const json_t *engine) {
    if (!has_health(engine, "not_judged"))
        return NULL;
    return textf("Not judged: a stall of %s would go unseen: %s.", engine_text(engine),
                 printable(text_at(engine, "not_judged_reason")));
}

const char *slowdown_size_text(const json_t *slowdown) {
    double ratio = number_at(slowdown, "ratio");
    const char *size =
        ratio < 2 ? textf("%s longer than", figure_percent(ratio - 1)) : textf("%.1f times as long as", ratio);
    const char *phase = text_at(slowdown, "phase");
    return textf("%s usual for their batch%s", size, phase ? textf(", mostly in `%s`", printable(phase)) : "");
}

const char *slowdown_text(const json_t *engine) {
    const json_t *slowdown = json_at(engine, "slowdown");
    if (!slowdown)
        return NULL;
    return textf("Slowdown: since %s, the steps of %s have taken %s.",
                 figure_time(number_at(slowdown, "since_unix_seconds")), engine_text(engine),
                 slowdown_size_text(slowdown));
}

const char *straggler_text(const json_t *engine, const json_t *rank) {
    if (!json_is_true(json_at(rank, "straggler")))
        return NULL;
    return textf("Straggler: %s of %s has arrived last in %s of recent rounds, which costs %s of a step.",
                 rank_text(rank), engine_text(engine), figure_percent(number_at(rank, "recently_last_ratio")),
                 figure_percent(number_at(rank, "cost_ratio")));
}

const char *unused_proxy_text(const json_t *snapshot) {
    if (!is_proxied(json_array_get(json_at(snapshot, "producers"), 0)) || json_array_size(json_at(snapshot, "models")))
        return NULL;
    return "The proxy has seen no inference request yet. Have clients use its --from address.";
}

const char *stalled_producer_text(const json_t *producer) {
    if (!json_is_true(json_at(producer, "stalled")))
        return NULL;
    return textf("Stalled: pid %.0f of %s has work, and has been silent for %s.", number_at(producer, "pid"),
                 model_text(producer), figure_age(number_at(producer, "idle_seconds")));
}
