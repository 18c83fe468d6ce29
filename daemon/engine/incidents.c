#include "engine/incidents.h"

#include "base/text.h"
#include "engine/describe.h"

#include <inttypes.h>

/* Frees the text. */
static void report(const struct producer *subject, const char *kind, uint64_t time_ns, struct buffer *text) {
    struct journal *journal = subject->model->models->journal;
    buffer_add_char(text, '.');
    struct incident incident = {.kind = kind,
                                .time_ns = time_ns,
                                .labels = subject->model->labels,
                                .group = subject->engine->group,
                                .pid = subject->pid,
                                .pid_label = subject->pid_label,
                                .text = buffer_text(text)};
    if (journal)
        journal->on_incident(journal, &incident);
    buffer_free(text);
}

/* A proxy's handles come and go with its traffic, and say nothing of when its server did. */
static bool has_served(const struct producer *member) {
    return !member->is_proxy && (member->has_stepped || member->published.publishers || member->requests_begun);
}

void incidents_note_engine(struct engine *engine) {
    if (engine->is_announced || !engine->model->models->journal)
        return;
    const struct producer *first = engine->members;
    bool was_known = false;
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        engine->is_announced |= has_served(member);
        was_known |= member->was_known;
        first = time_is_before(member->opened_ns, first->opened_ns) ? member : first;
    }
    if (!engine->is_announced || was_known)
        return;
    struct buffer text = {0};
    buffer_printf(&text, "An engine started, in process %s", first->pid_label);
    report(first, "started", first->opened_ns, &text);
}

static void describe_death(const struct producer *producer, struct buffer *text) {
    struct buffer activity = {0};
    if (producer->rank)
        buffer_printf(text, "Rank %u (process %s) died", producer->rank->number, producer->pid_label);
    else
        buffer_printf(text, "Process %s died", producer->pid_label);
    describe_activity(&producer->activity, 0, &activity);
    if (activity.size)
        buffer_printf(text, " %s", buffer_text(&activity));
    if (producer->open_requests)
        buffer_printf(text, ", with %" PRIu64 " request%s open", producer->open_requests,
                      producer->open_requests == 1 ? "" : "s");
    buffer_free(&activity);
}

void incidents_note_end(struct producer *producer, bool died_at_work) {
    struct engine *engine = producer->engine;
    struct buffer text = {0};
    incidents_note_engine(engine);
    if (died_at_work) {
        describe_death(producer, &text);
        report(producer, "died", producer->now_ns, &text);
    } else if (engine->is_announced && engine->member_count == 1) {
        buffer_printf(&text, "An engine stopped: process %s %s", producer->pid_label,
                      producer->has_died ? "ended while idle" : "closed");
        report(producer, "stopped", producer->now_ns, &text);
    }
}

void incidents_note_health(const struct engine *engine, uint64_t now_ns) {
    struct buffer text = {0};
    if (engine_is_sick(engine)) {
        buffer_add_text(&text, "The ");
        describe_sickness(engine, now_ns, &text);
    } else {
        buffer_add_text(&text, "The engine is no longer stalled or starved");
    }
    report(engine_subject(engine), engine_is_sick(engine) ? HEALTH_NAMES[engine->health] : "recovered", now_ns, &text);
}

void incidents_note_slowdown(const struct engine *engine, bool has_begun, const struct slowdown *slowdown,
                             const char *phase) {
    struct buffer text = {0};
    if (has_begun)
        buffer_printf(&text, "Steps began to take %.2f times as long at equal batches", slowdown->ratio);
    else if (slowdown->was_accepted)
        buffer_add_text(&text, "A slowdown has lasted, and is now the usual speed");
    else
        buffer_add_text(&text, "Steps are back at their usual speed");
    if (has_begun && phase) {
        buffer_add_text(&text, ", most of it in ");
        text_add_quoted(&text, phase);
    }
    report(engine_subject(engine), has_begun ? "slowdown" : "slowdown_ended",
           has_begun ? slowdown->since_ns : slowdown->until_ns, &text);
}
