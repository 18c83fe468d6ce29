#include "sound.h"

#include "shm_protocol/locks.h"
#include "target.h"

#include <jansson.h>
#include <math.h>

#define LABEL_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* jansson is the judge, so that the daemon's own code does not mark its own work. */
static void expect_utf8(const char *text, size_t size) {
    json_t *string = json_stringn(text, size);
    EXPECT(string, text);
    json_decref(string);
}

/* `seen` holds hashes. */
static void expect_new(struct buffer *seen, const char *start, const char *end, const char *line) {
    uint64_t hash = imshm_hash(start, (size_t)(end - start));
    EXPECT(!seen->size || !memmem(seen->bytes, seen->size, &hash, sizeof hash), line);
    buffer_add(seen, &hash, sizeof hash);
}

static const char *skip_name(const char *at, const char *legal, const char *line) {
    size_t length = strspn(at, legal);
    EXPECT(length && (*at < '0' || *at > '9'), line);
    return at + length;
}

/* From the opening brace to past the closing one. */
static const char *skip_labels(const char *at, const char *line) {
    struct buffer names = {0};
    do {
        const char *name = at + 1;
        at = skip_name(name, LABEL_BYTES, line);
        expect_new(&names, name, at, line);
        EXPECT(at[0] == '=' && at[1] == '"', line);
        for (at += 2; *at != '"'; at += 1 + (*at == '\\'))
            EXPECT(*at && (*at != '\\' || (at[1] && strchr("\\\"n", at[1]))), line);
    } while (*++at == ',');
    EXPECT(*at == '}', line);
    buffer_free(&names);
    return at + 1;
}

static const char *skip_number(const char *at, const char *line) {
    char *end;
    (void)strtod(at, &end);
    EXPECT(*at == ' ' && end != at, line);
    return end;
}

/* Of the names and values between two braces, with an escape as one. */
static size_t count_label_characters(const char *at, const char *end) {
    size_t count = 0;
    bool is_quoted = false;
    for (; at < end; at += 1 + (*at == '\\')) {
        if (*at == '"')
            is_quoted = !is_quoted;
        else
            count += is_quoted ? (*at & 0xc0) != 0x80 : !strchr("{=,}", *at);
    }
    return count;
}

/* From its opening brace: labels, a finite value and a time. */
static const char *skip_exemplar(const char *at, const char *line) {
    const char *end = at[1] == '}' ? at + 2 : skip_labels(at, line);
    EXPECT(count_label_characters(at, end) <= 128 && isfinite(strtod(end, NULL)), line);
    return skip_number(skip_number(end, line), line);
}

static void expect_sound_line(struct buffer *seen, const char *line) {
    enum { KEYWORD_BYTES = sizeof "# HELP " - 1 };
    if (strcmp(line, "# EOF") == 0)
        return;
    if (*line == '#') {
        EXPECT(strnlen(line, KEYWORD_BYTES + 1) > KEYWORD_BYTES, line);
        expect_new(seen, line, skip_name(line + KEYWORD_BYTES, LABEL_BYTES ":", line), line);
        return;
    }
    const char *at = skip_name(line, LABEL_BYTES ":", line);
    if (*at == '{')
        at = skip_labels(at, line);
    expect_new(seen, line, at, line);
    at = skip_number(at, line);
    if (strncmp(at, " # {", 4) == 0)
        at = skip_exemplar(at + 3, line);
    EXPECT(!*at, line);
}

void expect_sound_text(struct buffer *body) {
    char *text = buffer_text(body);
    struct buffer seen = {0};
    expect_utf8(text, body->size);
    for (char *line = text, *end; line < text + body->size; line = end + 1) {
        EXPECT((end = strchr(line, '\n')), line);
        *end = '\0';
        expect_sound_line(&seen, line);
    }
    buffer_free(&seen);
}

static uint64_t take_varint(struct input *input) {
    for (uint64_t value = 0, shift = 0;; shift += 7) {
        EXPECT(input->at < input->end && shift < 64, "a varint");
        value |= (uint64_t)(*input->at & 0x7f) << shift;
        if (*input->at++ < 0x80)
            return value;
    }
}

static struct input take_bytes(struct input *input, uint64_t size) {
    EXPECT(size <= (uint64_t)(input->end - input->at), "a field");
    input->at += size;
    return (struct input){input->at - size, input->at};
}

/* Which of Prometheus's messages is being read, as far as that says what its delimited fields hold. */
enum message { FAMILY, METRIC, LABEL, VALUE };

static void expect_sound_message(struct input input, enum message message) {
    enum { VARINT, FIXED64, DELIMITED, FAMILY_METRIC = 4, METRIC_LABEL = 1 };
    while (input.at < input.end) {
        uint64_t key = take_varint(&input), field = key >> 3, type = key & 7;
        EXPECT(field && type <= DELIMITED, "a key");
        uint64_t number = type == FIXED64 ? 8 : take_varint(&input);
        if (type == VARINT)
            continue;
        struct input value = take_bytes(&input, number);
        if (type == FIXED64 || message == VALUE)
            continue;
        if (message == METRIC)
            expect_sound_message(value, field == METRIC_LABEL ? LABEL : VALUE);
        else if (message == FAMILY && field == FAMILY_METRIC)
            expect_sound_message(value, METRIC);
        else
            expect_utf8((const char *)value.at, number);
    }
}

void expect_sound_protobuf(struct buffer *body) {
    const uint8_t *bytes = (const uint8_t *)buffer_text(body);
    for (struct input input = {bytes, bytes + body->size}; input.at < input.end;)
        expect_sound_message(take_bytes(&input, take_varint(&input)), FAMILY);
}

void expect_sound_json(struct buffer *body) {
    json_error_t error;
    const char *text = buffer_text(body);
    json_t *json = json_loadb(text, body->size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
    if (!json)
        dprintf(STDERR_FILENO, "%s\n", error.text);
    EXPECT(json, text + (error.position > 200 ? error.position - 200 : 0));
    json_decref(json);
}

void expect_printable(const char *text, size_t size) {
    expect_utf8(text, size);
    for (size_t i = 0; i < size; i++)
        EXPECT(text[i] == '\n' || ((uint8_t)text[i] >= ' ' && text[i] != 0x7f), text);
}
