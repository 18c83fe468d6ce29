/* Structured logs: key=value text or JSON lines. Any thread may log, and none ever waits.
 *
 *     LOG(LOG_LEVEL_WARN, "segment set aside", LOG_TEXT("name", name), LOG_INTEGER("uid", uid));
 */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* The values are the protocol's. */
enum log_level { LOG_LEVEL_DEBUG = -1, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

struct log_field {
    const char *key; /* a field with no key is skipped */
    enum { LOG_FIELD_TEXT, LOG_FIELD_NUMBER, LOG_FIELD_INTEGER } type;
    union {
        const char *text; /* NULL skips the field */
        double number;
        int64_t integer;
    };
};

struct log_event {
    enum log_level level;
    double unix_seconds; /* 0 for now */
    const char *message;
    const struct log_field *fields;
    size_t field_count;
};

struct log_settings {
    int level, format; /* of standard error */
    const char *file;
    int file_level;
};

#define LOG_TEXT(k, v) ((struct log_field){.key = (k), .type = LOG_FIELD_TEXT, .text = (v)})
#define LOG_NUMBER(k, v) ((struct log_field){.key = (k), .type = LOG_FIELD_NUMBER, .number = (v)})
#define LOG_INTEGER(k, v) ((struct log_field){.key = (k), .type = LOG_FIELD_INTEGER, .integer = (int64_t)(v)})

/* The last field of a warning about export. `infermeter run` passes on the lines that end with it. */
#define LOG_ABOUT_EXPORT LOG_TEXT("export", "otlp")

#define LOG(level, ...) LOG_WITH_FIELDS(level, __VA_ARGS__, LOG_TEXT(NULL, NULL))
#define LOG_WITH_FIELDS(level, message, ...)                                                                   \
    do {                                                                                                       \
        const struct log_field log_fields[] = {__VA_ARGS__};                                                   \
        log_write(&(struct log_event){level, 0, message, log_fields, sizeof log_fields / sizeof *log_fields}); \
    } while (0)

/* For faults that repeat: logs this message once for each subject, which may be NULL. */
#define LOG_ONCE(subject, level, message, ...) \
    do {                                       \
        if (log_is_first(message, subject))    \
            LOG(level, message, __VA_ARGS__);  \
    } while (0)

/* Until this succeeds, nothing is logged. On failure it appends the reason to `error`. */
bool log_start(const struct log_settings *settings, struct buffer *error);
void log_stop(void);
void log_reopen(void);

void log_write(const struct log_event *event);

/* Appends the level and the fields as a JSON object. */
void log_fields_as_json(struct buffer *out, const struct log_event *event);

/* The least level that any target takes. */
enum log_level log_threshold(void);
uint64_t log_lines_lost(void);

/* For LOG_ONCE: true only the first time for this topic and subject, and for no more than
 * a few dozen subjects of one topic. `subject` may be NULL. */
bool log_is_first(const char *topic, const char *subject);
