/* The real writer against a reader in the same process, where ThreadSanitizer can see both sides.
 * More threads write than there are rings, so the shared ring is raced too. The records vary in
 * length, the rings are tiny, and each record can be checked by itself. A second wave of threads then
 * takes over the rings of the first. */
#include "require.h"

#include <infermeter.h>

#include <sched.h>

enum { WAVE = 6, WRITERS = 2 * WAVE, OWN_RINGS = 3, RECORDS = 15000, KIND = 200 };

static infermeter *m;
static uint32_t finished;
static pthread_barrier_t all_have_written;

static void *write_records(void *argument) {
    uint64_t writer = *(const uint64_t *)argument, words[8];
    for (uint64_t sequence = 1; sequence <= RECORDS; sequence++) {
        uint32_t count = 1 + sequence % 8;
        for (uint32_t i = 0; i < count; i++)
            words[i] = sequence + i;
        if (!imcore_emit(m, IMSHM_ARGUMENT(writer) | KIND, words, count, IMCORE_DROP))
            sched_yield();
    }
    pthread_barrier_wait(&all_have_written); /* or a slow one could take the ring of a quick one */
    IMSHM_FETCH_ADD(&finished, 1U);
    return NULL;
}

static uint64_t read_ring(struct imshm_ring *ring, uint64_t *last_sequence) {
    uint64_t head = IMSHM_ACQUIRE(&ring->head);
    uint64_t tail = IMSHM_LOAD(&ring->tail);
    uint64_t received = 0;
    for (; tail != head; received++) {
        const uint64_t *record = IMSHM_RING_AT(ring, m->inherited.ring_bytes, tail);
        uint64_t words = record[0] >> 8 & 0xff;
        uint64_t writer = record[0] >> 16;
        uint64_t sequence = record[1];
        REQUIRE((record[0] & 0xff) == KIND && writer < WRITERS && words == 2 + sequence % 8);
        REQUIRE(sequence > last_sequence[writer]);
        for (uint64_t i = 1; i < words; i++)
            REQUIRE(record[i] == sequence + i - 1);
        last_sequence[writer] = sequence;
        IMSHM_RELEASE(&ring->tail, tail += words * 8);
    }
    return received;
}

int main(void) {
    char channel[32], path[128];
    snprintf(channel, sizeof channel, "test-race-%d", getpid());
    setenv("INFERMETER_CHANNEL", channel, 1);
    setenv("INFERMETER_RING_KB", "4", 1);
    m = infermeter_open(NULL);
    REQUIRE(m && !infermeter_error(m));
    snprintf(path, sizeof path, "/dev/shm/infermeter.%s.%016lx", channel, m->process.id);
    REQUIRE(unlink(path) == 0);
    m->process.shared_ring = imcore_add_ring(m, m->process.header);
    m->process.thread_count = IMCORE_MAX_THREADS - OWN_RINGS;

    struct imshm_header *header = m->process.header;
    uint64_t numbers[WRITERS], last_sequence[WRITERS] = {0}, received = 0;
    pthread_t writers[WRITERS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_barrier_init(&all_have_written, NULL, WAVE);
    for (uint32_t first = 0; first < WRITERS; first += WAVE) {
        /* Another size of stack puts this wave at other addresses. */
        pthread_attr_setstacksize(&attributes, (size_t)(first + 2) << 20);
        for (uint64_t i = first; i < first + WAVE; i++) {
            numbers[i] = i;
            REQUIRE(pthread_create(&writers[i], &attributes, write_records, &numbers[i]) == 0);
        }
        for (bool last_pass = false; !last_pass; sched_yield()) {
            last_pass = IMSHM_ACQUIRE(&finished) == first + WAVE;
            for (uint32_t i = 0; i < IMSHM_ACQUIRE(&header->ring_count); i++)
                received += read_ring(IMCORE_RING(m, header, i), last_sequence);
        }
        for (uint32_t i = first; i < first + WAVE; i++)
            pthread_join(writers[i], NULL);
    }

    uint64_t dropped = header->tally[IMSHM_DROPPED_RING_FULL] + header->tally[IMSHM_DROPPED_RING_BUSY];
    printf("ring race: %lu received + %lu dropped, of %d\n", received, dropped, WRITERS * RECORDS);
    REQUIRE(received + dropped == (uint64_t)WRITERS * RECORDS && header->ring_count == OWN_RINGS + 1);
    REQUIRE(received > RECORDS); /* many laps of every ring */
    return EXIT_SUCCESS;
}
