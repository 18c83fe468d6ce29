/* The first word says how far the rings had been drained, plus 1. A daemon that keeps no notes, or one
 * killed in a pass, leaves them out of date, and that word shows it. The rest are struct notes, which may
 * only grow at its end. Times are on the producer's clock, which all daemons can read. */
#include "reader/notes.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <string.h>

enum { WORDS = sizeof(struct notes) / sizeof(uint64_t) };
static_assert(1 + WORDS <= COUNT_OF(((struct imshm_header *)0)->notes), "the notes fit");

static uint64_t drained_mark(const struct segment *segment) {
    /* Pairs with the writer's release: the rings that it counts have their pages reserved. */
    uint32_t count = IMSHM_ACQUIRE(&segment->shared->ring_count);
    uint64_t mark = 1;
    for (uint32_t i = 0; i < count && i < IMSHM_MAX_RINGS; i++)
        mark += IMSHM_LOAD(&segment_ring(segment, i)->tail);
    return mark;
}

/* Returns whether every time then lies before `latest_ns`. A time of 0 is none, and stays so. */
static bool shift_times(struct notes *notes, uint64_t shift_ns, uint64_t latest_ns) {
    uint64_t *times[] = {&notes->signs.alive_ns,    &notes->signs.progress_ns, &notes->signs.work_since_ns,
                         &notes->lost.died_ns,      &notes->lost.published_ns, &notes->oldest.arrived_ns,
                         &notes->newest.arrived_ns, &notes->overtaken_ns,      &notes->off_ns,
                         &notes->open_since_ns};
    bool are_past = true;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        *times[i] += *times[i] ? shift_ns : 0;
        are_past &= *times[i] <= latest_ns;
    }
    return are_past;
}

struct notes notes_read(const struct segment *segment) {
    const uint64_t *shared = segment->shared->notes;
    uint64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = IMSHM_LOAD(&shared[1 + i]);
    struct notes notes;
    memcpy(&notes, words, sizeof notes);
    bool is_sound = shift_times(&notes, -segment->clock_offset_ns, monotonic_ns() + NS_PER_SECOND);
    return is_sound && IMSHM_LOAD(&shared[0]) == drained_mark(segment) ? notes : (struct notes){0};
}

void notes_write(const struct segment *segment, const struct notes *notes) {
    uint64_t *shared = segment->shared->notes;
    struct notes shifted = *notes;
    uint64_t words[WORDS];
    shift_times(&shifted, segment->clock_offset_ns, UINT64_MAX);
    memcpy(words, &shifted, sizeof words);
    for (size_t i = 0; i < WORDS; i++)
        IMSHM_STORE(&shared[1 + i], words[i]);
    /* Pairs with the next daemon's load: a kill before this leaves the notes out of date, and not torn. */
    IMSHM_RELEASE(&shared[0], drained_mark(segment));
}
