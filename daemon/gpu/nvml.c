#include "gpu/nvml.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "catalog/loss.h"
#include "gpu/nvml_library.h"

#include <dlfcn.h>
#include <math.h>

/* How often to look again for a driver, for GPUs that have come back, and for new MIG instances. */
#define SEARCH_INTERVAL_NS (5 * NS_PER_SECOND)

struct nvml *nvml_load(struct buffer *error) {
    /* It is never unloaded, as a call that has hung may still be inside it when we stop. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        buffer_add_text(error, dlerror());
        return NULL;
    }
    struct nvml *nvml = alloc_zeroed(sizeof *nvml);
#define RESOLVE(name, symbol, parameters) *(void **)&nvml->name = dlsym(library, #symbol);
    NVML_CALLS(RESOLVE)
    RESOLVE(error_text, nvmlErrorString, )
    return nvml;
}

static void stop(struct nvml *nvml) {
    nvml_unwatch_xids(nvml);
    if (nvml->started && nvml->shutdown)
        nvml->shutdown();
    nvml->started = false;
}

void nvml_free(struct nvml *nvml) {
    stop(nvml);
    free(nvml);
}

static void describe(const struct nvml *nvml, char *out, size_t room, const char *what, int status) {
    const char *text = nvml->error_text ? nvml->error_text((unsigned)status) : NULL;
    snprintf(out, room, "%.96s: %.64s (NVML status %d)", what, text ? text : "failed", status);
}

static bool is_lost(int status) {
    return status == NVML_LOST || status == NVML_NEEDS_RESET;
}

/* NVML's texts become labels, so only printable ASCII is kept. */
static void make_plain(char text[GPU_TEXT_BYTES]) {
    text[GPU_TEXT_BYTES - 1] = '\0';
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            *text = '?';
}

static int identify(struct nvml *nvml, nvml_device device, struct gpu_identity *identity) {
    unsigned most = 0;
    *identity = (struct gpu_identity){0};
    int status = CALL(nvml, uuid, device, identity->uuid, GPU_TEXT_BYTES);
    if (status || !*identity->uuid)
        return status ? status : NVML_UNSUPPORTED;
    make_plain(identity->uuid);
    if (CALL(nvml, name, device, identity->name, GPU_TEXT_BYTES))
        *identity->name = '\0';
    make_plain(identity->name);
    /* A MIG instance has no power of its own, so it is only another name for its card. */
    if (CALL(nvml, most_instances, device, &most))
        return NVML_OK;
    for (unsigned i = 0; i < most && i < GPU_MAX_MIG_INSTANCES; i++) {
        nvml_device instance = NULL;
        char *uuid = identity->mig_uuids[identity->mig_count];
        if (CALL(nvml, instance, device, i, &instance) || CALL(nvml, uuid, instance, uuid, GPU_TEXT_BYTES))
            continue;
        make_plain(uuid);
        identity->mig_count++;
    }
    return NVML_OK;
}

static void search_failed(struct nvml *nvml, enum loss fault, const char *what, int status) {
    describe(nvml, nvml->search_problem, sizeof nvml->search_problem, what, status);
    loss_count(fault, 1, what, nvml->search_problem);
}

static void watch_xids(struct nvml *nvml, nvml_device device, struct gpu_reading *reading) {
    char detail[sizeof nvml->search_problem];
    int status = nvml_watch_xids(nvml, device, reading->identity.uuid);
    reading->has_xid_watch = !status;
    if (!status)
        return;
    describe(nvml, detail, sizeof detail, reading->identity.uuid, status);
    LOG_ONCE(reading->identity.uuid, LOG_LEVEL_INFO, "a GPU's Xid errors cannot be watched",
             LOG_TEXT("detail", detail));
}

/* Puts it after those that the sweep has. */
static void open_device(struct nvml *nvml, struct gpu_sweep *sweep, unsigned index) {
    nvml_device *device = &nvml->devices[sweep->count];
    struct gpu_reading *reading = &sweep->readings[sweep->count];
    struct gpu_identity identity;
    int status = CALL(nvml, device, index, device);
    if (!status)
        status = identify(nvml, *device, &identity);
    if (status) {
        char what[32];
        snprintf(what, sizeof what, "opening GPU %u", index);
        search_failed(nvml, is_lost(status) ? LOSS_NVML_DEVICE_LOST : LOSS_NVML_CALL, what, status);
        return;
    }
    if (strcmp(identity.uuid, reading->identity.uuid) != 0)
        reading->counts.taken_ns = 0; /* they are another GPU's */
    reading->identity = identity;
    watch_xids(nvml, *device, reading);
    sweep->count++;
}

static void search(struct nvml *nvml, struct gpu_sweep *sweep) {
    unsigned installed = 0;
    bool any_up = false;
    for (size_t i = 0; i < sweep->count; i++)
        any_up |= sweep->readings[i].up;
    if (!any_up)
        stop(nvml); /* only a fresh start finds a driver that was reloaded */
    sweep->count = 0;
    *nvml->search_problem = '\0';

    int status = nvml->started ? NVML_OK : nvml->init ? nvml->init() : NVML_NO_SUCH_FUNCTION;
    nvml->started = status == NVML_OK;
    if (!status)
        status = CALL(nvml, count, &installed);
    sweep->installed = installed;
    if (status || !installed)
        search_failed(nvml, LOSS_NVML_NO_DRIVER, status ? "starting NVML" : "NVML counts no GPU", status);
    if (installed > GPU_MAX_DEVICES)
        loss_count(LOSS_NVML_ABSURD, 1, "the number of GPUs", NULL);

    for (unsigned i = 0; !status && i < installed && i < GPU_MAX_DEVICES; i++)
        open_device(nvml, sweep, i);
    nvml->searched_ns = monotonic_ns();
}

/* One GPU being read. */
struct visit {
    struct nvml *nvml;
    struct gpu_sweep *sweep;
    struct gpu_reading *reading;
    nvml_device device;
    int failure;
    bool answered;
};

/* Values outside these are placeholders, such as 4294967295. */
static const struct range {
    const char *what;
    double least, most;
} RANGES[GPU_QUANTITIES] = {
    [GPU_WATTS] = {"power", 0, GPU_MAX_WATTS},
    [GPU_UTILIZATION] = {"utilization", 0, 1},
    [GPU_MEMORY_USED] = {"memory used", 0, 0x1p50},
    [GPU_MEMORY_CAPACITY] = {"memory capacity", 1, 0x1p50},
    [GPU_CELSIUS] = {"temperature", -100, 200},
    [GPU_FIRST_CLOCK] = {"graphics clock", 0, 1e11},
    {"sm clock", 0, 1e11},
    {"memory clock", 0, 1e11},
    {"video clock", 0, 1e11},
    [GPU_THROTTLE_MASK] = {"throttle reasons", 0, 0x1p24},
    [GPU_MILLIJOULES] = {"energy counter", 0, 0x1p53},
};

/* "Unsupported" can be transient, so everything is asked for every time. */
static void take(struct visit *visit, enum gpu_quantity quantity, int status, double value) {
    const struct range *range = &RANGES[quantity];
    bool is_plausible = value >= range->least && value <= range->most;

    visit->reading->values[quantity] = !status && is_plausible ? value : NAN;
    visit->answered |= !status;
    if (!status && !is_plausible)
        gpu_report_absurd(visit->reading->identity.uuid, range->what, value);
    if (status && !nvml_is_unsupported(status) && !is_lost(visit->failure))
        visit->failure = status;
}

static void read_power(struct visit *visit) {
    unsigned long long millijoules = 0;
    unsigned milliwatts = 0;
    int status = CALL(visit->nvml, millijoules, visit->device, &millijoules);
    visit->reading->taken_ns = monotonic_ns();
    /* A card that has drawn nothing since the driver loaded has no working counter. */
    take(visit, GPU_MILLIJOULES, status || millijoules ? status : NVML_UNSUPPORTED, (double)millijoules);
    status = CALL(visit->nvml, milliwatts, visit->device, &milliwatts);
    take(visit, GPU_WATTS, status, milliwatts / 1e3);
}

static void read_memory(struct visit *visit) {
    struct nvml_memory_v2 memory = {.version = NVML_VERSION_OF(memory, 2U)};
    struct nvml_memory old = {0};
    int status = CALL(visit->nvml, memory_v2, visit->device, &memory);
    if (nvml_is_missing(status)) {
        status = CALL(visit->nvml, memory, visit->device, &old);
        memory = (struct nvml_memory_v2){.total = old.total, .used = old.used};
    }
    take(visit, GPU_MEMORY_CAPACITY, status, (double)memory.total);
    take(visit, GPU_MEMORY_USED, status, memory.used <= memory.total ? (double)memory.used : INFINITY);
}

static void read_temperature(struct visit *visit) {
    struct nvml_temperature temperature = {.version = NVML_VERSION_OF(temperature, 1U)};
    unsigned old = 0;
    int status = CALL(visit->nvml, temperature, visit->device, &temperature);
    bool is_old = nvml_is_missing(status);
    if (is_old)
        status = CALL(visit->nvml, old_temperature, visit->device, NVML_DIE_SENSOR, &old);
    take(visit, GPU_CELSIUS, status, is_old ? (double)old : (double)temperature.celsius);
}

static void read_activity(struct visit *visit) {
    struct nvml_utilization utilization = {0};
    unsigned long long reasons = 0;
    int status = CALL(visit->nvml, utilization, visit->device, &utilization);
    take(visit, GPU_UTILIZATION, status, utilization.gpu / 100.0);
    for (unsigned clock = 0, megahertz = 0; clock < GPU_CLOCKS; clock++) {
        status = CALL(visit->nvml, megahertz, visit->device, clock, &megahertz);
        take(visit, GPU_FIRST_CLOCK + clock, status, megahertz * 1e6);
    }
    status = CALL(visit->nvml, reasons, visit->device, &reasons);
    if (nvml_is_missing(status))
        status = CALL(visit->nvml, old_reasons, visit->device, &reasons);
    take(visit, GPU_THROTTLE_MASK, status, (double)reasons);
}

/* A GPU is up without these, so only its loss is a failure of the visit. */
static void read_counts(struct visit *visit) {
    char detail[sizeof visit->sweep->problem];
    int status = nvml_read_counts(visit->nvml, visit->device, &visit->reading->counts);
    if (!status || nvml_is_unsupported(status) || visit->failure)
        return;
    if (is_lost(status)) {
        visit->failure = status;
        return;
    }
    describe(visit->nvml, detail, sizeof detail, "reading errors, throttled time and traffic", status);
    loss_count(LOSS_NVML_CALL, 1, visit->reading->identity.uuid, detail);
}

static void read_device(struct nvml *nvml, struct gpu_sweep *sweep, size_t index) {
    struct gpu_reading *reading = &sweep->readings[index];
    struct visit visit = {nvml, sweep, reading, nvml->devices[index], NVML_OK, false};
    char detail[sizeof sweep->problem];
    read_power(&visit);
    read_memory(&visit);
    read_temperature(&visit);
    read_activity(&visit);
    read_counts(&visit);
    /* A GPU that supports no reading at all, as on a Jetson, is still up. */
    reading->up = !is_lost(visit.failure) && (visit.answered || !visit.failure);
    if (!visit.failure)
        return;
    describe(nvml, detail, sizeof detail, reading->identity.uuid, visit.failure);
    loss_count(is_lost(visit.failure) ? LOSS_NVML_DEVICE_LOST : LOSS_NVML_CALL, 1, reading->identity.uuid, detail);
    if (!reading->up)
        memcpy(sweep->problem, detail, sizeof detail);
}

void nvml_release(struct nvml *nvml, struct gpu_sweep *sweep) {
    nvml_collect_xids(nvml, sweep);
    stop(nvml);
    nvml->searched_ns = 0;
    for (size_t i = 0; i < sweep->count; i++)
        sweep->readings[i].counts.taken_ns = 0;
    sweep->count = 0;
    *sweep->problem = '\0';
    sweep->is_released = true;
    sweep->finished_ns = monotonic_ns();
}

void nvml_sweep(struct nvml *nvml, struct gpu_sweep *sweep) {
    sweep->is_released = false;
    /* Before the search, which starts NVML afresh if the Xid has taken the last GPU. */
    nvml_collect_xids(nvml, sweep);
    if (!nvml->searched_ns || monotonic_ns() - nvml->searched_ns >= SEARCH_INTERVAL_NS)
        search(nvml, sweep);
    memcpy(sweep->problem, nvml->search_problem, sizeof sweep->problem);
    for (size_t i = 0; i < sweep->count; i++)
        read_device(nvml, sweep, i);
    sweep->finished_ns = monotonic_ns();
}
