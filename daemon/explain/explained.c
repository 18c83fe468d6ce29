#include "explain/explained.h"

#include "base/pool.h"

enum { MOST_PREEMPTIONS = 256 };

/* Among many prompts of one size, none is the culprit. */
#define LEAST_CULPRIT_SHARE 0.1

static struct pool requests = {.object_bytes = sizeof(struct explained)};

struct model_labels *model_labels_new(const char *packed, size_t bytes) {
    struct model_labels *labels = alloc_zeroed(sizeof *labels + bytes);
    labels->references = 1;
    memcpy(labels->packed, packed, bytes);
    return labels;
}

void model_labels_drop(struct model_labels *labels) {
    if (labels && !--labels->references)
        free(labels);
}

static struct request_extras *extras_in(struct request_extras **extras) {
    if (!*extras)
        *extras = alloc_zeroed(sizeof **extras);
    return *extras;
}

void request_extras_add(struct request_extras **extras, struct preemption preemption) {
    struct buffer *list = &extras_in(extras)->preemptions;
    size_t count = ARRAY_COUNT(struct preemption, *list);
    buffer_reserve(list, sizeof preemption);
    struct preemption *items = ARRAY_ITEMS(struct preemption, *list);
    size_t at = count;
    while (at && items[at - 1].number > preemption.number)
        at--;
    if (at && items[at - 1].number == preemption.number) {
        if (preemption.when.to_ns)
            items[at - 1] = preemption;
    } else if (count < MOST_PREEMPTIONS) {
        memmove(&items[at + 1], &items[at], (count - at) * sizeof preemption);
        items[at] = preemption;
        list->size += sizeof preemption;
    }
}

static double stated_or_zero(uint64_t ns) {
    return ns == NOT_STATED ? 0 : (double)ns;
}

void request_extras_state(struct request_extras **extras, const struct request_event *end) {
    const struct proxied *proxied = end->proxied;
    if (proxied->load_ns == NOT_STATED && proxied->prefill_ns == NOT_STATED)
        return;
    struct account *account = &extras_in(extras)->account;
    *account = (struct account){.until_ns = end->end_ns, .short_of = SHORTAGE_UNKNOWN, .behind = PART_NONE};
    account->ns[PART_PAUSE] = stated_or_zero(proxied->load_ns);
    account->ns[PART_QUEUE] = stated_or_zero(proxied->queue_ns);
    account->ns[PART_PREFILL] = stated_or_zero(proxied->prefill_ns);
    account->ns[PART_DECODE] = stated_or_zero(request_decode_ns(end));
}

void request_extras_advance(struct request_extras **extras, const struct timeline *timeline,
                            const struct milestones *milestones, uint64_t until_ns) {
    struct request_extras *own = extras_in(extras);
    account_advance(&own->account, timeline, milestones, &own->preemptions, time_earlier(until_ns, milestones->end_ns));
    account_name_culprits(&own->account, timeline);
}

struct request_extras *request_extras_copy(const struct request_extras *extras) {
    if (!extras)
        return NULL;
    struct request_extras *copy = alloc_zeroed(sizeof *copy);
    copy->account = extras->account;
    buffer_add(&copy->preemptions, extras->preemptions.bytes, extras->preemptions.size);
    return copy;
}

void request_extras_free(struct request_extras *extras) {
    if (extras)
        buffer_free(&extras->preemptions);
    free(extras);
}

const char *explained_culprit(const struct explained *request) {
    if (request->cause == PART_NONE)
        return NULL;
    return request->culprit_request ? request->culprit_request->name : request->culprit;
}

static void set_culprit(struct explained *request, const char *text, struct identity *other, uint32_t tokens) {
    identity_keep(other);
    identity_drop(request->culprit_request);
    free(request->culprit);
    request->culprit = copy_text_if_any(text);
    request->culprit_request = other;
    request->culprit_tokens = tokens;
}

void explained_blame_prompt(struct explained *request, const struct timeline *timeline, const struct stretch *stretch) {
    const struct prompt *prompt =
        prompts_largest(&timeline->prompts, stretch->when, request->identity, LEAST_CULPRIT_SHARE * stretch->tokens);
    if (prompt)
        set_culprit(request, NULL, prompt->owner, prompt->tokens);
}

static uint16_t culprit_in(const struct timeline *timeline, const struct stretch *stretch, enum total total) {
    return stretch->culprit != NOBODY ? stretch->culprit : timeline_culprit(timeline, total, stretch->when);
}

static void blame_rank(struct explained *request, uint16_t rank) {
    char text[sizeof "rank 65535"];
    snprintf(text, sizeof text, "rank %u", rank);
    set_culprit(request, rank == NOBODY ? NULL : text, NULL, 0);
}

