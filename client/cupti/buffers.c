#include "buffers.h"

#include "lanes.h"

#include <pthread.h>
#include <stdatomic.h>

/* A buffer with an unfinished record is not handed back, so a large one would hold up the news from a
 * GPU that is always busy. The limit keeps a tracer that has fallen behind to 64 MiB: half of it
 * waiting, and half being read. */
enum { BUFFER_BYTES = 64 << 10, MAX_QUEUED = 512 };

struct buffer {
    struct buffer *next;
    uint8_t *bytes; /* a block of its own, since another tool that is handed it may well free it */
    size_t filled;
    bool is_given_up; /* it is still ours if it comes back, but is not read */
};

/* It guards the two lists and the count, and is never held over a call to CUPTI. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *lent;
static struct buffer *returned;
static size_t returned_count;

static atomic_size_t discarded_records;
static atomic_bool asked;
static atomic_bool met_foreign;

/* Every later version of the record starts with this one's fields. */
typedef CUpti_ActivityKernel9 kernel_record;

static const kernel_record *next_kernel(struct buffer *buffer, CUpti_Activity **record) {
    while (buffer->filled && cupti.cuptiActivityGetNextRecord(buffer->bytes, buffer->filled, record) == CUPTI_SUCCESS)
        if ((*record)->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            return (const kernel_record *)*record;
    return NULL;
}

/* Returns the next one. */
static struct buffer *free_buffer(struct buffer *buffer) {
    struct buffer *next = buffer->next;
    free(buffer->bytes);
    free(buffer);
    return next;
}

/* Refusing a buffer can crash CUPTI before CUDA 12.9, so there is no pool to run out of. */
void CUPTIAPI buffers_lend(uint8_t **bytes, size_t *size, size_t *most_records) {
    struct buffer *buffer = calloc(1, sizeof *buffer);
    *bytes = buffer ? malloc(BUFFER_BYTES) : NULL;
    *size = *bytes ? BUFFER_BYTES : 0;
    *most_records = 0;
    asked = true;
    if (!*bytes) {
        free(buffer);
        return;
    }
    buffer->bytes = *bytes;
    pthread_mutex_lock(&lock);
    buffer->next = lent;
    lent = buffer;
    pthread_mutex_unlock(&lock);
}

/* With the lock held. NULL if those bytes are not ours. */
static struct buffer *take_from_lent(const uint8_t *bytes) {
    struct buffer **link = &lent;
    while (*link && (*link)->bytes != bytes)
        link = &(*link)->next;
    struct buffer *buffer = *link;
    if (buffer)
        *link = buffer->next;
    return buffer;
}

static void discard(struct buffer *buffer) {
    for (CUpti_Activity *record = NULL; next_kernel(buffer, &record);)
        discarded_records++;
    free_buffer(buffer);
}

void CUPTIAPI buffers_take_back(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size, size_t filled) {
    (void)context;
    (void)stream;
    if (!bytes)
        return;
    pthread_mutex_lock(&lock);
    struct buffer *buffer = size == BUFFER_BYTES ? take_from_lent(bytes) : NULL;
    bool is_wanted = buffer && !buffer->is_given_up && returned_count < MAX_QUEUED;
    if (buffer)
        buffer->filled = filled <= BUFFER_BYTES ? filled : 0;
    if (is_wanted) {
        buffer->next = returned;
        returned = buffer;
        returned_count++;
    }
    pthread_mutex_unlock(&lock);
    if (!buffer)
        met_foreign = true;
    else if (!is_wanted)
        discard(buffer);
}

bool buffers_are_out(void) {
    pthread_mutex_lock(&lock);
    bool are_out = returned;
    for (const struct buffer *buffer = lent; buffer; buffer = buffer->next)
        are_out |= !buffer->is_given_up;
    pthread_mutex_unlock(&lock);
    return are_out;
}

bool buffers_were_asked_for(void) {
    return atomic_exchange(&asked, false);
}

bool buffers_met_a_foreign_one(void) {
    return atomic_exchange(&met_foreign, false);
}

/* Oldest first, so that records are judged in the order of their coming. */
static struct buffer *take_returned(void) {
    struct buffer *in_order = NULL;
    pthread_mutex_lock(&lock);
    while (returned) {
        struct buffer *buffer = returned;
        returned = buffer->next;
        buffer->next = in_order;
        in_order = buffer;
    }
    returned_count = 0;
    pthread_mutex_unlock(&lock);
    return in_order;
}

static void add_kernel(struct totals *totals, const kernel_record *record) {
    struct kernel_run run = {.lane = lane_of_launch(record->correlationId),
                             .device = record->deviceId,
                             .mangled = record->name,
                             .start_ns = record->start,
                             .end_ns = record->end};
    totals_add(totals, &run);
}

void buffers_read(struct totals *totals) {
    size_t dropped = 0;
    for (struct buffer *buffer = take_returned(); buffer; buffer = free_buffer(buffer)) {
        const kernel_record *kernel;
        for (CUpti_Activity *record = NULL; (kernel = next_kernel(buffer, &record));)
            add_kernel(totals, kernel);
    }
    /* Reading CUPTI's count resets it. */
    if (cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) != CUPTI_SUCCESS)
        dropped = 0;
    totals_add_lost(totals, dropped + atomic_exchange(&discarded_records, 0));
}

void buffers_give_up(void) {
    for (struct buffer *buffer = take_returned(); buffer;)
        buffer = free_buffer(buffer);
    discarded_records = 0;
    pthread_mutex_lock(&lock);
    for (struct buffer *buffer = lent; buffer; buffer = buffer->next)
        buffer->is_given_up = true;
    pthread_mutex_unlock(&lock);
}
