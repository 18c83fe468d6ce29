#include "recorder/recorder.h"

#include "base/alloc.h"

#include <utlist.h>

/* Logged events have a share of their own, so that the flow of spans does not wash them out. */
enum { EVENT_SHARE = 8 };

struct recorder *recorder_new(const struct recorder_settings *settings) {
    struct recorder *recorder = alloc_zeroed(sizeof *recorder);
    recorder->max_event_bytes = settings->memory_bytes / EVENT_SHARE;
    recorder->capacity = (settings->memory_bytes - recorder->max_event_bytes) / sizeof(struct timed_span);
    recorder->capacity += !recorder->capacity;
    recorder->spans = alloc_zeroed(recorder->capacity * sizeof(struct timed_span));
    return recorder;
}

static void forget_oldest_event(struct recorder *recorder) {
    struct logged_event *oldest = recorder->events;
    DL_DELETE(recorder->events, oldest);
    recorder->event_bytes -= oldest->bytes;
    free(oldest);
}

void recorder_free(struct recorder *recorder) {
    while (recorder->events)
        forget_oldest_event(recorder);
    free(recorder->spans);
    free(recorder);
}

void recorder_add_event(struct recorder *recorder, const struct origin *origin, uint64_t time_ns,
                        const struct log_event *event) {
    struct buffer text = {0};
    buffer_add(&text, event->message, strlen(event->message) + 1);
    size_t fields_at = text.size;
    log_fields_as_json(&text, event);
    buffer_add_char(&text, '\0');

    struct logged_event *kept = alloc_zeroed(sizeof *kept + text.size);
    *kept = (struct logged_event){
        .number = ++recorder->event_count, .time_ns = time_ns, .origin = *origin, .bytes = sizeof *kept + text.size};
    kept->fields = (char *)memcpy(kept->message, text.bytes, text.size) + fields_at;
    buffer_free(&text);
    DL_APPEND(recorder->events, kept);
    recorder->event_bytes += kept->bytes;
    while (recorder->events && recorder->event_bytes > recorder->max_event_bytes)
        forget_oldest_event(recorder);
}
