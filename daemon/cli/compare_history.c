/* compare --at: the spans before and after a time, from a daemon's history. */
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/comparison.h"
#include "cli/remote.h"
#include "cli/sidecar_history.h"
#include "cli/snapshot.h"
#include "cli/styled.h"
#include "cli/subject.h"
#include "cli/typed_time.h"

/* The earlier span is also read in about this many blocks, whose scatter is its noise. */
enum { BLOCKS = 12, LEAST_BLOCKS_SECONDS = 6 };
/* Engines that start within this of the time belong to the same deploy. */
enum { DEPLOY_SECONDS = 120 };

static const char *const SIDE_WORDS[SIDES] = {"before", "after"};

struct inquiry {
    struct comparison *comparison;
    const struct arguments *arguments;
    struct remote remote;
    json_t *snapshot;
    double now, at;
    const char *deploy; /* a line on the start that was found, or an empty one */
};

static json_t *ask(struct inquiry *inquiry, double from, double to, const char *more) {
    json_t *answer = remote_history(&inquiry->remote, textf("from=%.3f&to=%.3f%s%s", fmax(from, 0), fmax(to, 0), more,
                                                            query_parameter("model", inquiry->arguments->model)));
    if (!answer)
        print_error("%s", buffer_text(&inquiry->remote.problem));
    return answer;
}

static const char *of_model(const struct inquiry *inquiry) {
    return inquiry->arguments->model ? textf(" of model %s", shell_word(inquiry->arguments->model)) : "";
}

static void take_latest_start(struct inquiry *inquiry, const json_t *answer) {
    size_t i;
    const json_t *incident;
    json_array_foreach(json_at(answer, "incidents"), i, incident) {
        if (!text_is(incident, "kind", "started"))
            continue;
        inquiry->at = number_at(incident, "time_unix_seconds");
        inquiry->deploy =
            textf("The latest engine to start was %s, at %s.\n", model_text(incident), time_text(inquiry->at));
    }
}

/* A short look is quick, and has room for all its starts. */
static bool find_deploy(struct inquiry *inquiry) {
    static const double AGES[] = {60, 3600, 86400, 8 * 86400, 1e10};
    for (size_t i = 0; i < COUNT_OF(AGES) && isnan(inquiry->at); i++) {
        json_t *answer = ask(inquiry, inquiry->now - AGES[i], inquiry->now + 1, "");
        if (!answer)
            return false;
        take_latest_start(inquiry, answer);
        json_decref(answer);
    }
    if (isnan(inquiry->at))
        print_error("history holds no start of an engine%s: give --at a time", of_model(inquiry));
    return !isnan(inquiry->at);
}

/* A slice that spans the time belongs to neither side. */
static bool read_span(struct inquiry *inquiry, struct results *results, double from, double to) {
    json_t *answer = ask(inquiry, from, to, "&whole_slices=true&buckets=true");
    struct buffer error = {0};
    bool is_read = answer && results_read_history(results, answer, &error);
    if (answer && !is_read)
        print_error("cannot use the daemon's history: %s", buffer_text(&error));
    buffer_free(&error);
    return is_read;
}

static bool has_data(const struct results *results) {
    ARRAY_EACH(struct subject, subject, results->subjects)
        if (subject_is_active(subject))
            return true;
    return false;
}

static const char *why_empty(const struct inquiry *inquiry, const json_t *answer, double from) {
    double since = number_at(answer, "kept.figures_since_unix_seconds");
    if (text_at(answer, "problem"))
        return printable(text_at(answer, "problem"));
    if (isnan(since))
        return "It holds no figures at all yet.";
    if (since > from)
        return textf("It goes back to %s.", time_text(since));
    if (!json_at(answer, "from_unix_seconds") && inquiry->now - from > 7 * 86400)
        return "Old figures are kept in long slices, so try a longer --window.";
    return "Try another time, or a longer --window.";
}

static bool read_side(struct inquiry *inquiry, enum side side) {
    struct comparison *comparison = inquiry->comparison;
    struct results *results = &comparison->results[side];
    double window = ns_to_seconds(inquiry->arguments->window_ns);
    double from = side == BEFORE ? inquiry->at - window : inquiry->at;
    double to = side == BEFORE ? inquiry->at : inquiry->at + window;
    if (!read_span(inquiry, results, from, to))
        return false;
    if (!has_data(results)) {
        print_error("history has no work%s in the span %s, %s. %s", of_model(inquiry), SIDE_WORDS[side],
                    time_span_text(fmax(from, 0), fmin(to, inquiry->now)), why_empty(inquiry, results->root, from));
        return false;
    }
    if (json_is_false(json_at(results->root, "complete")))
        buffer_printf(&comparison->doubts, "the answer for the span %s was cut short\n", SIDE_WORDS[side]);
    return true;
}

/* The longest of history's slices that fits, so that no slice is lost between two blocks. */
static double block_unit(double seconds) {
    static const double UNITS[] = {86400, 3600, 600, 60, 10};
    for (size_t i = 0; i < COUNT_OF(UNITS); i++)
        if (UNITS[i] <= seconds / BLOCKS)
            return UNITS[i];
    return 1;
}

