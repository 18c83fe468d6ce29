#include "reader/reader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "reader/identity.h"
#include "reader/notes.h"
#include "reader/ring.h"
#include "reader/tallies.h"

/* The order matters. A pass first looks at the rings and the tallies. Whatever those refer to was
 * published before them, so a dictionary read afterwards knows it, and a clock read afterwards is not
 * behind any of their times. */
enum stage { SYNC, STATUS, RECORDS, CELLS, TALLIES, REMOVALS, TIMERS, GAUGES, FINISHED };

struct reader {
    struct segment segment;
    struct rings rings;
    struct dictionary dictionary;
    struct decoder decoder;
    enum stage stage;
    bool has_rested;
    bool reads_cells, reads_timers, reads_gauges;
    struct tallies tallies;
    struct segment_facts facts;
    struct buffer model_name, labels;
};

struct reader *reader_new(void) {
    return alloc_zeroed(sizeof(struct reader));
}

struct segment *reader_segment(struct reader *reader) {
    return &reader->segment;
}

static void read_producer(struct reader *reader) {
    struct entry_copy copy;
    reader->segment.damage = entry_read_producer(&reader->segment, &copy);
    if (!reader->segment.damage)
        identity_read(&copy, &reader->model_name, &reader->labels);
}

void reader_start(struct reader *reader, const char *file_name) {
    struct segment *segment = &reader->segment;
    /* Pairs with the producer's release, for the accesses that go through the mapping. */
    uint64_t minor_version = IMSHM_ACQUIRE(&segment->shared->signature) >> 48;
    reader->rings.segment = segment;
    reader->dictionary.segment = segment;
    tallies_resume(&reader->tallies, segment);
    read_producer(reader);
    reader->facts = (struct segment_facts){.file_name = copy_text(file_name),
                                           .model_name = buffer_text(&reader->model_name),
                                           .labels = reader->labels.bytes,
                                           .level = imshm_level_name(IMSHM_LOAD(&segment->shared->level)),
                                           .command = segment->command,
                                           .pid = segment->pid,
                                           .ring_bytes = segment->ring_bytes,
                                           .opened_ns = segment->opened_ns,
                                           .was_drained = rings_were_drained(segment),
                                           .notes = notes_read(segment),
                                           .reports_progress = minor_version >= 1};
}

void reader_free(struct reader *reader) {
    dictionary_free(&reader->dictionary);
    buffer_free(&reader->model_name);
    buffer_free(&reader->labels);
    free((char *)reader->facts.file_name);
    free(reader);
}

const struct segment_facts *reader_facts(const struct reader *reader) {
    return &reader->facts;
}

bool reader_has_records(const struct reader *reader) {
    return rings_have_news(&reader->rings);
}

bool reader_has_definitions(const struct reader *reader) {
    return dictionary_has_news(&reader->dictionary);
}

bool reader_check_ended(struct reader *reader) {
    return segment_lock_if_ended(&reader->segment);
}

bool reader_is_introduced(const struct reader *reader) {
    return reader->has_rested;
}

bool reader_was_closed(const struct reader *reader) {
    /* Pairs with the producer's release at its close. */
    return IMSHM_ACQUIRE(&reader->segment.shared->closed);
}

enum loss reader_damage(struct reader *reader) {
    return segment_damage(&reader->segment);
}

void reader_leave_notes(struct reader *reader, const struct notes *notes) {
    notes_write(&reader->segment, notes);
}

uint64_t reader_repeat_ns(const struct reader *reader) {
    return reader->dictionary.repeat_ns;
}

bool reader_definition(const struct reader *reader, entry_id entry, struct definition *definition) {
    return dictionary_reread(&reader->dictionary, entry, definition);
}

double reader_begin_pass(struct reader *reader, unsigned options) {
    double fill = rings_look(&reader->rings);
    tallies_look(&reader->tallies);
    reader->stage = SYNC;
    /* A producer may die between filling a cell and saying so. */
    reader->reads_cells = tallies_show_spills(&reader->tallies) || reader->segment.has_ended;
    reader->reads_timers = options & PASS_WITH_TIMERS;
    reader->reads_gauges = options & PASS_WITH_GAUGES;
    reader->dictionary.retries_refused = options & PASS_WITH_RETRIES;
    reader->dictionary.repeat_ns = 0;
    return fill;
}

/* A time from a cell, on our clock; or 0 if there is none, or it lies in the future. */
static uint64_t checked_time(const struct reader *reader, uint64_t time_ns) {
    return time_ns && time_ns <= reader->decoder.latest_ns ? time_ns - reader->decoder.clock_offset_ns : 0;
}

