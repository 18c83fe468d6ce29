#include "reader/tallies.h"

/* A tally is a loss, a total of its model, or one of the few that send knows. */
static const struct meaning {
    enum loss loss;
    bool is_total;
    enum metric total;
} MEANINGS[IMSHM_TALLIES] = {
    [IMSHM_REQUESTS_SENT] = {LOSS_NONE, true, METRIC_SENT},
    [IMSHM_REQUESTS_REFUSED] = {LOSS_NONE, true, METRIC_REFUSED},
    [IMSHM_SPILL_GENERATED_TOKENS] = {LOSS_NONE, true, METRIC_GENERATED_TOKENS},
    [IMSHM_SPILL_PROMPT_TOKENS] = {LOSS_NONE, true, METRIC_PROMPT_TOKENS},
    [IMSHM_SPILL_FINISHED_TOKENS] = {LOSS_NONE, true, METRIC_FINISHED_TOKENS},
    [IMSHM_SPILL_TICKS] = {LOSS_NONE, true, METRIC_TICKS},
    [IMSHM_SPILL_VERIFIES] = {LOSS_NONE, true, METRIC_VERIFIES},
    [IMSHM_SPILL_DRAFTED] = {LOSS_NONE, true, METRIC_DRAFTED},
    [IMSHM_SPILL_ACCEPTED] = {LOSS_NONE, true, METRIC_ACCEPTED},
    [IMSHM_SPILL_PREFIX_QUERIED] = {LOSS_NONE, true, METRIC_PREFIX_QUERIED},
    [IMSHM_SPILL_PREFIX_HIT] = {LOSS_NONE, true, METRIC_PREFIX_HIT},
    [IMSHM_SPILL_CACHED_TOKENS] = {LOSS_NONE, true, METRIC_CACHED_TOKENS},
    [IMSHM_SPILL_PREEMPTIONS] = {LOSS_NONE, true, METRIC_PREEMPTIONS},
    [IMSHM_SPILL_RECEIVED] = {LOSS_NONE, true, METRIC_RECEIVED},
    [IMSHM_SPILL_PREFILLED] = {LOSS_NONE, true, METRIC_PREFILLED_TOKENS},
    [IMSHM_SPILL_NAN] = {LOSS_NONE, true, METRIC_NAN_OUTPUTS},
    [IMSHM_DROPPED_RING_FULL] = {.loss = LOSS_RING_FULL},
    [IMSHM_DROPPED_RING_BUSY] = {.loss = LOSS_RING_BUSY},
    [IMSHM_DROPPED_NO_RING] = {.loss = LOSS_NO_RING},
    [IMSHM_DROPPED_LOG] = {.loss = LOSS_LOG_ROOM},
    [IMSHM_DROPPED_GPU_POOL_EMPTY] = {.loss = LOSS_GPU_POOL},
    [IMSHM_DROPPED_GPU_CAPTURING] = {.loss = LOSS_GPU_CAPTURING},
    [IMSHM_DROPPED_GPU_CALL_FAILED] = {.loss = LOSS_GPU_CALL},
    [IMSHM_DROPPED_GPU_TRACE] = {.loss = LOSS_GPU_TRACE},
    [IMSHM_DROPPED_NO_SCHEDSTAT] = {.loss = LOSS_NO_SCHEDSTAT},
    [IMSHM_INVALID_VALUE] = {.loss = LOSS_VALUE},
    [IMSHM_INVALID_HANDLE] = {.loss = LOSS_HANDLE},
    [IMSHM_INVALID_ORDER] = {.loss = LOSS_ORDER},
    [IMSHM_INVALID_ENDED] = {.loss = LOSS_ENDED},
    [IMSHM_INVALID_SCHEDULER] = {.loss = LOSS_SCHEDULER},
    [IMSHM_INVALID_BRACKET] = {.loss = LOSS_BRACKET},
    [IMSHM_INVALID_GPU_TIME] = {.loss = LOSS_GPU_TIME},
    [IMSHM_INVALID_FOREIGN] = {.loss = LOSS_FOREIGN},
    [IMSHM_INVALID_RESUME] = {.loss = LOSS_RESUME},
    [IMSHM_INVALID_RECEIVE] = {.loss = LOSS_RECEIVE},
    [IMSHM_REFUSED_ARGUMENT] = {.loss = LOSS_REFUSED_ARGUMENT},
    [IMSHM_REFUSED_NO_ROOM] = {.loss = LOSS_REFUSED_NO_ROOM},
    [IMSHM_BAD_SETTING] = {.loss = LOSS_BAD_SETTING},
    [IMSHM_DISCARDED] = {.loss = LOSS_DISCARDED},
    [IMSHM_EXEMPLARS_DROPPED] = {.loss = LOSS_EXEMPLAR_ROOM},
    [IMSHM_EXEMPLARS_REFUSED] = {.loss = LOSS_BAD_EXEMPLAR},
};

