BUILD_PACKAGES += libcurl4-openssl-dev
DAEMON_PACKAGES += libcurl
