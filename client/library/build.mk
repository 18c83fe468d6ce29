# libinfermeter, for languages that cannot include a header.

# No release breaks a program, so this stays as it is.
SONAME := libinfermeter.so.0
SHARED_LIBRARY := $(BUILD)/libinfermeter.so.$(VERSION)
STATIC_LIBRARY := $(BUILD)/libinfermeter.a
LIBRARY_LINKS := $(BUILD)/$(SONAME) $(BUILD)/libinfermeter.so
CLIENT_LIBRARIES := $(STATIC_LIBRARY) $(SHARED_LIBRARY) $(LIBRARY_LINKS)

# client/rust/build.rs compiles the same file in the same way.
EXPORT_FLAGS = -fPIC -fno-lto -ffunction-sections -fdata-sections -falign-functions=64

$(BUILD)/obj/exports.o: client/library/exports.c $(HEADERS)
	$(call SAY,CC) $(CC) -std=gnu11 $(C_WARNINGS) $(CLIENT_FLAGS) $(CFLAGS) $(EXPORT_FLAGS) -c $< -o $@

$(STATIC_LIBRARY): $(BUILD)/obj/exports.o
	$(call SAY,AR) rm -f $@ && $(AR) rcs $@ $<

$(SHARED_LIBRARY): client/library/exports.c client/library/versions.map $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $(EXPORT_FLAGS) -DIMLIB_SHARED -shared $< -o $@ -ldl \
		-Wl,-soname,$(SONAME),--version-script,client/library/versions.map,-Bsymbolic-functions

$(LIBRARY_LINKS): $(SHARED_LIBRARY)
	$(call SAY,LINK) ln -sf $(<F) $@
