/* Dividing a request's time into its parts, from its milestones and its engine's timeline. */
#pragma once

#include "explain/parts.h"
#include "explain/timeline.h"

struct preemption {
    uint32_t number;      /* from 1 */
    struct interval when; /* its end is 0 until it has resumed */
};

/* A request's time in one process. A milestone is 0 if it was not reached, or is not known. */
struct milestones {
    uint64_t begin_ns;
    uint64_t sent_ns, arrived_ns; /* by the process before, and here; both 0 if it began here */
    uint64_t scheduled_ns, first_ns, last_ns, end_ns;
    uint32_t prompt_tokens, cached_tokens, output_tokens;
    uint32_t preemptions;
    bool waits_to_be_scheduled; /* with no such milestone it is still in the queue, as opposed to anywhere */
};

/* When its time here starts. What came before is another process's to explain. */
static inline uint64_t milestones_start(const struct milestones *milestones) {
    if (milestones->sent_ns)
        return milestones->sent_ns;
    return milestones->arrived_ns ? milestones->arrived_ns : milestones->begin_ns;
}

/* The unbroken time in service that has most of one part. Its culprit is looked for there. */
struct stretch {
    struct interval when;
    double ns;
    uint16_t culprit; /* a rank or a phase, once it has been looked for; else NOBODY */
    double tokens;    /* of other requests' prompts */
};

enum stretch_kind { STRETCH_PAUSE, STRETCH_STRAGGLER, STRETCH_SLOW_STEP, STRETCH_OTHER_PREFILL, STRETCH_KINDS };

/* A request's parts so far. Most are worked out in one go at the end. One that outlasts the timeline's
 * steps has its account brought forward before they are dropped. All zeros is a new one. */
struct account {
    uint64_t until_ns;
    double ns[PART_COUNT];
    struct {
        double prefill_ns, decode_ns, tokens; /* everybody's, in the steps before its first output */
        double recomputed_tokens;             /* its own, after preemptions, whose steps count here too */
    } shared;
    struct stretch stretches[STRETCH_KINDS];
    enum shortage short_of; /* these two are set if it has any time in the queue */
    enum part behind;
};

/* `preemptions` holds those that are known, in order. */
void account_advance(struct account *account, const struct timeline *timeline, const struct milestones *milestones,
                     const struct buffer *preemptions, uint64_t until_ns);

/* For one that is brought forward: finds its culprits while their steps are there. */
void account_name_culprits(struct account *account, const struct timeline *timeline);

/* For one that has reached its end. The parts add up to exactly the time from milestones_start. */
void account_close(struct account *account, const struct timeline *timeline, const struct milestones *milestones,
                   uint64_t ns[PART_COUNT]);
