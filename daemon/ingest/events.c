#include "ingest/events.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ingest/timeline.h"

#include <jansson.h>

/* The shortest field is a key of one letter, its NUL, a type and a NUL. */
enum { MAX_FIELDS = IMSHM_MAX_RECORD_WORDS * 8 / 4 + 8, BURST_SECONDS = 2, EVENT_WAS_CUT = 0x100 };
enum { OWN_FIELDS = 3 }; /* the model, the pid and the thread come before the event's */

/* An event's field may not pose as one that the daemon vouches for. */
static const char *safe_key(const char *key) {
    static const char *const RENAMED[] = {"_time", "_level", "_msg", "_model_name", "_pid", "_thread", "_truncated"};
    for (size_t i = 0; i < COUNT_OF(RENAMED); i++)
        if (strcmp(key, RENAMED[i] + 1) == 0)
            return RENAMED[i];
    return key;
}

/* Steps over a string, or returns NULL if it has no end. */
static const char *take_text(const char **at, const char *end) {
    const char *text = *at, *nul = memchr(text, '\0', (size_t)(end - text));
    if (nul)
        *at = nul + 1;
    return nul ? text : NULL;
}

static bool take_field(const char **at, const char *end, struct log_field *field) {
    const char *key = take_text(at, end);
    if (!key || *at == end)
        return false;
    char type = *(*at)++;
    uint64_t bits;
    if (type == 's') {
        *field = LOG_TEXT(safe_key(key), take_text(at, end));
        return field->text != NULL;
    }
    if ((type != 'd' && type != 'i') || end - *at < (ptrdiff_t)sizeof bits)
        return false;
    memcpy(&bits, *at, sizeof bits);
    *at += sizeof bits;
    *field = type == 'd' ? LOG_NUMBER(safe_key(key), imshm_double(bits)) : LOG_INTEGER(safe_key(key), bits);
    return true;
}

/* Many JSON readers refuse an object with a key twice, so a repeat gains its field's number. Keys are
 * compared as they will be written, and last as long as the result does. */
static json_t *make_keys_unique(struct log_field *fields, size_t count) {
    json_t *taken = must(json_object());
    struct buffer key = {0};
    for (size_t i = 0; i < count; i++) {
        key.size = 0;
        text_add_utf8(&key, fields[i].key);
        while (json_object_get(taken, buffer_text(&key)))
            buffer_printf(&key, "_%zu", i + 1);
        json_object_set_new_nocheck(taken, key.bytes, json_null());
        fields[i].key = json_object_iter_key(must(json_object_iter_at(taken, key.bytes)));
    }
    buffer_free(&key);
    return taken;
}

/* A token bucket for each producer. */
static bool is_within_rate(struct producer *producer) {
    double rate = (double)producer->ingest->settings->log_rate;
    double earned = producer->log_allowance_ns
                        ? ns_to_seconds(producer->engine.now_ns - producer->log_allowance_ns) * rate
                        : INFINITY;
    producer->log_allowance = fmin(producer->log_allowance + earned, rate * BURST_SECONDS);
    producer->log_allowance_ns = producer->engine.now_ns;
    if (producer->log_allowance < 1)
        return false;
    producer->log_allowance--;
    return true;
}

enum loss event_log(struct producer *producer, const struct ring_reader *ring, const uint64_t *record, size_t words) {
    struct log_field fields[MAX_FIELDS];
    struct log_event event = {.level = (int8_t)(record[0] >> 16), .fields = fields};
    const char *at = (const char *)&record[2], *end = (const char *)&record[words];
    if (event.level < LOG_LEVEL_DEBUG || event.level > LOG_LEVEL_ERROR)
        return LOSS_VALUE;
    enum loss loss = engine_check_times(&producer->engine, &record[1], 1);
    if (loss)
        return loss;

    fields[event.field_count++] = LOG_TEXT("model_name", producer->engine.model->name);
    fields[event.field_count++] = LOG_TEXT("pid", producer->pid);
    fields[event.field_count++] = LOG_INTEGER("thread", ring->thread_id);
    if (!(event.message = take_text(&at, end)))
        return LOSS_MALFORMED;
    while (at < end && *at)
        if (!take_field(&at, end, &fields[event.field_count++]))
            return LOSS_MALFORMED;
    fields[event.field_count++] = LOG_TEXT("truncated", record[0] >> 16 & EVENT_WAS_CUT ? "true" : NULL);

    if (event.level < log_threshold())
        return LOSS_NONE;
    if (!is_within_rate(producer))
        return LOSS_LOG_RATE;
    event.unix_seconds = unix_seconds() - (double)(int64_t)(producer->engine.now_ns - record[1]) / 1e9;
    json_t *keys = make_keys_unique(&fields[OWN_FIELDS], event.field_count - OWN_FIELDS);
    log_write(&event);
    struct origin origin = timeline_origin(producer, ring);
    recorder_add_event(producer->ingest->recorder, &origin, record[1] - producer->engine.clock_offset_ns, &event);
    json_decref(keys);
    return LOSS_NONE;
}
