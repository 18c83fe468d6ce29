# For its headers: the daemon loads the library when it needs it, and the tool links it.
BUILD_PACKAGES += libcurl4-openssl-dev
DAEMON_FLAGS += $(shell pkg-config --cflags libcurl 2>/dev/null)
