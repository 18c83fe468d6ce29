# The tests of the command-line tool and of infermeter/bench.h.

TEST_PACKAGES += tmux locales openssl
TEST_PROGRAMS += $(BUILD)/tests/bench_user

$(BUILD)/tests/bench_user: tests/e2e/cli/bench_user.c $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $< -o $@
