#include "cli/explain_causes.h"

#include "base/alloc.h"
#include "cli/advice.h"
#include "cli/charts.h"
#include "cli/health_text.h"
#include "cli/prose.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

/* A part that is no request's cause may still cost them all a little, and is ranked from this share on. */
#define LEAST_SHARE_RANKED 0.05

enum { LABEL_WIDTH = 15, WIDEST_BAR = 40, LONGEST_EXAMPLE_ID = 80 };

static void append_text(json_t *list, const char *text) {
    if (text)
        json_array_append_new(list, json_string(text));
}

static void add_engines(json_t *report, const json_t *snapshot) {
    json_t *problems = json_array();
    json_t *slowdowns = json_array();
    size_t i;
    const json_t *engine;
    json_array_foreach(json_at(snapshot, "engines"), i, engine) {
        if (!is_same_model_name(engine, report))
            continue;
        append_text(problems, stalled_text(engine));
        append_text(problems, starved_text(engine));
        append_text(problems, paused_text(engine));
        append_text(problems, slowdown_text(engine));
        if (json_at(engine, "slowdown"))
            json_array_append(slowdowns, json_at(engine, "slowdown"));
    }
    json_object_set_new(report, "problems", problems);
    json_object_set_new(report, "slowdowns", slowdowns);
}

static void add_open_requests(struct buffer *out, const json_t *report, const json_t *snapshot) {
    double open = 0;
    double oldest = 0;
    size_t i;
    const json_t *model;
    json_array_foreach(json_at(snapshot, "models"), i, model) {
        if (is_same_model_name(model, report)) {
            open += fmax(number_at(model, "requests.open"), 0);
            oldest = fmax(oldest, number_at(model, "requests.oldest_open_seconds"));
        }
    }
    if (open > 0)
        prose_add(out, "%s still open,%s for %s.", open == 1 ? "One is" : textf("%s are", figure_count(open)),
                  open == 1 ? " and has been" : " the oldest", figure_seconds(oldest));
}

static bool is_ranked(const json_t *cause, const json_t *summary) {
    enum part part = cause_named(text_at(cause, "cause"));
    return part != PART_NONE && (number_at(cause, "requests") > 0 || part_share(summary, part) >= LEAST_SHARE_RANKED);
}

static bool has_ranked_cause(const json_t *summary) {
    size_t i;
    const json_t *cause;
    json_array_foreach(json_at(summary, "causes"), i, cause)
        if (is_ranked(cause, summary))
            return true;
    return false;
}

static void add_totals(struct buffer *out, const json_t *report) {
    double count = number_at(report, "requests");
    double own = part_own_share(report);
    double unexplained = part_share(report, PART_OTHER);
    const char *their = count == 1 ? "its" : "their";
    const char *own_work = textf(", and %s of that was %s", figure_percent(own), part_own_text(report, their));
    prose_add(out, "%s took %s%s%s.", figure_plural(count, "request"),
              figure_seconds(number_at(report, "duration_seconds") / count), count == 1 ? "" : " on average",
              own > 0 || !is_proxied(report) ? own_work : "");
    if (unexplained >= NOTABLE_SHARE)
        prose_add(out, "The records do not say where %s of %s time went%s.", figure_percent(unexplained), their,
                  is_proxied(report) ? ": the server stated no timings for that, and a proxy cannot see inside" : "");
    if (has_ranked_cause(report))
        return;
    if (unexplained >= NOTABLE_SHARE || json_array_size(json_at(report, "problems")))
        prose_add(out, "No cause stands out in %s.", count == 1 ? "it" : "them");
    else
        prose_add(out, "Nothing held %s up much.", count == 1 ? "it" : "them");
}

static const char *verdict(const json_t *report, const json_t *snapshot) {
    struct buffer out = {0};
    if (number_at(report, "requests") > 0)
        add_totals(&out, report);
    else
        prose_add(&out, "No requests have ended in this time.");
    add_open_requests(&out, report, snapshot);
    /* A daemon that knows no proxies can pick requests by their model's name alone. */
    const json_t *second_model = json_array_get(json_at(snapshot, "models"), 1);
    if (!text_at(report, "model_name") && second_model && !json_at(second_model, "proxied"))
        prose_add(&out, "This model has no name, so the ended requests of every model are counted here.");
    return scratch_take(&out);
}

/* What was short for the requests that had most of the wait, or NULL. */
static const char *main_shortage(const json_t *cause) {
    const char *shortage;
    json_t *seconds;
    json_object_foreach(json_at(cause, "short_of"), shortage, seconds) {
        if (json_number_value(seconds) > number_at(cause, "seconds") / 2)
            return shortage;
    }
    return NULL;
}

static const char *culprit_text(const char *name, enum part part) {
    if (part == PART_PAUSE)
        return textf("the pause `%s`", printable(name));
    if (part == PART_SLOW_STEP)
        return textf("the phase `%s`", printable(name));
    if (part == PART_OTHER_PREFILL)
        return textf("request %s", shell_word(name));
    return printable(name);
}

