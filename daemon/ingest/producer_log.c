#include "ingest/producer_log.h"

#include "base/text.h"

#include <jansson.h>

enum { BURST_SECONDS = 2 };
enum { OWN_FIELDS = 3 }; /* the model, the pid and the thread come before the event's */

/* An event's field may not pose as one that the daemon vouches for. */
static const char *safe_key(const char *key) {
    static const char *const RENAMED[] = {"_time", "_level", "_msg", "_model_name", "_pid", "_thread", "_truncated"};
    for (size_t i = 0; i < COUNT_OF(RENAMED); i++)
        if (strcmp(key, RENAMED[i] + 1) == 0)
            return RENAMED[i];
    return key;
}

/* Many JSON readers refuse an object with a key twice, so a repeat gains its field's number. Keys are
 * compared as they will be written, and last as long as the result does. */
static json_t *make_keys_unique(struct log_field *fields, size_t count) {
    json_t *taken = json_object();
    struct buffer key = {0};
    for (size_t i = 0; i < count; i++) {
        key.size = 0;
        text_add_utf8(&key, fields[i].key);
        while (json_object_get(taken, buffer_text(&key)))
            buffer_printf(&key, "_%zu", i + 1);
        json_object_set_new_nocheck(taken, key.bytes, json_null());
        fields[i].key = json_object_iter_key(json_object_iter_at(taken, key.bytes));
    }
    buffer_free(&key);
    return taken;
}

/* A token bucket. */
static bool is_within_rate(struct producer_log *log, uint64_t now_ns) {
    double earned = log->allowance_ns ? ns_to_seconds(now_ns - log->allowance_ns) * log->rate : INFINITY;
    log->allowance = fmin(log->allowance + earned, log->rate * BURST_SECONDS);
    log->allowance_ns = now_ns;
    if (log->allowance < 1)
        return false;
    log->allowance--;
    return true;
}

enum loss producer_log_write(struct producer_log *log, const struct event *event) {
    const struct producer *producer = log->producer;
    if (event->log.level < log_threshold())
        return LOSS_NONE;
    if (!is_within_rate(log, producer->now_ns))
        return LOSS_LOG_RATE;

    struct log_field *fields = alloc_zeroed((OWN_FIELDS + event->log.field_count + 1) * sizeof *fields);
    size_t count = 0;
    fields[count++] = LOG_TEXT("model_name", producer->model->name);
    fields[count++] = LOG_TEXT("pid", producer->pid_label);
    fields[count++] = LOG_INTEGER("thread", event->thread_id);
    for (size_t i = 0; i < event->log.field_count; i++) {
        fields[count] = event->log.fields[i];
        fields[count++].key = safe_key(event->log.fields[i].key);
    }
    fields[count++] = LOG_TEXT("truncated", event->log.was_cut ? "true" : NULL);
    json_t *keys = make_keys_unique(&fields[OWN_FIELDS], count - OWN_FIELDS);

    struct log_event line = {event->log.level, unix_seconds_at(event->log.time_ns), event->log.message, fields, count};
    log_write(&line);
    recorder_add_log(log->recorder, log->name, event->thread_id, event->log.time_ns, &line);
    json_decref(keys);
    free(fields);
    return LOSS_NONE;
}
