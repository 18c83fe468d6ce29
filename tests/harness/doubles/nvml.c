/* A stand-in for libnvidia-ml.so.1. By default it shows one busy GPU.
 *
 * NVML_DOUBLE_SCRIPT names a file that is read again at every call. Each line is a key and a value:
 *
 *     count 2            a key that is not about one GPU: init, count
 *     1.power 300000     a reading of GPU 1, in NVML's units; see the functions below for the keys
 *     0.energy !3        a status to fail with
 *     0.all !15          the same for every reading of that GPU
 *     0.power hang       the call does not return while the line is there
 *     0.field4 2         a field by its number; 0.field202.3 is that of link 3
 *     0.rate74 500000000 by how much a field grows in a second
 *     0.xids 13,79       the Xids so far. Each is an event once, unless it was there before the GPU was watched
 *
 * It holds /dev/zero open while it is started, as NVML does its devices. Unless it is scripted, the energy counter is
 * the integral of the power. NVML_DOUBLE_CALLS names a file that grows by a byte at each call. */
#include "nvml_abi_check.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_GPUS = 16, MAX_SLICES = 7 };

static struct nvmlDevice_st {
    unsigned gpu, slice; /* a slice of 0 is the whole card */
    double millijoules, milliwatts, counted_at;
    bool is_watched;
    unsigned xids_told;
    struct growth {
        double total, counted_at;
    } growths[NVML_FI_MAX];
} devices[MAX_GPUS][MAX_SLICES + 1];
static int starts, held_device;
static struct nvmlEventSet_st { bool is_open; } event_set;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool look_up(const char *key, char value[64]) {
    const char *path = getenv("NVML_DOUBLE_SCRIPT");
    FILE *script = path ? fopen(path, "re") : NULL;
    char name[64];
    bool found = false;
    while (script && !found && fscanf(script, "%63s %63s", name, value) == 2)
        found = strcmp(name, key) == 0;
    if (script)
        fclose(script);
    return found;
}

/* Leaves `value` alone if the script says nothing. */
static nvmlReturn_t scripted(const char *key, unsigned long long *value) {
    char text[64];
    bool found;
    while ((found = look_up(key, text)) && strcmp(text, "hang") == 0)
        usleep(10000);
    if (found && *text == '!')
        return (nvmlReturn_t)strtol(text + 1, NULL, 10);
    if (found)
        *value = strtoull(text, NULL, 0);
    return NVML_SUCCESS;
}

static nvmlReturn_t ask(nvmlDevice_t device, const char *what, unsigned long long *value) {
    const char *path = getenv("NVML_DOUBLE_CALLS");
    FILE *calls = path ? fopen(path, "ae") : NULL;
    char key[64];
    if (calls) {
        fputc('.', calls);
        fclose(calls);
    }
    if (!starts && strcmp(what, "init") != 0)
        return NVML_ERROR_UNINITIALIZED;
    if (!device)
        return scripted(what, value);
    snprintf(key, sizeof key, "%u.all", device->gpu);
    nvmlReturn_t status = scripted(key, value);
    snprintf(key, sizeof key, "%u.%s", device->gpu, what);
    return status ? status : scripted(key, value);
}

static nvmlReturn_t ask_unsigned(nvmlDevice_t device, const char *what, double fallback, unsigned *out) {
    unsigned long long value = (unsigned long long)fallback;
    nvmlReturn_t status = ask(device, what, &value);
    if (!status)
        *out = (unsigned)value;
    return status;
}

/* Between -1 and 1, so that charts have something to draw. */
static double wobble(void) {
    return 0.7 * sin(seconds_now() / 3) + 0.3 * sin(seconds_now() * 1.3);
}

nvmlReturn_t nvmlInit_v2(void) {
    nvmlReturn_t status = ask(NULL, "init", &(unsigned long long){0});
    if (!status && !starts++)
        held_device = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    return status;
}

