#include "cli/top_ranks.h"

#include "base/alloc.h"

enum { MOST_PHASES = 6, MOST_COLUMNS = 8 + MOST_PHASES };

/* In the order that they are listed, so that the first few rows of 64 are those that matter. */
enum standing { BLAMED, ENDED, STRAGGLER, BEHIND, IN_STEP, STANDINGS };

static enum standing standing_of(const json_t *engine, const json_t *rank) {
    if (json_is_true(json_at(rank, "blamed")))
        return BLAMED;
    if (json_at(rank, "ended"))
        return ENDED;
    if (json_is_true(json_at(rank, "straggler")))
        return STRAGGLER;
    /* While the engine makes progress, some rank is behind at almost any moment. */
    bool is_moving = number_at(engine, "no_progress_seconds") < 1;
    return json_is_true(json_at(rank, "behind")) && !is_moving ? BEHIND : IN_STEP;
}

static const char *doing_text(const json_t *rank) {
    const char *activity = text_at(rank, "activity.text");
    if (!json_at(rank, "ended"))
        return printable(activity);
    return textf("%s %s", printable(text_at(rank, "ended")), activity ? printable(activity) : "");
}

/* Each phase's time over all ranks, as {NAME: {"seconds": N}}. The caller frees it. */
static json_t *sum_phases(const json_t *ranks) {
    json_t *sums = json_object();
    size_t i;
    const json_t *rank;
    json_array_foreach(ranks, i, rank) {
        const char *name;
        json_t *phase;
        json_object_foreach(json_at(rank, "phases"), name, phase) {
            double before = fmax(number_at(json_object_get(sums, name), "seconds"), 0);
            double more = fmax(number_at(phase, "last_60s.sum_seconds"), 0);
            json_object_set_new(sums, name, json_pack("{sf}", "seconds", before + more));
        }
    }
    return sums;
}

static bool has_stages(const json_t *ranks) {
    size_t i;
    const json_t *rank;
    json_array_foreach(ranks, i, rank) {
        if (number_at(rank, "stage") != number_at(json_array_get(ranks, 0), "stage"))
            return true;
    }
    return false;
}

struct layout {
    bool has_stages;
    int doing_width; /* fixed, since the text changes at every update and the columns after it should keep still */
    const struct weighted *phases;
    size_t phase_count;
};

/* One row, with what the table needs to know of each column. */
struct row {
    char alignments[MOST_COLUMNS + 1];
    const char *titles[MOST_COLUMNS];
    const char *cells[MOST_COLUMNS];
};

static void add_cell(struct row *row, char alignment, const char *title, const char *cell) {
    size_t column = strlen(row->alignments);
    row->alignments[column] = alignment;
    row->titles[column] = title;
    row->cells[column] = cell;
}

static struct row make_row(const struct layout *layout, const json_t *rank, enum standing standing) {
    static const char *const STATES[STANDINGS] = {BAD "blamed", WARN "ended", WARN "straggler", WARN "behind", "ok"};
    struct row row = {0};
    add_cell(&row, 'r', "rank", textf("%.0f", number_at(rank, "rank")));
    if (layout->has_stages)
        add_cell(&row, 'r', "stage", textf("%.0f", number_at(rank, "stage")));
    add_cell(&row, 'r', "pid", json_at(rank, "pid") ? textf("%.0f", number_at(rank, "pid")) : "-");
    add_cell(&row, 'l', "state", STATES[standing]);
    add_cell(&row, 'l', "doing", fitted(doing_text(rank), layout->doing_width));
    add_cell(&row, 'r', "last", figure_percent(number_at(rank, "arrived_last_ratio")));
    add_cell(&row, 'r', "by", time_at(rank, "mean_lateness_seconds"));
    add_cell(&row, 'r', "step", time_at(rank, "step.last_60s.mean_seconds"));
    for (size_t i = 0; i < layout->phase_count; i++) {
        const char *name = layout->phases[i].name;
        const char *title = printable(name);
        add_cell(&row, 'r', styled_width(title) > 14 ? fitted(title, 14) : title,
                 time_at(json_object_get(json_at(rank, "phases"), name), "last_60s.mean_seconds"));
    }
    return row;
}

static const char *group_panel(const struct panel_context *context, const json_t *engine) {
    const json_t *ranks = json_at(engine, "ranks");
    size_t count = json_array_size(ranks);
    size_t phase_count;
    json_t *sums = sum_phases(ranks);
    struct weighted *phases = sort_by_weight(sums, "seconds", &phase_count);
    struct layout layout = {.has_stages = has_stages(ranks),
                            .doing_width = (int)fmin(0.3 * context->width, 44),
                            .phases = phases,
                            .phase_count = phase_count < MOST_PHASES ? phase_count : MOST_PHASES};
    struct row heading = make_row(&layout, NULL, IN_STEP);
    struct table table = {.columns = heading.alignments};
    table_add(&table, heading.titles);
    for (enum standing standing = 0; standing < STANDINGS; standing++) {
        for (size_t i = 0; i < count && table_rows(&table) <= rows_shown(context, count); i++) {
            if (standing_of(engine, json_array_get(ranks, i)) != standing)
                continue;
            struct row row = make_row(&layout, json_array_get(ranks, i), standing);
            table_add(&table, row.cells);
        }
    }
    free(phases);
    json_decref(sums);
    const char *remark = textf("%s, %zu of %s here", printable(text_at(engine, "health")), count,
                               figure_plural(number_at(engine, "group_size"), "rank"));
    return panel_text(context, textf("Group %s", printable(text_at(engine, "group"))), remark, &table, count);
}

static bool is_troubled(const json_t *engine) {
    size_t i;
    const json_t *rank;
    json_array_foreach(json_at(engine, "ranks"), i, rank) {
        if (standing_of(engine, rank) <= STRAGGLER)
            return true;
    }
    return false;
}

static bool is_group_in_view(const struct panel_context *context, const json_t *engine) {
    return json_array_size(json_at(engine, "ranks")) && strcmp(model_text(engine), model_text(context->model)) == 0;
}

bool model_has_ranks(const struct panel_context *context) {
    size_t i;
    const json_t *engine;
    json_array_foreach(json_at(context->snapshot, "engines"), i, engine) {
        if (is_group_in_view(context, engine))
            return true;
    }
    return false;
}

static const char *groups(const struct panel_context *context, bool troubled) {
    struct buffer out = {0};
    size_t i;
    const json_t *engine;
    json_array_foreach(json_at(context->snapshot, "engines"), i, engine) {
        if (is_group_in_view(context, engine) && is_troubled(engine) == troubled)
            buffer_printf(&out, "%s%s", out.size ? "\n" : "", group_panel(context, engine));
    }
    return out.size ? scratch_take(&out) : NULL;
}

const char *panel_troubled_groups(const struct panel_context *context) {
    return groups(context, true);
}

const char *panel_other_groups(const struct panel_context *context) {
    return groups(context, false);
}
