#include "buffers.h"

#include "lanes.h"

#include <stdatomic.h>

/* A buffer with an unfinished record is not handed back, so a large one would hold up the news from a
 * GPU that is always busy. The limit keeps a tracer that has fallen behind to 64 MiB. */
enum { BUFFER_BYTES = 64 << 10, MAX_QUEUED = 1024 };

struct buffer {
    struct buffer *next;
    size_t filled;
    _Alignas(8) uint8_t bytes[BUFFER_BYTES];
};

static struct buffer *_Atomic returned;
static atomic_size_t lent;
static atomic_size_t queued;
static atomic_size_t discarded_records;

/* Every later version of the record starts with this one's fields. */
typedef CUpti_ActivityKernel9 kernel_record;

static const kernel_record *next_kernel(struct buffer *buffer, CUpti_Activity **record) {
    while (buffer->filled && cupti.cuptiActivityGetNextRecord(buffer->bytes, buffer->filled, record) == CUPTI_SUCCESS)
        if ((*record)->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            return (const kernel_record *)*record;
    return NULL;
}

/* Refusing a buffer can crash CUPTI before CUDA 12.9, so there is no pool to run out of. */
void CUPTIAPI buffers_lend(uint8_t **bytes, size_t *size, size_t *most_records) {
    struct buffer *buffer = malloc(sizeof *buffer);
    *bytes = buffer ? buffer->bytes : NULL;
    *size = buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
    lent += buffer != NULL;
}

void CUPTIAPI buffers_take_back(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size, size_t filled) {
    (void)context;
    (void)stream;
    (void)size;
    if (!bytes)
        return;
    struct buffer *buffer = (struct buffer *)(void *)(bytes - offsetof(struct buffer, bytes));
    buffer->filled = filled;
    if (queued < MAX_QUEUED) {
        queued++;
        buffer->next = returned;
        while (!atomic_compare_exchange_weak(&returned, &buffer->next, buffer))
            continue;
    } else {
        for (CUpti_Activity *record = NULL; next_kernel(buffer, &record);)
            discarded_records++;
        free(buffer);
    }
    lent--;
}

bool buffers_are_out(void) {
    return lent || returned;
}

uint64_t buffers_read(struct totals *totals) {
    size_t dropped = 0;
    uint64_t kernels = 0;
    struct buffer *buffer = atomic_exchange(&returned, NULL);
    while (buffer) {
        const kernel_record *kernel;
        for (CUpti_Activity *record = NULL; (kernel = next_kernel(buffer, &record)); kernels++)
            totals_add(totals, lane_of_launch(kernel->correlationId), kernel->name, kernel->start, kernel->end);
        struct buffer *next = buffer->next;
        free(buffer);
        queued--;
        buffer = next;
    }
    /* Reading CUPTI's count resets it. */
    if (cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) != CUPTI_SUCCESS)
        dropped = 0;
    dropped += atomic_exchange(&discarded_records, 0);
    totals_add_lost(totals, dropped);
    return kernels + dropped;
}
