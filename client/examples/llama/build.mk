# The llama.cpp example. No other target needs llama.cpp. LLAMA_PREFIX is searched for it alone, as
# a conda prefix on PKG_CONFIG_PATH would also replace the daemon's libraries.

LLAMA_PKG_CONFIG = $(if $(LLAMA_PREFIX),PKG_CONFIG_PATH='$(LLAMA_PREFIX)/lib/pkgconfig') pkg-config llama
LLAMA_FOUND := $(shell $(LLAMA_PKG_CONFIG) --exists 2>/dev/null && echo yes)
LLAMA_FLAGS = -iquote client/examples/llama $(patsubst -I%,-isystem %,$(shell $(LLAMA_PKG_CONFIG) --cflags))
LLAMA_LIBS = $(shell $(LLAMA_PKG_CONFIG) --libs) -Wl,-rpath,$(shell $(LLAMA_PKG_CONFIG) --variable=libdir) -lm
LLAMA_ENGINE := $(addprefix client/examples/llama/,engine.c engine.h model.c model.h) $(HEADERS)
LLAMA_LINK = $(CLIENT_CC) $(LLAMA_FLAGS) $(filter %.c,$^) -o $@ $(LLAMA_LIBS)
LLAMA_SOURCES := $(wildcard client/examples/llama/*.c tests/bench/step_pairs.c)

TIDY_SKIP += $(if $(LLAMA_FOUND),,$(LLAMA_SOURCES))
$(LLAMA_SOURCES:%=$(BUILD)/tidy/%.ok): TIDY_FLAGS += $(LLAMA_FLAGS)

.PHONY: llama llama-installed

llama: $(BUILD)/examples/llama_engine ## Build the llama.cpp example; LLAMA_PREFIX=DIR says where llama.cpp is

$(BUILD)/examples/llama_engine: client/examples/llama/main.c $(LLAMA_ENGINE) | llama-installed
	$(call SAY,CC) $(LLAMA_LINK)

llama-installed:
	@$(if $(LLAMA_FOUND),,$(error pkg-config cannot find llama.cpp. Install it and set LLAMA_PREFIX: see docs/llama.md))
