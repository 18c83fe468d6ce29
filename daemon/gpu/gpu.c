#include "gpu/gpu.h"

#include "base/alloc.h"
#include "catalog/loss.h"
#include "engine/energy.h"
#include "gpu/names.h"
#include "gpu/sampler.h"
#include "store/store.h"

#include "base/containers.h"
#include <errno.h>

/* NVML holds a driver-wide lock, and its counters move only about ten times a second. */
#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_INTERVAL_NS (60 * NS_PER_SECOND)
/* Readings are stale when they are this much overdue. */
#define GRACE_NS (2 * NS_PER_SECOND)

const char *const GPU_CLOCK_NAMES[GPU_CLOCKS] = {"graphics", "sm", "memory", "video"};
/* The first bit says that the GPU is idle, which is no throttle. */
const char *const GPU_THROTTLE_NAMES[GPU_THROTTLE_REASONS] = {NULL,          "application_clocks", "power_cap",
                                                              "hw_slowdown", "sync_boost",         "sw_thermal",
                                                              "hw_thermal",  "power_brake",        "display_clock"};

struct gpu {
    struct models *models;
    void (*drain)(void *data);
    void *drain_data;
    uv_async_t wake;
    uv_timer_t watchdog;
    struct sampler *sampler; /* NULL without NVML */
    uint64_t started_ns, stale_after_ns;

    enum gpu_status status;
    struct buffer absence; /* why there is no sampler */
    bool is_overdue;
    struct gpu_device *devices;
    struct series *none_up;
    struct gpu_sweep sweep;
    uint64_t xids_taken;
    struct gpu_incidents incidents;
};

const char *gpu_parse_interval(const struct option_spec *spec, const char *text, void *field) {
    const uint64_t *interval_ns = field;
    bool allowed =
        !option_duration(spec, text, field) && *interval_ns >= MIN_INTERVAL_NS && *interval_ns <= MAX_INTERVAL_NS;
    return allowed ? NULL : "a duration from 100ms to 1m (faster polling gives false readings and slows the GPU)";
}

static struct series *builtin(struct gpu *gpu, enum metric metric, const char *first, const char *second) {
    return store_hold_builtin(gpu->models->store, metric, NULL, (const char *[]){first, second});
}

static void show(struct gpu *gpu, struct series **gauge, enum metric metric, const char *uuid, const char *label,
                 double value) {
    if (!*gauge && !isnan(value))
        *gauge = builtin(gpu, metric, uuid, label);
    if (*gauge)
        gauge_set(*gauge, value);
}

/* With no reading, the device is down and its gauges are absent. */
static void show_device(struct gpu *gpu, struct gpu_device *device, const struct gpu_reading *reading) {
    static const enum metric METRICS[GPU_FIRST_CLOCK] = {[GPU_WATTS] = METRIC_GPU_POWER,
                                                         [GPU_UTILIZATION] = METRIC_GPU_UTILIZATION,
                                                         [GPU_MEMORY_USED] = METRIC_GPU_MEMORY_USED,
                                                         [GPU_MEMORY_CAPACITY] = METRIC_GPU_MEMORY_CAPACITY,
                                                         [GPU_CELSIUS] = METRIC_GPU_TEMPERATURE};
    const char *uuid = device->identity.uuid;
    double mask = reading ? reading->values[GPU_THROTTLE_MASK] : NAN;
    show(gpu, &device->up, METRIC_GPU_UP, uuid, NULL, reading != NULL);
    for (size_t i = 0; i < GPU_FIRST_CLOCK; i++)
        show(gpu, &device->gauges[i], METRICS[i], uuid, NULL, reading ? reading->values[i] : NAN);
    for (size_t i = 0; i < GPU_CLOCKS; i++)
        show(gpu, &device->gauges[GPU_FIRST_CLOCK + i], METRIC_GPU_CLOCK, uuid, GPU_CLOCK_NAMES[i],
             reading ? reading->values[GPU_FIRST_CLOCK + i] : NAN);
    for (size_t bit = 1; bit < GPU_THROTTLE_REASONS; bit++)
        show(gpu, &device->throttled[bit], METRIC_GPU_THROTTLED, uuid, GPU_THROTTLE_NAMES[bit],
             isnan(mask) ? NAN : (double)((uint64_t)mask >> bit & 1));
}

