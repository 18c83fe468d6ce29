#include "base/log.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log_sink.h"
#include "base/text.h"
#include "shm_protocol/locks.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_TOPICS = 128, MAX_SUBJECTS = 48 };

static struct target {
    struct log_sink *sink;
    int level, format;
    bool journal;
} targets[2];

static const struct {
    const char *name;
    int syslog_priority;
} LEVELS[] = {{"debug", 7}, {"info", 6}, {"warn", 4}, {"error", 3}};

/* systemd names the journal's stream, which standard error may or may not still be. */
static bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    char identity[48];
    if (!stream || fstat(STDERR_FILENO, &file) != 0)
        return false;
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(stream, identity) == 0;
}

bool log_start(const struct log_settings *settings, struct buffer *error) {
    targets[0] = (struct target){log_sink_open(NULL), settings->level, settings->format, stderr_is_journal()};
    if (!targets[0].sink) {
        buffer_printf(error, "cannot start logging: %s", strerror(errno));
        return false;
    }
    if (!settings->file)
        return true;
    targets[1] = (struct target){log_sink_open(settings->file), settings->file_level, LOG_FORMAT_JSON, false};
    if (!targets[1].sink)
        buffer_printf(error, "--log-file: cannot open %s: %s", settings->file, strerror(errno));
    return targets[1].sink != NULL;
}

void log_stop(void) {
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (targets[i].sink)
            log_sink_close(targets[i].sink);
        targets[i].sink = NULL;
    }
}

void log_reopen(void) {
    if (targets[1].sink)
        log_sink_reopen(targets[1].sink);
}

enum log_level log_threshold(void) {
    return targets[1].sink && targets[1].level < targets[0].level ? targets[1].level : targets[0].level;
}

uint64_t log_lines_lost(void) {
    uint64_t lost = 0;
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        lost += targets[i].sink ? log_sink_lost(targets[i].sink) : 0;
    return lost;
}

static bool is_plain(char c) {
    return isalnum((unsigned char)c) || strchr("_-.:/+@", c);
}

static void add_text(struct buffer *line, const char *text, bool json) {
    const char *rest = text;
    while (*rest && is_plain(*rest))
        rest++;
    if (json || *rest || !*text)
        text_add_quoted(line, text);
    else
        buffer_add_text(line, text);
}

static void add_field(struct buffer *line, struct log_field field, bool json, bool first) {
    if (!field.key || (field.type == LOG_FIELD_TEXT && !field.text))
        return;
    if (!first)
        buffer_add_char(line, json ? ',' : ' ');
    if (json)
        text_add_quoted(line, field.key);
    for (const char *c = field.key; !json && *c; c++)
        buffer_add(line, is_plain(*c) ? c : "_", 1);
    buffer_add_char(line, json ? ':' : '=');
    if (field.type == LOG_FIELD_TEXT)
        add_text(line, field.text, json);
    else if (field.type == LOG_FIELD_INTEGER)
        buffer_printf(line, "%" PRId64, field.integer);
    else if (json && !isfinite(field.number))
        buffer_add_text(line, "null");
    else
        buffer_add_double(line, field.number);
}

static void format_line(struct buffer *line, const struct target *target, const struct log_event *event) {
    bool json = target->format == LOG_FORMAT_JSON;
    bool timed = json || !target->journal;
    double seconds = event->unix_seconds > 0 ? event->unix_seconds : unix_seconds();
    char time_text[48];
    struct tm utc = {0};
    gmtime_r(&(time_t){(time_t)seconds}, &utc);
    size_t length = strftime(time_text, sizeof time_text, "%FT%T", &utc);
    snprintf(time_text + length, sizeof time_text - length, ".%03dZ", (int)(fmod(seconds, 1) * 1000));

    /* The journal takes the priority from this prefix, and keeps its own time. */
    if (target->journal)
        buffer_printf(line, "<%d>", LEVELS[event->level + 1].syslog_priority);
    if (json)
        buffer_add_char(line, '{');
    if (timed)
        add_field(line, LOG_TEXT("time", time_text), json, true);
    add_field(line, LOG_TEXT("level", LEVELS[event->level + 1].name), json, !timed);
    add_field(line, LOG_TEXT("msg", event->message), json, false);
    for (size_t i = 0; i < event->field_count; i++)
        add_field(line, event->fields[i], json, false);
    buffer_add_text(line, json ? "}\n" : "\n");
}

void log_fields_as_json(struct buffer *out, const struct log_event *event) {
    buffer_add_char(out, '{');
    add_field(out, LOG_TEXT("level", LEVELS[event->level + 1].name), true, true);
    for (size_t i = 0; i < event->field_count; i++)
        add_field(out, event->fields[i], true, false);
    buffer_add_char(out, '}');
}

void log_write(const struct log_event *event) {
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (!targets[i].sink || (int)event->level < targets[i].level)
            continue;
        struct buffer line = {0};
        format_line(&line, &targets[i], event);
        log_sink_write(targets[i].sink, line.bytes, line.size);
        buffer_free(&line);
    }
}

bool log_is_first(const char *topic, const char *subject) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct topic { uint64_t hash, count, subjects[MAX_SUBJECTS]; } topics[MAX_TOPICS];
    uint64_t topic_hash = imshm_hash(topic, strlen(topic));
    uint64_t hash = subject ? imshm_hash(subject, strlen(subject)) : 0;

    pthread_mutex_lock(&lock);
    struct topic *seen = topics;
    while (seen < &topics[MAX_TOPICS - 1] && seen->count && seen->hash != topic_hash)
        seen++;
    seen->hash = topic_hash;
    bool first = seen->count < MAX_SUBJECTS;
    for (size_t i = 0; first && i < seen->count; i++)
        first = seen->subjects[i] != hash;
    if (first)
        seen->subjects[seen->count++] = hash;
    pthread_mutex_unlock(&lock);
    return first;
}
