/* A stand-in for libnvidia-ml.so.1. By default it shows one busy GPU.
 *
 * NVML_DOUBLE_SCRIPT names a file that is read again at every call. Each line is a key and a value:
 *
 *     count 2            a key that is not about one GPU: init, count
 *     1.power 300000     a reading of GPU 1, in NVML's units; see the functions below for the keys
 *     0.energy !3        a status to fail with
 *     0.all !15          the same for every reading of that GPU
 *     0.power hang       the call does not return while the line is there
 *
 * Unless it is scripted, the energy counter is the integral of the power. NVML_DOUBLE_CALLS names a
 * file that grows by a byte at each call. */
#include "daemon/gpu/nvml_abi.h"

#include <assert.h>
#include <math.h>
#include <nvml.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define SAME(ours, theirs) ((int)(ours) == (int)(theirs))
#define SAME_FIELD(ours, field, theirs, their_field) \
    static_assert(                                   \
        offsetof(struct ours, field) == offsetof(theirs, their_field) && sizeof(struct ours) == sizeof(theirs), #ours)
static_assert(SAME(NVML_OK, NVML_SUCCESS) && SAME(NVML_UNSUPPORTED, NVML_ERROR_NOT_SUPPORTED) &&
                  SAME(NVML_FORBIDDEN, NVML_ERROR_NO_PERMISSION) &&
                  SAME(NVML_NO_SUCH_FUNCTION, NVML_ERROR_FUNCTION_NOT_FOUND) &&
                  SAME(NVML_LOST, NVML_ERROR_GPU_IS_LOST) && SAME(NVML_NEEDS_RESET, NVML_ERROR_RESET_REQUIRED) &&
                  SAME(NVML_OTHER_VERSION, NVML_ERROR_ARGUMENT_VERSION_MISMATCH),
              "the daemon's statuses are NVML's");
SAME_FIELD(nvml_utilization, gpu, nvmlUtilization_t, gpu);
SAME_FIELD(nvml_memory, total, nvmlMemory_t, total);
SAME_FIELD(nvml_memory, used, nvmlMemory_t, used);
SAME_FIELD(nvml_memory_v2, total, nvmlMemory_v2_t, total);
SAME_FIELD(nvml_memory_v2, used, nvmlMemory_v2_t, used);
SAME_FIELD(nvml_temperature, celsius, nvmlTemperature_t, temperature);
#define IS_DECLARED(name, symbol, parameters) static_assert(sizeof &symbol, #symbol); /* NOLINT */
NVML_CALLS(IS_DECLARED)

enum { MAX_GPUS = 16, MAX_SLICES = 7 };

static struct nvmlDevice_st {
    unsigned gpu, slice; /* a slice of 0 is the whole card */
    double millijoules, milliwatts, counted_at;
} devices[MAX_GPUS][MAX_SLICES + 1];
static int starts;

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
    if (calls)
        fputc('.', calls), fclose(calls);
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
    starts += !status;
    return status;
}

nvmlReturn_t nvmlShutdown(void) {
    return starts ? starts--, NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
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
