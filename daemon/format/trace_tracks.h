/* The processes and rows of a trace, and the start of an event on one.
 *
 * A viewer drops a span that overlaps another on its row without nesting. So a track has as many rows
 * as its spans need. */
#pragma once

#include "recorder/recorder.h"

enum track_kind { TRACK_PROCESS, TRACK_THREAD, TRACK_LANE, TRACK_REQUESTS, TRACK_PAUSES, TRACK_OPEN };

/* Viewers get numbers of our own making, since real pids and thread ids repeat across containers and restarts. */
enum { DAEMON_TRACK_NUMBER = 1 };

/* All zeros has none. */
struct tracks {
    struct track *by_key;
    uint64_t numbers_given;
};

struct track_name {
    const struct recorded_name *producer;
    enum track_kind kind;
    uint64_t within; /* the id of a thread, or of a lane's name */
};

/* In nanoseconds from the trace's zero. */
struct extent {
    uint64_t start, end;
};

void tracks_free(struct tracks *tracks);

/* These start an event and leave its object open, after naming any process or row that is new. The first
 * uses the track's first row. The second finds a row in which the span fits, and writes its times. It is
 * best given the newest spans first. */
void tracks_open_event(struct tracks *tracks, struct buffer *out, struct track_name track, const char *name);
void tracks_open_span(struct tracks *tracks, struct buffer *out, struct track_name track, const char *name,
                      struct extent extent);

void trace_add_integer(struct buffer *out, const char *before, uint64_t value);
void trace_add_microseconds(struct buffer *out, const char *before, uint64_t ns);
