#include "otlp/headers.h"

#include "base/alloc.h"
#include "base/text.h"
#include "otlp/pairs.h"

#include <ctype.h>

static bool is_name(const char *name) {
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("!#$%&'*+-.^_`|~", *c))
            return false;
    return *name;
}

static bool is_ours(const char *name) {
    static const char *const OURS[] = {"content-type",      "content-length",  "content-encoding",
                                       "transfer-encoding", "accept-encoding", "expect"};
    for (size_t i = 0; i < COUNT_OF(OURS); i++)
        if (strcasecmp(name, OURS[i]) == 0)
            return true;
    return false;
}

static const char *set_header(struct buffer *packed, const char *name, const char *value) {
    if (!is_name(name))
        return "a header's name takes letters, digits and dashes";
    if (is_ours(name))
        return "a header about the body's type, length or encoding is the daemon's to set";
    for (const char *c = value; *c; c++)
        if (iscntrl((unsigned char)*c) && *c != '\t')
            return "a header's value holds a control character";
    char *lower = copy_text(name);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    pairs_set(packed, lower, value);
    free(lower);
    return packed->size > HEADERS_MAX_BYTES ? "the headers take more than 64 KiB" : NULL;
}

const char *headers_parse_list(const char *text, struct buffer *packed) {
    struct buffer given = {0};
    const char *problem = pairs_parse(text, &given) ? NULL : "headers go as NAME=VALUE,NAME=VALUE, percent-encoded";
    const char *rest = given.bytes;
    for (struct label pair; !problem && labels_next(&rest, &pair);)
        problem = set_header(packed, pair.name, pair.value);
    buffer_free(&given);
    return problem;
}

/* As HTTP writes a header, or as the variable does. */
static const char *parse_line(char *line, struct buffer *packed) {
    if (!*line || *line == '#')
        return NULL;
    char separator = line[strcspn(line, ":=")];
    if (!separator)
        return "each line must be a header, as NAME: VALUE";
    if (separator == '=')
        return headers_parse_list(line, packed);
    const char *name = text_trim(strsep(&line, ":"));
    return set_header(packed, name, text_trim(line));
}

static const char *parse_file(struct buffer *file) {
    text_narrow_utf16(file);
    if (strlen(buffer_text(file)) != file->size)
        return "it is not text";
    struct buffer packed = {0};
    const char *problem = NULL;
    for (char *rest = file->bytes; rest && !problem;)
        problem = parse_line(text_trim(strsep(&rest, "\r\n")), &packed);
    buffer_free(file);
    *file = packed;
    return problem || packed.size ? problem : "it holds no header";
}

const struct secret_kind HEADERS_FILE = {"OTLP headers file", "--otlp-headers-file", "otlp-headers", parse_file};
