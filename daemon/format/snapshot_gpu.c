#include "format/snapshot_gpu.h"

#include "base/alloc.h"
#include "engine/energy.h"
#include "gpu/gpu.h"

static json_t *clocks(const struct gpu_device *device) {
    json_t *by_name = json_object();
    for (size_t i = 0; i < GPU_CLOCKS; i++)
        json_put(by_name, GPU_CLOCK_NAMES[i], json_from_series(device->gauges[GPU_FIRST_CLOCK + i]));
    return by_name;
}

static json_t *throttle_reasons(const struct gpu_device *device) {
    json_t *reasons = json_array();
    for (size_t i = 0; i < GPU_THROTTLE_REASONS; i++)
        if (series_value(device->throttled[i]) == 1)
            json_array_append_new(reasons, json_string(GPU_THROTTLE_NAMES[i]));
    return reasons;
}

static json_t *describe_device(const struct gpu_device *device) {
    static const char *const KEYS[GPU_FIRST_CLOCK] = {[GPU_WATTS] = "power_watts",
                                                      [GPU_UTILIZATION] = "utilization_ratio",
                                                      [GPU_MEMORY_USED] = "memory_used_bytes",
                                                      [GPU_MEMORY_CAPACITY] = "memory_capacity_bytes",
                                                      [GPU_CELSIUS] = "temperature_celsius"};
    const struct gpu_identity *identity = &device->identity;
    json_t *object = json_pack("{ss ss? sb}", "uuid", identity->uuid, "name", *identity->name ? identity->name : NULL,
                               "up", series_value(device->up) == 1);
    double joules = device->energy_source ? 0 : NAN;
    for (size_t i = 0; i < METER_SOURCES; i++)
        joules += device->energy[i] ? device->energy[i]->value : 0;
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        json_put(object, KEYS[i], json_from_series(device->gauges[i]));
    json_put(object, "clocks_hertz", clocks(device));
    json_put(object, "throttled", throttle_reasons(device));
    json_put(object, "energy_joules", json_from_double(joules));
    json_put(object, "energy_source", json_from_text(device->energy_source));
    return object;
}

static json_t *energy_uses(const struct models *models) {
    if (!energy_is_metered(models))
        return json_null();
    return json_pack("{so so so}", "requests_joules", json_from_double(energy_used(models, ENERGY_REQUESTS)),
                     "idle_joules", json_from_double(energy_used(models, ENERGY_IDLE)), "unattributed_joules",
                     json_from_double(energy_used(models, ENERGY_UNATTRIBUTED)));
}

json_t *snapshot_gpu(const struct view *view) {
    static const char *const STATUSES[] = {
        [GPU_OK] = "ok", [GPU_NO_NVML] = "no_nvml", [GPU_FAILED] = "failed", [GPU_STALE] = "stale"};
    const char *detail;
    const char *status = STATUSES[gpu_status(view->gpu, &detail)];
    json_t *devices = json_array();
    for (const struct gpu_device *device = gpu_devices(view->gpu); device; device = device->next)
        json_array_append_new(devices, describe_device(device));
    return json_pack("{ss so so so}", "status", status, "detail", json_from_text(detail), "devices", devices, "energy",
                     energy_uses(view->models));
}

/* The model's series of a metric that has one, or NULL. */
static const struct series *only_series(const struct model *model, enum metric metric) {
    struct series_list list = {0};
    series_list_collect(&list, &model->owner, metric);
    const struct series *series = series_list_count(&list) ? series_list_items(&list)[0] : NULL;
    buffer_free(&list.series);
    return series;
}

/* Those labels come from producers, so they may be missing. */
static const char *lane_of(const struct series *series) {
    const char *lane = labels_find(series->labels, "lane");
    return lane ? lane : "";
}

static int longest_first(const void *a, const void *b) {
    const struct series *first = *(const struct series *const *)a;
    const struct series *second = *(const struct series *const *)b;
    if (first->value != second->value)
        return first->value < second->value ? 1 : -1;
    return (first->id > second->id) - (first->id < second->id);
}

static json_t *kernel(const struct series *seconds, const json_t *context, uint64_t now_ns) {
    (void)context;
    (void)now_ns;
    const struct family *launches = store_find_family(seconds->family->store, CATALOG[METRIC_KERNEL_LAUNCHES].name);
    return json_pack("{ss ss? so so}", "lane", lane_of(seconds), "kernel", labels_find(seconds->labels, "kernel"),
                     "seconds", json_from_series(seconds), "launches",
                     json_from_series(family_find_series(launches, seconds->labels)));
}

static json_t *kernels(struct long_json *json, const struct model *model) {
    struct series_list list = {.make = kernel};
    series_list_collect(&list, &model->owner, METRIC_KERNEL_TIME);
    if (series_list_count(&list))
        qsort(series_list_items(&list), series_list_count(&list), sizeof(struct series *), longest_first);
    return long_json_list(json, list);
}

/* Not a long list, whose keys must differ: a producer can give two series one lane. */
static json_t *lanes_busy(const struct model *model) {
    struct series_list list = {0};
    json_t *by_lane = json_object();
    series_list_collect(&list, &model->owner, METRIC_LANE_BUSY);
    const struct series **items = series_list_items(&list);
    for (size_t i = 0; i < series_list_count(&list); i++)
        json_put(by_lane, lane_of(items[i]), json_from_series(items[i]));
    buffer_free(&list.series);
    return by_lane;
}

static json_t *tracing(struct long_json *json, const struct model *model) {
    const struct series *sampled = only_series(model, METRIC_SAMPLED_TIME);
    double up = series_value(only_series(model, METRIC_TRACING_UP));
    if (!sampled && isnan(up))
        return json_null();
    return json_pack("{so so so so}", "tracing_up", isnan(up) ? json_null() : json_boolean(up == 1), "sampled_seconds",
                     json_from_series(sampled), "lane_busy_seconds", lanes_busy(model), "kernels",
                     kernels(json, model));
}

static json_t *describe_cost(struct energy_cost cost) {
    return json_pack("{so so}", "joules", json_from_double(cost.joules), "joules_per_token",
                     json_from_estimate(cost.joules_per_token));
}

static json_t *model_energy(const struct model *model, uint64_t now_ns) {
    struct energy_cost since_start = energy_since_start(model);
    if (isnan(since_start.joules))
        return json_null();
    return json_pack("{so so so}", "since_start", describe_cost(since_start), "last_60s",
                     describe_cost(energy_recent(model, now_ns)), "per_request",
                     json_from_histogram(model->series[METRIC_REQUEST_ENERGY], "_joules", now_ns));
}

void snapshot_model_gpu(struct long_json *json, json_t *object, const struct model *model) {
    json_put(object, "gpu", tracing(json, model));
    json_put(object, "energy", model_energy(model, json->now_ns));
}
