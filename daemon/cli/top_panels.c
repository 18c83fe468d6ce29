#include "cli/top_panels.h"

#include "base/alloc.h"
#include "cli/charts.h"
#include "cli/top_ranks.h"

/* What is left beside `taken` columns of text, within reason. */
static int bar_width(const struct panel_context *context, int taken) {
    return (int)fmin(fmax(context->width - taken, 6), 24);
}

static const char *count_at(const json_t *value, const char *path) {
    return figure_count(number_at(value, path));
}
static const char *percent_at(const json_t *value, const char *path) {
    return figure_percent(number_at(value, path));
}

static const char *plain_quantile(const json_t *summary, const char *key) {
    return figure_quantile(summary, figure_number(number_at(summary, key)));
}

const char *panel_latency(const struct panel_context *context) {
    static const char *const ROWS[][2] = {{"first token", "requests.time_to_first_token.last_60s"},
                                          {"  model load", "requests.load.last_60s"},
                                          {"  in the queue", "requests.queue.last_60s"},
                                          {"  in prefill", "requests.prefill.last_60s"},
                                          {"inter-token", "requests.inter_token_latency.last_60s"},
                                          {"per output token", "requests.time_per_output_token.last_60s"},
                                          {"whole request", "requests.duration.last_60s"},
                                          {"step", "steps.duration.last_60s"}};
    /* On a narrow screen it is p90 that goes, and not the tail. */
    bool wide = context->width >= 43;
    struct table table = {.columns = wide ? "lrrrr" : "lrr"};
    TABLE_ROW(&table, "", "p50", wide ? "p90" : "p99", "p99", "max");
    for (size_t i = 0; i < COUNT_OF(ROWS); i++) {
        const json_t *row = json_at(context->model, ROWS[i][1]);
        if (row)
            TABLE_ROW(&table, ROWS[i][0], time_quantile(row, "p50_seconds"),
                      time_quantile(row, wide ? "p90_seconds" : "p99_seconds"), time_quantile(row, "p99_seconds"),
                      time_at(row, "max_seconds"));
    }
    return panel_text(context, "Latency", "last 60 s", &table, 0);
}

/* With no steps to divide by, a timer's share is of all the timers together. */
static const char *timers(const struct panel_context *context, const char *key, const char *title, const char *remark) {
    size_t count;
    struct weighted *items = sort_by_weight(json_at(context->model, key), "last_60s.sum_seconds", &count);
    bool stepped = json_at(context->model, "steps") != NULL;
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += items[i].weight;
    struct table table = {.columns = "nrrrl"};
    TABLE_ROW(&table, "", stepped ? "per step" : "mean", "p99 each", "share", "");
    for (size_t i = 0; i < rows_shown(context, count); i++) {
        const json_t *recent = json_at(items[i].value, "last_60s");
        double share = stepped ? number_at(recent, "step_time_ratio") : items[i].weight / total;
        TABLE_ROW(&table, printable(items[i].name), time_at(recent, stepped ? "seconds_per_step" : "mean_seconds"),
                  time_quantile(recent, "p99_seconds"), figure_percent(share),
                  chart_bar(share, bar_width(context, 43), ACCENT));
    }
    free(items);
    return panel_text(context, title, remark, &table, count);
}

const char *panel_phases(const struct panel_context *context) {
    const json_t *steps = json_at(context->model, "steps");
    if (!(number_at(steps, "duration.last_60s.count") > 0))
        return timers(context, "phases", "Phases", "last 60 s");
    return timers(context, "phases", "Where a step goes",
                  textf("%s a step", figure_seconds(number_at(steps, "duration.last_60s.mean_seconds"))));
}

const char *panel_lanes(const struct panel_context *context) {
    return timers(context, "lanes", "GPU lanes", model_has_ranks(context) ? "summed over ranks" : "last 60 s");
}

static void add_meter(const struct panel_context *context, struct table *table, const char *name, double fraction,
                      const char *style, const char *remark) {
    if (isnan(fraction))
        return;
    TABLE_ROW(table, name,
              textf("%s %s " DIM "%s", chart_bar(fraction, bar_width(context, 40), style),
                    fitted(figure_percent(fraction), -4), remark));
}

static const char *fullness_style(double fraction) {
    if (fraction >= 0.95)
        return BAD;
    return fraction >= 0.8 ? WARN : ACCENT;
}

