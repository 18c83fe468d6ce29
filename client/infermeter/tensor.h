/* The tensor operations pack, for a tensor library or an engine's own kernels. Register once and
 * keep the results. Times come from infermeter_now.
 *
 * Each event is also logged with its details: an error at level error, and the rest at level debug,
 * which costs one check until the daemon is asked for it. */
#ifndef INFERMETER_TENSOR_H
#define INFERMETER_TENSOR_H

#include <infermeter/log.h>
#include <infermeter/pack.h>

/* Registering copies the name, for the log, and refuses one that is longer than this. */
enum { INFERMETER_TENSOR_MAX_NAME = 63 };

typedef struct {
    char text[INFERMETER_TENSOR_MAX_NAME + 1];
} imcore_tensor_name;

typedef struct {
    imcore_tensor_name name;
    infermeter_counter_id operations;
    infermeter_counter_id errors;
    infermeter_histogram_id duration;
    uint64_t reserved[5];
} infermeter_tensor_op_id;

typedef struct {
    imcore_tensor_name name;
    infermeter_counter_id choices;
    uint64_t reserved[7];
} infermeter_tensor_backend_id;

typedef struct {
    imcore_tensor_name name;
    infermeter_counter_id quantizations;
    infermeter_histogram_id compression;
    uint64_t reserved[6];
} infermeter_tensor_format_id;

typedef struct {
    imcore_tensor_name name;
    infermeter_gauge_id bytes;
    uint64_t reserved[7];
} infermeter_tensor_pool_id;

typedef struct {
    infermeter_tensor_op_id matmul; /* this and dot are for reporting their errors */
    infermeter_tensor_op_id dot;
    infermeter_tensor_pool_id resident;
    infermeter_counter_id matmul_flops;
    infermeter_counter_id matmul_seconds;
    infermeter_histogram_id matmul_duration;
    infermeter_histogram_id dot_size;
    infermeter_histogram_id backward_duration;
    infermeter_histogram_id backward_nodes;
    uint64_t reserved[10];
} infermeter_tensor_id;

static_assert(sizeof(infermeter_tensor_op_id) == 128 && sizeof(infermeter_tensor_backend_id) == 128, "ABI");
static_assert(sizeof(infermeter_tensor_format_id) == 128 && sizeof(infermeter_tensor_pool_id) == 128, "ABI");
static_assert(sizeof(infermeter_tensor_id) == 512, "ABI");

/* Clears an id and copies its name. Returns the copy, or NULL, which registering refuses. */
static inline const char *imcore_tensor_start(void *id, size_t id_bytes, const char *name) {
    memset(id, 0, id_bytes);
    if (!name || strlen(name) > INFERMETER_TENSOR_MAX_NAME)
        return NULL;
    return (const char *)memcpy(id, name, strlen(name) + 1);
}

/* A kind of operation, such as "add" or "softmax". */
static inline infermeter_tensor_op_id infermeter_tensor_op(infermeter *m, const char *name) {
    const double bounds[] = {1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 1e-2};
    infermeter_tensor_op_id op;
    const char *labels[] = {"op", imcore_tensor_start(&op, sizeof op, name), NULL};
    op.operations = infermeter_counter(m, "infermeter_tensor_operations_total", "Tensor operations.", labels);
    op.errors = infermeter_counter(m, "infermeter_tensor_errors_total", "Tensor operations that failed.", labels);
    op.duration = infermeter_histogram(m, "infermeter_tensor_operation_duration_seconds",
                                       "Time for one tensor operation.", labels, bounds, IMCORE_COUNT_OF(bounds));
    return op;
}

/* Something that can run operations, such as "avx2" or "cuda". */
static inline infermeter_tensor_backend_id infermeter_tensor_backend(infermeter *m, const char *name) {
    infermeter_tensor_backend_id backend;
    const char *labels[] = {"backend", imcore_tensor_start(&backend, sizeof backend, name), NULL};
    backend.choices =
        infermeter_counter(m, "infermeter_tensor_backend_choices_total", "Times that a backend was chosen.", labels);
    return backend;
}

/* A format to quantize to, such as "q4_0". */
static inline infermeter_tensor_format_id infermeter_tensor_format(infermeter *m, const char *name) {
    const double bounds[] = {1, 1.5, 2, 3, 4, 6, 8, 12, 16, 32};
    infermeter_tensor_format_id format;
    const char *labels[] = {"format", imcore_tensor_start(&format, sizeof format, name), NULL};
    format.quantizations = infermeter_counter(m, "infermeter_tensor_quantizations_total", "Tensors quantized.", labels);
    format.compression =
        infermeter_histogram(m, "infermeter_tensor_compression_ratio", "Bytes before quantizing over bytes after.",
                             labels, bounds, IMCORE_COUNT_OF(bounds));
    return format;
}

