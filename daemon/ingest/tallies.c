#include "ingest/tallies.h"

#include "inference/records.h"
#include "ingest/dictionary.h"
#include "ingest/ingest.h"

/* A tally is a loss, a total of its model, or one of the few that apply_one knows. */
static const struct meaning {
    enum loss loss;
    bool is_total;
    enum metric total;
} MEANINGS[IMSHM_TALLIES] = {
    [IMSHM_SPILL_GENERATED_TOKENS] = {LOSS_NONE, true, METRIC_GENERATED_TOKENS},
    [IMSHM_SPILL_PROMPT_TOKENS] = {LOSS_NONE, true, METRIC_PROMPT_TOKENS},
    [IMSHM_SPILL_FINISHED_TOKENS] = {LOSS_NONE, true, METRIC_FINISHED_TOKENS},
    [IMSHM_SPILL_TICKS] = {LOSS_NONE, true, METRIC_TICKS},
    [IMSHM_SPILL_VERIFIES] = {LOSS_NONE, true, METRIC_VERIFIES},
    [IMSHM_SPILL_DRAFTED] = {LOSS_NONE, true, METRIC_DRAFTED},
    [IMSHM_SPILL_ACCEPTED] = {LOSS_NONE, true, METRIC_ACCEPTED},
    [IMSHM_SPILL_PREFIX_QUERIED] = {LOSS_NONE, true, METRIC_PREFIX_QUERIED},
    [IMSHM_SPILL_PREFIX_HIT] = {LOSS_NONE, true, METRIC_PREFIX_HIT},
    [IMSHM_DROPPED_RING_FULL] = {.loss = LOSS_RING_FULL},
    [IMSHM_DROPPED_RING_BUSY] = {.loss = LOSS_RING_BUSY},
    [IMSHM_DROPPED_NO_RING] = {.loss = LOSS_NO_RING},
    [IMSHM_DROPPED_LOG] = {.loss = LOSS_LOG_ROOM},
    [IMSHM_DROPPED_GPU_POOL_EMPTY] = {.loss = LOSS_GPU_POOL},
    [IMSHM_DROPPED_GPU_CAPTURING] = {.loss = LOSS_GPU_CAPTURING},
    [IMSHM_DROPPED_GPU_CALL_FAILED] = {.loss = LOSS_GPU_CALL},
    [IMSHM_DROPPED_GPU_TRACE] = {.loss = LOSS_GPU_TRACE},
    [IMSHM_INVALID_VALUE] = {.loss = LOSS_VALUE},
    [IMSHM_INVALID_HANDLE] = {.loss = LOSS_HANDLE},
    [IMSHM_INVALID_ORDER] = {.loss = LOSS_ORDER},
    [IMSHM_INVALID_ENDED] = {.loss = LOSS_ENDED},
    [IMSHM_INVALID_SCHEDULER] = {.loss = LOSS_SCHEDULER},
    [IMSHM_INVALID_BRACKET] = {.loss = LOSS_BRACKET},
    [IMSHM_INVALID_GPU_TIME] = {.loss = LOSS_GPU_TIME},
    [IMSHM_REFUSED_ARGUMENT] = {.loss = LOSS_REFUSED_ARGUMENT},
    [IMSHM_REFUSED_NO_ROOM] = {.loss = LOSS_REFUSED_NO_ROOM},
    [IMSHM_BAD_SETTING] = {.loss = LOSS_BAD_SETTING},
    [IMSHM_DISCARDED] = {.loss = LOSS_DISCARDED},
};

static bool is_outcome(unsigned tally) {
    return tally >= IMSHM_REQUESTS_ENDED && tally <= IMSHM_REQUESTS_ENDED + OUTCOME_ERROR;
}

static void count_open_requests(struct producer *producer) {
    uint64_t open = producer->tallies[IMSHM_REQUESTS_BEGUN];
    for (unsigned i = IMSHM_REQUESTS_ENDED; is_outcome(i); i++)
        open -= producer->tallies[i];
    producer->engine.open_requests = open <= INT64_MAX ? open : 0;
}

void tallies_resume(struct producer *producer) {
    for (unsigned i = 0; i < IMSHM_TALLIES; i++)
        producer->tallies[i] = IMSHM_LOAD(&producer->segment.shared->tally_taken[i]);
    count_open_requests(producer);
}

/* From the top down, so that a request seen to have ended is also seen to have begun. */
void tallies_read(const struct producer *producer, uint64_t tallies[IMSHM_TALLIES]) {
    for (unsigned i = IMSHM_TALLIES; i--;)
        tallies[i] = IMSHM_ACQUIRE(&producer->segment.shared->tally[i]);
}

static void apply_one(struct producer *producer, unsigned tally, uint64_t amount) {
    if (MEANINGS[tally].loss) {
        producer_count_loss(producer, MEANINGS[tally].loss, amount, NULL);
    } else if (MEANINGS[tally].is_total) {
        engine_add(&producer->engine, MEANINGS[tally].total, amount);
    } else if (is_outcome(tally)) {
        request_count_outcomes(&producer->engine, tally - IMSHM_REQUESTS_ENDED, amount);
    } else if (tally == IMSHM_SPILLED) {
        dictionary_take_spills(producer);
        producer->applied += amount;
        producer->ingest->records->value += (double)amount;
    } else if (tally == IMSHM_DUMPS_REQUESTED) {
        ingest_report(producer, "requested");
    } else if (tally > IMSHM_SPILLED && tally < IMSHM_REFUSED_ARGUMENT) {
        producer_count_loss(producer, LOSS_UNKNOWN_KIND, amount, NULL); /* the ledger adds up for newer clients too */
    }
}

void tallies_apply(struct producer *producer, const uint64_t tallies[IMSHM_TALLIES]) {
    if (producer->segment.truncated || memcmp(tallies, producer->tallies, sizeof producer->tallies) == 0)
        return;
    /* No real tally falls, or leaps by more than a double can count. */
    for (unsigned i = 0; i < IMSHM_TALLIES; i++)
        if (tallies[i] - producer->tallies[i] > UINT64_C(1) << 53)
            producer->damage = LOSS_CORRUPT;
    for (unsigned i = 0; i < IMSHM_TALLIES && !producer->damage; i++) {
        if (tallies[i] == producer->tallies[i])
            continue;
        apply_one(producer, i, tallies[i] - producer->tallies[i]);
        IMSHM_STORE(&producer->segment.shared->tally_taken[i], producer->tallies[i] = tallies[i]);
    }
    count_open_requests(producer);
}
