#include "proxy/milestones.h"

#include "base/least.h"

static uint64_t less(uint64_t ns, uint64_t taken_ns) {
    return taken_ns == NOT_STATED ? ns : ns - least(ns, taken_ns);
}

/* A server cannot have spent more time than has passed. */
static uint64_t take(uint64_t *left_ns, uint64_t stated_ns) {
    uint64_t taken_ns = stated_ns == NOT_STATED ? NOT_STATED : least(stated_ns, *left_ns);
    *left_ns = less(*left_ns, taken_ns);
    return taken_ns;
}

/* No server states its queue. That is what is left of the wait for the first token. */
static uint64_t queue_before(uint64_t first_token_ns, const struct wire_milestones *milestones, uint64_t total_ns) {
    const struct proxied *parts = &milestones->parts;
    uint64_t asked_ns = milestones->asked_ns ? milestones->asked_ns : milestones->begin_ns;
    uint64_t waited_ns = least(less(first_token_ns, asked_ns), less(total_ns, parts->decode_ns));
    return less(less(waited_ns, parts->load_ns), parts->prefill_ns);
}

/* Ollama, which alone states a total, leaves up to a tenth of its decoding out of that time. With no first
 * output to tell by, so small a remainder is no sign of a queue. */
static bool is_unstated_decode(const struct proxied *parts, const struct stated_times *stated) {
    return stated->total_ns != NOT_STATED && parts->decode_ns != NOT_STATED && parts->queue_ns <= parts->decode_ns / 8;
}

void milestones_add_stated(struct wire_milestones *milestones, const struct stated_times *stated, uint32_t tokens) {
    struct proxied *parts = &milestones->parts;
    uint64_t left_ns = less(stated->heard_ns, milestones->begin_ns);
    parts->decode_ns = take(&left_ns, stated->decode_ns);
    parts->prefill_ns = take(&left_ns, stated->prefill_ns);
    parts->load_ns = take(&left_ns, stated->load_ns);
    bool can_place_first_token = parts->decode_ns != NOT_STATED || milestones->first_ns || tokens <= 1;
    if (parts->prefill_ns == NOT_STATED || !can_place_first_token)
        return;

    /* The first token may come well before the first output, as when a server holds back a tool call. */
    uint64_t first_token_ns = less(stated->heard_ns, parts->decode_ns);
    if (milestones->first_ns)
        first_token_ns = least(first_token_ns, milestones->first_ns);
    parts->queue_ns = queue_before(first_token_ns, milestones, stated->total_ns);
    if (!milestones->first_ns && is_unstated_decode(parts, stated)) {
        first_token_ns -= parts->queue_ns;
        parts->queue_ns = 0;
    }
    milestones->scheduled_ns = first_token_ns - least(parts->prefill_ns, first_token_ns - milestones->begin_ns);
    if (!milestones->first_ns && tokens) {
        milestones->first_ns = first_token_ns;
        milestones->last_ns = stated->heard_ns;
    }
}