/* A culprit's seconds are all that its victims lost to the cause, to others too. So only they are counted. */
static void add_culprit(struct buffer *out, const json_t *culprit, enum part part, double held) {
    const char *name = text_at(culprit, "culprit");
    double victims = number_at(culprit, "requests");
    if (name)
        prose_add(out, "%s main culprit was %s.",
                  victims < held ? textf("For %s of those, the", figure_count(victims)) : "The",
                  culprit_text(name, part));
}

/* An average hides what a rare cause does to the few that it hits. The example is the one that lost most. */
static const char *worst_loss(const json_t *cause, enum part part) {
    const json_t *example = json_at(cause, "example");
    if (!example)
        return "";
    return textf(", which lost %s%s", number_at(cause, "requests") > 1 ? "up to " : "",
                 figure_seconds(part_seconds(example, part)));
}

static const char *evidence(const json_t *cause, enum part part, const json_t *report) {
    double count = number_at(report, "requests");
    double held = number_at(cause, "requests");
    const char *shortage = shortage_text(main_shortage(cause));
    struct buffer out = {0};
    prose_add(&out, "The average request lost %s %s.", figure_seconds(number_at(cause, "seconds") / count),
              part_words(report, part)->delay);
    if (shortage)
        prose_add(&out, "%s", shortage);
    if (held > 0)
        prose_add(&out, "This was the main delay for %s of %s%s.", figure_count(held), figure_plural(count, "request"),
                  worst_loss(cause, part));
    else
        prose_add(&out, "No request had this as its main delay.");
    if (!is_proxied(report))
        add_culprit(&out, json_array_get(json_at(cause, "culprits"), 0), part, held);
    return scratch_take(&out);
}

static void add_words(json_t *cause, const json_t *report, const json_t *snapshot) {
    struct delay delay = {.cause = cause_named(text_at(cause, "cause")),
                          .culprit = text_at(json_array_get(json_at(cause, "culprits"), 0), "culprit"),
                          .short_of = main_shortage(cause)};
    if (delay.cause == PART_NONE)
        return;
    double mean = number_at(cause, "seconds") / number_at(report, "requests");
    delay.seconds = fmax(part_seconds(json_at(cause, "example"), delay.cause), mean);
    json_object_set_new(cause, "evidence", json_string(evidence(cause, delay.cause, report)));
    json_object_set_new(cause, "advice", json_string(advice_for(delay, snapshot, report)));
}

json_t *causes_report(const json_t *summary, const json_t *snapshot, const json_t *model, bool is_current) {
    json_t *report =
        must(json_pack("{s:s?, s:b}", "model_name", text_at(model, "model_name"), "proxied", is_proxied(model)));
    const json_t *present = is_current ? snapshot : NULL;
    add_engines(report, present);
    json_object_update_missing(report, (json_t *)summary);
    json_object_set_new(report, "verdict", json_string(verdict(report, present)));
    size_t i;
    json_t *cause;
    json_array_foreach(json_at(report, "causes"), i, cause)
        add_words(cause, report, snapshot);
    return report;
}

/* Shells quote in different ways, and none can paste a control. So an odd id gives way to the reference. */
static const char *example_word(const json_t *example) {
    const char *id = text_at(example, "id");
    bool is_plain = id && !strchr("-=@", *id) && strlen(id) <= LONGEST_EXAMPLE_ID && strcmp(shell_word(id), id) == 0;
    return shell_word(is_plain ? id : text_at(example, "reference"));
}

static const char *cause_heading(size_t place, const char *label, double share) {
    const char *text = textf(BOLD "%zu. %s" PLAIN " %s of the time", place, fitted(label, LABEL_WIDTH),
                             fitted(figure_percent(share), -4));
    int room = (int)fmin(prose_width() - styled_width(text) - 1, WIDEST_BAR);
    return textf("%s\n", fitted(room > 0 ? textf("%s %s", text, chart_bar(share, room, WARN)) : text, prose_width()));
}

/* The command is never broken, so that it can be pasted. */
static void add_cause(struct buffer *out, const json_t *cause, const char *command) {
    buffer_add_text(out, prose_paragraph("   ", "", text_at(cause, "evidence")));
    buffer_add_text(out, prose_paragraph(DIM "   try: " PLAIN, "", text_at(cause, "advice")));
    if (json_at(cause, "example"))
        buffer_printf(out, DIM "   see: " ACCENT "%s %s" PLAIN "\n", command, example_word(json_at(cause, "example")));
}

const char *causes_page(const json_t *report, const char *command) {
    struct buffer out = {0};
    size_t i;
    const json_t *each;
    buffer_add_text(&out, prose_paragraph("", TITLE, model_text(report)));
    buffer_add_text(&out, prose_paragraph("", DIM, unknown_model_text(report)));
    json_array_foreach(json_at(report, "problems"), i, each)
        buffer_add_text(&out, prose_paragraph("", WARN, json_string_value(each)));
    buffer_add_text(&out, prose_paragraph("", "", text_at(report, "verdict")));
    size_t place = 0;
    json_array_foreach(json_at(report, "causes"), i, each) {
        if (!is_ranked(each, report))
            continue;
        enum part part = cause_named(text_at(each, "cause"));
        place++;
        buffer_printf(&out, "\n%s", cause_heading(place, part_words(report, part)->label, part_share(report, part)));
        add_cause(&out, each, command);
    }
    return scratch_take(&out);
}
