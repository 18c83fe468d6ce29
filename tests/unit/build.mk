UNIT_SOURCES := $(wildcard tests/unit/*.c)
TEST_PROGRAMS += $(BUILD)/tests/unit_tests

$(BUILD)/tests/unit_tests: $(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o) $(CLI_LIBRARY) $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(CLI_LIBS) $(shell pkg-config --libs check)

$(BUILD)/obj/tests/unit/books_test.o: DAEMON_FLAGS += -Iclient
