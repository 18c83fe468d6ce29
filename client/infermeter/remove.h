/* Removing series. One goes from the daemon's output once no live producer holds it, and its room
 * in the segment is used again. Removing is as slow as registering. Afterwards the old value
 * records nothing, and registering the same arguments starts a new series. */
#ifndef INFERMETER_REMOVE_H
#define INFERMETER_REMOVE_H

#include <infermeter.h>

/* A removed entry waits behind this many others of its size before it becomes vacant, which gives
 * the daemon time to drain the records that name it. */
enum { IMCORE_REUSE_DELAY = 256 };
enum { IMCORE_QUEUE_FIRST, IMCORE_QUEUE_LAST, IMCORE_QUEUE_LENGTH };

/* The stores are ordered so that a fork between any two costs the child one entry's room at most. */
IMCORE_COLD void imcore_queue_for_reuse(infermeter *m, uint32_t block) {
    char *dictionary = m->kept.dictionary;
    uint32_t blocks = IMSHM_ENTRY(dictionary, block)->blocks, *queue = m->kept.removed[blocks];
    uint32_t length = queue[IMCORE_QUEUE_LENGTH];
    IMSHM_RELEASE(length ? &IMSHM_ENTRY(dictionary, queue[IMCORE_QUEUE_LAST])->writer_link : &queue[IMCORE_QUEUE_FIRST],
                  block);
    IMSHM_RELEASE(&queue[IMCORE_QUEUE_LAST], block);
    if (length < IMCORE_REUSE_DELAY) {
        IMSHM_RELEASE(&queue[IMCORE_QUEUE_LENGTH], length + 1);
        return;
    }
    uint32_t oldest = queue[IMCORE_QUEUE_FIRST], *link = &IMSHM_ENTRY(dictionary, oldest)->writer_link;
    IMSHM_RELEASE(&queue[IMCORE_QUEUE_FIRST], *link);
    IMSHM_RELEASE(link, m->kept.vacant[blocks]);
    IMSHM_RELEASE(&m->kept.vacant[blocks], oldest);
}

/* With the lock held. */
IMCORE_COLD void imcore_retire(infermeter *m, struct imshm_header *header, uint64_t ref) {
    uint32_t block = IMSHM_REF_BLOCK(ref);
    struct imshm_entry *copy = IMSHM_ENTRY(m->kept.dictionary, block);
    if (block >= m->kept.dictionary_end / IMSHM_BLOCK_BYTES || copy->tag != IMSHM_REF_TAG(ref, IMSHM_LIVE))
        return;
    uint32_t *link = imcore_find(m, copy);
    if (*link != block)
        return;
    IMSHM_RELEASE(link, copy->writer_link);
    IMSHM_RELEASE(&copy->tag, IMSHM_REF_TAG(ref, IMSHM_FORGOTTEN)); /* for a child, which never held it */
    IMSHM_RELEASE(&IMSHM_ENTRY(header, block)->tag, IMSHM_REF_TAG(ref, IMSHM_REMOVED));
    IMSHM_FETCH_ADD(&header->dictionary_edits, 1U);
    imcore_queue_for_reuse(m, block);
}

IMCORE_COLD void imcore_remove(infermeter *m, uint64_t ref) {
    if (!ref || !IMCORE_USABLE(m))
        return;
    struct imcore_host host = imcore_lock(m);
    struct imshm_header *header = imcore_segment(m);
    if (header)
        imcore_retire(m, header, ref);
    imcore_unlock(m, &host);
}

/* Removing a series twice is harmless. */
static inline void infermeter_remove_counter(infermeter *m, infermeter_counter_id counter) {
    imcore_remove(m, counter.ref);
}
static inline void infermeter_remove_gauge(infermeter *m, infermeter_gauge_id gauge) {
    imcore_remove(m, gauge.ref);
}
static inline void infermeter_remove_histogram(infermeter *m, infermeter_histogram_id histogram) {
    imcore_remove(m, histogram.ref);
}

#endif
