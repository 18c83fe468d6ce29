#include "forgery.h"

#include "base/clock.h"
#include "shm_protocol/locks.h"
#include "target.h"

#include <sys/mman.h>

enum { FIRST_TAG = 1 << 8 | IMSHM_LIVE };

static struct imshm_ring *ring_at(const struct forgery *forgery, unsigned ring) {
    return (struct imshm_ring *)(void *)((char *)forgery->header + FORGERY_RINGS_OFFSET + ring * FORGERY_RING_STRIDE);
}

static uint64_t add_unlabelled(struct forgery *forgery, uint8_t type, const char *name, const char *help) {
    struct buffer body = {0};
    buffer_printf(&body, "%.1000s%c%.1000s%c", name, 0, help, 0);
    uint64_t ref = forgery_add_entry(forgery, (struct imshm_entry){.type = type}, &body);
    buffer_free(&body);
    return ref;
}

void forgery_open_labelled(struct forgery *forgery, const char *channel, uint16_t labels, const struct buffer *texts) {
    static unsigned serial;
    *forgery = (struct forgery){.end = IMSHM_HEADER_BYTES};
    snprintf(forgery->path, sizeof forgery->path, IMSHM_DIRECTORY "/" IMSHM_PREFIX "%s.%u", channel, serial++);
    forgery->fd = open(forgery->path, O_RDWR | O_CREAT | O_EXCL, 0600);
    EXPECT(forgery->fd >= 0 && imshm_try_lock(forgery->fd, F_WRLCK, 0), forgery->path);
    EXPECT(ftruncate(forgery->fd, FORGERY_RINGS_OFFSET + IMSHM_MAX_RINGS * FORGERY_RING_STRIDE) == 0, forgery->path);
    forgery->header = mmap(NULL, FORGERY_USED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, forgery->fd, 0);
    EXPECT(forgery->header != MAP_FAILED, forgery->path);
    *forgery->header = (struct imshm_header){.signature = IMSHM_SIGNATURE,
                                             .opened_ns = monotonic_ns(),
                                             .opened_unix_ns = clock_ns(CLOCK_REALTIME),
                                             .pid = 1,
                                             .ring_bytes = IMSHM_MIN_RING_BYTES,
                                             .rings_offset = FORGERY_RINGS_OFFSET,
                                             .ring_stride = FORGERY_RING_STRIDE,
                                             .level = 1,
                                             .ring_count = FORGERY_RINGS};
    /* The second ring is about to wrap, and so are its positions. */
    ring_at(forgery, 1)->head = ring_at(forgery, 1)->tail = (uint64_t)-24;
    forgery_add_entry(forgery, (struct imshm_entry){.type = IMSHM_PRODUCER, .label_count = labels}, texts);
}

void forgery_open(struct forgery *forgery, const char *channel, const char *model, const char *labels) {
    struct buffer texts = {0};
    buffer_printf(&texts, "%.1000s%c%.1000s%c", model, 0, labels, 0);
    forgery_open_labelled(forgery, channel, 0, &texts);
    buffer_free(&texts);
}

void forgery_close(struct forgery *forgery) {
    if (!forgery->header)
        return;
    munmap(forgery->header, FORGERY_USED_BYTES);
    close(forgery->fd);
    forgery->header = NULL;
}

void forgery_remove(struct forgery *forgery) {
    forgery_close(forgery);
    if (*forgery->path)
        unlink(forgery->path);
}

uint64_t forgery_add_entry(struct forgery *forgery, struct imshm_entry entry, const struct buffer *body) {
    size_t blocks = (sizeof entry + body->size + IMSHM_BLOCK_BYTES - 1) / IMSHM_BLOCK_BYTES;
    if (forgery->entry_count == FORGERY_MAX_ENTRIES || forgery->end + blocks * IMSHM_BLOCK_BYTES > FORGERY_RINGS_OFFSET)
        return 0;
    uint32_t block = forgery->blocks[forgery->entry_count++] = forgery->end / IMSHM_BLOCK_BYTES;
    entry.tag = FIRST_TAG;
    entry.blocks = (uint16_t)blocks;
    entry.text_bytes = (uint16_t)(body->size - entry.bound_count * sizeof(double));
    *IMSHM_ENTRY(forgery->header, block) = entry;
    memcpy(IMSHM_ENTRY(forgery->header, block) + 1, body->bytes, body->size);
    forgery->header->dictionary_end = forgery->end += blocks * IMSHM_BLOCK_BYTES;
    return IMSHM_REF(block, FIRST_TAG);
}

void forgery_add_record(struct forgery *forgery, unsigned ring, uint64_t first, const uint64_t *rest, uint32_t words) {
    struct imshm_ring *at = ring_at(forgery, ring % FORGERY_RINGS);
    IMSHM_RING_REFRESH(at, IMSHM_MIN_RING_BYTES);
    if (at->head % 8 == 0)
        imshm_ring_put(at, IMSHM_MIN_RING_BYTES, first, rest, words);
}

void forgery_vouch_for_notes(struct forgery *forgery) {
    forgery->header->notes[0] = 1;
    for (unsigned ring = 0; ring < FORGERY_RINGS; ring++)
        forgery->header->notes[0] += ring_at(forgery, ring)->tail;
}

void forgery_open_sample(struct forgery *forgery, const char *channel) {
    uint64_t one = imshm_bits(1), now_ns = monotonic_ns(), span[] = {now_ns - 1000, now_ns};
    forgery_open(forgery, channel, "m", "zone=z");
    forgery_add_record(forgery, 0, add_unlabelled(forgery, IMSHM_COUNTER, "c_total", "") | IMSHM_ADD, &one, 1);
    forgery_add_record(forgery, 0, add_unlabelled(forgery, IMSHM_HISTOGRAM, "h", "") | IMSHM_OBSERVE, &one, 1);
    forgery_add_record(forgery, 0, add_unlabelled(forgery, IMSHM_SUMMARY, "s", "") | IMSHM_OBSERVE, &one, 1);
    forgery_add_record(forgery, 0, add_unlabelled(forgery, IMSHM_PHASE, "p", "") | IMSHM_SPAN, span, 2);
    forgery_add_record(forgery, 0, IMSHM_ARGUMENT(4) | IMSHM_TOKENS, NULL, 0);
    IMSHM_ENTRY(forgery->header, IMSHM_REF_BLOCK(add_unlabelled(forgery, IMSHM_GAUGE, "g", "")))->stamp = now_ns;
}