static struct gpu_device *find_device(const struct gpu *gpu, const char *uuid) {
    struct gpu_device *device = gpu->devices;
    while (device && strcmp(device->identity.uuid, uuid) != 0)
        device = device->next;
    return device;
}

static struct gpu_device *device_of(struct gpu *gpu, const struct gpu_identity *identity) {
    struct gpu_device *device = find_device(gpu, identity->uuid);
    if (!device) {
        device = alloc_zeroed(sizeof *device);
        gpu_health_lose(&device->health);
        LL_APPEND(gpu->devices, device);
        LOG(LOG_LEVEL_INFO, "GPU found", LOG_TEXT("uuid", identity->uuid), LOG_TEXT("name", identity->name));
    }
    device->identity = *identity;
    return device;
}

/* Moves a device's meter on, and says what it has used since its last reading. */
static struct energy_reading meter_device(struct gpu *gpu, struct gpu_device *device,
                                          const struct gpu_reading *reading) {
    struct energy_reading used = gpu_names(&device->identity);
    struct meter_step step;
    used.utilization = reading->values[GPU_UTILIZATION];
    if (!reading->up || !meter_advance(&device->meter, reading, gpu->stale_after_ns, &step))
        return used;
    struct series **total = &device->energy[step.source];
    device->energy_source = METER_SOURCE_NAMES[step.source];
    if (!*total)
        *total = builtin(gpu, METRIC_GPU_ENERGY, device->identity.uuid, device->energy_source);
    counter_add(*total, step.joules);
    used.from_ns = step.from_ns;
    used.to_ns = step.to_ns;
    used.joules = step.joules;
    return used;
}

static void read_health(struct gpu *gpu, struct gpu_device *device, const struct gpu_reading *reading) {
    /* The counts say how long it was throttled since they were last read, and not when. */
    uint64_t from_ns = device->health.counts_taken_ns ? device->health.counts_taken_ns : reading->taken_ns;
    unsigned reasons = gpu_health_read(&device->health, gpu->models->store, reading);
    enum throttle_news news = throttle_note(&device->throttle, reasons, from_ns, gpu->sweep.finished_ns);
    gpu_incidents_note_throttle(&gpu->incidents, &device->identity, &device->throttle, news);
}

static void lose_health(struct gpu *gpu, struct gpu_device *device) {
    gpu_health_lose(&device->health);
    gpu_incidents_note_throttle(&gpu->incidents, &device->identity, &device->throttle, THROTTLE_IS_OVER);
}

static void lose_health_of_those_down(struct gpu *gpu) {
    for (struct gpu_device *device = gpu->devices; device; device = device->next)
        if (series_value(device->up) != 1)
            lose_health(gpu, device);
}

static void take_xids(struct gpu *gpu) {
    const struct gpu_sweep *sweep = &gpu->sweep;
    if (sweep->xid_count - gpu->xids_taken > GPU_KEPT_XIDS) {
        loss_count(LOSS_NVML_XIDS_MISSED, sweep->xid_count - GPU_KEPT_XIDS - gpu->xids_taken, NULL, NULL);
        gpu->xids_taken = sweep->xid_count - GPU_KEPT_XIDS;
    }
    for (; gpu->xids_taken < sweep->xid_count; gpu->xids_taken++) {
        const struct gpu_xid *xid = &sweep->xids[gpu->xids_taken % GPU_KEPT_XIDS];
        struct gpu_device *device = find_device(gpu, xid->uuid);
        if (!device) {
            loss_count(LOSS_NVML_XIDS_MISSED, 1, NULL, NULL);
            continue;
        }
        struct xid_tally *tally = gpu_health_count_xid(&device->health, gpu->models->store, xid);
        gpu_incidents_note_xid(&gpu->incidents, &device->identity, tally);
    }
}

