#include "ingest/timers.h"

#include "engine/explaining.h"
#include "engine/health.h"
#include "engine/ranks.h"

static struct recorded_name *name_of(struct bindings *bindings, struct binding *binding) {
    return binding->name ? binding->name : bindings_name_span(bindings, binding);
}

static_assert(SPAN_LANE - SPAN_PHASE == ENTRY_LANE - ENTRY_PHASE &&
                  SPAN_PAUSE - SPAN_PHASE == ENTRY_PAUSE - ENTRY_PHASE,
              "the two list timers in one order");

/* The usual span is a phase of a producer that is no rank. Returns whether this one is its model's too. */
__attribute__((noinline)) static bool apply_unusual(struct producer *producer, const struct binding *binding,
                                                    const struct recorded_name *name, struct interval when) {
    uint64_t length_ns = when.to_ns - when.from_ns;
    if (binding->kind == ENTRY_PAUSE) {
        health_note_pause(producer, length_ns);
        intake_pause(explaining_timeline(producer->engine), when, name->id, name->text);
    }
    if (binding->kind != ENTRY_PHASE)
        return true;
    if (producer->rank)
        rank_note_phase(producer, name->id, name->text, length_ns);
    return producer_gives_phases(producer);
}

static bool are_all_pauses(const struct bindings *bindings, const struct plain_span *spans, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (bindings->by_entry[spans[i].entry].kind != ENTRY_PAUSE)
            return false;
    return true;
}

void timers_apply_spans(struct timers *timers, struct recorded_name *name, const struct plain_span *spans, size_t count,
                        uint32_t thread_id) {
    struct producer *producer = timers->producer;
    struct bindings *bindings = timers->bindings;
    struct recorder *recorder = bindings->recorder;
    uint64_t epoch = producer->epoch;
    uint8_t usual_kind = producer->wanted.is_rank ? ENTRY_NONE : ENTRY_PHASE;
    /* A slow step is blamed on a phase of the producer that gave it. */
    bool is_in_steps = (producer->has_stepped || producer->batch_count) && producer_gives_steps(producer);
    struct timeline *timeline = is_in_steps ? explaining_timeline(producer->engine) : NULL;
    for (const struct plain_span *span = spans; span < spans + count; span++) {
        struct binding *binding = &bindings->by_entry[span->entry];
        struct recorded_name *timer = name_of(bindings, binding);
        uint64_t length_ns = span->end_ns - span->start_ns;
        struct interval when = {span->start_ns, span->end_ns};
        if (timeline && binding->kind == ENTRY_PHASE)
            intake_phase(timeline, when, timer->id, timer->text);
        if (binding->kind == usual_kind || apply_unusual(producer, binding, timer, when))
            histogram_observe(binding->series->histogram, ns_to_seconds(length_ns), 1, epoch);
        enum span_kind kind = SPAN_PHASE + binding->kind - ENTRY_PHASE;
        recorder_add_named_span(recorder, name, thread_id, kind, span->start_ns, span->end_ns, timer);
    }
    if (!are_all_pauses(bindings, spans, count))
        health_note_alive(producer);
    producer->applied += count;

    const struct plain_span *last = spans + count - 1;
    while (last > spans && bindings->by_entry[last->entry].kind != ENTRY_PHASE)
        last--;
    if (bindings->by_entry[last->entry].kind == ENTRY_PHASE && !time_is_before(last->end_ns, timers->last_phase.end_ns))
        timers->last_phase = *last;
}

/* NULL unless the entry is a timer of this kind now. */
static const struct recorded_name *find_name(struct bindings *bindings, entry_id entry, enum entry_kind kind) {
    bool is_bound = entry < bindings->count && bindings->by_entry[entry].kind == kind;
    return is_bound ? name_of(bindings, &bindings->by_entry[entry]) : NULL;
}

static void set_text(char **text, const struct recorded_name *name) {
    if (*text && name && strcmp(*text, name->text) == 0)
        return;
    free(*text);
    *text = name ? copy_text(name->text) : NULL;
}

static void set_open(struct open_span *open, const struct recorded_name *name, uint64_t since_ns) {
    set_text(&open->name, name);
    open->name_id = name ? name->id : 0;
    open->since_ns = since_ns;
}

void timers_apply_open(struct timers *timers, const struct event *event) {
    struct activity *activity = &timers->producer->activity;
    struct open_timer phase = event->open.phase;
    struct open_timer pause = event->open.pause;
    /* infermeter_mark records a phase that was begun, and does not close its cell. */
    if (phase.entry == timers->last_phase.entry && phase.since_ns == timers->last_phase.start_ns)
        phase.entry = 0;
    set_open(&activity->phase, find_name(timers->bindings, phase.entry, ENTRY_PHASE), phase.since_ns);
    set_open(&activity->pause, find_name(timers->bindings, pause.entry, ENTRY_PAUSE), pause.since_ns);
    set_text(&activity->last_phase, find_name(timers->bindings, timers->last_phase.entry, ENTRY_PHASE));
}

void timers_keep_open_names(const struct timers *timers) {
    const struct activity *activity = &timers->producer->activity;
    recorder_keep_name(timers->bindings->recorder, activity->phase.name_id);
    recorder_keep_name(timers->bindings->recorder, activity->pause.name_id);
}