/* "3 a, 1 b" for those of `keys` that are above 0, or for all of the object's if `keys` is NULL. */
static const char *counts_above_zero(json_t *object, const char *keys) {
    struct buffer out = {0};
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        if (json_number_value(value) > 0 && (!keys || strstr(keys, textf(" %s ", name))))
            buffer_printf(&out, "%s%s %s", out.size ? ", " : "", figure_number(json_number_value(value)),
                          printable(name));
    }
    return scratch_take(&out);
}

static void add_step_load(struct table *table, const char *name, const json_t *histogram, const char *unit) {
    const json_t *recent = json_at(histogram, "last_60s");
    if (number_at(recent, "count") > 0)
        TABLE_ROW(table, name,
                  textf("%s %s " DIM "max %s", figure_number(number_at(recent, textf("mean_%s", unit))), unit,
                        count_at(recent, textf("max_%s", unit))));
}

static void add_objective(const struct panel_context *context, struct table *table, const json_t *requests) {
    const json_t *verdicts = json_at(requests, "objective.since_start");
    /* A daemon of 0.1.0 gives no verdicts. */
    double share = verdicts ? number_at(verdicts, "met_ratio") : number_at(requests, "within_slo_ratio");
    add_meter(context, table, "within SLO", share, ACCENT,
              textf("%s/s", figure_number(number_at(requests, "goodput_per_second"))));
    if (verdicts)
        TABLE_ROW(table, "SLO verdicts",
                  textf("%s met, %s missed, %s not judged", figure_number(number_at(verdicts, "met")),
                        figure_number(number_at(verdicts, "missed")),
                        figure_number(number_at(verdicts, "not_judged"))));
}

const char *panel_load(const struct panel_context *context) {
    const json_t *model = context->model;
    json_t *requests = json_at(model, "requests");
    json_t *scheduler = json_at(model, "scheduler");
    json_t *outcomes = json_at(requests, "outcomes");
    double kv = number_at(scheduler, "kv_cache_usage_ratio");
    double slots = number_at(scheduler, "ssm_slots_used") / number_at(scheduler, "ssm_slots_capacity");
    const char *now = counts_above_zero(scheduler, " running waiting prefilling swapped ");
    const char *finished = counts_above_zero(outcomes, " completed length ");
    const char *failed = counts_above_zero(outcomes, " cancelled timeout error abandoned ");
    const char *moved = counts_above_zero(requests, " sent received ");
    /* A proxy's total is 0 while no reply has had a count. */
    bool has_prompts =
        is_proxied(model) ? number_at(model, "prompt_tokens") > 0 : json_at(model, "prompt_tokens") != NULL;
    struct table table = {.columns = "ln", .headless = true};
    TABLE_ROW(
        &table, "tokens/s",
        textf("%s%s generated%s " DIM "(60 s)", estimate_mark(model),
              figure_number(number_at(model, "tokens_per_second")),
              has_prompts ? textf(", %s prompt", figure_number(number_at(model, "prompt_tokens_per_second"))) : ""));
    if (estimated_share(model) > 0)
        TABLE_ROW(&table, "estimated",
                  textf("%s of %s " DIM "(%s)", count_at(model, "estimated_tokens"),
                        figure_plural(number_at(model, "generated_tokens"), "token"),
                        figure_percent(estimated_share(model))));
    if (json_at(scheduler, "running"))
        TABLE_ROW(&table, "requests", *now ? now : "none");
    else if (is_proxied(model) && number_at(requests, "open") > 0)
        TABLE_ROW(&table, "requests", textf("%s open", count_at(requests, "open")));
    if (number_at(requests, "oldest_open_seconds") > 0)
        TABLE_ROW(&table, "oldest open", figure_seconds(number_at(requests, "oldest_open_seconds")));
    if (json_at(scheduler, "batch_size.last_60s.mean_sequences"))
        TABLE_ROW(&table, "batch size",
                  textf("%s " DIM "max %s", figure_number(number_at(scheduler, "batch_size.last_60s.mean_sequences")),
                        count_at(scheduler, "batch_size.last_60s.max_sequences")));
    add_step_load(&table, "step prefill", json_at(model, "steps.prefill"), "tokens");
    add_step_load(&table, "step decode", json_at(model, "steps.decode"), "requests");
    add_step_load(&table, "step context", json_at(model, "steps.context"), "tokens");
    add_meter(context, &table, "KV cache", kv, fullness_style(kv),
              textf("peak %s", percent_at(scheduler, "kv_cache_usage_ratio_peak")));
    add_meter(context, &table, "SSM slots", slots, fullness_style(slots), "");
    add_meter(context, &table, "prefix hits", number_at(model, "prefix_cache.last_60s.hit_ratio"), ACCENT, "");
    add_objective(context, &table, requests);
    if (*finished)
        TABLE_ROW(&table, "finished", finished);
    if (*failed)
        TABLE_ROW(&table, "cut short", textf(WARN "%s", failed));
    if (number_at(requests, "refused") > 0)
        TABLE_ROW(&table, "refused", textf("%s " DIM "of the errors", count_at(requests, "refused")));
    if (number_at(requests, "preemptions") > 0)
        TABLE_ROW(&table, "preemptions", count_at(requests, "preemptions"));
    if (*moved)
        TABLE_ROW(&table, "transfers", moved);
    return panel_text(context, "Load", "", &table, 0);
}

