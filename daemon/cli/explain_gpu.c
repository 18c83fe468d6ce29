#include "cli/explain_gpu.h"

#include "base/throttle_times.h"
#include "cli/prose.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

/* A spell that has not been told of again by then ended with its daemon. */
enum { LONGEST_SPELL_SECONDS = THROTTLE_RETOLD_SECONDS + THROTTLE_QUIET_SECONDS };
/* The daemon learns of an Xid at its next reading, and a request that it kills may have ended by then. */
enum { XID_LAG_SECONDS = 2, MOST_SENTENCES = 4 };

static double begin_of(const json_t *request) {
    return number_at(request, "begin_unix_seconds");
}

static double end_of(const json_t *request) {
    return begin_of(request) + number_at(request, "duration_seconds");
}

static double time_of(const json_t *incident) {
    return number_at(incident, "time_unix_seconds");
}

void gpu_story_fetch(struct remote *remote, json_t *snapshot, const json_t *requests) {
    double known_from = number_at(snapshot, "gpu.incidents_since_unix_seconds");
    double from = INFINITY;
    double to = 0;
    size_t i;
    json_t *item;
    json_array_foreach(requests, i, item) {
        from = fmin(from, begin_of(item) - LONGEST_SPELL_SECONDS);
        to = fmax(to, end_of(item) + XID_LAG_SECONDS);
    }
    if (!(from < known_from) || !json_at(snapshot, "daemon.history") || text_is(snapshot, "gpu.status", "no_nvml"))
        return;
    json_t *history = remote_history(remote, textf("from=%.3f&to=%.3f", fmax(from, 0), to));
    size_t count = 0;
    json_array_foreach(json_at(history, "incidents"), i, item)
        if (time_of(item) <= known_from && (json_at(item, "gpu_uuid") || text_is(item, "kind", "daemon_started")))
            json_array_insert(json_at(snapshot, "gpu.incidents"), count++, item);
    json_decref(history);
}

static bool is_of_same_gpu(const json_t *incident, const json_t *other, const char *uuid_key) {
    return text_at(incident, "gpu_uuid") && text_is(other, uuid_key, text_at(incident, "gpu_uuid"));
}

static bool concerns(const json_t *incident, const json_t *request) {
    return !json_at(incident, "labels") || is_same_model(incident, request);
}

/* When the spell that this incident tells of was over, or told of again. */
static double spell_end(const json_t *snapshot, size_t index, const json_t *request) {
    const json_t *incidents = json_at(snapshot, "gpu.incidents");
    const json_t *spell = json_array_get(incidents, index);
    double latest = time_of(spell) + LONGEST_SPELL_SECONDS;
    for (size_t i = index + 1; i < json_array_size(incidents); i++) {
        const json_t *next = json_array_get(incidents, i);
        bool is_news = is_of_same_gpu(spell, next, "gpu_uuid") && !text_is(next, "kind", "gpu_xid");
        if (text_is(next, "kind", "daemon_started") || (is_news && concerns(next, request)))
            return fmin(latest, time_of(next));
    }
    size_t i;
    const json_t *device;
    json_array_foreach(json_at(snapshot, "gpu.devices"), i, device)
        if (is_of_same_gpu(spell, device, "uuid"))
            latest = fmin(latest, number_at(device, "health.throttling.last_unix_seconds"));
    return fmin(latest, number_at(snapshot, "time_unix_seconds"));
}

/* NULL unless the incident overlaps the request. */
static const char *sentence_of(const json_t *snapshot, size_t index, const json_t *request) {
    const json_t *incident = json_array_get(json_at(snapshot, "gpu.incidents"), index);
    const char *text = printable(text_at(incident, "text"));
    double time = time_of(incident);
    if (!concerns(incident, request))
        return NULL;
    if (text_is(incident, "kind", "gpu_xid") && time >= begin_of(request) && time <= end_of(request) + XID_LAG_SECONDS)
        return textf("At %s, %s", figure_time(time), text);
    if (text_is(incident, "kind", "gpu_throttled") && time < end_of(request) &&
        spell_end(snapshot, index, request) > begin_of(request))
        return textf("At the time, %s", text);
    return NULL;
}

void gpu_story_add(struct buffer *out, const json_t *request, const json_t *snapshot) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(json_at(snapshot, "gpu.incidents")); i++) {
        const char *sentence = sentence_of(snapshot, i, request);
        if (sentence && count++ < MOST_SENTENCES)
            prose_add(out, "%s", sentence);
    }
    if (count > MOST_SENTENCES)
        prose_add(out, "The GPUs had %s in that time.", figure_plural(count - MOST_SENTENCES, "more incident"));
}
