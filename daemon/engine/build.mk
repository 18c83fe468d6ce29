# For the hash of an id that must not be kept.
BUILD_PACKAGES += nettle-dev
DAEMON_PACKAGES += nettle