static void blame(struct explained *request, const struct timeline *timeline, const struct stretch *stretches) {
    enum part largest = parts_largest_delay(request->ns);
    if (largest == PART_PAUSE && request->is_proxied)
        set_culprit(request, "load", NULL, 0);
    else if (largest == PART_PAUSE)
        set_culprit(request, pauses_culprit(&timeline->pauses, stretches[STRETCH_PAUSE].when), NULL, 0);
    else if (largest == PART_STRAGGLER)
        blame_rank(request, culprit_in(timeline, &stretches[STRETCH_STRAGGLER], TOTAL_STRAGGLER));
    else if (largest == PART_SLOW_STEP)
        set_culprit(request,
                    names_text(&timeline->phases, culprit_in(timeline, &stretches[STRETCH_SLOW_STEP], TOTAL_SLOW)),
                    NULL, 0);
    else if (largest == PART_OTHER_PREFILL)
        explained_blame_prompt(request, timeline, &stretches[STRETCH_OTHER_PREFILL]);
}

struct leg explained_work_out(struct explained *request, const struct timeline *timeline) {
    static const struct request_extras NO_EXTRAS;
    const struct milestones *milestones = &request->milestones;
    const struct request_extras *extras = request->extras ? request->extras : &NO_EXTRAS;
    struct account account = extras->account;
    struct leg leg;
    account_advance(&account, timeline, milestones, &extras->preemptions, milestones->end_ns);
    account_close(&account, timeline, milestones, leg.ns);
    leg.others_prompts = account.stretches[STRETCH_OTHER_PREFILL];
    request->waits = waits_of_leg(milestones, &extras->preemptions);
    request_extras_free(request->extras);
    request->extras = NULL;

    memcpy(request->ns, leg.ns, sizeof request->ns);
    request->ns[PART_OTHER] += explained_duration_ns(request) - parts_sum(leg.ns);
    request->cause = (uint8_t)parts_cause(request->ns);
    request->behind = (uint8_t)(request->ns[PART_QUEUE] ? account.behind : PART_NONE);
    if (request->ns[PART_QUEUE] && account.short_of != SHORTAGE_UNKNOWN)
        request->short_of = (uint8_t)account.short_of;
    if (request->cause != PART_NONE || milestones->sent_ns || request->ending == ENDING_SENT)
        blame(request, timeline, account.stretches);
    return leg;
}

void explained_join(struct explained *request, const struct explained *earlier) {
    uint64_t own_ns[PART_COUNT];
    if (request->ns[PART_OTHER] < explained_duration_ns(earlier))
        return;
    request->ns[PART_OTHER] -= explained_duration_ns(earlier);
    memcpy(own_ns, request->ns, sizeof own_ns);
    for (enum part part = 0; part < PART_COUNT; part++)
        request->ns[part] += earlier->ns[part];
    request->cause = (uint8_t)parts_cause(request->ns);

    enum part largest = parts_largest_delay(request->ns);
    bool is_ours = largest == parts_largest_delay(own_ns);
    bool is_theirs = largest != PART_NONE && largest == parts_largest_delay(earlier->ns);
    if (is_theirs && (!is_ours || earlier->ns[largest] > own_ns[largest]))
        set_culprit(request, earlier->culprit, earlier->culprit_request, earlier->culprit_tokens);
    else if (!is_ours)
        set_culprit(request, NULL, NULL, 0);
    if (earlier->ns[PART_QUEUE] > own_ns[PART_QUEUE]) {
        request->short_of = earlier->short_of;
        request->behind = earlier->behind;
    }

    identity_join(request->identity, earlier->identity);
    waits_merge(&request->waits, earlier->waits);
    request->milestones.sent_ns = earlier->milestones.sent_ns;
    request->milestones.arrived_ns = earlier->milestones.arrived_ns;
    request->milestones.preemptions += earlier->milestones.preemptions;
    if (!request->milestones.cached_tokens && earlier->milestones.cached_tokens <= request->milestones.prompt_tokens)
        request->milestones.cached_tokens = earlier->milestones.cached_tokens;
}

struct explained *explained_copy(const struct explained *request) {
    struct explained *copy = pool_take(&requests);
    *copy = *request;
    copy->references = 1;
    copy->model->references++;
    identity_keep(copy->identity);
    copy->extras = request_extras_copy(request->extras);
    return copy;
}

void explained_drop(struct explained *request) {
    if (!request || --request->references)
        return;
    identity_drop(request->identity);
    identity_drop(request->culprit_request);
    model_labels_drop(request->model);
    request_extras_free(request->extras);
    free(request->waits);
    free(request->culprit);
    pool_give(&requests, request);
}
