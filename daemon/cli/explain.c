/* infermeter explain: asks the daemon about one request or about all, and prints the answer. */
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/explain_causes.h"
#include "cli/explain_story.h"
#include "cli/prose.h"
#include "cli/remote.h"
#include "cli/styled.h"

/* The daemon's own limit, and as many as anyone would read. */
enum { MOST_IN_JSON = 20000, MOST_STORIES = 200 };

struct explain {
    const struct arguments *arguments;
    struct remote remote;
    json_t *snapshot;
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

static int explain_id(struct explain *explain, const char *id) {
    const struct arguments *arguments = explain->arguments;
    json_t *answer = ask(explain, textf("order=slowest&limit=%d%s%s", arguments->json ? MOST_IN_JSON : MOST_STORIES,
                                        query_parameter("id", id), query_parameter("model", arguments->model)));
    if (!answer)
        return EXIT_FAILURE;
    bool is_known = json_array_size(json_at(answer, "requests")) > 0;
    if (arguments->json) {
        json_object_del(answer, "summary");
        add_stories(answer, explain->snapshot);
        print_json(answer);
    } else {
        print_stories(answer, explain->snapshot);
    }
    if (!is_known)
        print_error("no request%s has the id %s. %s",
                    arguments->model ? textf(" of model %s", shell_word(arguments->model)) : "", shell_word(id),
                    printable(text_at(answer, "remembered.text")));
    json_decref(answer);
    return is_known ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const char *flag_text(const char *flag, const char *value) {
    return value ? textf(" --%s %s", flag, shell_word(value)) : "";
}

/* It must reach the same daemon when it is pasted. The address has no password. */
static const char *own_command(struct explain *explain) {
    const struct target *target = &explain->arguments->target;
    const char *channel = strcmp(target_channel(target), "default") == 0 ? NULL : target->channel;
    return textf("infermeter explain%s%s%s",
                 target->url ? flag_text("url", buffer_text(&explain->remote.address)) : flag_text("channel", channel),
                 flag_text("token-file", target->token_file), flag_text("ca-file", target->ca_file));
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
static bool add_reports(struct explain *explain, json_t *reports, double from) {
    const char *wanted = explain->arguments->model;
    size_t i;
    const json_t *model;
    json_array_foreach(json_at(explain->snapshot, "models"), i, model) {
        if ((wanted && !text_is(model, "model_name", wanted)) || is_reported(reports, model))
            continue;
        const char *name = text_at(model, "model_name");
        json_t *answer = ask(explain, textf("summary=true&limit=0&from=%.3f%s", from,
                                            name ? query_parameter("model", name) : "&unnamed=true"));
        if (!answer)
            return false;
        json_array_append_new(reports, causes_report(json_at(answer, "summary"), explain->snapshot, model));
        json_decref(answer);
        scratch_clear();
    }
    return true;
}

static void print_reports(struct explain *explain, const json_t *reports, double from) {
    double seconds = number_at(explain->snapshot, "time_unix_seconds") - from;
    if (!json_array_size(reports)) {
        print_paragraph("", "No requests have been recorded. If a server is running, infermeter doctor says why.");
        return;
    }
    print_paragraph(DIM,
                    textf("Requests that ended in the last %s, since %s.", figure_age(seconds), figure_time(from)));
    size_t i;
    const json_t *report;
    json_array_foreach(reports, i, report) {
        styled_print(stdout, textf("\n%s", causes_page(report, own_command(explain))));
        scratch_clear();
    }
}

/* Further back, only the slowest and the failed are left, and they would tilt the ranking. */
static double start_of_ranking(const struct explain *explain, const json_t *remembered) {
    double from = fmax(number_at(remembered, "all_since_unix_seconds"), 0);
    uint64_t last_ns = explain->arguments->last_ns;
    return last_ns ? fmax(from, number_at(explain->snapshot, "time_unix_seconds") - ns_to_seconds(last_ns)) : from;
}

static int explain_all(struct explain *explain) {
    const struct arguments *arguments = explain->arguments;
    json_t *answer = ask(explain, "limit=0");
    if (!answer)
        return EXIT_FAILURE;
    double from = start_of_ranking(explain, json_at(answer, "remembered"));
    json_t *reports = json_array();
    json_t *whole = must(json_pack("{s:f, s:O?, s:o}", "from_unix_seconds", from, "remembered",
                                   json_at(answer, "remembered"), "models", reports));
    bool is_answered = add_reports(explain, reports, from);
    bool lacks_model = arguments->model && !json_array_size(reports);
    if (is_answered && lacks_model)
        print_error("the daemon has no model %s; see infermeter top", shell_word(arguments->model));
    else if (is_answered && arguments->json)
        print_json(whole);
    else if (is_answered)
        print_reports(explain, reports, from);
    json_decref(whole);
    json_decref(answer);
    return is_answered && !lacks_model ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int explain_opened(struct explain *explain, const char *id) {
    explain->snapshot = remote_snapshot(&explain->remote);
    if (!explain->snapshot) {
        print_error("%s; see infermeter doctor", buffer_text(&explain->remote.problem));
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
    int status = remote_open(&explain.remote, &arguments->target) ? explain_opened(&explain, id) : EXIT_USAGE;
    json_decref(explain.snapshot);
    remote_close(&explain.remote);
    return status;
}