/* Of the verifies that drafted as far as `depth`, the share that accepted as far. */
static double accepted_to_depth(const json_t *by_width, size_t depth) {
    double reached = 0;
    double drafted = 0;
    size_t i;
    const json_t *width;
    json_array_foreach(by_width, i, width) {
        const json_t *probability = json_array_get(json_at(width, "depth_probabilities"), depth - 1);
        if (!json_is_number(probability))
            continue;
        drafted += number_at(width, "verifies");
        reached += number_at(width, "verifies") * json_number_value(probability);
    }
    return reached / drafted;
}

const char *panel_speculation(const struct panel_context *context) {
    const json_t *speculation = json_at(context->model, "speculation");
    const json_t *bins = json_at(speculation, "by_confidence");
    const json_t *by_width = json_at(speculation, "by_width");
    if (!speculation)
        return NULL;
    struct table table = {.columns = "ln", .headless = true};
    size_t depths = 0;
    while (!isnan(accepted_to_depth(by_width, depths + 1)))
        depths++;
    for (size_t depth = 1; depth <= rows_shown(context, depths); depth++)
        add_meter(context, &table, textf("depth %zu", depth), accepted_to_depth(by_width, depth), ACCENT, "");
    /* A proxy has only the totals. */
    if (!json_at(speculation, "since_start.verifies"))
        add_meter(context, &table, "since start", number_at(speculation, "since_start.acceptance_rate"), ACCENT,
                  textf("of %s", count_at(speculation, "since_start.draft_tokens")));
    double rates[32];
    size_t count = 0;
    for (; count < COUNT_OF(rates) && count < json_array_size(bins); count++)
        rates[count] = number_at(json_array_get(bins, count), "acceptance_rate");
    if (count)
        TABLE_ROW(&table, "confidence", textf(DIM "low %s" DIM " high", chart_sparkline(rates, count, 1, (int)count)));
    double length = number_at(speculation, "last_60s.mean_accepted_length_tokens");
    return panel_text(context, "Drafts accepted",
                      isnan(length) ? "" : textf("%s tokens a verify", figure_number(length)), &table, depths);
}

const char *panel_kernels(const struct panel_context *context) {
    size_t count;
    struct weighted *items = sort_by_weight(json_at(context->model, "gpu.kernels"), "seconds", &count);
    double sampled = number_at(context->model, "gpu.sampled_seconds");
    struct table table = {.columns = "nrrn"};
    TABLE_ROW(&table, "", "share", "each", "lane");
    for (size_t i = 0; i < rows_shown(context, count); i++)
        TABLE_ROW(&table, printable(text_at(items[i].value, "kernel")),
                  figure_percent(sampled > 0 ? items[i].weight / sampled : NAN),
                  figure_seconds(items[i].weight / number_at(items[i].value, "launches")),
                  printable(text_at(items[i].value, "lane")));
    free(items);
    return panel_text(context, "Top kernels", textf("of %s sampled", figure_seconds(sampled)), &table, count);
}

static const char *device_state(const json_t *device) {
    const char *throttle = json_string_value(json_array_get(json_at(device, "throttled"), 0));
    if (!json_is_true(json_at(device, "up")))
        return BAD "down ";
    if (json_is_true(json_at(device, "health.row_remap_failed")))
        return BAD "(memory failed) ";
    if (json_is_true(json_at(device, "health.row_remap_pending")))
        return BAD "(needs reset) ";
    return throttle ? textf(WARN "(%s) ", printable(throttle)) : "";
}

