/* Reads a GPU's error counts, throttled time and traffic, which NVML gives as fields. */
#include "base/clock.h"
#include "gpu/nvml_library.h"

#include <limits.h>

/* Each field costs a call into the driver, so most are read about once a second. */
#define SLOW_PERIOD_NS (950 * NS_PER_MS)
#define ALL_LINKS UINT_MAX

static const unsigned FIELDS[GPU_COUNTS] = {[GPU_ECC_UNCORRECTED] = NVML_FIELD_ECC_UNCORRECTED,
                                            [GPU_ROWS_CORRECTABLE] = NVML_FIELD_ROWS_CORRECTABLE,
                                            [GPU_ROWS_UNCORRECTABLE] = NVML_FIELD_ROWS_UNCORRECTABLE,
                                            [GPU_REMAP_PENDING] = NVML_FIELD_REMAP_PENDING,
                                            [GPU_REMAP_FAILED] = NVML_FIELD_REMAP_FAILED,
                                            [GPU_POWER_CAP_NS] = NVML_FIELD_POWER_CAP_NS,
                                            [GPU_SW_THERMAL_NS] = NVML_FIELD_SW_THERMAL_NS,
                                            [GPU_HW_THERMAL_NS] = NVML_FIELD_HW_THERMAL_NS,
                                            [GPU_POWER_BRAKE_NS] = NVML_FIELD_POWER_BRAKE_NS,
                                            [GPU_NVLINK_SENT] = NVML_FIELD_NVLINK_SENT_KIB,
                                            [GPU_NVLINK_RECEIVED] = NVML_FIELD_NVLINK_RECEIVED_KIB,
                                            [GPU_PCIE_SENT] = NVML_FIELD_PCIE_SENT,
                                            [GPU_PCIE_RECEIVED] = NVML_FIELD_PCIE_RECEIVED};

/* A field that NVML leaves alone stays unsupported. */
static struct nvml_field question(unsigned id, unsigned scope) {
    return (struct nvml_field){.id = id, .scope = scope, .status = NVML_UNSUPPORTED};
}

static uint64_t answer(const struct nvml_field *field) {
    if (field->status)
        return GPU_UNKNOWN;
    switch (field->type) {
    case NVML_IS_REAL:
        return field->value.real >= 0 && field->value.real < 0x1p63 ? (uint64_t)field->value.real : GPU_UNKNOWN;
    case NVML_IS_U16:
        return field->value.u16;
    case NVML_IS_U32:
        return field->value.u32;
    case NVML_IS_I32:
        return field->value.i32 >= 0 ? (uint64_t)field->value.i32 : GPU_UNKNOWN;
    case NVML_IS_LONG:
        return field->value.word;
    case NVML_IS_U64:
        return field->value.u64;
    case NVML_IS_I64:
        return field->value.i64 >= 0 ? (uint64_t)field->value.i64 : GPU_UNKNOWN;
    default:
        return GPU_UNKNOWN;
    }
}

/* NVLink 5 has no sum over its links. A link that is down gives nothing. */
static void sum_links(struct nvml *nvml, nvml_device device, unsigned link_count, struct gpu_counts *counts) {
    struct nvml_field fields[2 * NVML_MOST_LINKS];
    for (unsigned i = 0; i < 2 * link_count; i++)
        fields[i] = question(i % 2 ? NVML_FIELD_LINK_RECEIVED : NVML_FIELD_LINK_SENT, i / 2);
    if (CALL(nvml, fields, device, (int)(2 * link_count), fields))
        return;
    for (unsigned i = 0; i < 2 * link_count; i++) {
        uint64_t *sum = &counts->values[i % 2 ? GPU_NVLINK_RECEIVED : GPU_NVLINK_SENT];
        if (answer(&fields[i]) == GPU_UNKNOWN)
            continue;
        *sum = (*sum == GPU_UNKNOWN ? 0 : *sum) + answer(&fields[i]);
        counts->summed_links |= UINT64_C(1) << i;
    }
}

/* Turns the sums in KiB into bytes, or else adds up the links. */
static void finish_nvlink(struct nvml *nvml, nvml_device device, struct gpu_counts *counts) {
    uint64_t *values = counts->values;
    counts->summed_links = 0;
    if (values[GPU_NVLINK_SENT] != GPU_UNKNOWN) {
        for (size_t i = GPU_NVLINK_SENT; i <= GPU_NVLINK_RECEIVED; i++)
            values[i] = values[i] < GPU_UNKNOWN / 1024 ? values[i] * 1024 : GPU_UNKNOWN;
        return;
    }
    struct nvml_field links = question(NVML_FIELD_LINK_COUNT, 0);
    values[GPU_NVLINK_RECEIVED] = GPU_UNKNOWN;
    uint64_t link_count = CALL(nvml, fields, device, 1, &links) ? 0 : answer(&links);
    /* With more links than we know of, a sum would be too low. */
    if (link_count && link_count <= NVML_MOST_LINKS)
        sum_links(nvml, device, (unsigned)link_count, counts);
}

int nvml_read_counts(struct nvml *nvml, nvml_device device, struct gpu_counts *counts) {
    struct nvml_field fields[GPU_COUNTS];
    bool reads_all = !counts->taken_ns || monotonic_ns() - counts->taken_ns >= SLOW_PERIOD_NS;
    int first = reads_all ? 0 : GPU_PCIE_SENT;
    for (int i = first; i < GPU_COUNTS; i++)
        fields[i] = question(FIELDS[i], i == GPU_NVLINK_SENT || i == GPU_NVLINK_RECEIVED ? ALL_LINKS : 0);
    int status = CALL(nvml, fields, device, GPU_COUNTS - first, fields + first);
    for (int i = first; i < GPU_COUNTS; i++)
        counts->values[i] = status ? GPU_UNKNOWN : answer(&fields[i]);
    if (reads_all)
        counts->taken_ns = monotonic_ns();
    if (reads_all && !status)
        finish_nvlink(nvml, device, counts);
    return status;
}
