#include "cli/prose.h"

#include "cli/styled.h"
#include "cli/variable.h"

#include <unistd.h>

enum { WIDEST_PAGE = 100, NARROWEST_TEXT = 16 };

void prose_add(struct buffer *out, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const char *sentence = textv(format, values);
    va_end(values);
    buffer_printf(out, "%s%s", out->size && *sentence ? " " : "", sentence);
}

int prose_width(void) {
    return output_width() < WIDEST_PAGE ? output_width() : WIDEST_PAGE;
}

/* Lines are not broken for a pipe, so that grep finds a sentence whole. */
const char *prose_paragraph(const char *lead, const char *style, const char *text) {
    if (!text || !*text)
        return "";
    if (!isatty(STDOUT_FILENO) && !variable_text("COLUMNS"))
        return textf("%s%s%s" PLAIN "\n", lead, style, text);
    int indent = styled_width(lead);
    if (prose_width() - indent < NARROWEST_TEXT)
        return wrapped(style, textf("%s%s%s", lead, style, text), prose_width());
    struct buffer out = {0};
    for (text = wrapped(style, text, prose_width() - indent); *text; lead = repeated(" ", indent))
        buffer_printf(&out, "%s%s\n", lead, take_line(&text));
    return scratch_take(&out);
}
