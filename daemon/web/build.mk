# The dashboard. Its files and the system's Chart.js become one page, which is linked into the daemon.

BUILD_PACKAGES += libjs-chart.js

# Chart.js 3 or 4, built for browsers. With none, the page shows its figures and says that charts are missing.
CHART_JS ?= $(firstword $(wildcard $(addprefix /usr/share/javascript/chart.js/,chart.umd.min.js chart.umd.js chart.min.js)))

# They share one scope, and each uses only those before it.
WEB_SCRIPTS := $(addprefix daemon/web/,format.js times.js dom.js address.js range.js stream.js poller.js samples.js \
    model_cards.js parts.js incidents.js past.js chart_marks.js chart_drag.js charts.js load_cards.js rank_cards.js \
    health_alerts.js host_cards.js gpu_cards.js past_cards.js range_bar.js model_picker.js request_story.js request_finder.js \
    request_list.js request_cards.js request_trace.js timeline.js request_page.js past_page.js views.js main.js)
WEB := $(BUILD)/obj/daemon/web
GENERATED_OBJECTS += $(WEB)/page.o

# A stamp named for the choice of library, so that another choice makes the page again.
WEB_CHOICE := $(WEB)/choice$(subst /,-,$(CHART_JS))
$(WEB_CHOICE):
	@mkdir -p $(@D) && rm -f $(WEB)/choice* && touch $@

$(WEB)/page.c: daemon/web/embed.sh daemon/web/index.html daemon/web/style.css $(WEB_SCRIPTS) $(CHART_JS) $(WEB_CHOICE)
	$(if $(CHART_JS),,@echo "Chart.js was not found: the dashboard will have no charts. Install libjs-chart.js, or set CHART_JS.")
	$(call SAY,GEN) $< daemon/web/index.html daemon/web/style.css '$(CHART_JS)' $(WEB_SCRIPTS) >$@

$(WEB)/page.o: $(WEB)/page.c daemon/web/page.h
	$(call SAY,CC) $(CC) $(DAEMON_FLAGS) $(C_WARNINGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@
