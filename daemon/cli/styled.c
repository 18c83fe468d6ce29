#include "cli/styled.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/text.h"

#include <ctype.h>
#include <langinfo.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { DEFAULT_WIDTH = 110, WIDEST = 1000 };

static bool locale_is_utf8;
static struct buffer scratch; /* of pointers */

/* Names are UTF-8 whatever the locale says, and only a UTF-8 locale knows their widths. */
void styled_start(void) {
    locale_is_utf8 = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    if (!locale_is_utf8)
        setlocale(LC_CTYPE, "C.UTF-8");
}

const char *glyph(const char *utf8, const char *ascii) {
    return locale_is_utf8 ? utf8 : ascii;
}

bool styled_has_colour(void) {
    const char *refused = getenv("NO_COLOR");
    return !refused || !*refused;
}

static const char *scratch_add(char *text) {
    *ARRAY_APPEND(char *, scratch) = text;
    return text;
}

const char *scratch_take(struct buffer *text) {
    const char *copy = scratch_add(copy_text(buffer_text(text)));
    buffer_free(text);
    return copy;
}

void scratch_clear(void) {
    ARRAY_EACH(char *, text, scratch)
        free(*text);
    scratch.size = 0;
}

const char *textv(const char *format, va_list values) {
    char *text;
    return scratch_add(must(vasprintf(&text, format, values) < 0 ? NULL : text));
}

const char *textf(const char *format, ...) {
    va_list values;
    va_start(values, format);
    const char *text = textv(format, values);
    va_end(values);
    return text;
}

/* The quoted form, less the quotes and the escapes that only they need. */
const char *printable(const char *text) {
    if (!text)
        return "-";
    struct buffer quoted = {0};
    struct buffer out = {0};
    text_add_quoted(&quoted, text);
    for (size_t i = 1; i + 1 < quoted.size; i++) {
        if (quoted.bytes[i] == '\\' && strchr("\"\\", quoted.bytes[i + 1]))
            i++;
        buffer_add_char(&out, quoted.bytes[i]);
    }
    buffer_free(&quoted);
    return scratch_take(&out);
}

const char *shell_word(const char *text) {
    text = printable(text);
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,/:@=")])
        return text;
    struct buffer out = {0};
    for (; *text; text++) {
        if (*text == '\'')
            buffer_add_text(&out, "'\\''");
        else
            buffer_add_char(&out, *text);
    }
    return textf("'%s'", scratch_take(&out));
}

const char *shell_flag(const char *name, const char *value) {
    return value ? textf(" --%s %s", name, shell_word(value)) : "";
}

const char *shell_channel_flag(const char *channel) {
    return strcmp(channel, "default") == 0 ? "" : shell_flag("channel", channel);
}

/* Adds the width of the character at `text`, and returns its length. */
static size_t measure(const char *text, int *width) {
    uint32_t code;
    size_t length = text_decode(text, &code);
    int columns = is_style(*text) ? 0 : wcwidth((wchar_t)code);
    *width += columns < 0 ? 1 : columns;
    return length;
}

int styled_width(const char *text) {
    int width = 0;
    while (*text)
        text += measure(text, &width);
    return width;
}

int styled_lines(const char *text) {
    int lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

const char *take_line(const char **text) {
    int length = (int)strcspn(*text, "\n");
    const char *line = textf("%.*s", length, *text);
    *text += length + ((*text)[length] != '\0');
    return line;
}

const char *fitted(const char *text, int width) {
    int room = abs(width);
    int used = styled_width(text);
    if (used <= room)
        return width < 0 ? textf("%*s%s", room - used, "", text) : textf("%s%*s", text, room - used, "");
    if (!room)
        return "";
    size_t end = 0;
    used = 0;
    for (int next = 0;; used = next) {
        size_t length = measure(text + end, &next);
        if (next >= room)
            break;
        end += length;
    }
    return textf("%.*s%s" PLAIN "%*s", (int)end, text, glyph("…", "~"), room - used - 1, "");
}

const char *repeated(const char *text, int times) {
    struct buffer out = {0};
    while (times-- > 0)
        buffer_add_text(&out, text);
    return scratch_take(&out);
}

static bool starts_with_unit(const char *text) {
    static const char *const UNITS[] = {"s", "ms", "µs", "us", "ns"};
    size_t length = strcspn(text, " .,:;)");
    for (size_t i = 0; i < COUNT_OF(UNITS); i++)
        if (length == strlen(UNITS[i]) && strncmp(text, UNITS[i], length) == 0)
            return true;
    return false;
}

/* As strsep at a space, but a time and its unit are one word. */
static const char *take_word(char **rest) {
    char *word = strsep(rest, " ");
    if (*rest && *word && isdigit((unsigned char)word[strlen(word) - 1]) && starts_with_unit(*rest))
        return textf("%s %s", word, strsep(rest, " "));
    return word;
}

const char *wrapped(const char *style, const char *text, int width) {
    struct buffer out = {0};
    const char *line = "";
    for (char *rest = (char *)textf("%s", text); rest;) {
        const char *word = take_word(&rest);
        bool full = *line && styled_width(line) + 1 + styled_width(word) > width;
        if (full)
            buffer_printf(&out, "%s%s" PLAIN "\n", style, line);
        line = full || !*line ? word : textf("%s %s", line, word);
    }
    return textf("%s%s%s" PLAIN "\n", scratch_take(&out), style, line);
}

int output_width(void) {
    struct winsize size;
    const char *given = getenv("COLUMNS");
    long columns = given ? strtol(given, NULL, 10) : 0;
    if (columns > 0)
        return columns < WIDEST ? (int)columns : WIDEST;
    /* Piped into a pager, it still ends up on the terminal that standard error is on. */
    bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
    return known && size.ws_col ? size.ws_col : DEFAULT_WIDTH;
}

void styled_print(FILE *out, const char *text) {
    static const char *const SGR[STYLE_COUNT] = {"", "", ";1", ";2", ";32", ";33", ";1;31", ";36", ";1;36"};
    const char *terminal = getenv("TERM");
    bool styles = isatty(fileno(out)) && styled_has_colour() && terminal && strcmp(terminal, "dumb") != 0;
    int spaces = 0;
    for (; *text; text++) {
        if (is_style(*text)) {
            if (styles)
                fprintf(out, "\33[0%sm", SGR[(int)*text]);
        } else if (*text == ' ') {
            spaces++;
        } else {
            fprintf(out, "%*s%c", *text == '\n' ? 0 : spaces, "", *text);
            spaces = 0;
        }
    }
}

void print_error(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fflush(stdout);
    fprintf(stderr, "infermeter: %s\n", textv(format, values));
    va_end(values);
}
