/* What an engine does: phases, lanes, tokens, speculation and the scheduler's state. Times come
 * from infermeter_now. A time of 0, in the future or out of order gives no sample. */
#pragma once

#include "lifecycle.h"

/* clang-format off */
typedef struct { uint64_t ref; } infermeter_phase_id;
typedef struct { uint64_t ref; } infermeter_lane_id;
/* clang-format on */

/* A named stretch of host time. Phases may nest, and may fire many times in a step. */
static inline infermeter_phase_id infermeter_phase(infermeter *m, const char *name) {
    infermeter_phase_id phase = {imcore_register(m, IMSHM_PHASE, 0, name, NULL, NULL, NULL, 0)};
    return phase;
}

/* A named kind of work on the GPU, such as "prefill" or "decode". */
static inline infermeter_lane_id infermeter_lane(infermeter *m, const char *name) {
    infermeter_lane_id lane = {imcore_register(m, IMSHM_LANE, 0, name, NULL, NULL, NULL, 0)};
    return lane;
}

IMCORE_HOT void imcore_span(infermeter *m, uint64_t ref, uint64_t start_ns, uint64_t end_ns) {
    uint64_t words[] = {start_ns, end_ns};
    if (IMCORE_LIKELY(ref))
        imcore_emit(m, ref | IMSHM_SPAN, words, 2, IMCORE_DROP);
}

/* Records the time since `start_ns` and returns now, which can start the next phase. */
IMCORE_HOT uint64_t infermeter_mark(infermeter *m, infermeter_phase_id phase, uint64_t start_ns) {
    uint64_t now_ns = infermeter_now(m);
    if (now_ns)
        imcore_span(m, phase.ref, start_ns, now_ns);
    return now_ns;
}

IMCORE_HOT void infermeter_lane_span(infermeter *m, infermeter_lane_id lane, uint64_t start_ns, uint64_t end_ns) {
    if (imcore_active(m))
        imcore_span(m, lane.ref, start_ns, end_ns);
}

/* Counts generated tokens. Not for those passed to infermeter_request_output, which counts them. */
IMCORE_HOT void infermeter_tokens(infermeter *m, uint32_t count) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    bool written = imcore_emit(m, IMSHM_ARGUMENT(count) | IMSHM_TOKENS, NULL, 0, IMCORE_SPILL);
    if (written)
        return;
    if (count <= IMSHM_MAX_COUNT)
        IMCORE_TALLY(header, IMSHM_SPILL_GENERATED_TOKENS, count);
    IMCORE_TALLY(header, count <= IMSHM_MAX_COUNT ? IMSHM_SPILLED : IMSHM_INVALID_VALUE, 1);
}

/* One verify step: the drafts that it checked (1 to 4,096) and how many of them it accepted, not
 * counting the bonus token. It counts no generated tokens. */
IMCORE_HOT void infermeter_spec_verify(infermeter *m, uint32_t drafted, uint32_t accepted) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    uint64_t pair = IMSHM_PAIR(drafted, accepted);
    bool written = imcore_emit(m, IMSHM_VERIFY, &pair, 1, IMCORE_DROP);
    if (written || !IMSHM_VERIFY_IS_VALID(drafted, accepted))
        return;
    IMCORE_TALLY(header, IMSHM_SPILL_VERIFIES, 1);
    IMCORE_TALLY(header, IMSHM_SPILL_DRAFTED, drafted);
    IMCORE_TALLY(header, IMSHM_SPILL_ACCEPTED, accepted);
}

/* Start from all zeros. A total of 0 means that its pair is not measured. */
typedef struct {
    uint32_t waiting;
    uint32_t running;
    uint32_t prefilling;
    uint32_t swapped;
    uint32_t kv_blocks_free;
    uint32_t kv_blocks_total;
    uint32_t ssm_slots_used;
    uint32_t ssm_slots_total;
    uint32_t kv_block_tokens; /* the tokens that one KV block holds, or 0 if unknown */
    uint32_t reserved[7];
} infermeter_scheduler_state;

static_assert(sizeof(infermeter_scheduler_state) == 64 && offsetof(infermeter_scheduler_state, reserved) == 36, "ABI");

/* Call once for each tick of the scheduler, and when it goes idle. */
IMCORE_HOT void infermeter_publish(infermeter *m, const infermeter_scheduler_state *s) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    uint64_t words[] = {IMSHM_PAIR(s->waiting, s->running), IMSHM_PAIR(s->prefilling, s->swapped),
                        IMSHM_PAIR(s->kv_blocks_free, s->kv_blocks_total),
                        IMSHM_PAIR(s->ssm_slots_used, s->ssm_slots_total)};
    if ((s->kv_blocks_total && s->kv_blocks_free > s->kv_blocks_total) ||
        (s->ssm_slots_total && s->ssm_slots_used > s->ssm_slots_total) ||
        (s->waiting | s->running | s->prefilling | s->swapped) > IMSHM_MAX_COUNT) {
        IMCORE_TALLY(header, IMSHM_INVALID_SCHEDULER, 1);
        return;
    }
    for (int i = 0; i < 4; i++)
        IMSHM_STORE(&header->scheduler[i], words[i]);
    IMSHM_STORE(&header->published_ns, imcore_clock_ns(CLOCK_MONOTONIC));
    /* Pairs with the daemon's acquire: it never takes the initial zeros for a published state. */
    IMSHM_RELEASE(&header->scheduler[4], IMSHM_PAIR(1, s->kv_block_tokens));
    bool written = imcore_emit(m, IMSHM_TICK, words, 4, IMCORE_DROP);
    if (!written)
        IMCORE_TALLY(header, IMSHM_SPILL_TICKS, 1);
}
