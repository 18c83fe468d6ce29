# The proxy is part of the tool, and is a producer: it alone includes the client.

BUILD_PACKAGES += libhttp-parser-dev
PROXY_LIBS = -lhttp_parser

$(BUILD)/obj/daemon/proxy/%.o: DAEMON_FLAGS += -Iclient
