#include "ingest/producer.h"

#include "base/alloc.h"
#include "base/text.h"
#include "inference/records.h"
#include "inference/scheduler.h"
#include "ingest/definition.h"
#include "ingest/dictionary.h"
#include "ingest/ingest.h"
#include "ingest/ring.h"
#include "ingest/tallies.h"

#include <sys/stat.h>

/* A producer whose dictionary keeps us long gets a fifth of the loop at most. */
#define LONG_WALK_NS (2 * NS_PER_MS)
enum { REST_PER_WALK = 5, MOST_NS_PER_ENTRY = 2000 };

/* Within one time namespace the clocks are the same. Across two, the wall clock links them, which
 * is as good as long as nobody has stepped it since the segment was opened. */
static uint64_t clock_offset(const struct segment *segment) {
    struct stat ours;
    if (!segment->time_namespace || stat("/proc/self/ns/time", &ours) != 0 || ours.st_ino == segment->time_namespace)
        return 0;
    return (clock_ns(CLOCK_REALTIME) - monotonic_ns()) - (segment->opened_unix_ns - segment->opened_ns);
}

/* Two handles in one process, or two pid namespaces, can show the same pid. */
static void choose_pid_label(struct producer *producer) {
    unsigned suffix = 1;
    for (const struct producer *other = producer->ingest->producers; other; other = other->next) {
        if (other->segment.pid != producer->segment.pid)
            continue;
        const char *dash = strchr(other->pid, '-');
        unsigned taken = dash ? (unsigned)strtoul(dash + 1, NULL, 10) : 1;
        suffix = taken < suffix ? suffix : taken + 1;
    }
    snprintf(producer->pid, sizeof producer->pid, suffix > 1 ? "%u-%u" : "%u", producer->segment.pid, suffix);
}

/* The first entry says which model this is, and with what labels. */
static bool join_model(struct producer *producer, uint64_t since_ns) {
    struct store *store = producer->ingest->store;
    struct imshm_entry *first = IMSHM_ENTRY(producer->segment.shared, DICTIONARY_FIRST_BLOCK);
    uint32_t blocks =
        dictionary_entry_blocks(producer, DICTIONARY_FIRST_BLOCK, producer->segment.rings_offset / IMSHM_BLOCK_BYTES);
    struct entry_copy copy;
    if (!blocks ||
        entry_read(&producer->segment, DICTIONARY_FIRST_BLOCK, blocks, IMSHM_ACQUIRE(&first->tag), &copy) !=
            ENTRY_COPIED ||
        copy.entry.type != IMSHM_PRODUCER)
        return false;
    struct buffer name = {0};
    loss_count(store, LOSS_REPAIRED_UTF8, text_add_utf8(&name, copy.name), copy.name, NULL);
    const char *problem = labels_parse(copy.help, &producer->labels);
    loss_count(store, LOSS_BAD_ENV_LABEL, problem != NULL, copy.help, problem);
    engine_attach(&producer->engine, producer->ingest->inference, buffer_text(&name), producer->labels.bytes, since_ns);
    buffer_free(&name);
    return true;
}

static void read_state(struct producer *producer) {
    struct imshm_header *shared = producer->segment.shared;
    uint64_t cells[COUNT_OF(shared->scheduler)];
    /* The last cell first: it says that the others have been written. */
    for (size_t i = COUNT_OF(cells); i--;)
        cells[i] = IMSHM_ACQUIRE(&shared->scheduler[i]);
    producer->level = IMSHM_LOAD(&shared->level) & 3;
    /* At level off nothing is published, so the last state would be stale. */
    scheduler_update(&producer->engine, producer->level ? cells : NULL);
    if (IMSHM_LOAD(&shared->log_level) != log_threshold())
        IMSHM_STORE(&shared->log_level, log_threshold());
}

/* The order matters. Whatever a record or a tally refers to was published before it, so a dictionary
 * read after them both knows it, and a clock read after them is not behind any of their times. */
