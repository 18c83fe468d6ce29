#include "cli/explain_span.h"

#include "base/clock.h"
#include "cli/prose.h"
#include "cli/remote.h"
#include "cli/snapshot.h"
#include "cli/styled.h"
#include "cli/typed_time.h"
#include "cli/variable.h"

enum { DEFAULT_SECONDS = 3600, MOST_INCIDENTS = 30 };

bool span_read(struct span *span, const struct arguments *arguments) {
    const char *from = arguments->from_time;
    const char *to = arguments->to_time;
    double now = unix_seconds();
    *span = (struct span){.is_given = from || to, .from = NAN, .to = INFINITY};
    if (from && arguments->last_ns && !variable_text("INFERMETER_LAST")) {
        print_error("--from and --last both say where to start: give one of them");
        return false;
    }
    if (from && !typed_time_read_flag("from", from, now, NAN, &span->from))
        return false;
    if (to && !typed_time_read_flag("to", to, now, span->from, &span->to))
        return false;
    /* An id is looked for as far back as there is anything. */
    double length = arguments->words[0] ? INFINITY : DEFAULT_SECONDS;
    if (!from)
        span->from = fmax(fmin(span->to, now) - (arguments->last_ns ? ns_to_seconds(arguments->last_ns) : length), 0);
    if (span->from > now) {
        print_error("--from: %s is in the future", time_text(span->from));
        return false;
    }
    if (span->to <= span->from) {
        print_error("--to must be later than --from, but %s is not later than %s", time_text(span->to),
                    time_text(span->from));
        return false;
    }
    if (span->to >= now)
        span->to = INFINITY;
    return true;
}

const char *span_query(const struct span *span) {
    return textf("&from=%.3f%s", span->from, isinf(span->to) ? "" : textf("&to=%.3f", span->to));
}

const char *span_text(const struct span *span) {
    double to = fmin(span->to, unix_seconds());
    return span->from > 0 ? time_span_text(span->from, to) : textf("the start of what is kept to %s", time_text(to));
}

static void add_once(json_t *warnings, const char *text) {
    if (!text)
        return;
    size_t i;
    const json_t *warning;
    json_array_foreach(warnings, i, warning)
        if (strcmp(json_string_value(warning), text) == 0)
            return;
    json_array_append_new(warnings, json_string(text));
}

/* NULL if every request of the span is kept. */
static const char *reach_text(const struct span *span, const json_t *remembered) {
    double all_since = number_at(remembered, "all_since_unix_seconds");
    double oldest = fmin(number_at(remembered, "oldest_unix_seconds"), all_since);
    if (!(span->from < all_since))
        return NULL;
    if (span->to < oldest)
        return textf("This span lies before what is kept, which goes back to %s.", time_text(oldest));
    const char *start = span->from < oldest ? textf("Nothing is kept from before %s.", time_text(oldest)) : "";
    if (all_since - oldest < 1)
        return *start ? start : NULL;
    return textf(
        "%s%sOf the requests before %s, only the slow and the failed are left, so they look worse than it was.", start,
        *start ? " " : "", time_text(all_since));
}

void span_add_warnings(json_t *warnings, const struct span *span, const json_t *snapshot, const json_t *answer) {
    add_once(warnings, reach_text(span, json_at(answer, "remembered")));
    if (!json_at(snapshot, "daemon.history"))
        add_once(warnings, "History is off, so there are no incidents, and only the requests that are in the daemon's "
                           "memory. " HISTORY_SWITCH_TEXT ".");
    if (text_at(snapshot, "daemon.history.problem"))
        add_once(warnings, printable(text_at(snapshot, "daemon.history.problem")));
    if (json_is_false(json_at(answer, "complete")))
        add_once(warnings, "This answer is incomplete: the daemon could not read all of its history in time. "
                           "A shorter span may help.");
}

static bool is_routine(const json_t *incident) {
    const char *kind = text_at(incident, "kind");
    return kind && (strstr(kind, "started") || strstr(kind, "stopped") || strstr(kind, "gpu_throttle"));
}

static const char *incident_line(const json_t *incident) {
    const char *text = printable(text_at(incident, "text"));
    const char *model = json_at(incident, "labels") ? textf("%s: ", model_text(incident)) : "";
    return prose_paragraph(textf(DIM "%s  " PLAIN, figure_time(number_at(incident, "time_unix_seconds"))),
                           is_routine(incident) ? "" : WARN, textf("%s%s", model, text));
}

/* Where there are too many, starts, stops and throttling give way. */
const char *span_incidents_page(const json_t *history) {
    const json_t *incidents = json_at(history, "incidents");
    int routine_room = MOST_INCIDENTS;
    size_t i;
    const json_t *incident;
    json_array_foreach(incidents, i, incident)
        routine_room -= !is_routine(incident);
    struct buffer out = {0};
    int shown = 0;
    buffer_add_text(&out, prose_paragraph("", TITLE, "Incidents"));
    json_array_foreach(incidents, i, incident) {
        routine_room -= is_routine(incident);
        if (shown == MOST_INCIDENTS || (is_routine(incident) && routine_room < 0))
            continue;
        buffer_add_text(&out, incident_line(incident));
        shown++;
    }
    double left = number_at(history, "incidents_matched") - shown;
    if (left > 0)
        buffer_add_text(&out, prose_paragraph("", DIM, textf("And %s more: see --json.", figure_count(left))));
    else if (!shown)
        buffer_add_text(&out, prose_paragraph("", "", "There were none."));
    return scratch_take(&out);
}
