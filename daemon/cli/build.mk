# The command-line tool. All but its main goes into an archive, which tests link too.

BUILD_PACKAGES += libcurl4-openssl-dev libncurses-dev
CLI_PACKAGES = libcurl ncursesw
CLI_LIBRARY := $(BUILD)/obj/libinfermeter-cli.a
CLI_LIBS = $(DAEMON_LIBS) $(shell pkg-config --libs $(CLI_PACKAGES)) $(PROXY_LIBS)
PROGRAMS += $(BUILD)/infermeter

$(CLI_LIBRARY): $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %/main.c,$(wildcard daemon/cli/*.c daemon/proxy/*.c)))
	$(call SAY,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/infermeter: $(BUILD)/obj/daemon/cli/main.o $(CLI_LIBRARY) $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(CLI_LIBS)
