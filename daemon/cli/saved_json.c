#include "cli/saved_json.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/styled.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>

/* JSON starts with an ASCII character, so without a mark its zero bytes give the encoding away. */
static const char *wide_encoding(const unsigned char *bytes, size_t size) {
    if (size < 4)
        return NULL;
    unsigned first = bytes[0] << 8 | bytes[1];
    unsigned second = bytes[2] << 8 | bytes[3];
    if (!first)
        return second ? "UTF-32BE" : NULL;
    if (first == 0xfffe || !bytes[1])
        return second ? "UTF-16LE" : "UTF-32LE";
    return first == 0xfeff || !bytes[0] ? "UTF-16BE" : NULL;
}

/* Half a character at the end is left out, and the parser then finds the file cut short. */
static bool to_utf8(const char *bytes, size_t size, struct buffer *text, struct buffer *error) {
    const char *encoding = wide_encoding((const unsigned char *)bytes, size);
    if (!encoding) {
        buffer_add(text, bytes, size);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1) {
        buffer_printf(error, "it is in %s, which this system cannot convert: save it as UTF-8", encoding);
        return false;
    }
    size_t left = size;
    size_t room = 2 * size;
    char *in = (char *)bytes;
    char *out = buffer_reserve(text, room);
    bool converted = iconv(converter, &in, &left, &out, &room) != (size_t)-1 || errno == EINVAL;
    iconv_close(converter);
    buffer_commit(text, out);
    if (!converted)
        buffer_printf(error, "it starts as %s text, but byte %zu is not", encoding, size - left);
    return converted;
}

/* What people pass by mistake. */
static const char *recognise(const char *text) {
    static const char *const KNOWN[][2] = {
        {"# HELP ", "it is a scrape of /metrics: save /snapshot instead"},
        {"# TYPE ", "it is a scrape of /metrics: save /snapshot instead"},
        {"benchmark ", "it is a table of results: print them with INFERMETER_BENCH_JSON instead"},
        {"| benchmark ", "it is a table of results: print them with INFERMETER_BENCH_JSON instead"},
        {"HTTP/", "it starts with HTTP headers: save it without curl's -i"},
        {"data:", "it is a stream from /events: save /snapshot instead"},
        {"retry:", "it is a stream from /events: save /snapshot instead"},
        {"<", "it is HTML or XML, not JSON"},
        {"\x1f\x8b", "it is compressed: unpack it with gunzip"},
        {"PK\3\4", "it is a zip archive: unpack it"}};
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++)
        if (text_starts_with(text, KNOWN[i][0]))
            return KNOWN[i][1];
    return NULL;
}

/* A file that is cut within a word or a number fails there, and not at its end. */
static void describe_error(const char *text, size_t size, const json_error_t *problem, struct buffer *error) {
    enum json_error_code code = json_error_code(problem);
    const char *start = text + strspn(text, " \t\r\n");
    const char *known = recognise(start);
    bool begins_well = *start == '{' || *start == '[';
    bool ends_well = text[size - 1] == '}' || text[size - 1] == ']';
    if (known)
        buffer_add_text(error, known);
    else if (!begins_well)
        buffer_printf(error, "it is not JSON: it starts with \"%s\"",
                      printable(textf("%.*s", (int)strcspn(textf("%.40s", start), "\r\n"), start)));
    else if (code == json_error_end_of_input_expected)
        buffer_printf(error, "more follows the JSON, on line %d: was it appended to with >>?", problem->line);
    else if (code == json_error_premature_end_of_input || (!ends_well && (size_t)problem->position + 4 >= size))
        buffer_printf(error, "it is cut short: the JSON breaks off on line %d", problem->line);
    else if (code == json_error_null_character || code == json_error_null_byte_in_key)
        buffer_printf(error, "a text on line %d holds a NUL character", problem->line);
    else if (code == json_error_invalid_utf8)
        buffer_printf(error, "line %d is not UTF-8: save it as UTF-8", problem->line);
    else
        buffer_printf(error, "bad JSON on line %d, column %d: %s", problem->line, problem->column,
                      printable(problem->text));
}

static json_t *parse_utf8(char *text, size_t size, struct buffer *error) {
    while (text_starts_with(text, "\xef\xbb\xbf")) {
        text += 3;
        size -= 3;
    }
    /* Padding, and the Ctrl-Z with which some Windows tools end a file. */
    while (size && (!text[size - 1] || text[size - 1] == 0x1a || isspace((unsigned char)text[size - 1])))
        size--;
    if (!size) {
        buffer_add_text(error, "it is empty");
        return NULL;
    }
    json_error_t problem;
    json_t *root = json_loadb(text, size, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &problem);
    if (!root)
        describe_error(text, size, &problem, error);
    return root;
}

json_t *saved_json_parse(const char *bytes, size_t size, struct buffer *error) {
    struct buffer text = {0};
    json_t *root = to_utf8(bytes, size, &text, error) ? parse_utf8(buffer_text(&text), text.size, error) : NULL;
    buffer_free(&text);
    return root;
}
