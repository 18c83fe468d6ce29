/* infermeter explain: asks the daemon about one request or about all, and prints the answer. */
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/explain_causes.h"
#include "cli/explain_gpu.h"
#include "cli/explain_span.h"
#include "cli/explain_story.h"
#include "cli/prose.h"
#include "cli/remote.h"
#include "cli/sidecar_history.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

/* The daemon's own limit, and as many as anyone would read. */
enum { MOST_IN_JSON = 20000, MOST_STORIES = 200 };

struct explain {
    const struct arguments *arguments;
    struct remote remote;
    struct span span;
    json_t *snapshot;
    json_t *history; /* of the span, or NULL */
    json_t *warnings;
};

/* In ASCII, and with the one control that JSON allows escaped too, nothing in it can act on a terminal. */
static void print_json(const json_t *value) {
    char *text = must(json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16)));
    for (const char *at = text; *at; at++) {
        if (*at == '\177')
            fputs("\\u007f", stdout);
        else
            putchar(*at);
    }
    putchar('\n');
    free(text);
}

static void print_paragraph(const char *style, const char *text) {
    styled_print(stdout, prose_paragraph("", style, text));
}

static json_t *ask(struct explain *explain, const char *query) {
    json_t *answer = remote_requests(&explain->remote, query);
    if (!answer)
        print_error("%s", buffer_text(&explain->remote.problem));
    return answer;
}

/* Recent requests are in memory, however long the history is. */
static const char *source(const struct explain *explain) {
    return explain->span.is_given || explain->arguments->last_ns ? "" : "&stored=false";
}

/* A history that cannot be read leaves the requests that are in memory. Returns false if the daemon has gone. */
static bool ask_history(struct explain *explain) {
    if (!json_at(explain->snapshot, "daemon.history"))
        return true;
    struct remote *remote = &explain->remote;
    const char *query = textf("whole_slices=false%s%s", span_query(&explain->span),
                              query_parameter("model", explain->arguments->model));
    explain->history = remote_history(remote, query);
    if (explain->history && json_is_false(json_at(explain->history, "complete")))
        span_add_warnings(explain->warnings, &explain->span, explain->snapshot, explain->history);
    if (explain->history)
        return true;
    if (remote->failure != REMOTE_NOT_THE_DAEMON) {
        print_error("%s", buffer_text(&remote->problem));
        return false;
    }
    json_array_append_new(explain->warnings,
                          json_string(textf("This answer is incomplete: %s", buffer_text(&remote->problem))));
    return true;
}

static void add_stories(json_t *answer, const json_t *snapshot) {
    size_t i;
    json_t *request;
    json_array_foreach(json_at(answer, "requests"), i, request) {
        const char *advice = story_advice(request, snapshot);
        json_object_set_new(request, "story", json_string(story_text(request, snapshot)));
        json_object_set_new(request, "advice", advice ? json_string(advice) : json_null());
        scratch_clear();
    }
}

static void print_stories(const json_t *answer, const json_t *snapshot) {
    const json_t *requests = json_at(answer, "requests");
    double matched = number_at(answer, "matched");
    size_t count = json_array_size(requests);
    if (matched > 1) {
        const char *which =
            matched > (double)count ? textf("Here are the %zu slowest.", count) : "The slowest comes first.";
        print_paragraph(DIM, textf("%s match. %s", figure_plural(matched, "request"), which));
    }
    size_t i;
    const json_t *request;
    json_array_foreach(requests, i, request) {
        styled_print(stdout, textf("%s%s", matched > 1 ? "\n" : "", story_page(request, snapshot)));
        scratch_clear();
    }
}

static void print_warnings(const struct explain *explain) {
    size_t i;
    const json_t *warning;
    json_array_foreach(explain->warnings, i, warning)
        print_paragraph(WARN, json_string_value(warning));
}

static void print_span_heading(const struct explain *explain) {
    print_paragraph(DIM, textf("Requests from %s.", span_text(&explain->span)));
    print_warnings(explain);
}

static void print_incidents(const struct explain *explain) {
    if (explain->span.is_given && explain->history)
        styled_print(stdout, textf("\n%s", span_incidents_page(explain->history)));
}

