# Each file in programs/ is a producer for the tests to drive, built as a user would build it.
TEST_PROGRAMS += $(patsubst tests/harness/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/harness/programs/*.c))

$(BUILD)/tests/%: tests/harness/programs/%.c $(HEADERS) $(wildcard tests/harness/programs/*.h)
	$(call SAY,CC) $(CLIENT_CC) -D_GNU_SOURCE $< -o $@ -lm -ldl

TEST_PROGRAMS += $(BUILD)/tests/plugin.so

$(BUILD)/tests/plugin.so: tests/e2e/client/header/plugin.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) -shared -fPIC $< -o $@
