#include "cli/top_parts.h"

#include "cli/charts.h"
#include "cli/parts.h"

/* The labels, both percentages and the gaps. */
enum { TEXT_WIDTH = 29, NARROWEST_BAR = 4, WIDEST_BAR = 16 };

static const char *share_text(const json_t *split, enum part part, int bar_width) {
    double share = part_share(split, part);
    const char *figure = fitted(figure_percent(share), -4);
    if (bar_width < NARROWEST_BAR)
        return figure;
    return textf("%s %s", figure, chart_bar(share, bar_width, PARTS[part].delay ? WARN : ACCENT));
}

static const char *mean_text(const json_t *split) {
    return figure_seconds(number_at(split, "duration_seconds") / number_at(split, "count"));
}

/* The rows keep one order, so that they do not jump about between updates. */
const char *panel_parts(const struct panel_context *context) {
    const json_t *all = json_at(context->model, "requests.parts.last_60s.all");
    const json_t *slowest = json_at(context->model, "requests.parts.last_60s.slowest_1_percent");
    if (!(number_at(all, "duration_seconds") > 0))
        return NULL;
    int bar_width = (int)fmin((context->width - TEXT_WIDTH) / 2.0, WIDEST_BAR);
    struct table table = {.columns = "lll"};
    TABLE_ROW(&table, "", "all", "slowest 1%");
    TABLE_ROW(&table, "mean duration", mean_text(all), mean_text(slowest));
    for (enum part part = 0; part < PART_COUNT; part++)
        if (fmax(part_share(all, part), part_share(slowest, part)) >= LEAST_SHARE_SHOWN)
            TABLE_ROW(&table, part_words(context->model, part)->label, share_text(all, part, bar_width),
                      share_text(slowest, part, bar_width));
    return panel_text(context, "Where requests' time goes", "last 60 s", &table, 0);
}