static void add_span_keys(json_t *whole, const struct explain *explain) {
    const struct span *span = &explain->span;
    json_object_set(whole, "warnings", explain->warnings);
    if (!span->is_given)
        return;
    json_t *incidents = json_at(explain->history, "incidents");
    json_object_set_new(whole, "from_unix_seconds", json_real(span->from));
    json_object_set_new(whole, "to_unix_seconds", json_real(fmin(span->to, unix_seconds())));
    json_object_set(whole, "incidents", incidents ? incidents : json_null());
}

static void complain_of_id(const struct explain *explain, const char *id, const json_t *answer) {
    const char *model = explain->arguments->model;
    fflush(stdout);
    print_error("no request%s%s has the id %s. %s%s", model ? textf(" of model %s", shell_word(model)) : "",
                explain->span.is_given ? " in this span" : "", shell_word(id),
                printable(text_at(answer, "remembered.text")),
                explain->span.is_given || json_at(explain->snapshot, "daemon.history")
                    ? ""
                    : " It has no history on disk. " HISTORY_SWITCH_TEXT ".");
}

static void print_id_page(const struct explain *explain, const json_t *answer) {
    if (explain->span.is_given)
        print_span_heading(explain);
    else
        print_warnings(explain);
    if (explain->span.is_given && json_array_size(json_at(answer, "requests")))
        putchar('\n');
    print_stories(answer, explain->snapshot);
    print_incidents(explain);
}

