# The daemon. All but its main goes into an archive, which the unit tests link too.

BUILD_PACKAGES += libuv1-dev libjansson-dev libmicrohttpd-dev uthash-dev
DAEMON_PACKAGES = libuv jansson libmicrohttpd
DAEMON_FLAGS = -std=gnu11 -D_GNU_SOURCE -DINFERMETER_VERSION='"$(VERSION)"' -iquote daemon -iquote . \
	$(shell pkg-config --cflags $(DAEMON_PACKAGES) 2>/dev/null)
DAEMON_LIBS = -Wl,--as-needed $(shell pkg-config --libs $(DAEMON_PACKAGES)) -lm -pthread
LINK = $(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) $(filter %.o %.a,$^) -o $@

LIBRARY_SOURCES := $(filter-out daemon/main.c daemon/cli/% daemon/proxy/%,$(wildcard daemon/*.c daemon/*/*.c))
LIBRARY := $(BUILD)/obj/libinfermeterd.a
PROGRAMS := $(BUILD)/infermeterd

# Parts with libraries or generated sources of their own add to the lists above.
include $(wildcard daemon/*/build.mk)

$(BUILD)/obj/%.o: %.c
	$(call SAY,CC) $(CC) $(DAEMON_FLAGS) $(C_WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o) $(GENERATED_OBJECTS)
	$(call SAY,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/infermeterd: $(BUILD)/obj/daemon/main.o $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(DAEMON_LIBS)

.PHONY: docs
docs: $(BUILD)/infermeterd ## Write docs/metrics.md from the metrics' declarations
	$< --list-metrics > docs/metrics.md
