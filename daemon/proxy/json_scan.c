#include "proxy/json_scan.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* What may come next, or what it is in the middle of. */
enum state { VALUE, VALUE_OR_END, KEY, KEY_OR_END, COLON, COMMA_OR_END, IN_TEXT, IN_WORD, INVALID };

void json_scan_start(struct json_scan *scan, const struct scan_key *root,
                     void (*take)(void *context, const struct scan_value *value), void *context) {
    *scan = (struct json_scan){.root = root, .take = take, .context = context, .key = root};
}

bool json_scan_finish(struct json_scan *scan) {
    bool is_whole = scan->state == VALUE && !scan->depth;
    scan->state = VALUE;
    scan->depth = 0;
    scan->key = scan->root;
    return is_whole;
}

static const struct scan_key *parent(const struct json_scan *scan) {
    return scan->depth <= SCAN_KEY_DEPTH ? scan->parents[scan->depth - 1] : NULL;
}

static bool is_in_object(const struct json_scan *scan) {
    uint32_t level = scan->depth - 1;
    return scan->is_object[level / 8] >> level % 8 & 1;
}

static void report(struct json_scan *scan, struct scan_value value) {
    value.field = scan->key->field;
    value.text = value.text ? value.text : "";
    scan->take(scan->context, &value);
}

/* Containers */

static enum state open_container(struct json_scan *scan, bool is_object) {
    uint32_t level = scan->depth;
    if (level == SCAN_DEPTH)
        return INVALID;
    if (level < SCAN_KEY_DEPTH)
        scan->parents[level] = scan->key;
    scan->is_object[level / 8] &= (uint8_t) ~(1U << level % 8);
    scan->is_object[level / 8] |= (uint8_t)(is_object << level % 8);
    scan->depth++;
    scan->key = parent(scan);
    return is_object ? KEY_OR_END : VALUE_OR_END;
}

static enum state close_container(struct json_scan *scan, char byte) {
    if (byte != (is_in_object(scan) ? '}' : ']'))
        return INVALID;
    scan->key = parent(scan);
    if (byte == '}' && scan->key)
        report(scan, (struct scan_value){.kind = SCAN_OBJECT_END});
    scan->depth--;
    return scan->depth ? COMMA_OR_END : VALUE;
}

/* Texts and words */

static char *kept(struct json_scan *scan) {
    return scan->text + 1;
}

static size_t kept_length(const struct json_scan *scan) {
    return scan->length < SCAN_TEXT_BYTES ? scan->length : SCAN_TEXT_BYTES;
}

static void add_bytes(struct json_scan *scan, const char *from, const char *to, bool keeps) {
    size_t size = (size_t)(to - from);
    size_t room = SCAN_TEXT_BYTES - kept_length(scan);
    if (keeps)
        memcpy(kept(scan) + kept_length(scan), from, size < room ? size : room);
    scan->length += size;
}

static enum state begin_text(struct json_scan *scan, bool is_key) {
    scan->is_key = is_key;
    scan->is_escaped = false;
    scan->has_escape = false;
    scan->length = 0;
    return IN_TEXT;
}

static void find_key(struct json_scan *scan) {
    const struct scan_key *member = parent(scan) ? parent(scan)->members : NULL;
    const char *name = kept(scan);
    kept(scan)[kept_length(scan)] = '\0';
    while (member && member->name && (*member->name != *name || strcmp(member->name, name) != 0))
        member++;
    scan->key = member && member->name ? member : NULL;
}

/* One whose escapes make no sense is left as it was written. */
static void report_text(struct json_scan *scan) {
    struct scan_value value = {.kind = SCAN_TEXT, .is_empty = !scan->length, .was_cut = scan->length > SCAN_TEXT_BYTES};
    size_t length = kept_length(scan);
    json_t *decoded = NULL;
    if (scan->key->keeps_text && scan->has_escape) {
        scan->text[0] = '"';
        kept(scan)[length] = '"';
        decoded = json_loadb(scan->text, length + 2, JSON_DECODE_ANY, NULL);
    }
    kept(scan)[length] = '\0';
    if (scan->key->keeps_text)
        value.text = decoded ? json_string_value(decoded) : kept(scan);
    report(scan, value);
    json_decref(decoded);
}

