# CUDA programs for the tests, which run them on the stand-ins, and for the check on a real GPU.

GPU_TESTS := $(BUILD)/tests/gpu
GPU_PROGRAMS := $(GPU_TESTS)/cuda_driver $(GPU_TESTS)/unmodified
GPU_CHECK = PYTHONPATH=tests INFERMETER_TEST_BUILD=$(BUILD) python3 tests/gpu/gpu_check.py --report $(BUILD)/gpu-report.txt
GPU_CHECK_FILES = $(CUPTI_LIBRARY) $(GPU_PROGRAMS) $(GPU_TESTS)/kernels.ptx $(PYTHON_BUILT)
GPU_STAND_INS = $(CUDA_DOUBLES) $(DOUBLES)/libnvidia-ml.so.1
NEED_TOOLKIT = $(if $(CUPTI_HOME),,echo "$@: no CUDA Toolkit with CUPTI in CUDA_HOME=$(CUDA_HOME)" >&2; exit 1)

# For the tests that use NVIDIA's own libraries, which need no GPU.
export INFERMETER_TEST_CUPTI := $(TOOLKIT_CUPTI)
export INFERMETER_TEST_CUDA_HOME := $(CUDA_HOME)

ifneq ($(CUPTI_HOME),)
TEST_PROGRAMS += $(GPU_PROGRAMS) $(GPU_TESTS)/kernels.ptx
$(BUILD)/tidy/tests/gpu/%.ok: TIDY_FLAGS += $(CUDA_FLAGS)
else
TIDY_SKIP += $(GPU_PROGRAMS:$(BUILD)/%=%.c)
endif

# They link with NVIDIA's stub, and find a driver or its stand-in when they run.
$(GPU_TESTS)/cuda_driver: GPU_LIBS = -L$(BUILD) -linfermeter-cupti -Wl,-rpath,'$$ORIGIN/../..'
$(GPU_TESTS)/cuda_driver: | $(CUPTI_LIBRARY)
$(GPU_PROGRAMS): $(BUILD)/%: %.c tests/gpu/launching.h $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -D_GNU_SOURCE $(CUDA_FLAGS) $< -o $@ $(GPU_LIBS) -L$(CUDA_HOME)/lib64/stubs -lcuda -ldl

$(GPU_TESTS)/kernels.ptx: tests/gpu/kernels.ptx
	@mkdir -p $(@D) && cp $< $@

# The programs again, linked to find their libraries beside them. LD_LIBRARY_PATH would reach what they start, too.
BUNDLED_LINK = $(LINK) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib'
$(BUILD)/bundled/infermeterd: $(BUILD)/obj/daemon/main.o $(LIBRARY)
	$(call SAY,LINK) $(BUNDLED_LINK) $(DAEMON_LIBS)
$(BUILD)/bundled/infermeter: $(BUILD)/obj/daemon/cli/main.o $(CLI_LIBRARY) $(LIBRARY)
	$(call SAY,LINK) $(BUNDLED_LINK) $(CLI_LIBS)

.PHONY: gpu-check gpu-bundle gpu-soak test-gpu-bundle

gpu-check: ## Check lanes, kernels, energy and their cost on this machine's GPU
	@$(NEED_TOOLKIT)
	@$(SUBMAKE) deps TEST_PACKAGES=python3-dev
	@$(SUBMAKE) $(PROGRAMS) $(GPU_CHECK_FILES)
	@$(GPU_CHECK) $(GPU_CHECK_FLAGS)

gpu-bundle: ## Pack that check into build/carry, for a GPU's host that has no compiler or network
	@$(NEED_TOOLKIT)
	@$(SUBMAKE) deps TEST_PACKAGES='python3-dev python3-venv'
	@$(SUBMAKE) $(PROGRAMS:$(BUILD)/%=$(BUILD)/bundled/%) $(GPU_CHECK_FILES) $(GPU_STAND_INS)
	@tests/gpu/bundle.sh $(BUILD) $(BUILD)/carry $(GPU_CHECK_FILES) $(GPU_STAND_INS)

gpu-soak: ## Rehearse the check on the stand-ins, with 26 million kernels
	@$(NEED_TOOLKIT)
	@$(SUBMAKE) $(PROGRAMS) $(GPU_CHECK_FILES) $(GPU_STAND_INS)
	@$(GPU_CHECK) --rehearse

test-gpu-bundle: gpu-bundle ## As root: rehearse the bundle with no network, on a system that has only Python
	@.ci/deps iproute2 util-linux mount python3-venv
	@$(SUBMAKE) $(VENV)/ready wheel-roots
	INFERMETER_TEST_BUILD=$(BUILD) INFERMETER_TEST_ROOTS=$(WHEEL_ROOTS) \
		$(VENV)/bin/python -m pytest -c tests/pytest.ini tests/e2e/gpu/slow_bundle.py $(PYTEST_FLAGS)
