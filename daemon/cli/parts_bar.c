#include "cli/parts_bar.h"

#include "base/alloc.h"
#include "cli/parts.h"
#include "cli/table.h"

/* By a part's place in the order of size. Neighbours must differ without colour too. */
static const char *fill(size_t place) {
    static const char *const FILLS[][2] = {{"█", "#"}, {"░", "="}, {"▓", "*"}, {"▒", "+"}, {"━", "-"}, {"·", "."}};
    size_t last = COUNT_OF(FILLS) - 1;
    const char *const *pair = FILLS[place < last ? place : last];
    return glyph(pair[0], pair[1]);
}

static const char *style_of(enum part part, enum part cause) {
    if (part == cause)
        return WARN;
    if (part == PART_OTHER)
        return DIM;
    return PARTS[part].delay ? PLAIN : ACCENT;
}

const char *parts_bar(const json_t *request, int width) {
    enum part cause = cause_named(text_at(request, "cause"));
    enum part order[PART_COUNT];
    parts_by_size(request, order);
    struct table key = {.columns = "lrrl", .headless = true};
    struct buffer bar = {0};
    double share_so_far = 0;
    int drawn = 0;
    for (size_t i = 0; i < PART_COUNT && part_share(request, order[i]) >= LEAST_SHARE_SHOWN; i++) {
        const char *style = style_of(order[i], cause);
        /* Rounding each end, and not each length, keeps the whole to its width. */
        share_so_far += part_share(request, order[i]);
        int end = (int)lround(fmin(share_so_far, 1) * width);
        buffer_printf(&bar, "%s%s" PLAIN, style, repeated(fill(i), end - drawn));
        drawn = end;
        const char *label = textf("%s%s" PLAIN " %s", style, fill(i), part_words(request, order[i])->label);
        TABLE_ROW(&key, fitted(label, (int)fmin(width, styled_width(label))),
                  figure_seconds(part_seconds(request, order[i])), figure_percent(part_share(request, order[i])),
                  textf(DIM "%s", part_words(request, order[i])->meaning));
    }
    if (!bar.size)
        return "";
    return textf("%s\n%s", scratch_take(&bar), table_text(&key, width));
}
