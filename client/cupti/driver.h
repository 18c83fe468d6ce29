/* What the tracer asks of the CUDA driver itself. Never call these from a CUPTI callback. */
#pragma once

#include <infermeter/cuda.h>

/* 12 for a driver of CUDA 12, or 0 if there is none. */
int driver_major_version(void);

bool driver_device_uuid(uint32_t device, char uuid[IMCUDA_UUID_BYTES]);
