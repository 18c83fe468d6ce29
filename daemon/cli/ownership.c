#include "cli/ownership.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/probe.h"
#include "cli/processes.h"
#include "cli/snapshot.h"
#include "cli/styled.h"
#include "shm_protocol/locks.h"

#include <sys/inotify.h>

/* Looks are spaced so that a server that forks for each request costs the daemon little. */
#define LOOK_GAP_NS (100 * NS_PER_MS)
#define LONGEST_LOOK_GAP_NS (60 * NS_PER_SECOND)

/* Past these, a producer counts as unknown. */
enum { MAX_LOOKS = 25, MAX_ENTRIES = 4096 };

static void put(struct ownership *ownership, json_t *set, const char *key, json_t *value) {
    if (json_object_size(set) >= MAX_ENTRIES || json_object_set(set, key, value) != 0)
        ownership->has_unknown = true;
}

static void place(struct ownership *ownership, json_t *set, const json_t *producer) {
    put(ownership, set, model_text(producer), (json_t *)producer);
}

void ownership_start(struct ownership *ownership, const char *channel, const json_t *before) {
    *ownership = (struct ownership){.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                                    .channel = channel,
                                    .look_gap_ns = LOOK_GAP_NS,
                                    .fresh = must(json_object()),
                                    .doubtful = must(json_object()),
                                    .own = must(json_object()),
                                    .foreign = must(json_object())};
    ownership->has_unknown = inotify_add_watch(ownership->inotify, IMSHM_DIRECTORY, IN_CREATE) < 0;
    size_t i;
    const json_t *producer;
    json_array_foreach(json_at(before, "producers"), i, producer) {
        place(ownership, ownership->foreign, producer);
    }
}

void ownership_free(struct ownership *ownership) {
    if (ownership->inotify >= 0)
        close(ownership->inotify);
    json_decref(ownership->fresh);
    json_decref(ownership->doubtful);
    json_decref(ownership->own);
    json_decref(ownership->foreign);
}

static void note_event(struct ownership *ownership, const struct inotify_event *event) {
    if (event->mask & IN_Q_OVERFLOW)
        ownership->has_unknown = true;
    if (!event->len || !imshm_is_segment_name(event->name, ownership->channel) || probe_has_name(event->name))
        return;
    json_t *looks = json_integer(0);
    put(ownership, ownership->fresh, event->name, looks);
    json_decref(looks);
}

static void read_events(struct ownership *ownership) {
    _Alignas(struct inotify_event) char events[4096];
    for (ssize_t size; (size = read(ownership->inotify, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            note_event(ownership, event);
            at += sizeof *event + event->len;
        }
    }
}

bool ownership_has_news(struct ownership *ownership) {
    read_events(ownership);
    bool has_open = json_object_size(ownership->fresh) || json_object_size(ownership->doubtful);
    return has_open && monotonic_ns() >= ownership->next_look_ns;
}

/* One that is still there was alive when we read the maps, so it is a neighbour. One that has gone may
 * have ended just before, and is better shown than hidden. */
static void settle_doubtful(struct ownership *ownership, const json_t *snapshot) {
    const char *name;
    json_t *producer;
    json_object_foreach(ownership->doubtful, name, producer) {
        place(ownership, snapshot_producer(snapshot, name) ? ownership->foreign : ownership->own, producer);
    }
    json_object_clear(ownership->doubtful);
}

/* A segment that the daemon does not show is still being made, or has ended. */
static bool may_yet_show(const char *name, json_t *looks) {
    json_integer_set(looks, json_integer_value(looks) + 1);
    return json_integer_value(looks) < MAX_LOOKS && access(textf(IMSHM_DIRECTORY "/%s", name), F_OK) == 0;
}

static void settle_fresh(struct ownership *ownership, const json_t *snapshot) {
    if (!json_object_size(ownership->fresh))
        return;
    const char *mapped = process_segments_of_descendants();
    const char *name;
    json_t *looks;
    void *next;
    json_object_foreach_safe(ownership->fresh, next, name, looks) {
        const json_t *producer = snapshot_producer(snapshot, name);
        if (!producer && may_yet_show(name, looks))
            continue;
        if (!producer)
            ownership->has_unknown = true;
        else if (!mapped || strstr(mapped, name))
            place(ownership, ownership->own, producer);
        else
            put(ownership, ownership->doubtful, name, (json_t *)producer);
        json_object_del(ownership->fresh, name);
    }
}

void ownership_look(struct ownership *ownership, const json_t *snapshot) {
    if (snapshot) {
        settle_doubtful(ownership, snapshot);
        settle_fresh(ownership, snapshot);
        ownership->look_gap_ns = LOOK_GAP_NS;
    } else if (ownership->look_gap_ns < LONGEST_LOOK_GAP_NS) {
        ownership->look_gap_ns *= 2;
    }
    ownership->next_look_ns = monotonic_ns() + ownership->look_gap_ns;
}

void ownership_finish(struct ownership *ownership, const json_t *snapshot) {
    read_events(ownership);
    ownership_look(ownership, snapshot);
    settle_doubtful(ownership, snapshot);
    if (json_object_size(ownership->fresh))
        ownership->has_unknown = true;
}

bool ownership_may_have_recorded(const struct ownership *ownership) {
    return ownership->has_unknown || json_object_size(ownership->own);
}

static bool has_name_and_labels(const json_t *model, const json_t *producer) {
    if (!is_same_model_name(model, producer))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach(json_at(producer, "labels"), name, value) {
        if (json_string_length(value) && !json_equal(value, json_object_get(json_at(model, "labels"), name)))
            return false;
    }
    return true;
}

static size_t label_count(const json_t *model) {
    return json_object_size(json_at(model, "labels"));
}

/* Every model also has the daemon's labels, so a producer's is the one that adds the fewest to its own. */
static bool is_model_of(const json_t *snapshot, const json_t *model, const json_t *producer) {
    if (!has_name_and_labels(model, producer))
        return false;
    size_t i;
    const json_t *other;
    json_array_foreach(json_at(snapshot, "models"), i, other) {
        if (label_count(other) < label_count(model) && has_name_and_labels(other, producer))
            return false;
    }
    return true;
}

static bool has_producer_in(json_t *set, const json_t *snapshot, const json_t *model) {
    const char *key;
    json_t *producer;
    json_object_foreach(set, key, producer) {
        if (is_model_of(snapshot, model, producer))
            return true;
    }
    return false;
}

enum owner ownership_of(const struct ownership *ownership, const json_t *snapshot, const json_t *model) {
    bool is_foreign = has_producer_in(ownership->foreign, snapshot, model);
    if (has_producer_in(ownership->own, snapshot, model))
        return is_foreign ? OWNER_BOTH : OWNER_COMMAND;
    return is_foreign ? OWNER_NEIGHBOUR : OWNER_UNKNOWN;
}