/* A pool of memory, such as "weights". Live producers' pools of one name add up. */
static inline infermeter_tensor_pool_id infermeter_tensor_pool(infermeter *m, const char *name) {
    infermeter_tensor_pool_id pool;
    const char *labels[] = {"pool", imcore_tensor_start(&pool, sizeof pool, name), NULL};
    pool.bytes = infermeter_gauge(m, "infermeter_tensor_memory_bytes", "Memory in use.", labels, INFERMETER_GAUGE_SUM);
    return pool;
}

/* Matrix products, dot products, backward passes and the process's resident memory. */
static inline infermeter_tensor_id infermeter_tensor(infermeter *m) {
    const double matmul[] = {1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 1e-2, 2.5e-2, 5e-2, 0.1};
    const double backward[] = {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 1e-2, 2.5e-2, 5e-2, 0.1};
    const double sizes[] = {4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576};
    infermeter_tensor_id id = {
        infermeter_tensor_op(m, "matmul"),
        infermeter_tensor_op(m, "dot"),
        infermeter_tensor_pool(m, "resident"),
        infermeter_counter(m, "infermeter_tensor_matmul_flops_total",
                           "Floating-point operations in matrix products, at 2mnk each.", NULL),
        infermeter_counter(m, "infermeter_tensor_matmul_seconds_total", "Time that those operations took.", NULL),
        infermeter_histogram(m, "infermeter_tensor_matmul_duration_seconds", "Time for one matrix product.", NULL,
                             matmul, IMCORE_COUNT_OF(matmul)),
        infermeter_histogram(m, "infermeter_tensor_dot_elements", "Length of the vectors in one dot product.", NULL,
                             sizes, IMCORE_COUNT_OF(sizes)),
        infermeter_histogram(m, "infermeter_tensor_backward_duration_seconds", "Time for one backward pass.", NULL,
                             backward, IMCORE_COUNT_OF(backward)),
        infermeter_histogram(m, "infermeter_tensor_backward_nodes", "Graph nodes in one backward pass.", NULL, sizes,
                             IMCORE_COUNT_OF(sizes)),
        {0}};
    return id;
}

/* Makes a field that is left out of the log if its value is negative, which means "not measured". */
static inline infermeter_field imcore_measured(const char *key, double value) {
    return infermeter_number(value < 0 ? NULL : key, value);
}

/* Writes "2x3x4" backwards from `end`, by hand because a signal handler may not call snprintf. */
static inline const char *imcore_shape_text(char *end, const int64_t *shape, size_t rank) {
    *--end = '\0';
    while (rank) {
        rank--;
        uint64_t size = shape[rank] < 0 ? 0 - (uint64_t)shape[rank] : (uint64_t)shape[rank];
        do {
            *--end = (char)('0' + size % 10);
            size /= 10;
        } while (size);
        if (shape[rank] < 0)
            *--end = '-';
        if (rank)
            *--end = 'x';
    }
    return end;
}

IMCORE_COLD void imcore_log_operation(infermeter *m, const char *op, const int64_t *shape, size_t rank,
                                      double seconds) {
    enum { MAX_RANK = 16 };
    char text[MAX_RANK * sizeof "-9223372036854775808"];
    const char *shown = imcore_shape_text(text + sizeof text, shape, !shape ? 0 : rank < MAX_RANK ? rank : +MAX_RANK);
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor operation", infermeter_text("op", op),
                   infermeter_text(*shown ? "shape" : NULL, shown),
                   infermeter_integer(rank > MAX_RANK ? "rank" : NULL, (int64_t)rank),
                   imcore_measured("seconds", seconds));
}

/* Returns its seconds, or -1 if its times make no sense. */
IMCORE_HOT double imcore_count_operation(infermeter *m, const infermeter_tensor_op_id *op, uint64_t start_ns,
                                         uint64_t end_ns) {
    infermeter_add(m, op->operations, 1);
    return imcore_observe_span(m, op->duration, start_ns, end_ns);
}

/* One operation. `shape`, which may be NULL, is only for the log. */
static inline void infermeter_tensor_operation(infermeter *m, const infermeter_tensor_op_id *op, const int64_t *shape,
                                               size_t rank, uint64_t start_ns, uint64_t end_ns) {
    double seconds = imcore_count_operation(m, op, start_ns, end_ns);
    if (infermeter_log_enabled(m, INFERMETER_LOG_DEBUG))
        imcore_log_operation(m, op->name.text, shape, rank, seconds);
}

/* A backend was chosen for an operation. Matrix and dot products count their own choice. */
static inline void infermeter_tensor_choose(infermeter *m, const infermeter_tensor_op_id *op,
                                            const infermeter_tensor_backend_id *backend) {
    infermeter_add(m, backend->choices, 1);
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor backend", infermeter_text("op", op->name.text),
                   infermeter_text("backend", backend->name.text));
}