const char *panel_devices(const struct panel_context *context) {
    const json_t *devices = json_at(context->snapshot, "gpu.devices");
    struct table table = {.columns = "nrrrr"};
    TABLE_ROW(&table, "", "busy", "power", "memory", "temp");
    for (size_t i = 0; i < rows_shown(context, json_array_size(devices)); i++) {
        const json_t *device = json_array_get(devices, i);
        TABLE_ROW(&table,
                  textf("%zu %s" PLAIN "%s", i, device_state(device),
                        printable(text_at(device, json_at(device, "name") ? "name" : "uuid"))),
                  percent_at(device, "utilization_ratio"), figure_with_unit(number_at(device, "power_watts"), "W"),
                  figure_bytes(number_at(device, "memory_used_bytes")),
                  figure_with_unit(number_at(device, "temperature_celsius"), glyph("°C", "C")));
    }
    return panel_text(context, "GPUs", "", &table, json_array_size(devices));
}

static const char *producer_state(const json_t *producer) {
    double idle = number_at(producer, "idle_seconds");
    if (json_is_true(json_at(producer, "stalled")))
        return BAD "stalled";
    if (text_is(producer, "level", "off"))
        return WARN "off";
    return idle >= 2 ? textf(DIM "idle %s", figure_age(idle)) : GOOD "active";
}

static const char *producer_place(const json_t *producer) {
    if (!json_at(producer, "group"))
        return "-";
    const char *place = json_at(producer, "rank") ? textf("%.0f", number_at(producer, "rank")) : "front end";
    return textf("%s of %s", place, printable(text_at(producer, "group")));
}

const char *panel_producers(const struct panel_context *context) {
    const json_t *producers = json_at(context->snapshot, "producers");
    struct table table = {.columns = "rnllrnn"};
    TABLE_ROW(&table, "pid", "model", "state", "level", "lost", "rank", "doing");
    for (size_t i = 0; i < rows_shown(context, json_array_size(producers)); i++) {
        const json_t *producer = json_array_get(producers, i);
        double lost = number_at(producer, "records_dropped") + number_at(producer, "records_invalid");
        TABLE_ROW(&table, textf("%.0f", number_at(producer, "pid")),
                  json_at(producer, "model_name") || is_proxied(producer)
                      ? model_text(producer)
                      : textf(DIM "(%s)", printable(text_at(producer, "command"))),
                  producer_state(producer), printable(text_at(producer, "level")),
                  textf("%s%s", lost > 0 ? WARN : "", figure_number(lost)), producer_place(producer),
                  printable(text_at(producer, "activity.text")));
    }
    return panel_text(context, "Producers",
                      textf("%s records", figure_number(number_at(context->snapshot, "losses.records_applied"))),
                      &table, json_array_size(producers));
}

const char *panel_losses(const struct panel_context *context) {
    json_t *losses = json_at(context->snapshot, "losses");
    json_t *total;
    const char *kind;
    struct table table = {.columns = "ln", .headless = true};
    json_object_foreach(losses, kind, total) {
        if (!(json_number_value(total) > 0) || is_routine_count(kind))
            continue;
        const char *reasons = counts_above_zero(json_object_get(json_at(losses, "by_reason"), kind), NULL);
        TABLE_ROW(&table, printable(kind),
                  textf(WARN "%s", *reasons ? reasons : figure_number(json_number_value(total))));
    }
    return panel_text(context, "Losses", "see infermeter doctor", &table, 0);
}

const char *panel_series(const struct panel_context *context) {
    const json_t *all = json_at(context->snapshot, "series");
    struct table table = {.columns = "nr", .headless = true};
    for (size_t i = 0; i < rows_shown(context, json_array_size(all)); i++) {
        const json_t *series = json_array_get(all, i);
        const json_t *recent = json_at(series, "last_60s");
        TABLE_ROW(&table,
                  textf("%s" DIM "%s", printable(text_at(series, "name")), labels_text(json_at(series, "labels"))),
                  recent ? textf(DIM "p50 " PLAIN "%s " DIM "p99 " PLAIN "%s", plain_quantile(recent, "p50"),
                                 plain_quantile(recent, "p99"))
                         : figure_number(number_at(series, "value")));
    }
    return panel_text(context, "Other series", "", &table, json_array_size(all));
}
