#include "cli/charts.h"

#include "cli/styled.h"

#include <math.h>

/* Without it, a steady figure would be a solid wall. */
#define HEADROOM 1.15

/* Thin lines, and not blocks, so that the bars of neighbouring rows do not run together. */
const char *chart_bar(double fraction, int width, const char *style) {
    if (isnan(fraction))
        return repeated(" ", width);
    int halves = (int)lround(fmin(fmax(fraction, 0), 1) * width * 2);
    return textf("%s%s%s" DIM "%s" PLAIN, style, repeated(glyph("━", "#"), halves / 2),
                 repeated(glyph("╸", "-"), halves % 2), repeated(glyph("·", "."), width - (halves + 1) / 2));
}

const char *chart_sparkline(const double *values, size_t count, double ceiling, int width) {
    static const char *const BLOCKS[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const MARKS[] = {"_", ".", "-", "-", "=", "+", "*", "#"};
    size_t first = count > (size_t)width ? count - (size_t)width : 0;
    double top = ceiling;
    for (size_t i = first; !ceiling && i < count; i++)
        top = fmax(top, values[i] * HEADROOM);
    struct buffer out = {0};
    for (size_t i = first; i < count; i++) {
        int height = (int)lround(fmin(fmax(values[i] / top, 0), 1) * 7);
        buffer_add_text(&out, isnan(values[i]) ? " " : glyph(BLOCKS[height], MARKS[height]));
    }
    return fitted(textf(ACCENT "%s" PLAIN, scratch_take(&out)), width);
}

const char *chart_rule(const char *title, const char *remark, int width) {
    const char *text = textf(TITLE "%s" DIM " %s%s", title, remark, *remark ? " " : "");
    if (styled_width(text) > width)
        text = textf(TITLE "%s" DIM " ", title);
    return fitted(textf("%s%s" PLAIN, text, repeated(glyph("─", "-"), width - styled_width(text))), width);
}
