/* Exemplars: labels that tie one sample to where it came from, such as a trace.
 *
 *     const char *labels[] = {"trace_id", trace_id, NULL};
 *     infermeter_observe_with_exemplar(m, latency, seconds, labels);
 *
 * The daemon keeps the latest for a counter, and for each bucket of a histogram. `labels` is key, value, key,
 * value, ..., NULL, with at most 128 characters in all, and is copied. NULL, or no labels, is no exemplar.
 * Its sample counts whatever becomes of it. Exemplars may take up to a quarter of a ring. */
#ifndef INFERMETER_EXEMPLAR_H
#define INFERMETER_EXEMPLAR_H

#include <infermeter.h>

/* An exemplar is written only into the first quarter of a ring's room. The rest is kept for samples. The most
 * text that 128 characters make is when each takes four bytes, and is a name with an empty value. */
enum { IMCORE_EXEMPLAR_SHARE = 4, IMCORE_EXEMPLAR_TEXT_BYTES = 128 * (4 + 2) };

/* Returns the bytes that the labels take, or 0 if they do not fit, or one lacks its name or its value. */
static inline size_t imcore_exemplar_text(char *text, const char *const *labels) {
    size_t bytes = 0;
    for (size_t i = 0; labels[i] || i % 2; i++) {
        if (!labels[i] || (i % 2 == 0 && !*labels[i]))
            return 0;
        size_t length = strnlen(labels[i], IMCORE_EXEMPLAR_TEXT_BYTES - bytes);
        if (bytes + length == IMCORE_EXEMPLAR_TEXT_BYTES)
            return 0;
        memcpy(text + bytes, labels[i], length + 1);
        bytes += length + 1;
    }
    return bytes;
}

IMCORE_WARM void imcore_write_exemplar(infermeter *m, struct imshm_header *header, uint64_t ref, double value,
                                       const char *const *labels) {
    uint64_t words[2 + IMCORE_EXEMPLAR_TEXT_BYTES / 8];
    char *text = (char *)&words[2];
    size_t bytes = imcore_exemplar_text(text, labels);
    if (!bytes) {
        IMCORE_TALLY(header, IMSHM_EXEMPLARS_REFUSED, 1);
        return;
    }
    while (bytes % 8)
        text[bytes++] = '\0';
    words[0] = imshm_bits(value);
    words[1] = imcore_clock_ns(CLOCK_REALTIME);

    uint32_t count = 2 + (uint32_t)bytes / 8;
    uint32_t ring_words = m->inherited.ring_bytes / 8;
    uint32_t kept_words = ring_words - ring_words / IMCORE_EXEMPLAR_SHARE;
    struct imshm_ring *ring = imcore_claim(m, kept_words + count + 1, IMCORE_SPILL);
    if (!ring) {
        IMCORE_TALLY(header, IMSHM_EXEMPLARS_DROPPED, 1);
        return;
    }
    imshm_ring_put(ring, m->inherited.ring_bytes, ref | IMSHM_EXEMPLAR, words, count);
    IMCORE_LEAVE(ring);
}

static inline void infermeter_add_with_exemplar(infermeter *m, infermeter_counter_id counter, double amount,
                                                const char *const *labels) {
    struct imshm_header *header = imcore_active(m);
    if (!header || !counter.ref)
        return;
    infermeter_add(m, counter, amount);
    if (labels && labels[0])
        imcore_write_exemplar(m, header, counter.ref, amount, labels);
}

/* A summary has no buckets, and so takes no exemplar. */
static inline void infermeter_observe_with_exemplar(infermeter *m, infermeter_histogram_id histogram, double value,
                                                    const char *const *labels) {
    struct imshm_header *header = imcore_active(m);
    if (!header || !histogram.ref)
        return;
    uint64_t bits = imshm_bits(value);
    bool written = imcore_emit(m, histogram.ref | IMSHM_OBSERVE, &bits, 1, IMCORE_DROP);
    if (!labels || !labels[0])
        return;
    /* The daemon may have made room meanwhile, but a bucket is not to show a sample that it never counted. */
    if (written)
        imcore_write_exemplar(m, header, histogram.ref, value, labels);
    else
        IMCORE_TALLY(header, IMSHM_EXEMPLARS_DROPPED, 1);
}

#endif
