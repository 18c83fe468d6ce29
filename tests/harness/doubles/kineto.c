/* A stand-in for the way that PyTorch's profiler uses CUPTI. Its buffers are not from malloc.
 *
 * The older one subscribes at its first profile and never lets go, and profiles only the CPU if it cannot.
 * The newer one does not subscribe. Both give CUPTI the CPU's cycle counter as its clock, for good. */
#include "kineto.h"

#include <cupti.h>

#include <stdatomic.h>
#include <time.h>

enum { BUFFERS = 16, BUFFER_BYTES = 1 << 20, CYCLES_IN_A_NANOSECOND = 3 };

static _Alignas(8) uint8_t buffers[BUFFERS][BUFFER_BYTES];
static atomic_uint buffers_lent;
static atomic_uint kernels;
static bool is_tracing;
static CUpti_SubscriberHandle subscriber;

static void CUPTIAPI lend(uint8_t **bytes, size_t *size, size_t *most_records) {
    *bytes = buffers[buffers_lent++ % BUFFERS];
    *size = BUFFER_BYTES;
    *most_records = 0;
}

static bool is_ours(const uint8_t *bytes) {
    return (uintptr_t)bytes - (uintptr_t)buffers < sizeof buffers;
}

static void CUPTIAPI take_back(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size, size_t filled) {
    (void)context;
    (void)stream;
    (void)size;
    CUpti_Activity *record = NULL;
    while (is_ours(bytes) && cuptiActivityGetNextRecord(bytes, filled, &record) == CUPTI_SUCCESS)
        kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
}

static uint64_t CUPTIAPI cycles(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec) * CYCLES_IN_A_NANOSECOND;
}

static void CUPTIAPI ignore(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    (void)unused;
    (void)domain;
    (void)id;
    (void)data;
}

void kineto_start(unsigned habits) {
    kernels = 0;
    if (habits & KINETO_SUBSCRIBES && !subscriber && cuptiSubscribe(&subscriber, ignore, NULL) != CUPTI_SUCCESS)
        return;
    if (habits & KINETO_SETS_CLOCK)
        cuptiActivityRegisterTimestampCallback(cycles);
    if (habits & KINETO_TAKES_BUFFERS) {
        cuptiActivityRegisterCallbacks(lend, take_back);
        is_tracing = cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS;
    }
}

unsigned kineto_stop(void) {
    if (is_tracing) {
        cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    }
    is_tracing = false;
    return kernels;
}
