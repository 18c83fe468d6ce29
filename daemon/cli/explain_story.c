#include "cli/explain_story.h"

#include "base/alloc.h"
#include "cli/advice.h"
#include "cli/explain_gpu.h"
#include "cli/health_text.h"
#include "cli/parts_bar.h"
#include "cli/prose.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

enum { WIDEST_BAR = 72 };

/* Its id, or else its reference. */
static const char *name_of(const json_t *request) {
    const char *id = text_at(request, "id");
    return id && *id ? shell_word(id) : printable(text_at(request, "reference"));
}

static const char *headline(const json_t *request) {
    static const char *const ENDINGS[][2] = {{"completed", "completed in"},
                                             {"length", "reached its token limit in"},
                                             {"cancelled", "was cancelled after"},
                                             {"timeout", "timed out after"},
                                             {"error", "failed after"},
                                             {"abandoned", "was abandoned by its server after"},
                                             {"sent", "was handed to another server after"},
                                             {"open", "is still open after"}};
    const char *ending = "ended after";
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (text_is(request, "outcome", ENDINGS[i][0]))
            ending = ENDINGS[i][1];
    return textf("Request %s %s %s.", name_of(request), ending, figure_seconds(number_at(request, "duration_seconds")));
}

static void add_arrival(struct buffer *out, const json_t *request) {
    double prompt = number_at(request, "prompt_tokens");
    double cached = number_at(request, "cached_tokens");
    const char *trace = text_at(request, "trace_id");
    prose_add(out, "It came to %s at %s%s%s%s.", model_text(request),
              figure_time(number_at(request, "begin_unix_seconds")),
              prompt > 0 ? textf(" with a prompt of %s", figure_plural(prompt, "token")) : "",
              cached > 0 ? textf(" (%s cached)", figure_count(cached)) : "",
              trace ? textf(", in trace %s", printable(trace)) : "");
}

static void add_output(struct buffer *out, const json_t *request) {
    double tokens = number_at(request, "output_tokens");
    double first = number_at(request, "time_to_first_token_seconds");
    double gap = number_at(request, "longest_gap_seconds");
    const char *gaps = gap > 0 ? textf(", and the longest gap was %s", figure_seconds(gap)) : "";
    bool is_estimate = json_is_true(json_at(request, "tokens_estimated"));
    const char *count = textf("%s%s", is_estimate ? "about " : "", figure_plural(tokens, "output token"));
    if (first >= 0 && tokens > 1)
        prose_add(out, "The first of %s%s came after %s%s.", is_estimate ? "" : "its ", count, figure_seconds(first),
                  gaps);
    else if (first >= 0)
        prose_add(out, "Its %s token came after %s%s.", tokens == 1 && !is_estimate ? "one" : "first",
                  figure_seconds(first), gaps);
    else if (tokens > 0)
        prose_add(out, "It got %s.", count);
    else if (tokens == 0)
        prose_add(out, "It got no output tokens.");
    else if (is_estimate)
        prose_add(out, "The proxy found no count of its tokens.");
}

static const char *facts(const json_t *request) {
    struct buffer out = {0};
    add_arrival(&out, request);
    add_output(&out, request);
    return scratch_take(&out);
}

/* The daemon names the largest of a part's sources, which need not be the only one. */
static void add_culprit(struct buffer *out, const json_t *request, enum part cause) {
    const char *culprit = text_at(request, "culprit");
    const json_t *other = json_at(request, "culprit_request");
    if (other)
        prose_add(out, "The largest came from request %s and had %s.",
                  culprit && *culprit ? shell_word(culprit) : printable(text_at(other, "reference")),
                  figure_plural(number_at(other, "prompt_tokens"), "token"));
    else if (culprit && cause == PART_PAUSE)
        prose_add(out, "The main pause was `%s`.", printable(culprit));
    else if (culprit && cause == PART_SLOW_STEP)
        prose_add(out, "The phase that grew most was `%s`.", printable(culprit));
    else if (culprit)
        prose_add(out, "The main culprit was %s.", printable(culprit));
}

static void add_queue(struct buffer *out, const json_t *request) {
    const char *shortage = shortage_text(text_at(request, "queue.short_of"));
    enum part behind = cause_named(text_at(request, "queue.behind"));
    if (behind != PART_NONE)
        prose_add(out, "Most of that wait was lost %s.", PARTS[behind].delay);
    if (shortage)
        prose_add(out, "%s", shortage);
    else if (behind == PART_NONE)
        prose_add(out, "The records do not say what the engine was short of.");
}

static const char *amount(const json_t *request, enum part part) {
    return textf("%s (%s)", figure_seconds(part_seconds(request, part)), figure_percent(part_share(request, part)));
}

static void add_delay(struct buffer *out, const char *opening, const json_t *request, enum part part) {
    double preemptions = number_at(request, "preemptions");
    prose_add(out, "%s %s %s.", opening, amount(request, part), part_words(request, part)->delay);
    if (part == PART_PREEMPTED && preemptions > 1)
        prose_add(out, "That happened %s times.", figure_count(preemptions));
    if (part == PART_QUEUE && is_proxied(request))
        prose_add(out, "That is what the server's own timings leave of its wait for a first token.");
    else if (part == PART_QUEUE)
        add_queue(out, request);
}

