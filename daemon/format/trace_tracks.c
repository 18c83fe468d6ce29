#include "format/trace_tracks.h"

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"

#include <inttypes.h>

/* These bound the work for a span. The first also bounds how deep spans nest, which viewers limit. */
enum { REMEMBERED_SPANS = 16, MOST_ROWS_IN_USE = 256 };

struct row {
    uint64_t number;
    struct extent spans[REMEMBERED_SPANS];
    size_t span_count;
    bool has_rest;
    struct extent rest; /* covers all of its other spans */
};

struct track {
    struct track_key {
        uint64_t producer, kind, within;
    } key;
    uint64_t number;    /* of a process, or of a first row */
    struct buffer rows; /* those in use */
    uint64_t rows_made;
    UT_hash_handle hh;
};

void trace_add_integer(struct buffer *out, const char *before, uint64_t value) {
    buffer_add_text(out, before);
    buffer_commit(out, number_unsigned(buffer_reserve(out, NUMBER_MAX_BYTES), value));
}

void trace_add_microseconds(struct buffer *out, const char *before, uint64_t ns) {
    trace_add_integer(out, before, ns / 1000);
    buffer_add(out, (char[]){'.', (char)('0' + ns / 100 % 10), (char)('0' + ns / 10 % 10), (char)('0' + ns % 10)}, 4);
}

static void free_track(struct track *track) {
    buffer_free(&track->rows);
    free(track);
}

void tracks_free(struct tracks *tracks) {
    HASH_FREE_ALL(struct track, tracks->by_key, free_track);
}

static uint64_t take_number(struct tracks *tracks) {
    tracks->numbers_given++;
    return DAEMON_TRACK_NUMBER + tracks->numbers_given;
}

/* A new one has no number yet. */
static struct track *get_track(struct tracks *tracks, struct track_name name) {
    struct track_key key = {name.producer->id, name.kind, name.within};
    struct track *track;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the key has no padding */
    HASH_FIND(hh, tracks->by_key, &key, sizeof key, track);
    if (track)
        return track;
    track = alloc_zeroed(sizeof *track);
    track->key = key;
    HASH_ADD(hh, tracks->by_key, key, sizeof key, track);
    return track;
}

static void add_title(struct buffer *out, const char *kind, uint64_t process, uint64_t row, struct buffer *name) {
    buffer_printf(
        out, ",\n{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"args\":{\"name\":", kind,
        process, row);
    text_add_quoted(out, buffer_text(name));
    buffer_add_text(out, "}}");
    buffer_free(name);
}

static uint64_t get_process(struct tracks *tracks, struct buffer *out, const struct recorded_name *producer) {
    struct track *process = get_track(tracks, (struct track_name){producer, TRACK_PROCESS, 0});
    if (process->number)
        return process->number;
    struct buffer title = {0};
    process->number = take_number(tracks);
    buffer_printf(&title, "%s (pid %u)", producer->text, producer->pid);
    add_title(out, "process", process->number, process->number, &title);
    return process->number;
}

/* A lane's track is named as its spans are. */
static uint64_t make_row(struct tracks *tracks, struct buffer *out, struct track_name track, const char *span_name,
                         uint64_t ordinal) {
    struct buffer title = {0};
    if (track.kind == TRACK_LANE)
        buffer_printf(&title, "GPU lane %s", span_name);
    else if (track.kind == TRACK_REQUESTS)
        buffer_add_text(&title, "requests");
    else if (track.kind == TRACK_PAUSES)
        buffer_add_text(&title, "pauses");
    else if (track.kind == TRACK_OPEN)
        buffer_add_text(&title, "unfinished");
    else
        buffer_printf(&title, track.within ? "thread %u" : "other threads", (unsigned)track.within);
    if (ordinal > 1)
        buffer_printf(&title, " (row %" PRIu64 ")", ordinal);
    uint64_t number = take_number(tracks);
    add_title(out, "thread", get_process(tracks, out, track.producer), number, &title);
    return number;
}

static struct track *get_named_track(struct tracks *tracks, struct buffer *out, struct track_name name,
                                     const char *span_name) {
    struct track *track = get_track(tracks, name);
    if (!track->number)
        track->number = make_row(tracks, out, name, span_name, 1);
    return track;
}

static bool cross(struct extent a, struct extent b) {
    return (a.start < b.start && b.start < a.end && a.end < b.end) ||
           (b.start < a.start && a.start < b.end && b.end < a.end);
}

/* An empty span at the edge of the rest is refused, since empty spans at one time nest. */
static bool fits(const struct row *row, struct extent span) {
    bool is_before = span.end <= row->rest.start && span.start < row->rest.start;
    bool is_after = span.start >= row->rest.end && span.end > row->rest.end;
    if (row->has_rest && !is_before && !is_after)
        return false;
    for (size_t i = 0; i < row->span_count; i++)
        if (cross(row->spans[i], span))
            return false;
    return true;
}

/* Going back in time, the span with the latest start is the least likely to be met again. */
static void remember(struct row *row, struct extent span) {
    if (row->span_count < REMEMBERED_SPANS) {
        row->spans[row->span_count] = span;
        row->span_count++;
        return;
    }
    struct extent *latest = row->spans;
    for (struct extent *other = row->spans + 1; other < row->spans + REMEMBERED_SPANS; other++)
        if (other->start > latest->start || (other->start == latest->start && other->end < latest->end))
            latest = other;
    if (!row->has_rest || latest->start < row->rest.start)
        row->rest.start = latest->start;
    if (latest->end > row->rest.end)
        row->rest.end = latest->end;
    row->has_rest = true;
    *latest = span;
}

static struct row *find_row(const struct track *track, struct extent span) {
    ARRAY_EACH(struct row, row, track->rows) {
        if (fits(row, span))
            return row;
    }
    return NULL;
}

/* At the limit it takes the place of an earlier one, which then gets no more spans. */
static struct row *add_row(struct track *track, uint64_t number) {
    if (track->rows_made < MOST_ROWS_IN_USE)
        (void)ARRAY_APPEND(struct row, track->rows);
    struct row *row = ARRAY_ITEMS(struct row, track->rows) + track->rows_made % MOST_ROWS_IN_USE;
    *row = (struct row){.number = number};
    track->rows_made++;
    return row;
}

static void open_event(struct buffer *out, uint64_t process, uint64_t row, const char *name) {
    buffer_add_text(out, ",\n{\"name\":");
    text_add_quoted(out, name);
    trace_add_integer(out, ",\"pid\":", process);
    trace_add_integer(out, ",\"tid\":", row);
}

void tracks_open_event(struct tracks *tracks, struct buffer *out, struct track_name track, const char *name) {
    uint64_t process = get_process(tracks, out, track.producer);
    open_event(out, process, get_named_track(tracks, out, track, name)->number, name);
}

void tracks_open_span(struct tracks *tracks, struct buffer *out, struct track_name track, const char *name,
                      struct extent extent) {
    uint64_t process = get_process(tracks, out, track.producer);
    struct track *found = get_named_track(tracks, out, track, name);
    struct row *row = find_row(found, extent);
    if (!row)
        row =
            add_row(found, found->rows_made ? make_row(tracks, out, track, name, found->rows_made + 1) : found->number);
    remember(row, extent);
    open_event(out, process, row->number, name);
    trace_add_microseconds(out, ",\"ph\":\"X\",\"ts\":", extent.start);
    trace_add_microseconds(out, ",\"dur\":", extent.end - extent.start);
}
