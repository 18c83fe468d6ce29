#include "proxy/reply_body.h"

enum framing { FRAMING_UNKNOWN, FRAMING_EVENTS, FRAMING_JSON };

/* Where in a line of server-sent events it is. */
enum place { IN_FIELD_NAME, BEFORE_DATA, IN_DONE, IN_DATA, IN_IGNORED };

static const char DONE[] = "[DONE]";

void reply_body_start(struct reply_body *body, bool is_stream) {
    *body = (struct reply_body){0};
    reply_start(&body->reply);
    body->reply.is_stream = is_stream;
    json_scan_start(&body->scan, &REPLY_KEYS, reply_take, &body->reply);
}

/* A malformed event costs only itself. */
static void end_event(struct reply_body *body) {
    if (json_scan_finish(&body->scan) || reply_is_over(&body->reply))
        return;
    body->is_garbled = true;
    reply_drop_event(&body->reply);
}

/* Server-sent events */

static bool word_is(const struct reply_body *body, const char *word) {
    return body->word_length == strlen(word) && memcmp(body->word, word, body->word_length) == 0;
}

static enum place read_field_name(struct reply_body *body, char byte) {
    if (byte != ':' && body->word_length < sizeof body->word) {
        body->word[body->word_length++] = byte;
        return IN_FIELD_NAME;
    }
    /* An older llama-server has a field of its own for this. */
    if (word_is(body, "error"))
        body->reply.meaning |= SAYS_FAILED;
    return word_is(body, "data") ? BEFORE_DATA : IN_IGNORED;
}

/* Returns whether it took the byte. */
static bool read_done(struct reply_body *body, char byte) {
    if (byte != DONE[body->word_length]) {
        json_scan_feed(&body->scan, DONE, body->word_length);
        body->place = IN_DATA;
        return false;
    }
    if (DONE[++body->word_length])
        return true;
    body->reply.meaning |= SAYS_OVER;
    body->place = IN_IGNORED;
    return true;
}

static void read_part_of_line(struct reply_body *body, const char *at, const char *end) {
    while (at < end && body->place < IN_DATA) {
        if (body->place == IN_FIELD_NAME) {
            body->place = read_field_name(body, *at++);
        } else if (body->place == IN_DONE) {
            at += read_done(body, *at);
        } else {
            at += *at == ' ';
            body->place = IN_DONE;
            body->word_length = 0;
        }
    }
    if (body->place == IN_DATA)
        json_scan_feed(&body->scan, at, (size_t)(end - at));
}

static void end_line(struct reply_body *body) {
    if (body->place == IN_DONE)
        read_done(body, '\n');
    if (body->place == IN_DATA)
        json_scan_feed(&body->scan, "\n", 1);
    if (body->place == IN_FIELD_NAME && !body->word_length)
        end_event(body);
    body->place = IN_FIELD_NAME;
    body->word_length = 0;
}

/* Or `end`. It looks only so far ahead, or a body with one kind of line end would be searched for the other at each
 * line. */
static const char *find_line_end(const char *at, const char *end) {
    enum { STRIDE = 256 };
    for (; at < end; at += STRIDE) {
        size_t size = end - at < STRIDE ? (size_t)(end - at) : STRIDE;
        const char *feed = memchr(at, '\n', size);
        const char *carriage_return = memchr(at, '\r', feed ? (size_t)(feed - at) : size);
        if (carriage_return || feed)
            return carriage_return ? carriage_return : feed;
        if (size < STRIDE)
            break;
    }
    return end;
}

/* A line ends at CR, LF or CRLF. */
static void read_events(struct reply_body *body, const char *at, const char *end) {
    while (at < end && !reply_is_over(&body->reply)) {
        at += body->is_after_return && *at == '\n';
        const char *line_end = find_line_end(at, end);
        read_part_of_line(body, at, line_end);
        body->is_after_return = line_end < end && *line_end == '\r';
        if (line_end == end)
            return;
        end_line(body);
        at = line_end + 1;
    }
}

/* JSON */

static void read_json(struct reply_body *body, const char *at, const char *end) {
    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *line_end = newline ? newline + 1 : end;
        json_scan_feed(&body->scan, at, (size_t)(line_end - at));
        if (newline && body->reply.is_stream)
            end_event(body);
        at = line_end;
    }
}

/* Servers' content types cannot be relied on, but the first byte after any blanks or byte-order mark can. */
static const char *find_framing(struct reply_body *body, const char *at, const char *end) {
    static const char SKIPPED[] = " \t\r\n\xef\xbb\xbf";
    while (at < end && *at && strchr(SKIPPED, *at))
        at++;
    if (at < end)
        body->framing = *at == '{' || *at == '[' ? FRAMING_JSON : FRAMING_EVENTS;
    body->reply.is_stream |= body->framing == FRAMING_EVENTS;
    return at;
}

void reply_body_read(struct reply_body *body, const char *bytes, size_t size, uint64_t now_ns) {
    const char *end = bytes + size;
    body->reply.now_ns = now_ns;
    if (body->framing == FRAMING_UNKNOWN)
        bytes = find_framing(body, bytes, end);
    if (body->framing == FRAMING_EVENTS)
        read_events(body, bytes, end);
    else
        read_json(body, bytes, end);
}

void reply_body_finish(struct reply_body *body) {
    end_event(body);
    body->is_garbled |= body->framing != FRAMING_UNKNOWN && !body->reply.events && !body->reply.meaning;
}
