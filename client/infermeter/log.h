/* Structured events, sent through the ring into the daemon's logs.
 *
 *     INFERMETER_LOG(m, INFERMETER_LOG_WARN, "preempted", infermeter_integer("blocks", n),
 *                    infermeter_text("reason", "kv cache full"));
 *
 * Below the daemon's log level, the fields are not evaluated. */
#ifndef INFERMETER_LOG_H
#define INFERMETER_LOG_H

#include <infermeter.h>

typedef enum {
    INFERMETER_LOG_DEBUG = -1,
    INFERMETER_LOG_INFO,
    INFERMETER_LOG_WARN,
    INFERMETER_LOG_ERROR
} infermeter_log_level;

/* Made by the three functions below. The strings are copied when the event is logged. */
typedef struct {
    const char *key;
    const char *text;
    uint64_t bits;
    uint64_t type;
} infermeter_field;

static_assert(sizeof(infermeter_field) == 32, "ABI");

static inline infermeter_field infermeter_text(const char *key, const char *text) {
    infermeter_field field = {key, text ? text : "", 0, 's'};
    return field;
}

static inline infermeter_field infermeter_number(const char *key, double number) {
    infermeter_field field = {key, NULL, imshm_bits(number), 'd'};
    return field;
}

static inline infermeter_field infermeter_integer(const char *key, int64_t integer) {
    infermeter_field field = {key, NULL, (uint64_t)integer, 'i'};
    return field;
}

IMCORE_HOT bool infermeter_log_enabled(infermeter *m, infermeter_log_level level) {
    struct imshm_header *header = imcore_active(m);
    return header && (int32_t)level >= IMSHM_LOAD(&header->log_level);
}

/* An event is written only into the first eighth of a ring's room. The rest is kept for metrics. */
enum { IMCORE_LOG_SHARE = 8, IMCORE_LOG_CUT = 0x100 };

struct imcore_event {
    uint64_t words[IMSHM_MAX_RECORD_WORDS - 1];
    size_t bytes;
    bool cut;
};

/* Appends as much of `text` as fits, and a NUL. */
static inline void imcore_event_text(struct imcore_event *event, const char *text) {
    size_t room = sizeof event->words - event->bytes - 1;
    size_t length = strnlen(text, room + 1);
    event->cut |= length > room;
    length = IMCORE_MIN(length, room);
    memcpy((char *)event->words + event->bytes, text, length);
    ((char *)event->words)[event->bytes + length] = '\0';
    event->bytes += length + 1;
}

static inline void imcore_event_field(struct imcore_event *event, const infermeter_field *field) {
    char *bytes = (char *)event->words;
    if (!field->key || !*field->key)
        return;
    if (event->bytes + strlen(field->key) + 2 + sizeof field->bits > sizeof event->words) {
        event->cut = true;
        return;
    }
    imcore_event_text(event, field->key);
    bytes[event->bytes++] = (char)field->type;
    if (field->text) {
        imcore_event_text(event, field->text);
    } else {
        memcpy(bytes + event->bytes, &field->bits, sizeof field->bits);
        event->bytes += sizeof field->bits;
    }
}

/* Returns whether the event was written. Past 2,000 bytes it is cut, and the log says so. */
IMCORE_COLD bool infermeter_log(infermeter *m, infermeter_log_level level, const char *name,
                                const infermeter_field *fields, size_t count) {
    struct imcore_event event;
    if (!infermeter_log_enabled(m, level))
        return false;
    event.words[0] = imcore_clock_ns(CLOCK_MONOTONIC);
    event.bytes = sizeof event.words[0];
    event.cut = false;
    imcore_event_text(&event, name ? name : "");
    for (size_t i = 0; i < count; i++)
        imcore_event_field(&event, &fields[i]);
    while (event.bytes % 8)
        ((char *)event.words)[event.bytes++] = '\0';

    uint32_t words = (uint32_t)event.bytes / 8;
    uint32_t ring_words = m->inherited.ring_bytes / 8;
    struct imshm_ring *ring = imcore_claim(m, ring_words - ring_words / IMCORE_LOG_SHARE + words + 1, IMCORE_SPILL);
    if (!ring) {
        IMCORE_TALLY(imcore_header(m), IMSHM_DROPPED_LOG, 1);
        return false;
    }
    uint64_t first = IMSHM_ARGUMENT((uint8_t)level | (event.cut ? IMCORE_LOG_CUT : 0)) | IMSHM_LOG;
    imshm_ring_put(ring, m->inherited.ring_bytes, first, event.words, words);
    IMCORE_LEAVE(ring);
    return true;
}

/* The padding field lets an event have no fields without an empty macro argument. */
#define IMCORE_LOG(written, m, level, name, ...)            \
    const infermeter_field imcore_fields[] = {__VA_ARGS__}; \
    written infermeter_log(m, level, name, imcore_fields, sizeof imcore_fields / sizeof *imcore_fields - 1)

/* INFERMETER_LOG(m, level, name, fields...). `m` and `level` are evaluated twice. */
#define INFERMETER_LOG(m, level, ...)                                               \
    do {                                                                            \
        if (infermeter_log_enabled(m, level)) {                                     \
            IMCORE_LOG((void), m, level, __VA_ARGS__, infermeter_integer(NULL, 0)); \
        }                                                                           \
    } while (0)

/* The same, but this line logs only once in the life of the process. A dropped event is tried again. */
#define INFERMETER_LOG_ONCE(m, level, ...)                                                     \
    do {                                                                                       \
        static uint32_t imcore_logged;                                                         \
        if (IMSHM_LOAD(&imcore_logged) || !infermeter_log_enabled(m, level))                   \
            break;                                                                             \
        if (!imcore_try_lock(&imcore_logged))                                                  \
            break;                                                                             \
        IMCORE_LOG(bool imcore_written =, m, level, __VA_ARGS__, infermeter_integer(NULL, 0)); \
        IMSHM_STORE(&imcore_logged, imcore_written);                                           \
    } while (0)

#endif
