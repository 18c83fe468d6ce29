/* Reading one producer's segment. This folder alone touches shared bytes, and what leaves it is
 * checked, private and typed. It knows nothing of the store.
 *
 * A pass covers all that was written before it began. It goes in steps of a fraction of a millisecond,
 * and the caller may stop between any two for good: the next daemon goes on from there. */
#pragma once

#include "event/event.h"
#include "event/notes.h"

struct reader;

/* What a segment says of itself, once. */
struct segment_facts {
    const char *file_name;
    const char *model_name; /* repaired; empty for none */
    const char *labels;     /* packed: its handle's and INFERMETER_LABELS; may be NULL */
    const char *level;      /* when it was found */
    const char *command;    /* not repaired */
    uint32_t pid, ring_bytes;
    uint64_t opened_ns;
    bool was_drained;      /* by an earlier daemon */
    struct notes notes;    /* which that one left */
    bool reports_progress; /* a client of protocol 1.0 does not */
};

const struct segment_facts *reader_facts(const struct reader *reader);

/* Hints that cost next to nothing. */
bool reader_has_records(const struct reader *reader);
bool reader_has_definitions(const struct reader *reader);

/* Asks the kernel whether the producer has ended. If so, the next pass is complete in every way. */
bool reader_check_ended(struct reader *reader);

/* Whether it has sent the producer's entries and status once. The step that makes this true drains nothing. */
bool reader_is_introduced(const struct reader *reader);

/* Whether a producer that has ended closed its handle first. */
bool reader_was_closed(const struct reader *reader);

/* Why the segment can be read no further, or LOSS_NONE. */
enum loss reader_damage(struct reader *reader);

enum {
    PASS_WITH_GAUGES = 1,
    PASS_WITH_RETRIES = 2, /* of the entries that the sink has refused for a conflict or a limit */
    PASS_WITH_TIMERS = 4   /* those that are open */
};

/* Returns the share of the fullest ring that is waiting. */
double reader_begin_pass(struct reader *reader, unsigned options);

/* Returns whether the pass has finished, which it also has if the segment turns out damaged. */
bool reader_step(struct reader *reader, struct event_sink *sink);

/* For between two passes. */
void reader_leave_notes(struct reader *reader, const struct notes *notes);

/* About how long the last pass spent on entries that it knew already, which no ring's size bounds. */
uint64_t reader_repeat_ns(const struct reader *reader);

/* The definition of an entry that was accepted, unless it has changed. On success, call definition_free. */
bool reader_definition(const struct reader *reader, entry_id entry, struct definition *definition);

/* For discovery.c, through which readers are made and let go. */

struct segment;

/* A reader whose segment is for the caller to open, in place, before reader_start. */
struct reader *reader_new(void);
struct segment *reader_segment(struct reader *reader);
void reader_start(struct reader *reader, const char *file_name);
/* Does not close the segment. */
void reader_free(struct reader *reader);
