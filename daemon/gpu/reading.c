#include "gpu/reading.h"

#include "catalog/loss.h"

#include <stdio.h>

void gpu_report_absurd(const char *uuid, const char *what, double value) {
    char subject[2 * GPU_TEXT_BYTES];
    char detail[32];
    snprintf(subject, sizeof subject, "%s of %s", what, uuid);
    snprintf(detail, sizeof detail, "%.10g", value);
    loss_count(LOSS_NVML_ABSURD, 1, subject, detail);
}