static bool read_blocks(struct inquiry *inquiry) {
    struct comparison *comparison = inquiry->comparison;
    double first = number_at(comparison->results[BEFORE].root, "from_unix_seconds");
    double last = number_at(comparison->results[BEFORE].root, "to_unix_seconds");
    double unit = block_unit(last - first);
    double from = first;
    for (int i = 1; i <= BLOCKS && last - first >= LEAST_BLOCKS_SECONDS; i++) {
        double to = i == BLOCKS ? last : round((first + (last - first) * i / BLOCKS) / unit) * unit;
        if (to <= from)
            continue;
        struct results *block = ARRAY_APPEND(struct results, comparison->blocks);
        *block = (struct results){0};
        if (!read_span(inquiry, block, from, to))
            return false;
        from = to;
    }
    return true;
}

/* The old build's process may well be killed as the new one starts. Requests that it had count as failed.
 * In containers the two often have the same pid, so only the label tells them apart. */
static bool is_trouble(const json_t *incident, const json_t *started_pids) {
    if (text_is(incident, "kind", "died"))
        return json_object_get(started_pids, printable(text_at(incident, "pid_label"))) != NULL;
    return text_is(incident, "kind", "stalled") || text_is(incident, "kind", "starved");
}

static void read_incidents(struct inquiry *inquiry, enum side side) {
    struct results *results = &inquiry->comparison->results[side];
    json_t *titles = subjects_by_title(results);
    json_t *started_pids = json_object();
    double other_starts = 0;
    size_t i;
    const json_t *incident;
    json_array_foreach(json_at(results->root, "incidents"), i, incident) {
        struct subject *model = subject_find(results, titles, SUBJECT_MODEL, model_text(incident));
        if (text_is(incident, "kind", "started")) {
            json_object_set_new(started_pids, printable(text_at(incident, "pid_label")), json_true());
            other_starts += fabs(number_at(incident, "time_unix_seconds") - inquiry->at) > DEPLOY_SECONDS;
        }
        if (model && is_trouble(incident, started_pids))
            model->totals[TOTAL_STALLS] = fmax(model->totals[TOTAL_STALLS], 0) + 1;
    }
    if (other_starts > 0)
        buffer_printf(&inquiry->comparison->notes, "%s started elsewhere in the span %s, which may mix builds.\n",
                      figure_plural(other_starts, "engine"), SIDE_WORDS[side]);
    json_decref(started_pids);
    json_decref(titles);
}

/* History has a request only once it ends, and one that hangs never does. */
static void read_open_requests(struct inquiry *inquiry) {
    struct results *after = &inquiry->comparison->results[AFTER];
    json_t *titles = subjects_by_title(after);
    size_t i;
    const json_t *model;
    json_array_foreach(json_at(inquiry->snapshot, "models"), i, model) {
        struct subject *subject = subject_find(after, titles, SUBJECT_MODEL, model_text(model));
        double age = number_at(model, "requests.oldest_open_seconds");
        if (subject && inquiry->now - age >= inquiry->at && inquiry->now - age <= subject->to)
            subject->oldest_open_seconds = age;
    }
    json_decref(titles);
}

static const char *side_text(const struct inquiry *inquiry, enum side side) {
    const json_t *answer = inquiry->comparison->results[side].root;
    double from = number_at(answer, "from_unix_seconds");
    double to = number_at(answer, "to_unix_seconds");
    return textf("%s (%s)", time_span_text(from, to), figure_duration(to - from));
}

static bool inquire(struct inquiry *inquiry) {
    struct comparison *comparison = inquiry->comparison;
    inquiry->snapshot = remote_snapshot(&inquiry->remote);
    if (!inquiry->snapshot) {
        history_complain_of_daemon(&inquiry->remote);
        return false;
    }
    inquiry->now = number_at(inquiry->snapshot, "time_unix_seconds");
    if (inquiry->at > inquiry->now) {
        print_error("--at: %s is in the future", time_text(inquiry->at));
        return false;
    }
    if (!find_deploy(inquiry) || !read_side(inquiry, BEFORE) || !read_side(inquiry, AFTER) || !read_blocks(inquiry))
        return false;
    for (enum side side = 0; side < SIDES; side++)
        read_incidents(inquiry, side);
    read_open_requests(inquiry);
    const char *problem = text_at(comparison->results[AFTER].root, "problem");
    if (problem) {
        buffer_printf(&comparison->notes, "%s\n", printable(problem));
        buffer_add_text(&comparison->doubts, "history may lack some of these spans\n");
    }
    comparison->heading =
        textf("%sBefore: %s\nAfter:  %s\n", inquiry->deploy, side_text(inquiry, BEFORE), side_text(inquiry, AFTER));
    return true;
}

bool compare_read_history(struct comparison *comparison) {
    const struct arguments *arguments = comparison->arguments;
    struct inquiry inquiry = {.comparison = comparison, .arguments = arguments, .at = NAN, .deploy = ""};
    if (strcasecmp(arguments->at, "deploy") != 0 &&
        !typed_time_read_flag("at", arguments->at, unix_seconds(), NAN, &inquiry.at))
        return false;
    bool is_read = remote_open(&inquiry.remote, &arguments->target) && inquire(&inquiry);
    json_decref(inquiry.snapshot);
    remote_close(&inquiry.remote);
    return is_read;
}
