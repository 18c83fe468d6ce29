#include "cli/top_frame.h"

#include "base/alloc.h"
#include "cli/health_text.h"
#include "cli/styled.h"
#include "cli/top_delays.h"
#include "cli/top_health.h"
#include "cli/top_parts.h"
#include "cli/top_ranks.h"

enum { NARROWEST_COLUMN = 52, GUTTER = 3, MAX_COLUMNS = 3 };

const char *frame_bar(const char *left, const char *const *facts, int width) {
    const char *right = "";
    for (; *facts; facts++) {
        const char *longer = *right ? textf("%s %s %s", right, glyph("·", "|"), *facts) : *facts;
        if (styled_width(left) + 2 + styled_width(longer) > width)
            break;
        right = longer;
    }
    return textf("%s" DIM "%s" PLAIN "\n", fitted(left, width - styled_width(right)), right);
}

static size_t count_at_level_off(const json_t *producers) {
    size_t off = 0;
    size_t i;
    const json_t *producer;
    json_array_foreach(producers, i, producer)
        off += text_is(producer, "level", "off");
    return off;
}

static void add_warning(struct buffer *out, const char *text, int width) {
    buffer_add_text(out, wrapped(WARN, text, width));
}

const char *frame_alerts(const json_t *snapshot, int width) {
    const json_t *producers = json_at(snapshot, "producers");
    size_t off = count_at_level_off(producers);
    double lost = number_at(snapshot, "losses.records_dropped") + number_at(snapshot, "losses.records_invalid");
    struct buffer out = {0};
    buffer_add_text(&out, health_lines(snapshot, width));
    if (off)
        add_warning(
            &out, textf("%s at level off: infermeter level basic turns recording on.", figure_plural(off, "producer")),
            width);
    if (lost > 0)
        add_warning(&out, textf("%s dropped or invalid: infermeter doctor says why.", figure_plural(lost, "record")),
                    width);
    if (number_at(snapshot, "losses.quantiles_coarsened") > 0)
        add_warning(&out, "--max-quantile-memory ran short, so quantiles marked ~ are approximate.", width);
    if (text_at(snapshot, "daemon.history.problem"))
        add_warning(&out, printable(text_at(snapshot, "daemon.history.problem")), width);
    if (unused_proxy_text(snapshot))
        add_warning(&out, unused_proxy_text(snapshot), width);
    if (!json_array_size(producers))
        add_warning(
            &out,
            textf("No producer is running. Start a server that calls infermeter_open, with INFERMETER_CHANNEL=%s. "
                  "If one is running, infermeter doctor says why it is not here.",
                  printable(text_at(snapshot, "daemon.channel"))),
            width);
    return scratch_take(&out);
}

static const char *side_by_side(const char **columns, int count, int lines, int width) {
    struct buffer out = {0};
    while (lines--) {
        for (int i = 0; i < count; i++)
            buffer_printf(&out, "%*s%s" PLAIN, i ? GUTTER : 0, "", fitted(take_line(&columns[i]), width));
        buffer_add_char(&out, '\n');
    }
    return scratch_take(&out);
}

/* Each panel goes under the shortest column, so what matters most is nearest the top. */
static const char *in_columns(const struct panel_context *context, enum frame_parts parts) {
    static const struct {
        panel *draw;
        enum frame_parts part;
    } PANELS[] = {{panel_latency, FRAME_MODEL},  {panel_phases, FRAME_MODEL}, {panel_load, FRAME_MODEL},
                  {panel_parts, FRAME_MODEL},    {panel_delays, FRAME_MODEL}, {panel_speculation, FRAME_MODEL},
                  {panel_devices, FRAME_DAEMON}, {panel_lanes, FRAME_MODEL},  {panel_kernels, FRAME_MODEL},
                  {panel_losses, FRAME_DAEMON},  {panel_series, FRAME_DAEMON}};
    int count = (int)fmin(fmax((context->width + GUTTER) / (double)(NARROWEST_COLUMN + GUTTER), 1), MAX_COLUMNS);
    int heights[MAX_COLUMNS] = {0};
    int tallest = 0;
    const char *columns[MAX_COLUMNS] = {"", "", ""};
    struct panel_context column = *context;
    column.width = (context->width + GUTTER) / count - GUTTER;
    for (size_t i = 0; i < COUNT_OF(PANELS); i++) {
        bool wanted = parts & PANELS[i].part && (context->model || PANELS[i].part == FRAME_DAEMON);
        const char *text = wanted ? PANELS[i].draw(&column) : NULL;
        if (!text)
            continue;
        int shortest = 0;
        for (int other = 1; other < count; other++)
            if (heights[other] < heights[shortest])
                shortest = other;
        columns[shortest] = textf("%s%s%s", columns[shortest], heights[shortest] ? "\n" : "", text);
        heights[shortest] = styled_lines(columns[shortest]);
        if (heights[shortest] > tallest)
            tallest = heights[shortest];
    }
    return side_by_side(columns, count, tallest, column.width);
}

/* Ranks and producers need the whole width. */
const char *frame_panels(const struct panel_context *context, enum frame_parts parts) {
    bool has_model = parts & FRAME_MODEL && context->model;
    const char *blocks[] = {has_model ? panel_troubled_groups(context) : NULL, in_columns(context, parts),
                            has_model ? panel_other_groups(context) : NULL,
                            parts & FRAME_DAEMON ? panel_producers(context) : NULL};
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (blocks[i] && *blocks[i])
            buffer_printf(&out, "%s%s", out.size ? "\n" : "", blocks[i]);
    const char *text = scratch_take(&out);
    /* As one column, which cuts it at the edge. */
    return side_by_side(&text, 1, styled_lines(text), context->width);
}
