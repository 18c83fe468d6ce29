/* A segment that is written by hand, so that it can hold what the client never would. It is small,
 * so that a random offset is likely to hit something. */
#pragma once

#include "base/buffer.h"
#include "shm_protocol/dictionary.h"
#include "shm_protocol/ring.h"

enum { FORGERY_RINGS = 2, FORGERY_MAX_ENTRIES = 64, FORGERY_RINGS_OFFSET = 16384, FORGERY_RING_STRIDE = 8192 };
enum { FORGERY_SAMPLE_RECORDS = 5, FORGERY_USED_BYTES = FORGERY_RINGS_OFFSET + FORGERY_RINGS * FORGERY_RING_STRIDE };

struct forgery {
    struct imshm_header *header; /* NULL while it is not open */
    int fd;
    char path[96];
    uint32_t end, entry_count, blocks[FORGERY_MAX_ENTRIES];
};

/* Makes a live, sound segment with its PRODUCER entry. */
void forgery_open(struct forgery *forgery, const char *channel, const char *model, const char *labels);

/* The same, for a producer with labels of its own. `texts` are those of its PRODUCER entry. */
void forgery_open_labelled(struct forgery *forgery, const char *channel, uint16_t labels, const struct buffer *texts);

/* Its producer dies. The file stays for the daemon to find, until forgery_remove. */
void forgery_close(struct forgery *forgery);
void forgery_remove(struct forgery *forgery);

/* `body` is the bounds and then the texts. Returns the entry's reference, or 0 if there is no room. */
uint64_t forgery_add_entry(struct forgery *forgery, struct imshm_entry entry, const struct buffer *body);

void forgery_add_record(struct forgery *forgery, unsigned ring, uint64_t first, const uint64_t *rest, uint32_t words);

/* Has the next daemon take the header's notes for up to date. */
void forgery_vouch_for_notes(struct forgery *forgery);

/* Opens it with a series of each type and a few records, for targets that need something to render. */
void forgery_open_sample(struct forgery *forgery, const char *channel);
