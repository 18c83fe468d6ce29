# The simulated engine, which `make demo` and many tests run.

EXAMPLES += $(BUILD)/examples/simulated_engine

$(BUILD)/examples/simulated_engine: $(wildcard client/examples/simulated_engine/*.[ch]) $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $(filter %.c,$^) -o $@ -lm