static bool keeps_text(const struct json_scan *scan) {
    if (scan->is_key)
        return parent(scan) && parent(scan)->members;
    return scan->key && scan->key->keeps_text;
}

static const char *scan_text(struct json_scan *scan, const char *from, const char *end) {
    const char *at = from + scan->is_escaped;
    scan->is_escaped = false;
    while (at < end && *at != '"') {
        if (*at++ != '\\')
            continue;
        scan->has_escape = true;
        scan->is_escaped = at == end;
        at += at < end;
    }
    add_bytes(scan, from, at, keeps_text(scan));
    if (at == end)
        return end;
    if (scan->is_key)
        find_key(scan);
    else if (scan->key)
        report_text(scan);
    scan->state = scan->is_key ? COLON : COMMA_OR_END;
    return at + 1;
}

static bool is_word_byte(char byte) {
    bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
    return (byte >= '0' && byte <= '9') || byte == '.' || byte == '-' || byte == '+' || is_letter;
}

static void report_word(struct json_scan *scan) {
    const char *word = kept(scan);
    char *rest = NULL;
    kept(scan)[kept_length(scan)] = '\0';
    struct scan_value value = {.kind = SCAN_NULL};
    if (strcmp(word, "true") == 0)
        value.kind = SCAN_TRUE;
    else if (strcmp(word, "false") == 0)
        value.kind = SCAN_FALSE;
    else if (strcmp(word, "null") != 0)
        value.number = strtod(word, &rest);
    if (rest && !*rest)
        value.kind = SCAN_NUMBER;
    report(scan, value);
}

static const char *scan_word(struct json_scan *scan, const char *from, const char *end) {
    const char *at = from;
    while (at < end && is_word_byte(*at))
        at++;
    add_bytes(scan, from, at, scan->key);
    if (at == end)
        return end;
    if (scan->key)
        report_word(scan);
    scan->state = COMMA_OR_END;
    return at;
}

/* Structure */

static enum state begin_value(struct json_scan *scan, char byte) {
    if (byte == '{' || byte == '[')
        return open_container(scan, byte == '{');
    if (!scan->depth)
        return INVALID;
    if (byte == '"')
        return begin_text(scan, false);
    scan->length = 0;
    return is_word_byte(byte) ? IN_WORD : INVALID;
}

static enum state after_comma(struct json_scan *scan) {
    scan->key = parent(scan);
    return is_in_object(scan) ? KEY : VALUE;
}

static enum state next_state(struct json_scan *scan, char byte) {
    switch (scan->state) {
    case VALUE:
        return begin_value(scan, byte);
    case VALUE_OR_END:
        return byte == ']' ? close_container(scan, byte) : begin_value(scan, byte);
    case KEY:
        return byte == '"' ? begin_text(scan, true) : INVALID;
    case KEY_OR_END:
        return byte == '"' ? begin_text(scan, true) : close_container(scan, byte);
    case COLON:
        return byte == ':' ? VALUE : INVALID;
    default:
        return byte == ',' ? after_comma(scan) : close_container(scan, byte);
    }
}

bool json_scan_feed(struct json_scan *scan, const char *bytes, size_t size) {
    const char *at = bytes;
    const char *end = bytes + size;
    while (at < end && scan->state != INVALID) {
        if (scan->state == IN_TEXT) {
            at = scan_text(scan, at, end);
        } else if (scan->state == IN_WORD) {
            at = scan_word(scan, at, end);
        } else if (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') {
            at++;
        } else {
            scan->state = next_state(scan, *at);
            at += scan->state != IN_WORD; /* a word's first byte is part of it */
        }
    }
    return scan->state != INVALID;
}
