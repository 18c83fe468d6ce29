#include "ingest/timeline.h"

/* Each part of a request is noted as it ends, so that one cut short by a crash still shows. */
void timeline_note(struct producer *producer, const struct ring_reader *ring, const uint64_t *record) {
    const uint64_t argument = record[0] >> 16, *words = &record[1];
    switch (record[0] & 0xff) {
    case IMSHM_STEP:
        timeline_add(producer, ring, SPAN_STEP, words[1], words[2])->sequence_length = argument;
        break;
    case IMSHM_REQUEST_ADMIT:
        timeline_add(producer, ring, SPAN_QUEUE, words[1], words[2])->request_id = words[0];
        break;
    case IMSHM_REQUEST_FIRST:
        timeline_add(producer, ring, SPAN_PREFILL, words[2] ? words[2] : words[1], words[3])->request_id = words[0];
        break;
    case IMSHM_REQUEST_END: {
        if (words[6] >> 32)
            timeline_add(producer, ring, SPAN_DECODE, words[3], words[4])->request_id = words[0];
        struct timed_span *whole = timeline_add(producer, ring, SPAN_REQUEST, words[1], words[5]);
        whole->request_id = words[0];
        whole->outcome = (uint8_t)argument;
        whole->prompt_tokens = (uint32_t)words[6];
        whole->output_tokens = (uint32_t)(words[6] >> 32);
        break;
    }
    default:
        break;
    }
}
