#include "explain/waits.h"

static void add(struct waits **waits, struct timed_part wait) {
    size_t count = *waits ? (*waits)->count : 0;
    if (count == MOST_WAITS || time_is_before(wait.when.to_ns, wait.when.from_ns))
        return;
    *waits = alloc_resized(*waits, sizeof **waits + (count + 1) * sizeof wait);
    (*waits)->items[count] = wait;
    (*waits)->count = count + 1;
}

struct waits *waits_of_leg(const struct milestones *milestones, const struct buffer *preemptions) {
    struct waits *waits = NULL;
    if (milestones->sent_ns && milestones->arrived_ns)
        add(&waits, (struct timed_part){PART_TRANSFER, {milestones->sent_ns, milestones->arrived_ns}});
    ARRAY_EACH(struct preemption, preemption, *preemptions) {
        struct interval when = preemption->when;
        /* Otherwise it did resume, and the record of that was dropped. */
        bool ended_in_it = preemption->number == milestones->preemptions &&
                           (!milestones->last_ns || !time_is_before(when.from_ns, milestones->last_ns));
        if (!when.to_ns && ended_in_it)
            when.to_ns = milestones->end_ns;
        if (when.to_ns)
            add(&waits, (struct timed_part){PART_PREEMPTED, when});
    }
    return waits;
}

void waits_merge(struct waits **waits, const struct waits *other) {
    for (size_t i = 0; other && i < other->count; i++)
        add(waits, other->items[i]);
}
