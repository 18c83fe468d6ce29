#include "cli/top_delays.h"

#include <stdlib.h>

static void add_delay(struct table *table, const char *name, const json_t *histogram) {
    const json_t *recent = json_at(histogram, "last_60s");
    if (number_at(histogram, "since_start.count") > 0)
        TABLE_ROW(table, name, figure_number(number_at(recent, "count")), time_at(recent, "sum_seconds"),
                  time_quantile(recent, "p99_seconds"));
}

const char *panel_delays(const struct panel_context *context) {
    struct table table = {.columns = "nrrr"};
    TABLE_ROW(&table, "", "times", "in all", "p99 each");
    add_delay(&table, "preempted", json_at(context->model, "requests.preempted"));
    add_delay(&table, "transfer", json_at(context->model, "requests.transfer"));
    add_delay(&table, "CPU wait", json_at(context->model, "cpu_wait"));
    size_t count;
    struct weighted *pauses = sort_by_weight(json_at(context->model, "pauses"), "last_60s.sum_seconds", &count);
    for (size_t i = 0; i < rows_shown(context, count); i++)
        add_delay(&table, textf("pause %s", printable(pauses[i].name)), pauses[i].value);
    free(pauses);
    return panel_text(context, "Delays", "last 60 s", &table, count);
}
