#include "engine/describe.h"

#include "base/text.h"

#include <inttypes.h>

enum { MOST_RANKS_NAMED = 4 };

static void add_name(struct buffer *out, const char *before, const char *name) {
    buffer_add_text(out, before);
    size_t start = out->size;
    text_add_quoted(out, name);
    out->bytes[start] = '`';
    out->bytes[out->size - 1] = '`';
}

static void add_length(struct buffer *out, uint64_t since_ns, uint64_t now_ns) {
    double seconds = seconds_since(since_ns, now_ns);
    if (now_ns)
        buffer_printf(out, " for %.*f s", seconds < 9.95 ? 1 : 0, seconds);
}

void describe_activity(const struct activity *activity, uint64_t now_ns, struct buffer *out) {
    if (activity->pause.name) {
        add_name(out, "in the pause ", activity->pause.name);
        add_length(out, activity->pause.since_ns, now_ns);
        return;
    }
    if (activity->phase.name) {
        add_name(out, "in ", activity->phase.name);
        add_length(out, activity->phase.since_ns, now_ns);
        return;
    }
    if (activity->step_since_ns) {
        buffer_add_text(out, "in a step");
        add_length(out, activity->step_since_ns, now_ns);
    }
    if (activity->last_phase)
        add_name(out, activity->step_since_ns ? ", after " : "after ", activity->last_phase);
}

/* Appends `before` and the activity, or else neither. */
static void add_activity(struct buffer *out, const char *before, const struct activity *activity, uint64_t now_ns) {
    size_t start = out->size;
    buffer_add_text(out, before);
    describe_activity(activity, now_ns, out);
    if (out->size == start + strlen(before))
        out->size = start;
}

static void add_work(struct buffer *out, const struct engine *engine) {
    struct engine_load load = engine_load(engine);
    if (load.waiting || load.running)
        buffer_printf(out, "has %" PRIu64 " waiting and %" PRIu64 " running", load.waiting, load.running);
    else if (load.open)
        buffer_printf(out, "has %" PRIu64 " open request%s", load.open, load.open == 1 ? "" : "s");
    else
        buffer_add_text(out, "has work");
}

static void add_blamed_rank(struct buffer *out, const struct rank *rank, uint64_t now_ns) {
    buffer_printf(out, "rank %u", rank->number);
    if (rank->pid)
        buffer_printf(out, " (pid %u)", rank->pid);
    if (!rank->producer) {
        buffer_add_text(out, rank->has_died ? " died" : " closed");
        add_activity(out, " ", &rank->last_activity, 0);
        return;
    }
    buffer_printf(out, " has not arrived at round %" PRIu64, rank->stage->arrivals - 1);
    add_activity(out, ", and is ", &rank->producer->activity, now_ns);
}

/* Returns whether any rank is to blame. */
static bool add_blame(struct buffer *out, const struct engine *engine, uint64_t now_ns) {
    size_t count = 0;
    for (const struct rank *rank = engine->ranks; rank; rank = rank->next) {
        count += rank->is_blamed;
        if (!rank->is_blamed || count > MOST_RANKS_NAMED)
            continue;
        buffer_add_text(out, count == 1 ? ": " : "; ");
        add_blamed_rank(out, rank, now_ns);
    }
    if (count > MOST_RANKS_NAMED)
        buffer_printf(out, "; and %zu more", count - MOST_RANKS_NAMED);
    return count != 0;
}

void describe_sickness(const struct engine *engine, uint64_t now_ns, struct buffer *out) {
    buffer_add_text(out, "model ");
    text_add_quoted(out, engine->model->name ? engine->model->name : "");
    if (engine->group) {
        buffer_add_text(out, " (group ");
        text_add_quoted(out, engine->group);
        buffer_add_text(out, ") ");
    } else {
        buffer_printf(out, " (pid %s) ", engine->members->pid_label);
    }
    add_work(out, engine);
    if (engine->health == HEALTH_STARVED) {
        buffer_add_text(out, ", and its loop has run with no token, prefill or completed request");
        add_length(out, engine->signs.progress_ns, now_ns);
        return;
    }
    bool is_proxy = engine->members->is_proxy;
    buffer_add_text(out, is_proxy ? ", and its streams have been silent" : ", and its loop has been silent");
    add_length(out, engine->signs.alive_ns, now_ns);
    if (!add_blame(out, engine, now_ns))
        add_activity(out, ": it is ", &engine_subject(engine)->activity, now_ns);
}
