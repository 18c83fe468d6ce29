/* Removing series. One goes from the daemon's output once no live producer holds it, and its room
 * in the segment is used again. Removing is as slow as registering. Afterwards the old value
 * records nothing, and registering the same arguments starts a new series. */
#ifndef INFERMETER_REMOVE_H
#define INFERMETER_REMOVE_H

#include <infermeter.h>

/* A removed entry waits behind this many others of its size before it becomes vacant, which gives
 * the daemon time to drain the records that name it. */
enum { IMCORE_REUSE_DELAY = 256 };

/* For an entry that has been marked as removed. */
static inline bool imcore_is_pinned(struct imshm_entry *entry) {
    /* Pairs with imshm_pin and imshm_unpin. A load could miss the latest pin; an addition cannot. */
    return IMSHM_FETCH_ADD(&entry->pins, 0U) != 0;
}

/* The releases pair with a fork by another thread: between any two, it costs the child one entry's room at most. */
IMCORE_COLD void imcore_queue_for_reuse(infermeter *m, struct imshm_header *header, uint32_t block) {
    char *dictionary = m->inherited.dictionary;
    uint32_t blocks = IMSHM_ENTRY(dictionary, block)->blocks;
    struct imcore_queue *queue = &m->inherited.removed[blocks];
    IMSHM_RELEASE(queue->length ? &IMSHM_ENTRY(dictionary, queue->last)->writer_link : &queue->first, block);
    IMSHM_RELEASE(&queue->last, block);
    if (queue->length < IMCORE_REUSE_DELAY) {
        IMSHM_RELEASE(&queue->length, queue->length + 1);
        return;
    }
    uint32_t oldest = queue->first;
    uint32_t *link = &IMSHM_ENTRY(dictionary, oldest)->writer_link;
    IMSHM_RELEASE(&queue->first, *link);
    /* The daemon empties the cells of removed entries too. From here on, it no longer knows this one. */
    IMSHM_STORE(&IMSHM_ENTRY(header, oldest)->tag, 0U);
    if (imcore_is_pinned(IMSHM_ENTRY(header, oldest)))
        return; /* a thread or the daemon has stalled in the middle of changing it, so it keeps its room */
    IMSHM_RELEASE(link, m->inherited.vacant[blocks]);
    IMSHM_RELEASE(&m->inherited.vacant[blocks], oldest);
}

/* With the lock held. */
IMCORE_COLD void imcore_remove_entry(infermeter *m, struct imshm_header *header, uint64_t ref) {
    uint32_t block = IMSHM_REF_BLOCK(ref);
    struct imshm_entry *copy = IMSHM_ENTRY(m->inherited.dictionary, block);
    if (block >= m->inherited.dictionary_end / IMSHM_BLOCK_BYTES || copy->tag != IMSHM_REF_TAG(ref, IMSHM_LIVE))
        return;
    uint32_t *link = imcore_find(m, copy);
    if (*link != block)
        return;
    /* These pair with a fork by another thread: the child never finds a removed entry in a chain.
     * The removal is no news to the child's daemon, as the child never held the series. */
    IMSHM_RELEASE(link, copy->writer_link);
    IMSHM_RELEASE(&copy->tag, IMSHM_REF_TAG(ref, IMSHM_FORGOTTEN));
    /* These pair with the daemon's acquires of the edits and then the tag: it misses neither the
     * removal nor what we put in the cell before it. */
    IMSHM_RELEASE(&IMSHM_ENTRY(header, block)->tag, IMSHM_REF_TAG(ref, IMSHM_REMOVED));
    IMSHM_FETCH_ADD(&header->dictionary_edits, 1U);

    /* A built-in gauge is not pinned either, but only its one writer removes it. */
    if (copy->type == IMSHM_GAUGE && !(copy->tag & IMCORE_PINNED_GAUGE))
        m->inherited.gauges_not_reused++;
    else
        imcore_queue_for_reuse(m, header, block);
}

IMCORE_COLD void imcore_remove(infermeter *m, uint64_t ref) {
    if (!ref || !IMCORE_USABLE(m))
        return;
    struct imcore_host host = imcore_lock(m);
    struct imshm_header *header = imcore_segment(m);
    if (header)
        imcore_remove_entry(m, header, ref);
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
