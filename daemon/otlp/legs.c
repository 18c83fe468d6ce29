#include "otlp/legs.h"

enum { MOST_WAITING = 20000 };
#define PATIENCE_NS (10 * NS_PER_SECOND)

/* Requests that were stamped together have equal keys, and then it does not matter which meets which. */
struct handover_half {
    struct half_key {
        uint64_t begin_ns, sent_ns, is_receipt;
    } key;
    struct kept_request leg; /* no request, for a receipt */
    uint64_t due_ns;
    UT_hash_handle hh;
};

struct unjoined {
    struct kept_request item;
    uint64_t due_ns;
    struct unjoined *prev, *next;
};

static struct kept_request take(struct legs *legs, struct handover_half *half) {
    struct kept_request leg = half->leg;
    assert(legs->halves);
    HASH_DEL(legs->halves, half);
    free(half);
    return leg;
}

static void meet_or_wait(struct legs *legs, uint64_t begin_ns, uint64_t sent_ns, struct kept_request leg) {
    struct half_key wanted = {begin_ns, sent_ns, leg.request != NULL};
    struct handover_half *half;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the key has no padding */
    HASH_FIND(hh, legs->halves, &wanted, sizeof wanted, half);
    if (half) {
        explained_drop(take(legs, half).request);
        return;
    }
    half = alloc_zeroed(sizeof *half);
    half->key = (struct half_key){begin_ns, sent_ns, !leg.request};
    half->leg = leg;
    half->due_ns = monotonic_ns() + PATIENCE_NS;
    if (leg.request)
        explained_keep(leg.request);
    HASH_ADD(hh, legs->halves, key, sizeof half->key, half);
}

void legs_add_sent(struct legs *legs, struct kept_request leg) {
    meet_or_wait(legs, leg.request->milestones.begin_ns, leg.request->milestones.end_ns, leg);
}

void legs_add_receipt(struct legs *legs, uint64_t begin_ns, uint64_t sent_ns) {
    meet_or_wait(legs, begin_ns, sent_ns, (struct kept_request){0});
}

bool legs_take_unreceived(struct legs *legs, uint64_t now_ns, struct kept_request *leg) {
    while (legs->halves && (legs->halves->due_ns <= now_ns || HASH_COUNT(legs->halves) > MOST_WAITING)) {
        *leg = take(legs, legs->halves);
        if (leg->request)
            return true;
    }
    return false;
}

void legs_add_unjoined(struct legs *legs, struct kept_request request) {
    struct unjoined *unjoined = alloc_zeroed(sizeof *unjoined);
    unjoined->item = (struct kept_request){explained_keep(request.request), request.reason};
    unjoined->due_ns = monotonic_ns() + PATIENCE_NS;
    DL_APPEND(legs->unjoined, unjoined);
    legs->unjoined_count++;
}

bool legs_take_joined(struct legs *legs, uint64_t now_ns, struct kept_request *request) {
    struct unjoined *oldest = legs->unjoined;
    if (!oldest)
        return false;
    bool lacks_leg = oldest->item.request->milestones.sent_ns != 0;
    if (lacks_leg && now_ns < oldest->due_ns && legs->unjoined_count <= MOST_WAITING)
        return false;
    *request = oldest->item;
    DL_DELETE(legs->unjoined, oldest);
    legs->unjoined_count--;
    free(oldest);
    return true;
}
