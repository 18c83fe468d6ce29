# Each NAME_target.c is linked twice: with libFuzzer for `make fuzz`, and with replay.c for `make test`.
FUZZ_TARGETS ?= $(patsubst tests/fuzz/%_target.c,%,$(wildcard tests/fuzz/*_target.c))
FUZZ_SECONDS ?= 60
FUZZ_BUILD = BUILD=$(BUILD)/fuzz CC=clang SANITIZE=address,undefined CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'
FUZZ_PARTS := $(patsubst %,$(BUILD)/obj/tests/fuzz/%.o,forgery rig sound) $(CLI_LIBRARY) $(LIBRARY)
REPLAYERS := $(FUZZ_TARGETS:%=$(BUILD)/tests/replay_%)
FUZZERS := $(FUZZ_TARGETS:%=$(BUILD)/fuzz_%)
TEST_PROGRAMS += $(REPLAYERS)
TYPED_PYTHON += tests/fuzz/corpus.py

$(REPLAYERS): $(BUILD)/tests/replay_%: $(BUILD)/obj/tests/fuzz/%_target.o $(BUILD)/obj/tests/fuzz/replay.o $(FUZZ_PARTS)
	$(call SAY,LINK) $(LINK) $(CLI_LIBS)

$(FUZZERS): $(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/%_target.o $(FUZZ_PARTS)
	$(call SAY,LINK) $(LINK) -fsanitize=fuzzer $(CLI_LIBS)

$(BUILD)/obj/tests/fuzz/proxy_target.o: DAEMON_FLAGS += -Iclient

# The fuzzer has nothing to learn from the checkers' branches, and they run far faster untraced.
$(BUILD)/obj/tests/fuzz/sound.o: override CFLAGS := $(filter-out -fsanitize=fuzzer-no-link,$(CFLAGS))

.PHONY: fuzzers fuzz fuzz-corpus
fuzzers:
	@$(SUBMAKE) -s deps TEST_PACKAGES='clang libclang-rt-dev python3'
	@$(SUBMAKE) $(FUZZ_BUILD) $(FUZZ_TARGETS:%=$(BUILD)/fuzz/fuzz_%)

fuzz: fuzzers ## Fuzz each of FUZZ_TARGETS for FUZZ_SECONDS, with libFuzzer, ASan and UBSan
	@python3 tests/fuzz/corpus.py --build $(BUILD)/fuzz --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzz-corpus: fuzzers ## Keep the fewest of the inputs that `make fuzz` found, for `make test` to replay
	@python3 tests/fuzz/corpus.py --build $(BUILD)/fuzz --keep $(FUZZ_TARGETS)
