# To see the order in which a save is made durable.
TEST_PACKAGES += strace
