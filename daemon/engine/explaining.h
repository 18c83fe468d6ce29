/* Explaining an engine's requests: feeding its timeline, and settling each request once that has caught up. */
#pragma once

#include "engine/explainer.h"
#include "explain/intake.h"

/* For the calls of explain/intake.h. It lasts as long as the engine. */
static inline struct timeline *explaining_timeline(struct engine *engine) {
    if (!engine->explainer) {
        engine->explainer = alloc_zeroed(sizeof *engine->explainer);
        engine->explainer->created_ns = monotonic_ns();
    }
    return &engine->explainer->timeline;
}

/* Takes an EVENT_STEP that counts as its engine's. */
void explaining_add_step(struct producer *producer, const struct event *event, const struct batch *batch);

/* For a request whose prompt was computed up to `end_ns`. */
void explaining_add_prompt(struct producer *producer, const struct request *row, uint64_t end_ns);

/* For a row that has closed, once all its records have come. */
void explaining_add_request(struct producer *producer, struct request *row);

/* All zeros is the start. */
struct abandoning {
    uint64_t count, next_id;
};

/* Takes some of what was open in a producer that has ended. Returns whether that was the last. */
bool explaining_abandon_some(struct producer *producer, struct abandoning *progress);

/* Some of the producer's records may be missing. */
void explaining_note_drops(struct producer *producer);

/* For when all that the members recorded before `drained_ns` has been applied. */
void explaining_settle(struct engine *engine, uint64_t drained_ns);

/* In a long backlog, so much can wait that some must be settled before the pass is over. */
bool explaining_is_behind(const struct engine *engine);
void explaining_catch_up(struct engine *engine);

/* For a member that is about to leave its engine. With the last, all is settled and let go. */
void explaining_remove_member(struct producer *producer);

/* Explains all that have closed, with what is known now. For when the daemon stops. */
void explaining_finish(struct engine *engine);
