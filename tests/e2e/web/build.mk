# The dashboard's tests drive Chromium. Ubuntu has it only as a snap, so there they skip unless one is installed.
TEST_PACKAGES += $(if $(shell grep -sx ID=debian /etc/os-release),chromium)
