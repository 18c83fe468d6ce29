#include "explain/finished.h"

#include "base/containers.h"

enum { MOST_NOTABLE = 1000 };
#define NOTABLE_FOR_NS (24 * 3600 * NS_PER_SECOND)
#define TIDIED_EVERY_NS (60 * NS_PER_SECOND)

/* A send and its receive have the times in common. The size tells apart requests that were stamped together. */
struct handover {
    uint64_t begin_ns, sent_ns, prompt_tokens;
};

#define HANDOVER_TIMES_BYTES offsetof(struct handover, prompt_tokens)

struct loose_end {
    struct handover handover;
    bool is_unserved;
    struct explained *request;
    UT_hash_handle hh, unserved_hh;
};

static struct handover handover_at(const struct milestones *milestones, uint64_t sent_ns) {
    return (struct handover){milestones->begin_ns, sent_ns, milestones->prompt_tokens};
}

static bool is_unserved_at(const struct milestones *milestones, uint64_t sent_ns) {
    uint64_t served_ns = milestones->scheduled_ns ? milestones->scheduled_ns : milestones->first_ns;
    return !served_ns || !time_is_before(served_ns, sent_ns);
}

/* Returns the request that gave way, which may be the same one; or NULL. */
static struct explained *offer(struct top *top, uint64_t key, struct explained *request) {
    return top_admits(top, MOST_NOTABLE, key) ? top_add(top, MOST_NOTABLE, (struct ranked){key, request}) : request;
}

/* What one kind has no room for is offered to the next, so each request is in one at most. */
static void retire(struct finished *finished, struct explained *request) {
    uint64_t end_ns = request->milestones.end_ns;
    finished->forgotten_until_ns = finished->has_forgotten ? time_later(finished->forgotten_until_ns, end_ns) : end_ns;
    finished->has_forgotten = true;
    /* The offset keeps a time from before our clock's zero in order. */
    if (explained_has_failed(request))
        request = offer(&finished->notable[NOTABLE_FAILED], end_ns + INT64_MAX, request);
    if (request)
        request = offer(&finished->notable[NOTABLE_SLOW], explained_duration_ns(request), request);
    if (request)
        request = offer(&finished->notable[NOTABLE_SLOW_FIRST_TOKEN], explained_first_token_wait_ns(request), request);
    explained_drop(request);
}

static void add_latest(struct finished *finished, struct explained *request) {
    if (ARRAY_COUNT(struct explained *, finished->latest) < LATEST_REQUESTS) {
        *ARRAY_APPEND(struct explained *, finished->latest) = request;
        return;
    }
    struct explained **latest = ARRAY_ITEMS(struct explained *, finished->latest);
    retire(finished, latest[finished->oldest]);
    latest[finished->oldest] = request;
    finished->oldest = (finished->oldest + 1) % LATEST_REQUESTS;
}

/* A sender that never served it, such as a router, may not have known the size that the receiver found. */
static struct loose_end *find(const struct loose_ends *table, const struct milestones *milestones, uint64_t sent_ns) {
    struct handover handover = handover_at(milestones, sent_ns);
    struct loose_end *end;
    HASH_FIND(hh, table->all, &handover, sizeof handover, end);
    if (!end && is_unserved_at(milestones, sent_ns))
        HASH_FIND(unserved_hh, table->unserved, &handover, HANDOVER_TIMES_BYTES, end);
    return end;
}

/* Returns its request, with the table's reference. */
static struct explained *take(struct loose_ends *table, struct loose_end *end) {
    struct explained *request = end->request;
    assert(table->all && (table->unserved || !end->is_unserved));
    HASH_DEL(table->all, end);
    if (end->is_unserved)
        HASH_DELETE(unserved_hh, table->unserved, end);
    free(end);
    return request;
}

/* Returns the oldest request if that has given way, and else NULL. */
static struct explained *put(struct loose_ends *table, struct explained *request, uint64_t sent_ns) {
    struct loose_end *end = alloc_zeroed(sizeof *end);
    end->handover = handover_at(&request->milestones, sent_ns);
    end->is_unserved = is_unserved_at(&request->milestones, sent_ns);
    end->request = request;
    HASH_ADD(hh, table->all, handover, sizeof end->handover, end);
    if (end->is_unserved)
        HASH_ADD(unserved_hh, table->unserved, handover, HANDOVER_TIMES_BYTES, end);
    return HASH_COUNT(table->all) > LATEST_REQUESTS ? take(table, table->all) : NULL;
}

