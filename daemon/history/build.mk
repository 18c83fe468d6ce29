BUILD_PACKAGES += libsqlite3-dev
DAEMON_PACKAGES += sqlite3