static bool is_outcome(unsigned tally) {
    return tally >= IMSHM_REQUESTS_ENDED && tally <= IMSHM_REQUESTS_ENDED + OUTCOME_ERROR;
}

void tallies_resume(struct tallies *tallies, struct segment *segment) {
    tallies->segment = segment;
    for (unsigned i = 0; i < IMSHM_TALLIES; i++)
        tallies->taken[i] = IMSHM_LOAD(&segment->shared->tally_taken[i]);
}

/* Each acquire pairs with the producer's addition, and they go from the top down: so a request seen to
 * have ended is also seen to have begun, and a spill is seen with the cell or total that took it. */
void tallies_look(struct tallies *tallies) {
    const struct imshm_header *shared = tallies->segment->shared;
    for (unsigned i = IMSHM_TALLIES; i--;)
        tallies->seen[i] = IMSHM_ACQUIRE(&shared->tally[i]);
    /* Again, so that a refusal's error is never seen without it. */
    tallies->seen[IMSHM_REQUESTS_REFUSED] = IMSHM_ACQUIRE(&shared->tally[IMSHM_REQUESTS_REFUSED]);
}

static void send(unsigned tally, uint64_t amount, struct event_sink *sink) {
    const struct meaning *meaning = &MEANINGS[tally];
    struct event event;
    if (meaning->loss)
        event = (struct event){.kind = EVENT_LOST, .loss = meaning->loss, .lost.count = amount};
    else if (meaning->is_total)
        event = (struct event){.kind = EVENT_TOTAL, .total = {meaning->total, amount}};
    else if (is_outcome(tally))
        event = (struct event){.kind = EVENT_OUTCOMES, .outcomes = {tally - IMSHM_REQUESTS_ENDED, amount}};
    else if (tally == IMSHM_SPILLED)
        event = (struct event){.kind = EVENT_SPILLED, .count = amount};
    else if (tally == IMSHM_DUMPS_REQUESTED)
        event = (struct event){.kind = EVENT_DUMP_REQUESTED};
    else if (tally > IMSHM_SPILLED && tally < IMSHM_REFUSED_ARGUMENT) /* so that a newer client's ledger adds up too */
        event = (struct event){.kind = EVENT_LOST, .loss = LOSS_UNKNOWN_KIND, .lost.count = amount};
    else
        return;
    event_send(sink, &event);
}

static void take_new(struct tallies *tallies, struct event_sink *sink) {
    /* No real tally falls, or leaps by more than a double can count. */
    for (unsigned i = 0; i < IMSHM_TALLIES; i++) {
        if (tallies->seen[i] - tallies->taken[i] > UINT64_C(1) << 53) {
            tallies->segment->damage = LOSS_CORRUPT;
            return;
        }
    }
    for (unsigned i = 0; i < IMSHM_TALLIES; i++) {
        if (tallies->seen[i] == tallies->taken[i])
            continue;
        send(i, tallies->seen[i] - tallies->taken[i], sink);
        tallies->taken[i] = tallies->seen[i];
        IMSHM_STORE(&tallies->segment->shared->tally_taken[i], tallies->taken[i]);
    }
}

void tallies_take(struct tallies *tallies, struct event_sink *sink) {
    if (memcmp(tallies->seen, tallies->taken, sizeof tallies->seen) != 0)
        take_new(tallies, sink);
    uint64_t open = tallies->taken[IMSHM_REQUESTS_BEGUN] - tallies->taken[IMSHM_REQUESTS_SENT];
    for (unsigned i = IMSHM_REQUESTS_ENDED; is_outcome(i); i++)
        open -= tallies->taken[i];
    event_send(sink, &(struct event){.kind = EVENT_OPEN_REQUESTS, .count = open <= INT64_MAX ? open : 0});
}