nvmlReturn_t nvmlShutdown(void) {
    if (!starts)
        return NVML_ERROR_UNINITIALIZED;
    if (!--starts && !event_set.is_open)
        close(held_device);
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) {
    return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded"
           : result == NVML_ERROR_GPU_IS_LOST     ? "GPU is lost"
           : result == NVML_ERROR_NO_PERMISSION   ? "Insufficient Permissions"
                                                  : "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount) {
    return ask_unsigned(NULL, "count", 1, deviceCount);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (index >= MAX_GPUS)
        return NVML_ERROR_INVALID_ARGUMENT;
    *device = &devices[index][0];
    (*device)->gpu = index;
    return ask(*device, "open", &(unsigned long long){0});
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    return ask_unsigned(device, "slices", 0, count);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *migDevice) {
    if (index >= MAX_SLICES)
        return NVML_ERROR_NOT_FOUND;
    *migDevice = &devices[device->gpu][index + 1];
    **migDevice = (struct nvmlDevice_st){.gpu = device->gpu, .slice = index + 1};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    snprintf(uuid, length, "%s-d0b1e000-0000-4000-8000-00000000%02x%02x", device->slice ? "MIG" : "GPU", device->slice,
             device->gpu);
    return ask(device, "uuid", &(unsigned long long){0});
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    snprintf(name, length, "Stand-in GPU");
    return ask(device, "name", &(unsigned long long){0});
}

/* A slice answers with the whole card's power, as a real one does. */
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) {
    return ask_unsigned(device, "power", 410000 + 60000 * wobble(), power);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy) {
    unsigned milliwatts = 0;
    nvmlDeviceGetPowerUsage(device, &milliwatts);
    double now = seconds_now();
    device->millijoules += device->counted_at ? device->milliwatts * (now - device->counted_at) : 5e9;
    device->milliwatts = milliwatts;
    device->counted_at = now;
    *energy = (unsigned long long)device->millijoules;
    return ask(device, "energy", energy);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization) {
    unsigned slices = 0;
    nvmlDeviceGetMaxMigDeviceCount(device, &slices);
    utilization->memory = 41;
    return slices ? NVML_ERROR_NOT_SUPPORTED
                  : ask_unsigned(device, "utilization", 84 + 9 * wobble(), &utilization->gpu);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    *memory = (nvmlMemory_t){.total = 80ULL << 30, .used = 62ULL << 30};
    nvmlReturn_t status = ask(device, "memory_used", &memory->used);
    memory->free = memory->total - memory->used;
    return status;
}

