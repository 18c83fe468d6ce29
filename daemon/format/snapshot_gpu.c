#include "format/snapshot_gpu.h"

#include "base/alloc.h"
#include "base/array.h"
#include "engine/energy.h"
#include "format/incident_json.h"
#include "gpu/gpu.h"
#include "gpu/xid.h"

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

static json_t *by_label(const struct gpu_health *health, enum gpu_count first, enum gpu_count last) {
    json_t *object = json_object();
    for (enum gpu_count count = first; count <= last; count++)
        json_put(object, gpu_count_label(count), json_from_series(health->series[count]));
    return object;
}

static json_t *flag(const struct series *gauge) {
    return isnan(series_value(gauge)) ? json_null() : json_boolean(series_value(gauge) != 0);
}

static json_t *xids(const struct gpu_health *health) {
    if (!health->last_xid[XID_OF_DEVICE])
        return json_null();
    json_t *list = json_array();
    ARRAY_EACH(const struct xid_tally, tally, health->xids) {
        enum xid_source source = xid_source(tally->code);
        json_array_append_new(list, json_pack("{si ss ss? so so}", "xid", (int)tally->code, "source",
                                              XID_SOURCE_NAMES[source], "meaning", xid_meaning(tally->code), "count",
                                              json_from_series(tally->count), "last_unix_seconds",
                                              json_from_unix_seconds(unix_seconds_at(tally->noticed_ns))));
    }
    return list;
}

static json_t *throttle_spell(const struct throttle *throttle) {
    struct buffer cause = {0};
    if (!throttle->reasons)
        return json_null();
    throttle_describe(throttle->reasons, &cause);
    json_t *spell =
        json_pack("{ss sb so so}", "cause", buffer_text(&cause), "power_cap_only", throttle_is_power_cap_only(throttle),
                  "since_unix_seconds", json_from_unix_seconds(unix_seconds_at(throttle->since_ns)),
                  "last_unix_seconds", json_from_unix_seconds(unix_seconds_at(throttle->last_ns)));
    buffer_free(&cause);
    return spell;
}

static json_t *describe_health(const struct gpu_device *device) {
    const struct gpu_health *health = &device->health;
    json_t *object = json_object();
    json_put(object, "xids", xids(health));
    json_put(object, "ecc_uncorrected_errors", json_from_double(health->ecc_since_reset));
    json_put(object, "remapped_rows", by_label(health, GPU_ROWS_CORRECTABLE, GPU_ROWS_UNCORRECTABLE));
    json_put(object, "row_remap_pending", flag(health->series[GPU_REMAP_PENDING]));
    json_put(object, "row_remap_failed", flag(health->series[GPU_REMAP_FAILED]));
    json_put(object, "throttled_seconds", by_label(health, GPU_POWER_CAP_NS, GPU_POWER_BRAKE_NS));
    json_put(object, "throttling", throttle_spell(&device->throttle));
    json_put(object, "pcie_bytes", by_label(health, GPU_PCIE_SENT, GPU_PCIE_RECEIVED));
    json_put(object, "nvlink_bytes", by_label(health, GPU_NVLINK_SENT, GPU_NVLINK_RECEIVED));
    return object;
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
    json_put(object, "health", describe_health(device));
    return object;
}

static json_t *energy_uses(const struct models *models) {
    if (!energy_is_metered(models))
        return json_null();
    return json_pack("{so so so}", "requests_joules", json_from_double(energy_used(models, ENERGY_REQUESTS)),
                     "idle_joules", json_from_double(energy_used(models, ENERGY_IDLE)), "unattributed_joules",
                     json_from_double(energy_used(models, ENERGY_UNATTRIBUTED)));
}

static json_t *describe_incident(const struct gpu_incident *kept) {
    struct incident incident = {.kind = kept->kind, .labels = kept->labels, .text = kept->text, .gpu_uuid = kept->uuid};
    return json_from_incident(&incident, unix_seconds_at(kept->time_ns));
}

static void put_incidents(json_t *object, const struct gpu_incidents *incidents) {
    json_t *list = json_array();
    if (incidents)
        ARRAY_EACH(const struct gpu_incident, incident, incidents->latest)
            json_array_append_new(list, describe_incident(incident));
    json_put(object, "incidents", list);
    json_put(object, "incidents_since_unix_seconds",
             json_from_unix_seconds(incidents ? unix_seconds_at(incidents->complete_from_ns) : NAN));
}

json_t *snapshot_gpu(const struct view *view) {
    static const char *const STATUSES[] = {[GPU_OK] = "ok",
                                           [GPU_NO_NVML] = "no_nvml",
                                           [GPU_FAILED] = "failed",
                                           [GPU_STALE] = "stale",
                                           [GPU_RELEASED] = "released"};
    const char *detail;
    const char *status = STATUSES[gpu_status(view->gpu, &detail)];
    json_t *devices = json_array();
    for (const struct gpu_device *device = gpu_devices(view->gpu); device; device = device->next)
        json_array_append_new(devices, describe_device(device));
    json_t *object = json_pack("{ss so so so}", "status", status, "detail", json_from_text(detail), "devices", devices,
                               "energy", energy_uses(view->models));
    put_incidents(object, gpu_incidents(view->gpu));
    return object;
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
    const struct series *up = only_series(model, METRIC_TRACING_UP);
    if (!sampled && isnan(series_value(up)))
        return json_null();
    return json_pack("{so so so so}", "tracing_up", flag(up), "sampled_seconds", json_from_series(sampled),
                     "lane_busy_seconds", lanes_busy(model), "kernels", kernels(json, model));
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