static void note_release(struct gpu *gpu) {
    bool is_released = gpu->sweep.is_released;
    if (is_released != (gpu->status == GPU_RELEASED))
        LOG(LOG_LEVEL_INFO, is_released ? "the GPUs are released" : "the GPUs are no longer released");
    /* A reset starts the energy counter again, which is then no fault. */
    for (struct gpu_device *device = gpu->devices; device && is_released; device = device->next)
        device->meter = (struct meter){0};
}

static void show_all_down(struct gpu *gpu, enum gpu_status status) {
    gpu->status = status;
    for (struct gpu_device *device = gpu->devices; device; device = device->next)
        show_device(gpu, device, NULL);
    show(gpu, &gpu->none_up, METRIC_GPU_UP, NULL, NULL, gpu->devices ? NAN : 0);
}

static void apply_sweep(struct gpu *gpu) {
    const struct gpu_sweep *sweep = &gpu->sweep;
    struct energy_reading used[GPU_MAX_DEVICES];
    bool any_meter = false;
    for (size_t i = 0; i < sweep->count; i++) {
        struct gpu_device *device = device_of(gpu, &sweep->readings[i].identity);
        used[i] = meter_device(gpu, device, &sweep->readings[i]);
        any_meter |= device->meter.taken_ns != 0;
    }
    note_release(gpu);
    take_xids(gpu);
    show_all_down(gpu, sweep->is_released ? GPU_RELEASED : GPU_FAILED);
    for (const struct gpu_reading *reading = sweep->readings; reading < sweep->readings + sweep->count; reading++) {
        if (!reading->up)
            continue;
        struct gpu_device *device = device_of(gpu, &reading->identity);
        show_device(gpu, device, reading);
        read_health(gpu, device, reading);
        gpu->status = GPU_OK;
    }
    lose_health_of_those_down(gpu);
    gpu->is_overdue = false;
    if (!any_meter && !energy_is_metered(gpu->models))
        return;
    /* Every request that was in service before these readings must be known before they are shared. */
    gpu->drain(gpu->drain_data);
    energy_share(gpu->models,
                 &(struct energy_round){used, sweep->count, sweep->installed, sweep->finished_ns, gpu->stale_after_ns});
}

static void on_sweep(uv_async_t *wake) {
    struct gpu *gpu = wake->data;
    if (sampler_take(gpu->sampler, &gpu->sweep))
        apply_sweep(gpu);
}

static void check_freshness(struct gpu *gpu) {
    on_sweep(&gpu->wake);
    uint64_t last_ns = gpu->sweep.finished_ns ? gpu->sweep.finished_ns : gpu->started_ns;
    if (gpu->is_overdue || monotonic_ns() - last_ns <= gpu->stale_after_ns)
        return;
    gpu->is_overdue = true;
    loss_count(LOSS_NVML_STALE, 1, NULL, NULL);
    show_all_down(gpu, GPU_STALE);
    lose_health_of_those_down(gpu);
}

/* While NVML hangs, a round with no readings keeps ended requests from piling up. */
static void on_watchdog(uv_timer_t *timer) {
    struct gpu *gpu = timer->data;
    check_freshness(gpu);
    if (gpu->is_overdue && energy_is_metered(gpu->models))
        energy_share(gpu->models, &(struct energy_round){.now_ns = monotonic_ns()});
}

