# Installing, and the Debian packages. Of the folders beside this file:
#   units/       the systemd units, the services' users and directories, and their settings files
#   debian/      the packages
#   wheel/       the wheel that brings the programs with the Python package
#   library/     the pkg-config and CMake files of the client
#   container/   the image
#   kubernetes/, prometheus/, grafana/   examples for a fleet
#   man/         the manual pages, less their flags
#   help/        what writes those flags, the completions and the docs' tables from the option tables

PREFIX ?= /usr/local
BINDIR = $(PREFIX)/bin
LIBDIR = $(PREFIX)/lib
DATADIR = $(PREFIX)/share
MANDIR = $(DATADIR)/man
DOCDIR = $(DATADIR)/doc/infermeter
UNITDIR = $(PREFIX)/lib/systemd/system
PKGCONFIGDIR = $(LIBDIR)/pkgconfig
# For the library, whose pkg-config file finds it by its own place.
ARCHLIBDIR = $(LIBDIR)
CMAKEDIR = $(LIBDIR)/cmake/infermeter
ZSHDIR = $(DATADIR)/zsh/site-functions
# A prefix of one's own, such as ~/.local, is not written outside of.
SYSCONFDIR = $(if $(filter /usr /usr/local,$(PREFIX:%/=%)),,$(PREFIX))/etc
DEB_VERSION ?= $(VERSION)