static double drain(struct producer *producer, uint64_t ring_budget, bool long_ago) {
    uint64_t tallies[IMSHM_TALLIES], recorded = producer->applied + producer->dropped + producer->invalid;
    double fill = rings_look(producer);
    tallies_read(producer, tallies);
    uint64_t start_ns = monotonic_ns();
    bool edited = dictionary_sync(producer);
    uint64_t now_ns = monotonic_ns();
    producer->engine.now_ns = now_ns + producer->engine.clock_offset_ns;
    producer->engine.epoch = long_ago ? EPOCH_LONG_AGO : epoch_at(now_ns);
    read_state(producer);
    bool finished = rings_drain(producer, ring_budget);
    /* Edits and spills cost a walk of the whole dictionary, which no ring's size bounds. */
    uint64_t walk_ns = edited ? now_ns - start_ns : 0, drained_ns = monotonic_ns();
    tallies_apply(producer, tallies);
    if (finished)
        dictionary_settle(producer);
    walk_ns += monotonic_ns() - drained_ns;
    /* More than its entries can have taken is time that we were not running, and no fault of the producer's. */
    if (walk_ns > producer->dictionary.count * MOST_NS_PER_ENTRY)
        walk_ns = producer->dictionary.count * MOST_NS_PER_ENTRY;
    producer->rest_until_ns = walk_ns > LONG_WALK_NS ? drained_ns + REST_PER_WALK * walk_ns : 0;

    if (producer->segment.truncated)
        producer->damage = LOSS_TRUNCATED;
    if (!producer->level || producer->applied + producer->dropped + producer->invalid != recorded)
        producer->active_ns = now_ns;
    return finished ? fill : 1;
}

double producer_drain(struct producer *producer, uint64_t ring_budget) {
    return producer->damage ? 0 : drain(producer, ring_budget, false);
}

void producer_start(struct producer *producer, struct ingest *ingest, const char *file_name) {
    const struct segment *segment = &producer->segment;
    uint64_t now_ns = monotonic_ns();
    producer->ingest = ingest;
    producer->file_name = copy_text(file_name);
    producer->serial = ++ingest->last_serial;
    producer->active_ns = now_ns;
    producer->engine.clock_offset_ns = clock_offset(segment);
    /* Pairs with the producer's release, for the accesses that go through the mapping. */
    (void)IMSHM_ACQUIRE(&segment->shared->signature);
    choose_pid_label(producer);
    tallies_resume(producer);

    /* What waits in an old segment, or in one that an earlier daemon has been draining, is of unknown
     * age. It counts since start, but would make a false spike in the last 60 s. */
    uint64_t opened_ns = segment->opened_ns - producer->engine.clock_offset_ns;
    bool drained_before = IMSHM_ACQUIRE(&segment->shared->ring_count) && IMSHM_LOAD(&segment_ring(segment, 0)->tail);
    bool long_ago = drained_before || now_ns - opened_ns > WINDOW_NS;
    if (join_model(producer, long_ago ? now_ns : opened_ns))
        drain(producer, UINT64_MAX, long_ago);
    else
        producer->damage = segment->truncated ? LOSS_TRUNCATED : LOSS_CORRUPT;
}

enum producer_exit producer_finish(struct producer *producer) {
    producer_drain(producer, UINT64_MAX);
    if (producer->damage)
        return EXIT_SET_ASIDE;
    /* It may have died between filling a cell and saying so. */
    dictionary_take_spills(producer);
    request_count_outcomes(&producer->engine, OUTCOME_ABANDONED, producer->engine.open_requests);
    return IMSHM_ACQUIRE(&producer->segment.shared->closed) ? EXIT_CLOSED : EXIT_DIED;
}

void producer_free(struct producer *producer) {
    struct store *store = producer->ingest->store;
    dictionary_free(producer);
    engine_detach(&producer->engine);
    if (producer->idle_gauge)
        store_release(store, producer->idle_gauge);
    if (producer->stalled_gauge)
        store_release(store, producer->stalled_gauge);
    segment_close(&producer->segment);
    buffer_free(&producer->labels);
    free(producer->file_name);
    free(producer);
}

static void add_to_ledger(struct producer *producer, enum loss loss, uint64_t count) {
    if (LOSSES[loss].metric == METRIC_RECORDS_DROPPED)
        producer->dropped += count;
    if (LOSSES[loss].metric == METRIC_RECORDS_INVALID)
        producer->invalid += count;
}

void producer_count_loss_quietly(struct producer *producer, enum loss loss, uint64_t count) {
    add_to_ledger(producer, loss, count);
    producer->ingest->store->losses[loss]->value += (double)count;
}

void producer_count_loss(struct producer *producer, enum loss loss, uint64_t count, const char *subject) {
    add_to_ledger(producer, loss, count);
    const char *model = producer->engine.model->name;
    loss_count(producer->ingest->store, loss, count,
               subject ? subject
               : model ? model
                       : producer->segment.command,
               producer->file_name);
}