/* The product of a rows-by-inner matrix and an inner-by-columns one. Its operations and seconds are
 * counters, both or neither, so that their ratio stays true when a full ring drops samples. */
static inline void infermeter_tensor_matmul(infermeter *m, const infermeter_tensor_id *id,
                                            const infermeter_tensor_backend_id *backend, int64_t rows, int64_t columns,
                                            int64_t inner, uint64_t start_ns, uint64_t end_ns) {
    if (!imcore_admits(m, rows >= 0 && columns >= 0 && inner >= 0))
        return;
    double flops = 2 * (double)rows * (double)columns * (double)inner;
    double seconds = imcore_count_operation(m, &id->matmul, start_ns, end_ns);
    infermeter_add(m, backend->choices, 1);
    if (seconds >= 0) {
        infermeter_add(m, id->matmul_flops, flops);
        infermeter_add(m, id->matmul_seconds, seconds);
        infermeter_observe(m, id->matmul_duration, seconds);
    }
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor matmul", infermeter_text("backend", backend->name.text),
                   infermeter_integer("m", rows), infermeter_integer("n", columns), infermeter_integer("k", inner),
                   imcore_measured("seconds", seconds),
                   imcore_measured("gflops_per_second", seconds > 0 ? flops / (double)(end_ns - start_ns) : -1));
}

static inline void infermeter_tensor_dot(infermeter *m, const infermeter_tensor_id *id,
                                         const infermeter_tensor_backend_id *backend, int64_t elements,
                                         uint64_t start_ns, uint64_t end_ns) {
    if (!imcore_admits(m, elements >= 0))
        return;
    double seconds = imcore_count_operation(m, &id->dot, start_ns, end_ns);
    infermeter_add(m, backend->choices, 1);
    infermeter_observe(m, id->dot_size, (double)elements);
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor dot", infermeter_text("backend", backend->name.text),
                   infermeter_integer("elements", elements), imcore_measured("seconds", seconds));
}

/* A backward pass through a graph of `nodes` nodes. */
static inline void infermeter_tensor_backward(infermeter *m, const infermeter_tensor_id *id, int64_t nodes,
                                              uint64_t start_ns, uint64_t end_ns) {
    if (!imcore_admits(m, nodes >= 0))
        return;
    double seconds = imcore_observe_span(m, id->backward_duration, start_ns, end_ns);
    infermeter_observe(m, id->backward_nodes, (double)nodes);
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor backward", infermeter_integer("nodes", nodes),
                   imcore_measured("seconds", seconds));
}

static inline void infermeter_tensor_quantize(infermeter *m, const infermeter_tensor_format_id *format,
                                              int64_t bytes_before, int64_t bytes_after) {
    if (!imcore_admits(m, bytes_before > 0 && bytes_after > 0))
        return;
    double ratio = (double)bytes_before / (double)bytes_after;
    infermeter_add(m, format->quantizations, 1);
    infermeter_observe(m, format->compression, ratio);
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor quantization", infermeter_text("format", format->name.text),
                   infermeter_integer("bytes_before", bytes_before), infermeter_integer("bytes_after", bytes_after),
                   infermeter_number("compression_ratio", ratio));
}

/* An operation failed. `reason` is free text, so it goes to the log and never into a label. */
static inline void infermeter_tensor_error(infermeter *m, const infermeter_tensor_op_id *op, const char *reason) {
    infermeter_add(m, op->errors, 1);
    INFERMETER_LOG(m, INFERMETER_LOG_ERROR, "tensor error", infermeter_text("op", op->name.text),
                   infermeter_text("reason", reason));
}

static inline void infermeter_tensor_set_memory(infermeter *m, const infermeter_tensor_pool_id *pool, int64_t bytes) {
    if (!imcore_admits(m, bytes >= 0))
        return;
    infermeter_set(m, pool->bytes, (double)bytes);
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "tensor memory", infermeter_text("pool", pool->name.text),
                   infermeter_integer("bytes", bytes));
}

/* Sets the pool "resident" to the process's resident memory, and returns whether it could. It reads
 * /proc, so keep it off the hot path. */
IMCORE_COLD bool infermeter_tensor_read_resident_memory(infermeter *m, const infermeter_tensor_id *id) {
    if (!infermeter_enabled(m))
        return false;
    char text[64] = "";
    int host_error = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : read(file, text, sizeof text - 1);
    const char *second_field = got > 0 ? strchr(text, ' ') : NULL;
    if (file >= 0)
        close(file);
    if (second_field)
        infermeter_tensor_set_memory(m, &id->resident, strtoll(second_field, NULL, 10) * sysconf(_SC_PAGESIZE));
    pthread_setcancelstate(cancel_state, NULL);
    errno = host_error;
    return second_field != NULL;
}

#endif
