#include "format/trace_cuts.h"

#include "format/trace_tracks.h"

static const struct {
    const char *key, *text;
} KINDS[CUT_KINDS] = {[QUEUE_STEPS] = {"steps", "steps and pauses"},
                      [QUEUE_PHASES] = {"phases", "phases and lanes"},
                      [QUEUE_REQUESTS] = {"requests", "requests"},
                      [CUT_LOGS] = {"logs", "logged events"}};

static const char *const LIMITS[] = {
    [LIMIT_RECORDER_MEMORY] = "--recorder-memory", [LIMIT_DUMP_SIZE] = "--max-dump-size"};

void cuts_note(struct cuts *cuts, int kind, uint64_t end_ns, enum cut_limit limit) {
    struct cut *cut = &cuts->of[kind];
    keep_latest(&cut->until_ns, end_ns);
    if (cut->until_ns == end_ns)
        cut->limit = limit;
}

/* They all start at the zero, and so nest. */
void cuts_add_events(const struct cuts *cuts, struct buffer *out, uint64_t zero_ns) {
    bool has_track = false;
    for (int kind = 0; kind < CUT_KINDS; kind++) {
        const struct cut *cut = &cuts->of[kind];
        if (!cut->until_ns)
            continue;
        if (!has_track)
            buffer_printf(
                out, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":\"cuts\"}}",
                DAEMON_TRACK_NUMBER, DAEMON_TRACK_NUMBER);
        has_track = true;
        buffer_printf(out, ",\n{\"name\":\"%s cut by %s\",\"pid\":%d,\"tid\":%d,\"cat\":\"cut\",\"ph\":\"X\",\"ts\":0",
                      KINDS[kind].text, LIMITS[cut->limit], DAEMON_TRACK_NUMBER, DAEMON_TRACK_NUMBER);
        trace_add_microseconds(out, ",\"dur\":", time_is_before(zero_ns, cut->until_ns) ? cut->until_ns - zero_ns : 0);
        buffer_add_char(out, '}');
    }
}

void cuts_add_list(const struct cuts *cuts, struct buffer *out) {
    const char *separator = "";
    buffer_add_char(out, '[');
    for (int kind = 0; kind < CUT_KINDS; kind++) {
        const struct cut *cut = &cuts->of[kind];
        if (!cut->until_ns)
            continue;
        buffer_printf(out, "%s{\"of\":\"%s\",\"until_unix_seconds\":%.6f,\"limit\":\"%s\"}", separator, KINDS[kind].key,
                      unix_seconds_at(cut->until_ns), LIMITS[cut->limit]);
        separator = ",";
    }
    buffer_add_char(out, ']');
}

size_t cuts_most_bytes(void) {
    struct cuts longest = {0};
    struct buffer text = {0};
    for (int kind = 0; kind < CUT_KINDS; kind++)
        cuts_note(&longest, kind, INT64_MAX, LIMIT_RECORDER_MEMORY);
    cuts_add_events(&longest, &text, 0);
    cuts_add_list(&longest, &text);
    size_t bytes = text.size;
    buffer_free(&text);
    return bytes;
}
