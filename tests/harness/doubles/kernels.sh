#!/bin/sh
# Usage: kernels.sh MODEL SECONDS
# Feeds kernel series for a model: the real CUPTI library, injected into a program on the stand-ins.
set -eu
build=$(realpath "$(dirname "$0")/../../${INFERMETER_TEST_BUILD:-build}")
library=$build/libinfermeter-cupti.so
exec env LD_LIBRARY_PATH="$build/tests/doubles" CUDA_INJECTION64_PATH="$library" NVTX_INJECTION64_PATH="$library" \
    INFERMETER_MODEL="$1" INFERMETER_LEVEL=kernel INFERMETER_NVTX_LANES=prefill,decode INFERMETER_KERNEL_PERIOD_MS=500 \
    "$build/tests/gpu/unmodified" "$(($2 * 10))" </dev/null
