# Stand-ins for NVIDIA's libraries, compiled against NVIDIA's own headers. No figure comes from them.
#
# One GPU for the daemon; nvml.c says how to script faults:
#   LD_LIBRARY_PATH=build/tests/doubles build/infermeterd

DOUBLES := $(BUILD)/tests/doubles
DOUBLE_CC = $(CLIENT_CC) -D_GNU_SOURCE -iquote . -shared -fPIC -Wl,-soname,$(@F)

# nvml.h comes from NVIDIA's wheel in requirements.txt, so this stand-in needs no toolkit.
NVML_INCLUDE ?= $$(echo $(VENV)/lib/python*/site-packages)/nvidia/cu13/include
TEST_PROGRAMS += $(DOUBLES)/libnvidia-ml.so.1

$(DOUBLES)/libnvidia-ml.so.1: tests/harness/doubles/nvml.c tests/harness/doubles/nvml_abi_check.h daemon/gpu/nvml_abi.h | build/tools/venv/ready
	$(call SAY,CC) $(DOUBLE_CC) -isystem $(NVML_INCLUDE) $< -o $@ -lm

$(BUILD)/tidy/tests/harness/doubles/nvml.c.ok: TIDY_FLAGS += -isystem $(NVML_INCLUDE)
$(BUILD)/tidy/tests/harness/doubles/nvml.c.ok: | build/tools/venv/ready

CUDA_DOUBLE_SOURCES := $(addprefix tests/harness/doubles/,cuda.c cupti.c kineto.c)
CUDA_DOUBLES := $(DOUBLES)/libcuda.so.1 $(DOUBLES)/libcupti.so.13 $(DOUBLES)/libcupti.so.12 $(DOUBLES)/libkineto.so
ifneq ($(CUPTI_HOME),)
TEST_PROGRAMS += $(CUDA_DOUBLES)
$(CUDA_DOUBLE_SOURCES:%=$(BUILD)/tidy/%.ok): TIDY_FLAGS += $(CUDA_FLAGS)
else
TIDY_SKIP += $(CUDA_DOUBLE_SOURCES)
endif

$(DOUBLES)/libcuda.so.1: tests/harness/doubles/cuda.c tests/harness/doubles/cuda_double.h $(HEADERS)
	$(call SAY,CC) $(DOUBLE_CC) $(CUDA_FLAGS) $< -o $@ -ldl

$(DOUBLES)/libcupti.so.13 $(DOUBLES)/libcupti.so.12: tests/harness/doubles/cupti.c $(DOUBLES)/libcuda.so.1
	$(call SAY,CC) $(DOUBLE_CC) $(CUDA_FLAGS) $^ -o $@ -ldl

$(DOUBLES)/libkineto.so: tests/harness/doubles/kineto.c tests/harness/doubles/kineto.h $(DOUBLES)/libcupti.so.13
	$(call SAY,CC) $(DOUBLE_CC) $(CUDA_FLAGS) $(filter-out %.h,$^) -o $@ -Wl,-rpath,'$$ORIGIN'