STAGE := $(BUILD)/install
COMMANDS := infermeterd infermeter
WRITE_HELP := $(BUILD)/obj/write-help
MAN_PAGES := $(addprefix $(STAGE)/,infermeter.1 infermeter.h.3 infermeterd.8)
COMPLETIONS := $(foreach form,bash zsh fish,$(COMMANDS:%=$(STAGE)/%.$(form)))
LIBRARY_FILES := $(patsubst systemd/library/%,$(STAGE)/%,$(wildcard systemd/library/*))
TEMPLATES := $(STAGE)/infermeterd@.service $(STAGE)/infermeter-proxy@.service
STAGED := $(MAN_PAGES) $(COMPLETIONS) $(LIBRARY_FILES) $(TEMPLATES)

# Built with the rest, so that `sudo make install` leaves nothing of root's in the build folder.
all test-e2e: $(STAGED)

$(WRITE_HELP): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard systemd/help/*.c)) $(CLI_LIBRARY) $(LIBRARY)
	$(call SAY,LINK) $(LINK) $(CLI_LIBS)

$(STAGE)/infermeter.1 $(STAGE)/infermeterd.8: $(STAGE)/%: systemd/man/% $(WRITE_HELP)
	$(call SAY,GEN) $(WRITE_HELP) man $(basename $*) < $< > $@

$(STAGE)/%.3: systemd/man/%.3 client/infermeter.h
	$(call SAY,GEN) sed 's/@VERSION@/$(VERSION)/' $< > $@

$(COMPLETIONS): $(WRITE_HELP)
	$(call SAY,GEN) $(WRITE_HELP) $(subst .,,$(suffix $@)) $(basename $(@F)) > $@

$(LIBRARY_FILES): $(STAGE)/%: systemd/library/% client/infermeter.h
	$(call SAY,GEN) sed 's/@VERSION@/$(VERSION)/' $< > $@

# The same unit, for any channel.
$(STAGE)/infermeterd@.service: systemd/units/infermeterd.service
	$(call SAY,GEN) sed '/^#/!s/\bdefault\b/%i/g' $< > $@

# The same unit, for one of several servers.
$(STAGE)/infermeter-proxy@.service: systemd/units/infermeter-proxy.service
	$(call SAY,GEN) sed -e 's/^Description=.*/& (%i)/' -e 's/proxy\.env/proxy-%i.env/g' -e 's/^RuntimeDirectory=.*/&-%i/' $< > $@

# What goes where, as SOURCE:DESTINATION. Both install and uninstall read these.
DOCUMENT_FILES = $(foreach page,$(wildcard docs/*.md),$(page):$(DOCDIR)/$(notdir $(page))) \
	$(foreach file,$(wildcard $(addprefix systemd/,kubernetes/* prometheus/* grafana/*)),$(file):$(file:systemd/%=$(DOCDIR)/deploy/%)) \
	systemd/container/Containerfile:$(DOCDIR)/deploy/Containerfile
PROGRAM_FILES = $(foreach name,$(COMMANDS),$(BUILD)/$(name):$(BINDIR)/$(name))
UNIT_FILES = $(foreach unit,$(wildcard systemd/units/*.service systemd/units/*.socket) $(TEMPLATES),$(unit):$(UNITDIR)/$(notdir $(unit)))
DATA_FILES = systemd/units/infermeter.sysusers:$(PREFIX)/lib/sysusers.d/infermeter.conf \
	systemd/units/infermeter.tmpfiles:$(PREFIX)/lib/tmpfiles.d/infermeter.conf \
	$(STAGE)/infermeter.1:$(MANDIR)/man1/infermeter.1 $(STAGE)/infermeterd.8:$(MANDIR)/man8/infermeterd.8 \
	$(foreach name,$(COMMANDS),$(STAGE)/$(name).bash:$(DATADIR)/bash-completion/completions/$(name) \
		$(STAGE)/$(name).zsh:$(ZSHDIR)/_$(name) $(STAGE)/$(name).fish:$(DATADIR)/fish/vendor_completions.d/$(name).fish) \
	$(DOCUMENT_FILES)
HEADER_FILES = $(foreach header,$(HEADERS),$(header):$(header:$(BUILD)/%=$(PREFIX)/%)) \
	$(foreach file,$(filter %.cmake,$(LIBRARY_FILES)),$(file):$(CMAKEDIR)/$(notdir $(file))) \
	$(STAGE)/infermeter.pc:$(PKGCONFIGDIR)/infermeter.pc $(STAGE)/infermeter.h.3:$(MANDIR)/man3/infermeter.h.3
LINKED_FILES = $(foreach file,$(STATIC_LIBRARY) $(SHARED_LIBRARY),$(file):$(ARCHLIBDIR)/$(notdir $(file))) \
	$(STAGE)/libinfermeter.pc:$(ARCHLIBDIR)/pkgconfig/libinfermeter.pc
LINKS = $(foreach link,$(LIBRARY_LINKS),$(notdir $(SHARED_LIBRARY)):$(ARCHLIBDIR)/$(notdir $(link)))
CUPTI_FILE = $(BUILD)/libinfermeter-cupti.so:$(LIBDIR)/libinfermeter-cupti.so
# It can be built only where the CUDA toolkit is.
BUILT_CUPTI = $(filter $(BUILD)/libinfermeter-cupti.so,$(EXAMPLES))
SETTINGS_FILES = $(foreach name,default.env proxy.env,systemd/units/$(name):$(SYSCONFDIR)/infermeter/$(name))

source_of = $(firstword $(subst :, ,$(1)))
destination_of = '$(DESTDIR)$(lastword $(subst :, ,$(1)))'
put = $(foreach pair,$(2),install -D -m $(1) $(call source_of,$(pair)) $(call destination_of,$(pair)) &&) true
put_if_absent = ([ -e $(call destination_of,$(1)) ] || install -D -m 644 $(call source_of,$(1)) $(call destination_of,$(1)))
remove_if_unchanged = (! cmp -s $(call source_of,$(1)) $(call destination_of,$(1)) || rm $(call destination_of,$(1)))

.PHONY: install install-programs install-headers install-library uninstall check-prefix deb docs-settings

install: install-programs install-headers install-library ## Install under PREFIX (/usr/local), staged in DESTDIR if that is set
	@echo "Installed in $(DESTDIR)$(PREFIX). To run it as a service, see $(DOCDIR)/operations.md."

check-prefix:
	@case '$(PREFIX)' in /*[!A-Za-z0-9_./+@-]* | [!/]*) \
		echo 'PREFIX must be an absolute path of letters, digits and _./+@-, not "$(PREFIX)"' >&2; exit 2;; esac

install-programs: check-prefix $(PROGRAMS) $(BUILT_CUPTI) $(STAGED)
	@$(call put,755,$(PROGRAM_FILES))
	@$(call put,644,$(DATA_FILES) $(UNIT_FILES) $(if $(BUILT_CUPTI),$(CUPTI_FILE)))
	@sed -i -e 's|=/usr/bin/infermeter|=$(BINDIR)/infermeter|' -e 's|/etc/infermeter/|$(SYSCONFDIR)/infermeter/|' \
		$(foreach pair,$(UNIT_FILES),$(call destination_of,$(pair)))
	@$(foreach pair,$(SETTINGS_FILES),$(call put_if_absent,$(pair)) &&) true

install-headers: check-prefix $(HEADERS) $(STAGED)
	@$(call put,644,$(HEADER_FILES))

install-library: check-prefix $(CLIENT_LIBRARIES) $(STAGED)
	@$(call put,644,$(LINKED_FILES))
	@$(foreach pair,$(LINKS),ln -sf $(call source_of,$(pair)) $(call destination_of,$(pair)) &&) true

uninstall: check-prefix ## Remove what install put there, except settings that were changed
	@rm -f $(foreach pair,$(PROGRAM_FILES) $(UNIT_FILES) $(DATA_FILES) $(HEADER_FILES) $(CUPTI_FILE) \
		$(LINKED_FILES) $(LINKS),$(call destination_of,$(pair)))
	@$(foreach pair,$(SETTINGS_FILES),$(call remove_if_unchanged,$(pair)) &&) true
	@for ours in $(PREFIX)/include/infermeter $(CMAKEDIR) $(DOCDIR) $(SYSCONFDIR)/infermeter; do \
		[ ! -d '$(DESTDIR)'$$ours ] || find '$(DESTDIR)'$$ours -type d -empty -delete; done

deb: ## Build the packages infermeter and infermeter-dev in build/deb
	@$(SUBMAKE) deps TEST_PACKAGES='build-essential debhelper'
	@systemd/debian/build-deb.sh $(BUILD)/deb $(VERSION) $(DEB_VERSION) $(BUILD_PACKAGES)

include systemd/wheel/build.mk

docs: docs-settings

docs-settings: $(WRITE_HELP)
	for page in $$(grep -l '^<!-- make docs: flags of ' docs/*.md); do \
		$(WRITE_HELP) markdown < $$page > $(BUILD)/page.md && cp $(BUILD)/page.md $$page || exit; done