/* The bar has the smaller ones. */
static void add_delays(struct buffer *out, const json_t *request, enum part cause) {
    add_delay(out, "It lost", request, cause);
    if (!is_proxied(request))
        add_culprit(out, request, cause);
    enum part second = part_main_delay(request, cause);
    if (second != PART_NONE)
        add_delay(out, "It also lost", request, second);
}

static void add_no_cause(struct buffer *out, const json_t *request) {
    double own = part_own_share(request);
    /* A proxy learns of delays only from the timings that a server states at the end. */
    if (is_proxied(request) && !json_at(request, "time_to_scheduled_seconds")) {
        double decode = part_share(request, PART_DECODE);
        if (decode >= 0.5)
            prose_add(out, "Its output was streaming for %s of the time.", figure_percent(decode));
        return;
    }
    if (own >= 0.5)
        prose_add(out, "No one thing held it up much: %s of the time was %s.", figure_percent(own),
                  part_own_text(request, "its"));
    else if (number_at(request, "duration_seconds") > 0)
        prose_add(out, "No one cause stands out.");
}

static bool overlaps(const json_t *slowdown, const json_t *request) {
    double begin = number_at(request, "begin_unix_seconds");
    return number_at(slowdown, "since_unix_seconds") < begin + number_at(request, "duration_seconds") &&
           !(number_at(slowdown, "until_unix_seconds") <= begin);
}

static const json_t *slowdown_during(const json_t *engine, const json_t *request) {
    size_t i;
    const json_t *slowdown;
    json_array_foreach(json_at(engine, "past_slowdowns"), i, slowdown)
        if (overlaps(slowdown, request))
            return slowdown;
    slowdown = json_at(engine, "slowdown");
    return overlaps(slowdown, request) ? slowdown : NULL;
}

/* A request does not say which of its model's engines had it, so these name the engine. */
static void add_engines(struct buffer *out, const json_t *request, const json_t *snapshot) {
    size_t i;
    const json_t *engine;
    json_array_foreach(json_at(snapshot, "engines"), i, engine) {
        if (!is_same_model(engine, request))
            continue;
        const json_t *slowdown = slowdown_during(engine, request);
        if (slowdown)
            prose_add(out, "At the time, %s was in a slowdown that began at %s: its steps took %s.",
                      engine_text(engine), figure_time(number_at(slowdown, "since_unix_seconds")),
                      slowdown_size_text(slowdown));
        const char *problem = stalled_text(engine) ? stalled_text(engine) : starved_text(engine);
        if (problem && text_is(request, "outcome", "open"))
            prose_add(out, "%s", problem);
    }
}

/* Ends the sentence on its time of which the records say nothing. */
static const char *why_unexplained(const json_t *request) {
    if (!is_proxied(request))
        return "";
    if (text_is(request, "outcome", "open"))
        return ": a server states its timings only at the end, and a proxy cannot see inside";
    if (part_seconds(request, PART_PAUSE) + part_seconds(request, PART_PREFILL) > 0)
        return ": the server's timings leave that out, and a proxy cannot see inside";
    return ": the server stated no timings, and a proxy cannot see inside";
}

static const char *reasons(const json_t *request, const json_t *snapshot) {
    struct buffer out = {0};
    enum part cause = cause_named(text_at(request, "cause"));
    /* Or its delay would read as the reason. */
    if (text_is(request, "outcome", "error"))
        prose_add(&out, "%s",
                  is_proxied(request) ? "A proxy keeps no error's text: see the server's log, or infermeter doctor."
                                      : "The records do not say why, only where its time went.");
    if (cause == PART_NONE)
        add_no_cause(&out, request);
    else
        add_delays(&out, request, cause);
    if (part_share(request, PART_OTHER) >= NOTABLE_SHARE)
        prose_add(&out, "The records do not say where %s went%s.", amount(request, PART_OTHER),
                  why_unexplained(request));
    add_engines(&out, request, snapshot);
    gpu_story_add(&out, request, snapshot);
    return scratch_take(&out);
}

const char *story_advice(const json_t *request, const json_t *snapshot) {
    struct delay delay = {.cause = cause_named(text_at(request, "cause")),
                          .culprit = text_at(request, "culprit"),
                          .short_of = text_at(request, "queue.short_of"),
                          .behind = text_at(request, "queue.behind")};
    if (delay.cause != PART_NONE)
        delay.seconds = part_seconds(request, delay.cause);
    return advice_for(delay, snapshot, request);
}

const char *story_text(const json_t *request, const json_t *snapshot) {
    struct buffer out = {0};
    prose_add(&out, "%s", headline(request));
    prose_add(&out, "%s", reasons(request, snapshot));
    prose_add(&out, "%s", facts(request));
    return scratch_take(&out);
}

const char *story_page(const json_t *request, const json_t *snapshot) {
    const char *bar = parts_bar(request, (int)fmin(prose_width(), WIDEST_BAR));
    struct buffer out = {0};
    buffer_add_text(&out, prose_paragraph("", BOLD, headline(request)));
    buffer_add_text(&out, prose_paragraph("", "", reasons(request, snapshot)));
    if (*bar)
        buffer_printf(&out, "\n%s\n", bar);
    buffer_add_text(&out, prose_paragraph("", "", facts(request)));
    buffer_add_text(&out, prose_paragraph(DIM "try: " PLAIN, "", story_advice(request, snapshot)));
    return scratch_take(&out);
}
