# The CUPTI library, for level `kernel`. It is built if there is a CUDA Toolkit, 12.0 or later.

CUDA_HOME ?= /usr/local/cuda
CUPTI_HEADER := $(firstword $(wildcard $(CUDA_HOME)/include/cupti.h $(CUDA_HOME)/extras/CUPTI/include/cupti.h))
CUDA_IS_RECENT := $(shell grep -Eqs '^.define CUDA_VERSION +(1[2-9]|[2-9][0-9])[0-9]{3}' $(CUDA_HOME)/include/cuda.h && echo yes)
CUPTI_HOME ?= $(if $(CUDA_IS_RECENT),$(CUPTI_HEADER:%/include/cupti.h=%))
CUPTI_SOURCES := $(wildcard client/cupti/*.c)
CUPTI_LIBRARY := $(BUILD)/libinfermeter-cupti.so
TOOLKIT_CUPTI := $(firstword $(wildcard $(CUPTI_HOME)/lib64/libcupti.so.* $(CUPTI_HOME)/lib/libcupti.so.*) libcupti.so)
DEMANGLER = $$($(CXX) -print-file-name=libstdc++.a)
CUDA_FLAGS = -isystem $(CUDA_HOME)/include -isystem $(CUPTI_HOME)/include -DTOOLKIT_CUPTI='"$(TOOLKIT_CUPTI)"'

ifneq ($(CUPTI_HOME),)
BUILD_PACKAGES += g++
EXAMPLES += $(CUPTI_LIBRARY)
$(BUILD)/tidy/client/cupti/%.ok: TIDY_FLAGS += $(CUDA_FLAGS)
else
TIDY_SKIP += $(CUPTI_SOURCES)
endif

# It is loaded into other people's programs: it exports only its entry points, carries its own copy of
# the demangler, and stays put when closed, since CUPTI and NVTX keep pointers into it.
$(CUPTI_LIBRARY): $(CUPTI_SOURCES) $(wildcard client/cupti/*.h) $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -D_GNU_SOURCE $(CUDA_FLAGS) -shared -fPIC -fvisibility=hidden $(CUPTI_SOURCES) -o $@ \
		-Wl,-soname,$(@F),-z,nodelete,--exclude-libs,ALL $(DEMANGLER) -ldl
