#include "export/snapshot_gpu.h"

#include "base/alloc.h"
#include "gpu/gpu.h"
#include "inference/energy.h"
#include "store/gauge.h"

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

static json_t *energy_uses(const struct inference *inference) {
    if (!energy_is_metered(inference))
        return json_null();
    return json_pack("{so so so}", "requests_joules", json_from_double(energy_used(inference, ENERGY_REQUESTS)),
                     "idle_joules", json_from_double(energy_used(inference, ENERGY_IDLE)), "unattributed_joules",
                     json_from_double(energy_used(inference, ENERGY_UNATTRIBUTED)));
}

json_t *snapshot_gpu(const struct view *view) {
    static const char *const STATUSES[] = {
        [GPU_OK] = "ok", [GPU_NO_NVML] = "no_nvml", [GPU_FAILED] = "failed", [GPU_STALE] = "stale"};
    const char *detail, *status = STATUSES[gpu_status(view->gpu, &detail)];
    json_t *devices = json_array();
    for (const struct gpu_device *device = gpu_devices(view->gpu); device; device = device->next)
        json_array_append_new(devices, describe_device(device));
    return json_pack("{ss so so so}", "status", status, "detail", json_from_text(detail), "devices", devices, "energy",
                     energy_uses(view->inference));
}

/* The model's series of a metric that producers feed: the first, or the one after `after`. */
static const struct series *next_fed(const struct model *model, enum metric metric, const struct series *after) {
    const struct series *series = after ? after->hh.next : model->inference->store->builtins[metric]->series;
    while (series && series->owner != model)
        series = series->hh.next;
    return series;
}

/* Those labels come from producers, so they may be missing. */
static const char *lane_of(const struct series *series) {
    const char *lane = labels_find(series->labels, "lane");
    return lane ? lane : "";
}

static const struct series *launches_beside(const struct store *store, const struct series *seconds) {
    struct series *launches;
    HASH_FIND(hh, store->builtins[METRIC_KERNEL_LAUNCHES]->series, seconds->labels, seconds->hh.keylen, launches);
    return launches;
}

static int longest_first(const void *a, const void *b) {
    const struct series *first = *(const struct series *const *)a, *second = *(const struct series *const *)b;
    if (first->value != second->value)
        return first->value < second->value ? 1 : -1;
    return (first->id > second->id) - (first->id < second->id);
}

static json_t *kernels(const struct model *model) {
    struct buffer found = {0};
    json_t *list = json_array();
    for (const struct series *series = NULL; (series = next_fed(model, METRIC_KERNEL_TIME, series));)
        buffer_add(&found, &series, sizeof(struct series *));
    const struct series **sorted = (const struct series **)found.bytes;
    size_t count = found.size / sizeof(struct series *);
    if (count)
        qsort(sorted, count, sizeof(struct series *), longest_first);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{ss ss? so so}", "lane", lane_of(sorted[i]), "kernel",
                                              labels_find(sorted[i]->labels, "kernel"), "seconds",
                                              json_from_series(sorted[i]), "launches",
                                              json_from_series(launches_beside(model->inference->store, sorted[i]))));
    buffer_free(&found);
    return list;
}

static json_t *tracing(const struct model *model) {
    const struct series *sampled = next_fed(model, METRIC_SAMPLED_TIME, NULL);
    double up = series_value(next_fed(model, METRIC_TRACING_UP, NULL));
    if (!sampled && isnan(up))
        return json_null();
    json_t *busy = json_object();
    for (const struct series *series = NULL; (series = next_fed(model, METRIC_LANE_BUSY, series));)
        json_put(busy, lane_of(series), json_from_series(series));
    return json_pack("{so so so so}", "tracing_up", isnan(up) ? json_null() : json_boolean(up == 1), "sampled_seconds",
                     json_from_series(sampled), "lane_busy_seconds", busy, "kernels", kernels(model));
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

void snapshot_model_gpu(json_t *object, const struct model *model, uint64_t now_ns) {
    json_put(object, "gpu", tracing(model));
    json_put(object, "energy", model_energy(model, now_ns));
}
