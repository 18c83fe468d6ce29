TEST_PACKAGES += sqlite3
TEST_PROGRAMS += $(BUILD)/tests/troubles.so

# With no sanitizer, since it is loaded before theirs.
$(BUILD)/tests/troubles.so: tests/e2e/history/troubles.c
	$(call SAY,CC) $(CC) -std=gnu11 -D_GNU_SOURCE $(C_WARNINGS) -O1 -shared -fPIC $< -o $@
