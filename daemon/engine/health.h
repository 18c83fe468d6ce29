/* Judging an engine by its progress. A false 503 takes a healthy server out of service, and with no
 * traffic it may never come back. So each rule here errs towards health. */
#pragma once

#include "engine/engine.h"

/* Signs, as a producer's events are applied. */

static inline void health_note_alive(struct producer *producer) {
    producer->signs.alive_ns = producer->now_ns;
}

static inline void health_note_progress(struct producer *producer) {
    producer->signs.alive_ns = producer->now_ns;
    producer->signs.progress_ns = producer->now_ns;
}

/* A pause is no sign, but a long one starts the time again. */
void health_note_pause(struct producer *producer, uint64_t length_ns);

/* Calls that came to nothing may have been anything. */
void health_note_loss(struct producer *producer, enum loss loss);

/* Says that a pass for health, which began at `began_ns`, is over. Returns whether all the members of
 * its engine have now had one since that was last judged. */
bool health_note_look(struct producer *producer, uint64_t began_ns);

/* For a member that leaves: its group has been alive for as long as it has. */
void health_pass_on_signs(const struct producer *from, struct producer *to);

bool health_state_has_work(const struct producer *producer);
bool health_has_work(const struct engine *engine);

/* Judges an engine as of its members' last looks. Returns whether it has newly stalled or starved. */
bool health_judge(struct engine *engine);

/* Lets go of the gauges. */
void health_hide_producer(struct producer *producer);
void health_hide_engine(struct engine *engine);

/* Taking over from an earlier daemon, and leaving off for the next. */
void health_resume(struct producer *producer, const struct notes *notes);
struct notes health_notes(const struct producer *producer);