/* Takes over the reference to the earlier. */
static void join(struct finished *finished, struct explained *request, struct explained *earlier) {
    explained_join(request, earlier);
    earlier->was_joined = true;
    finished_tell(finished, earlier);
    explained_drop(earlier);
}

/* Joins the earlier legs that have come, and has it wait for any other. */
static void join_earlier(struct finished *finished, struct explained *request) {
    while (request->milestones.sent_ns) {
        struct loose_end *end = find(&finished->sent, &request->milestones, request->milestones.sent_ns);
        if (!end) {
            explained_drop(put(&finished->received, explained_keep(request), request->milestones.sent_ns));
            return;
        }
        struct explained *earlier = take(&finished->sent, end);
        /* It waits for the same leg as the request now will. */
        struct loose_end *waiting = find(&finished->received, &earlier->milestones, earlier->milestones.sent_ns);
        if (waiting && waiting->request == earlier)
            explained_drop(take(&finished->received, waiting));
        join(finished, request, earlier);
    }
}

void finished_add(struct finished *finished, struct explained *request) {
    if (request->ending != ENDING_SENT) {
        join_earlier(finished, request);
        finished_tell(finished, request);
        add_latest(finished, request);
        return;
    }
    struct loose_end *waiting = find(&finished->received, &request->milestones, request->milestones.end_ns);
    if (waiting) {
        struct explained *later = take(&finished->received, waiting);
        join(finished, later, request);
        join_earlier(finished, later);
        finished_tell(finished, later);
        explained_drop(later);
        return;
    }
    join_earlier(finished, request);
    finished_tell(finished, request);
    struct explained *oldest = put(&finished->sent, request, request->milestones.end_ns);
    if (oldest)
        retire(finished, oldest);
}

const struct explained *finished_earlier_leg(const struct finished *finished, const struct milestones *milestones) {
    const struct loose_end *end = milestones->sent_ns ? find(&finished->sent, milestones, milestones->sent_ns) : NULL;
    return end ? end->request : NULL;
}

void finished_tidy(struct finished *finished, uint64_t now_ns) {
    if (now_ns - finished->tidied_ns < TIDIED_EVERY_NS)
        return;
    finished->tidied_ns = now_ns;
    for (struct top *top = finished->notable; top < finished->notable + NOTABLE_KINDS; top++) {
        for (size_t i = top_count(top); i--;) {
            const struct explained *request = top_items(top)[i].item;
            if (time_is_before(request->milestones.end_ns + NOTABLE_FOR_NS, now_ns))
                explained_drop(top_remove(top, i));
        }
    }
}

void finished_visit(const struct finished *finished, void (*visit)(void *context, struct explained *request),
                    void *context) {
    for (size_t i = 0; i < ARRAY_COUNT(struct explained *, finished->latest); i++)
        visit(context, ARRAY_ITEMS(struct explained *, finished->latest)[i]);
    for (const struct top *top = finished->notable; top < finished->notable + NOTABLE_KINDS; top++)
        for (size_t i = 0; i < top_count(top); i++)
            visit(context, top_items(top)[i].item);
    for (const struct loose_end *end = finished->sent.all; end; end = end->hh.next)
        visit(context, end->request);
}

void finished_free(struct finished *finished) {
    for (size_t i = 0; i < ARRAY_COUNT(struct explained *, finished->latest); i++)
        explained_drop(ARRAY_ITEMS(struct explained *, finished->latest)[i]);
    buffer_free(&finished->latest);
    for (struct top *top = finished->notable; top < finished->notable + NOTABLE_KINDS; top++) {
        while (top_count(top))
            explained_drop(top_remove(top, top_count(top) - 1));
        buffer_free(&top->heap);
    }
    while (finished->sent.all)
        explained_drop(take(&finished->sent, finished->sent.all));
    while (finished->received.all)
        explained_drop(take(&finished->received, finished->received.all));
}
