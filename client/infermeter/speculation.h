/* Speculative decoding in more detail than infermeter_spec_verify gives. */
#ifndef INFERMETER_SPECULATION_H
#define INFERMETER_SPECULATION_H

#include <infermeter.h>

/* Registers one of the engine's own ways for a verify to go, such as ("ngram", "all_accepted").
 * Count each occurrence with infermeter_add(m, outcome, 1). */
static inline infermeter_counter_id infermeter_spec_outcome(infermeter *m, const char *mode, const char *outcome) {
    const char *labels[] = {"mode", mode, "outcome", outcome, NULL};
    infermeter_counter_id counter = {imcore_register(m, IMSHM_COUNTER | IMSHM_BUILTIN, 0,
                                                     "infermeter_spec_verify_outcomes_total", NULL, labels, NULL, 0)};
    return counter;
}

/* How sure the drafter was in one verify: `logprobs` holds its top-1 log-probability for each of
 * the `drafted` tokens. Drafts after the first rejection were never judged, so they are left out. */
IMCORE_HOT void infermeter_spec_confidence(infermeter *m, const float *logprobs, uint32_t drafted, uint32_t accepted) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    if (!logprobs || !IMSHM_VERIFY_IS_VALID(drafted, accepted)) {
        IMCORE_TALLY(header, IMSHM_INVALID_VALUE, 1);
        return;
    }
    for (uint32_t i = 0; i < drafted && i <= accepted; i++) {
        uint64_t bits = imshm_bits((double)logprobs[i]);
        imcore_emit(m, IMSHM_ARGUMENT(i < accepted) | IMSHM_DRAFT, &bits, 1, IMCORE_DROP);
    }
}

#endif