static void start_sampler(struct gpu *gpu, uint64_t interval_ns) {
    struct nvml *nvml = nvml_load(&gpu->absence);
    if (!nvml) {
        loss_count(LOSS_NVML_MISSING, 1, NULL, buffer_text(&gpu->absence));
        return;
    }
    gpu->sampler = sampler_start(nvml, interval_ns, &gpu->wake);
    if (!gpu->sampler) {
        buffer_printf(&gpu->absence, "cannot start a thread for NVML: %s", strerror(errno));
        show_all_down(gpu, GPU_FAILED);
        loss_count(LOSS_NVML_CALL, 1, NULL, buffer_text(&gpu->absence));
        return;
    }
    store_show_losses(gpu->models->store, METRIC_GPU_FAULTS);
    gpu->status = GPU_STALE;
    uv_timer_start(&gpu->watchdog, on_watchdog, GRACE_NS / NS_PER_MS, GRACE_NS / NS_PER_MS);
}

struct gpu *gpu_start(uv_loop_t *loop, const struct gpu_settings *settings, struct models *models,
                      void (*drain)(void *), void *drain_data) {
    struct gpu *gpu = alloc_zeroed(sizeof *gpu);
    gpu->models = models;
    gpu->drain = drain;
    gpu->drain_data = drain_data;
    gpu->started_ns = monotonic_ns();
    gpu->incidents = (struct gpu_incidents){.models = models, .complete_from_ns = gpu->started_ns};
    gpu->stale_after_ns = settings->interval_ns + GRACE_NS;
    gpu->status = GPU_NO_NVML;
    uv_async_init(loop, &gpu->wake, on_sweep);
    uv_timer_init(loop, &gpu->watchdog);
    gpu->wake.data = gpu;
    gpu->watchdog.data = gpu;
    if (settings->mode == GPU_OFF)
        buffer_add_text(&gpu->absence, "turned off with --gpu off");
    else
        start_sampler(gpu, settings->interval_ns);
    buffer_text(&gpu->absence);
    return gpu;
}

static void on_watchdog_closed(uv_handle_t *watchdog) {
    struct gpu *gpu = watchdog->data;
    for (struct gpu_device *device = gpu->devices, *next; device; device = next) {
        next = device->next;
        gpu_health_free(&device->health);
        free(device);
    }
    gpu_incidents_free(&gpu->incidents);
    buffer_free(&gpu->absence);
    free(gpu);
}

static void on_wake_closed(uv_handle_t *wake) {
    struct gpu *gpu = wake->data;
    uv_close((uv_handle_t *)&gpu->watchdog, on_watchdog_closed);
}

void gpu_halt(struct gpu *gpu) {
    for (struct gpu_device *device = gpu->devices; device; device = device->next)
        gpu_incidents_note_throttle(&gpu->incidents, &device->identity, &device->throttle, THROTTLE_IS_OVER);
}

void gpu_stop(struct gpu *gpu) {
    if (gpu->sampler)
        sampler_stop(gpu->sampler);
    gpu->sampler = NULL;
    uv_timer_stop(&gpu->watchdog);
    uv_close((uv_handle_t *)&gpu->wake, on_wake_closed);
}

void gpu_refresh(struct gpu *gpu) {
    if (!gpu || !gpu->sampler)
        return;
    check_freshness(gpu);
    energy_refresh(gpu->models, monotonic_ns());
}

enum gpu_status gpu_status(const struct gpu *gpu, const char **detail) {
    *detail = NULL;
    if (!gpu)
        return GPU_NO_NVML;
    if (gpu->absence.size)
        *detail = gpu->absence.bytes;
    else if (gpu->status == GPU_STALE)
        *detail = gpu->is_overdue ? "an NVML call has not returned" : "waiting for the first reading";
    else if (gpu->status == GPU_RELEASED)
        *detail = "released by infermeter release-gpus";
    else if (*gpu->sweep.problem)
        *detail = gpu->sweep.problem;
    return gpu->status;
}

const struct gpu_device *gpu_devices(const struct gpu *gpu) {
    return gpu ? gpu->devices : NULL;
}

const struct gpu_incidents *gpu_incidents(const struct gpu *gpu) {
    return gpu ? &gpu->incidents : NULL;
}