/* The keys that end in _v2 can make the newer functions fail, as an older driver's would. */
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    nvmlMemory_t old = {0};
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t status = ask(device, "memory_v2", &(unsigned long long){0});
    if (!status)
        status = nvmlDeviceGetMemoryInfo(device, &old);
    if (!status)
        *memory = (nvmlMemory_v2_t){nvmlMemory_v2, old.total, 0, old.free, old.used};
    return status;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType, unsigned *temp) {
    if (sensorType != NVML_TEMPERATURE_GPU)
        return NVML_ERROR_INVALID_ARGUMENT;
    return ask_unsigned(device, "temperature", 63 + 3 * wobble(), temp);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *temperature) {
    if (temperature->version != nvmlTemperature_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t status = ask(device, "temperature_v2", &(unsigned long long){0});
    return status ? status
                  : nvmlDeviceGetTemperature(device, temperature->sensorType, (unsigned *)&temperature->temperature);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    static const unsigned MEGAHERTZ[NVML_CLOCK_COUNT] = {
        [NVML_CLOCK_GRAPHICS] = 1965, [NVML_CLOCK_SM] = 1980, [NVML_CLOCK_MEM] = 2619, [NVML_CLOCK_VIDEO] = 1755};
    return type < NVML_CLOCK_COUNT ? ask_unsigned(device, "clock", MEGAHERTZ[type], clock)
                                   : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *clocksThrottleReasons) {
    *clocksThrottleReasons = nvmlClocksEventReasonNone;
    return ask(device, "reasons", clocksThrottleReasons);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *clocksEventReasons) {
    nvmlReturn_t status = ask(device, "reasons_v2", &(unsigned long long){0});
    return status ? status : nvmlDeviceGetCurrentClocksThrottleReasons(device, clocksEventReasons);
}

/* NaN for a field that this GPU lacks. It has the links of NVLink 4, with their sum. */
static double usual_rate(const nvmlFieldValue_t *field) {
    switch (field->fieldId) {
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX:
    case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX:
        return field->scopeId == UINT_MAX ? 2e7 : NAN;
    case NVML_FI_DEV_PCIE_COUNT_TX_BYTES:
    case NVML_FI_DEV_PCIE_COUNT_RX_BYTES:
        return 3e8;
    case NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES:
    case NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES:
        return NAN;
    default:
        return field->fieldId < NVML_FI_MAX ? 0 : NAN;
    }
}

static unsigned long long grow(nvmlDevice_t device, unsigned id, double usual) {
    struct growth *growth = &device->growths[id];
    unsigned long long rate = (unsigned long long)usual;
    char key[64];
    snprintf(key, sizeof key, "%u.rate%u", device->gpu, id);
    scripted(key, &rate);
    if (growth->counted_at)
        growth->total += (double)rate * (seconds_now() - growth->counted_at);
    growth->counted_at = seconds_now();
    return (unsigned long long)growth->total;
}

/* The fields of row remapping have 32 bits, and leave rubbish in the rest. */
static void answer_field(nvmlDevice_t device, nvmlFieldValue_t *field) {
    unsigned id = field->fieldId;
    bool is_link = id == NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES || id == NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES;
    bool is_narrow = id >= NVML_FI_DEV_REMAPPED_COR && id <= NVML_FI_DEV_REMAPPED_FAILURE;
    double rate = usual_rate(field);
    unsigned long long value = isnan(rate) ? 0 : grow(device, id, rate);
    char key[64];
    char text[64];
    snprintf(key, sizeof key, is_link ? "%u.field%u.%u" : "%u.field%u", device->gpu, id, field->scopeId);
    field->nvmlReturn = isnan(rate) && !look_up(key, text) ? NVML_ERROR_NOT_SUPPORTED : scripted(key, &value);
    field->valueType = is_narrow ? NVML_VALUE_TYPE_UNSIGNED_INT : NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    field->value.ullVal = is_narrow ? ULLONG_MAX : value;
    if (is_narrow)
        field->value.uiVal = (unsigned)value;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount, nvmlFieldValue_t *values) {
    nvmlReturn_t status = ask(device, "fields", &(unsigned long long){0});
    for (int i = 0; !status && i < valuesCount; i++)
        answer_field(device, &values[i]);
    return status;
}

/* The one at `index` in the GPU's list, or 0. */
static unsigned long long scripted_xid(nvmlDevice_t device, unsigned index) {
    char key[64];
    char list[64];
    snprintf(key, sizeof key, "%u.xids", device->gpu);
    char *rest = look_up(key, list) ? list : NULL;
    while (rest && index--)
        strsep(&rest, ",");
    return rest ? strtoull(rest, NULL, 10) : 0;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    nvmlReturn_t status = event_set.is_open ? NVML_ERROR_MEMORY : ask(NULL, "event_set", &(unsigned long long){0});
    event_set.is_open |= !status;
    *set = &event_set;
    return status;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    if (!starts)
        return NVML_ERROR_UNINITIALIZED;
    set->is_open = false;
    for (size_t gpu = 0; gpu < MAX_GPUS; gpu++)
        devices[gpu][0].is_watched = false;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes, nvmlEventSet_t set) {
    if (!set->is_open || eventTypes != nvmlEventTypeXidCriticalError || device->is_watched)
        abort();
    nvmlReturn_t status = ask(device, "watch", &(unsigned long long){0});
    device->is_watched = !status;
    for (device->xids_told = 0; scripted_xid(device, device->xids_told);)
        device->xids_told++;
    return status;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeoutms) {
    if (!set->is_open || !starts || timeoutms)
        abort();
    for (size_t gpu = 0; gpu < MAX_GPUS; gpu++) {
        nvmlDevice_t device = &devices[gpu][0];
        unsigned long long xid = device->is_watched ? scripted_xid(device, device->xids_told) : 0;
        if (!xid)
            continue;
        device->xids_told++;
        *data = (nvmlEventData_t){device, nvmlEventTypeXidCriticalError, xid, UINT_MAX, UINT_MAX};
        return NVML_SUCCESS;
    }
    return NVML_ERROR_TIMEOUT;
}
