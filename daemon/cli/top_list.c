#include "cli/top_list.h"

#include "base/alloc.h"
#include "cli/charts.h"

enum { FEW_ROWS = 8 };

size_t rows_shown(const struct panel_context *context, size_t count) {
    return context->all_rows || count <= FEW_ROWS + 1 ? count : FEW_ROWS;
}

const char *panel_text(const struct panel_context *context, const char *title, const char *remark, struct table *table,
                       size_t count) {
    size_t hidden = count - rows_shown(context, count);
    bool empty = table_rows(table) <= !table->headless;
    const char *rows = table_text(table, context->width);
    if (empty)
        return NULL;
    const char *more = hidden ? textf(DIM "and %zu more (a shows all)" PLAIN "\n", hidden) : "";
    return textf("%s\n%s%s", chart_rule(title, remark, context->width), rows, more);
}

static const char *padded_time(const char *text) {
    return styled_width(text) < 7 ? fitted(text, -7) : text;
}

const char *time_at(const json_t *value, const char *path) {
    return padded_time(figure_seconds(number_at(value, path)));
}

const char *time_quantile(const json_t *summary, const char *key) {
    return padded_time(figure_quantile(summary, figure_seconds(number_at(summary, key))));
}

static int by_weight(const void *left, const void *right) {
    const struct weighted *a = left;
    const struct weighted *b = right;
    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    return strcmp(a->name, b->name);
}

struct weighted *sort_by_weight(json_t *list, const char *weight_path, size_t *count) {
    struct weighted *items = alloc_zeroed((json_object_size(list) + json_array_size(list)) * sizeof *items);
    const char *name;
    json_t *value;
    size_t index;
    *count = 0;
    json_object_foreach(list, name, value)
        items[(*count)++] = (struct weighted){name, value, 0};
    json_array_foreach(list, index, value)
        items[(*count)++] = (struct weighted){"", value, 0};
    for (size_t i = 0; i < *count; i++)
        items[i].weight = fmax(number_at(items[i].value, weight_path), 0);
    qsort(items, *count, sizeof *items, by_weight);
    return items;
}