static int explain_id(struct explain *explain, const char *id) {
    const struct arguments *arguments = explain->arguments;
    const struct span *span = &explain->span;
    if (span->is_given && !ask_history(explain))
        return EXIT_FAILURE;
    json_t *answer = ask(explain, textf("order=slowest&limit=%d%s%s%s", arguments->json ? MOST_IN_JSON : MOST_STORIES,
                                        query_parameter("id", id), query_parameter("model", arguments->model),
                                        span->is_given ? span_query(span) : ""));
    if (!answer)
        return EXIT_FAILURE;
    bool is_known = json_array_size(json_at(answer, "requests")) > 0;
    gpu_story_fetch(&explain->remote, explain->snapshot, json_at(answer, "requests"));
    if (span->is_given || json_is_false(json_at(answer, "complete")))
        span_add_warnings(explain->warnings, span, explain->snapshot, answer);
    if (arguments->json) {
        json_object_del(answer, "summary");
        add_stories(answer, explain->snapshot);
        add_span_keys(answer, explain);
        print_json(answer);
    } else {
        print_id_page(explain, answer);
    }
    if (!is_known)
        complain_of_id(explain, id, answer);
    json_decref(answer);
    return is_known ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* It must reach the same daemon when it is pasted. The address has no password. */
static const char *own_command(struct explain *explain) {
    const struct target *target = &explain->arguments->target;
    return textf("infermeter explain%s%s%s",
                 target->url ? shell_flag("url", buffer_text(&explain->remote.address))
                             : shell_channel_flag(target_channel(target)),
                 shell_flag("token-file", target->token_file), shell_flag("ca-file", target->ca_file));
}

static bool is_reported(const json_t *reports, const json_t *model) {
    size_t i;
    const json_t *report;
    json_array_foreach(reports, i, report)
        if (is_same_model_name(report, model))
            return true;
    return false;
}

/* Returns false, having complained, if the daemon does not answer. */
static bool add_reports(struct explain *explain, json_t *reports, const json_t *models) {
    const char *wanted = explain->arguments->model;
    const struct span *span = &explain->span;
    size_t i;
    const json_t *model;
    json_array_foreach(models, i, model) {
        if ((wanted && !text_is(model, "model_name", wanted)) || is_reported(reports, model))
            continue;
        const char *name = text_at(model, "model_name");
        json_t *answer = ask(explain, textf("summary=true&limit=0%s%s%s", span_query(span), source(explain),
                                            name ? query_parameter("model", name) : "&unnamed=true"));
        if (!answer)
            return false;
        if (span->is_given || json_is_false(json_at(answer, "complete")))
            span_add_warnings(explain->warnings, span, explain->snapshot, answer);
        json_array_append_new(reports,
                              causes_report(json_at(answer, "summary"), explain->snapshot, model, isinf(span->to)));
        json_decref(answer);
        scratch_clear();
    }
    return true;
}

static void print_recent_heading(const struct explain *explain, const json_t *reports) {
    double from = explain->span.from;
    double seconds = number_at(explain->snapshot, "time_unix_seconds") - from;
    if (json_array_size(reports))
        print_paragraph(DIM,
                        textf("Requests that ended in the last %s, since %s.", figure_age(seconds), figure_time(from)));
    else
        print_paragraph("", "No requests have been recorded. If a server is running, infermeter doctor says why.");
    if (json_at(explain->snapshot, "daemon.history") && !explain->arguments->last_ns)
        print_paragraph(DIM, "For earlier ones, give --from and --to.");
    print_warnings(explain);
}

/* A daemon has models that had nothing to do with an earlier span. */
static void print_reports(struct explain *explain, const json_t *reports) {
    const struct span *span = &explain->span;
    if (span->is_given)
        print_span_heading(explain);
    else
        print_recent_heading(explain, reports);
    size_t printed = 0;
    size_t i;
    const json_t *report;
    json_array_foreach(reports, i, report) {
        if (!isinf(span->to) && !(number_at(report, "requests") > 0))
            continue;
        styled_print(stdout, textf("\n%s", causes_page(report, own_command(explain))));
        scratch_clear();
        printed++;
    }
    if (span->is_given && !printed)
        styled_print(stdout, "\nNo requests were found in this span.\n");
    print_incidents(explain);
}

/* Further back, only the slowest and the failed are left, and they would tilt the ranking. */
static double start_of_ranking(const struct explain *explain, const json_t *remembered) {
    double from = fmax(number_at(remembered, "all_since_unix_seconds"), 0);
    uint64_t last_ns = explain->arguments->last_ns;
    return last_ns ? fmax(from, number_at(explain->snapshot, "time_unix_seconds") - ns_to_seconds(last_ns)) : from;
}

/* The models of the present, and those that history knows for the span. */
static bool add_all_reports(struct explain *explain, json_t *reports) {
    bool reaches_back = explain->span.is_given || explain->arguments->last_ns;
    return (!reaches_back || ask_history(explain)) &&
           add_reports(explain, reports, json_at(explain->snapshot, "models")) &&
           add_reports(explain, reports, json_at(explain->history, "models"));
}

static int explain_all(struct explain *explain) {
    const struct arguments *arguments = explain->arguments;
    struct span *span = &explain->span;
    /* This asks only how far back requests are kept, so it names a span that needs no search. */
    json_t *answer =
        ask(explain, textf("limit=0&from=%.3f%s", number_at(explain->snapshot, "time_unix_seconds"), source(explain)));
    if (!answer)
        return EXIT_FAILURE;
    if (span->is_given)
        span_add_warnings(explain->warnings, span, explain->snapshot, answer);
    else
        span->from = start_of_ranking(explain, json_at(answer, "remembered"));
    json_t *reports = json_array();
    json_t *whole = must(json_pack("{s:f, s:O?, s:o}", "from_unix_seconds", span->from, "remembered",
                                   json_at(answer, "remembered"), "models", reports));
    bool is_answered = add_all_reports(explain, reports);
    bool lacks_model = arguments->model && !json_array_size(reports);
    add_span_keys(whole, explain);
    if (is_answered && lacks_model)
        print_error("the daemon has no model %s%s; see infermeter top", shell_word(arguments->model),
                    span->is_given ? textf(" from %s", span_text(span)) : "");
    else if (is_answered && arguments->json)
        print_json(whole);
    else if (is_answered)
        print_reports(explain, reports);
    json_decref(whole);
    json_decref(answer);
    return is_answered && !lacks_model ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int explain_opened(struct explain *explain, const char *id) {
    explain->snapshot = remote_snapshot(&explain->remote);
    if (!explain->snapshot) {
        history_complain_of_daemon(&explain->remote);
        return EXIT_FAILURE;
    }
    return id ? explain_id(explain, id) : explain_all(explain);
}

int explain_run(const struct arguments *arguments) {
    const char *id = arguments->words[0];
    if (id && !*id) {
        print_error("the ID is empty; leave it out to explain all requests");
        return EXIT_USAGE;
    }
    struct explain explain = {.arguments = arguments};
    if (!span_read(&explain.span, arguments))
        return EXIT_USAGE;
    explain.warnings = json_array();
    int status = remote_open(&explain.remote, &arguments->target) ? explain_opened(&explain, id) : EXIT_USAGE;
    json_decref(explain.warnings);
    json_decref(explain.history);
    json_decref(explain.snapshot);
    remote_close(&explain.remote);
    return status;
}
