#include "cli/top_frame.h"

#include "base/alloc.h"
#include "cli/styled.h"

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

const char *frame_alerts(const json_t *snapshot, int width) {
    const json_t *producer, *stalled = NULL;
    size_t i, stalls = 0, off = 0;
    json_array_foreach(json_at(snapshot, "producers"), i, producer) {
        if (json_is_true(json_at(producer, "stalled")) && !stalls++)
            stalled = producer;
        off += strcmp(shown(text_at(producer, "level")), "off") == 0;
    }
    double lost = number_at(snapshot, "losses.records_dropped") + number_at(snapshot, "losses.records_invalid");
    struct buffer out = {0};
    if (stalled)
        buffer_add_text(&out, wrapped(BAD,
                                      textf("Stalled: pid %.0f of %s has work, and has been silent for %s%s.",
                                            number_at(stalled, "pid"), model_text(stalled),
                                            figure_age(number_at(stalled, "idle_seconds")),
                                            stalls > 1 ? textf(" (and %zu more)", stalls - 1) : ""),
                                      width));
    const char *warnings[] = {
        off ? textf("%s at level off: infermeter level basic turns recording on.", figure_plural(off, "producer"))
            : NULL,
        lost > 0 ? textf("%s dropped or invalid: infermeter doctor says why.", figure_plural(lost, "record")) : NULL,
        json_array_size(json_at(snapshot, "producers"))
            ? NULL
            : textf("No producer is running. Start a server that calls infermeter_open, with INFERMETER_CHANNEL=%s. "
                    "If one is running, infermeter doctor says why it is not here.",
                    shown(text_at(snapshot, "daemon.channel")))};
    for (i = 0; i < COUNT_OF(warnings); i++)
        if (warnings[i])
            buffer_add_text(&out, wrapped(WARN, warnings[i], width));
    return scratch_take(&out);
}

/* Takes the next line from `text`, or an empty one at its end. */
static const char *take_line(const char **text) {
    int length = (int)strcspn(*text, "\n");
    const char *line = textf("%.*s", length, *text);
    *text += length + ((*text)[length] != '\0');
    return line;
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
const char *frame_panels(const struct scene *scene, enum frame_parts parts) {
    static const struct {
        panel *draw;
        enum frame_parts part;
    } PANELS[] = {{panel_latency, FRAME_MODEL},     {panel_phases, FRAME_MODEL},     {panel_load, FRAME_MODEL},
                  {panel_speculation, FRAME_MODEL}, {panel_devices, FRAME_DAEMON},   {panel_lanes, FRAME_MODEL},
                  {panel_kernels, FRAME_MODEL},     {panel_producers, FRAME_DAEMON}, {panel_losses, FRAME_DAEMON},
                  {panel_series, FRAME_DAEMON}};
    int count = (int)fmin(fmax((scene->width + GUTTER) / (double)(NARROWEST_COLUMN + GUTTER), 1), MAX_COLUMNS);
    int heights[MAX_COLUMNS] = {0}, tallest = 0;
    const char *columns[MAX_COLUMNS] = {"", "", ""};
    struct scene column = *scene;
    column.width = (scene->width + GUTTER) / count - GUTTER;
    for (size_t i = 0; i < COUNT_OF(PANELS); i++) {
        bool wanted = parts & PANELS[i].part && (scene->model || PANELS[i].part == FRAME_DAEMON);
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
