#include "store/ended.h"

#include "base/containers.h"

static void link_last(struct ended_queue *queue, struct ended *ended, enum ended_state state) {
    ended->state = state;
    queue->ageing_count += state == ENDED_AGEING;
    DL_APPEND(queue->lists[state], ended);
}

void ended_add(struct ended_queue *queue, struct ended *ended, struct end_time time) {
    ended->since_ns = time.ns;
    link_last(queue, ended, time.has_grace ? ENDED_IN_GRACE : ENDED_AGEING);
}

void ended_remove(struct ended_queue *queue, struct ended *ended) {
    if (ended->state == NOT_ENDED)
        return;
    DL_DELETE(queue->lists[ended->state], ended);
    queue->ageing_count -= ended->state == ENDED_AGEING;
    ended->state = NOT_ENDED;
}

void ended_move(struct ended_queue *queue, struct ended *ended, enum ended_state state) {
    ended_remove(queue, ended);
    link_last(queue, ended, state);
}

static void make_first_to_age(struct ended_queue *queue, struct ended *ended) {
    ended_remove(queue, ended);
    ended->state = ENDED_AGEING;
    queue->ageing_count++;
    DL_PREPEND(queue->lists[ENDED_AGEING], ended);
}

void ended_unshelter(struct ended_queue *queue, struct ended *ended) {
    if (ended->state == ENDED_SHELTERED)
        make_first_to_age(queue, ended);
}

struct ended *ended_older(struct ended *a, struct ended *b) {
    return !a || (b && time_is_before(b->since_ns, a->since_ns)) ? b : a;
}

struct ended *ended_oldest(const struct ended_queue *queue) {
    struct ended *oldest = NULL;
    for (enum ended_state state = ENDED_AGEING; state < ENDED_STATES; state++)
        oldest = ended_older(oldest, queue->lists[state]);
    return oldest;
}

static bool has_lasted(const struct ended *ended, uint64_t length_ns, uint64_t now_ns) {
    return ended && !time_is_before(now_ns, ended->since_ns) && now_ns - ended->since_ns >= length_ns;
}

struct ended *ended_due(struct ended_queue *queues, size_t count, size_t keep, uint64_t after_ns, uint64_t now_ns) {
    struct ended *oldest = NULL;
    size_t ageing_count = 0;
    for (struct ended_queue *queue = queues; queue < queues + count; queue++) {
        while (has_lasted(queue->lists[ENDED_IN_GRACE], ENDED_GRACE_NS, now_ns))
            make_first_to_age(queue, queue->lists[ENDED_IN_GRACE]);
        oldest = ended_older(oldest, queue->lists[ENDED_AGEING]);
        ageing_count += queue->ageing_count;
    }
    return ageing_count > keep && has_lasted(oldest, after_ns, now_ns) ? oldest : NULL;
}
