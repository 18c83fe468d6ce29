/* Reads every GPU through NVML, which is loaded at run time. */
#pragma once

#include "base/buffer.h"
#include "gpu/reading.h"

/* Loads the library, and makes no call into it. NULL, with the reason in `error`, if it is absent. */
struct nvml *nvml_load(struct buffer *error);

/* These can block for any length of time. `sweep` must be the same one at each call. */
void nvml_sweep(struct nvml *nvml, struct gpu_sweep *sweep);
/* In place of a sweep: shuts NVML down until the next one. */
void nvml_release(struct nvml *nvml, struct gpu_sweep *sweep);
void nvml_free(struct nvml *nvml);