static void send_status(struct reader *reader, struct event_sink *sink) {
    struct imshm_header *shared = reader->segment.shared;
    enum { STATE_WORDS = COUNT_OF(shared->scheduler) - 1 };
    /* Pairs with the producer's release of this last word, which says that the others have been written. */
    uint64_t published = IMSHM_ACQUIRE(&shared->scheduler[STATE_WORDS]);
    uint64_t words[STATE_WORDS];
    for (size_t i = 0; i < STATE_WORDS; i++)
        words[i] = IMSHM_LOAD(&shared->scheduler[i]);
    uint32_t level = IMSHM_LOAD(&shared->level) & 3;
    struct scheduler_state scheduler;
    /* At level off nothing is published, so the last state would be stale. */
    if (!level || !published || !records_decode_scheduler(words, &scheduler))
        scheduler = (struct scheduler_state){0};
    uint64_t heard_ns = IMSHM_LOAD(&shared->heard_ns);
    bool awaits_bytes = level && heard_ns > 1;
    event_send(sink, &(struct event){.kind = EVENT_STATUS,
                                     .status = {.level = imshm_level_name(level),
                                                .is_recording = level != 0,
                                                .is_proxy = heard_ns != 0,
                                                .ring_count = reader->rings.count,
                                                .kv_block_tokens = (uint32_t)(published >> 32),
                                                .published_ns = checked_time(reader, IMSHM_LOAD(&shared->published_ns)),
                                                .open_step_ns = checked_time(reader, IMSHM_LOAD(&shared->open_step_ns)),
                                                .heard_ns = awaits_bytes ? checked_time(reader, heard_ns) : 0,
                                                .arrivals = IMSHM_LOAD(&shared->arrivals),
                                                .scheduler = &scheduler}});
}

/* Every recording call reads this cache line, so it is written only for a change. */
static void tell_producer(struct imshm_header *shared, uint64_t now_ns) {
    uint32_t counter = cycles_trusted_counter(now_ns);
    if (IMSHM_LOAD(&shared->log_level) != log_threshold())
        IMSHM_STORE(&shared->log_level, log_threshold());
    if (IMSHM_LOAD(&shared->cycle_counter) != counter)
        IMSHM_STORE(&shared->cycle_counter, counter);
}

static void prepare_decoder(struct reader *reader, struct event_sink *sink, uint64_t now_ns) {
    uint64_t offset_ns = reader->segment.clock_offset_ns;
    /* The second's allowance covers clocks that are derived from ours, such as a GPU's. */
    reader->decoder = (struct decoder){.dictionary = &reader->dictionary,
                                       .sink = sink,
                                       .latest_ns = now_ns + offset_ns + NS_PER_SECOND,
                                       .clock_offset_ns = offset_ns};
}

static void exchange_status(struct reader *reader, struct event_sink *sink) {
    uint64_t now_ns = monotonic_ns();
    dictionary_write_verdicts(&reader->dictionary);
    tell_producer(reader->segment.shared, now_ns);
    prepare_decoder(reader, sink, now_ns);
    send_status(reader, sink);
}

/* Returns whether the stage has finished. */
static bool work_on_stage(struct reader *reader, struct event_sink *sink) {
    switch (reader->stage) {
    case SYNC:
        return dictionary_sync(&reader->dictionary, sink);
    case STATUS:
        exchange_status(reader, sink);
        return true;
    case RECORDS:
        /* The first pass rests here, so that its caller can wait for the rest of a group. */
        if (!reader->has_rested) {
            reader->has_rested = true;
            return false;
        }
        return rings_drain(&reader->rings, &reader->decoder);
    case CELLS:
        return !reader->reads_cells || dictionary_take_cells(&reader->dictionary, sink);
    case TALLIES:
        tallies_take(&reader->tallies, sink);
        return true;
    case REMOVALS:
        return dictionary_close_removed(&reader->dictionary, sink);
    case TIMERS:
        return !reader->reads_timers || dictionary_read_timers(&reader->dictionary, reader->decoder.latest_ns, sink);
    case GAUGES:
        return !reader->reads_gauges || dictionary_read_gauges(&reader->dictionary, sink);
    default:
        return true;
    }
}

bool reader_step(struct reader *reader, struct event_sink *sink) {
    for (; reader->stage != FINISHED && !reader_damage(reader); reader->stage++)
        if (!work_on_stage(reader, sink))
            return false;
    return true;
}
