/* infermeter top: when to ask the daemon, what the keys do, and which part of the frame is in view. */
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/remote.h"
#include "cli/screen.h"
#include "cli/snapshot.h"
#include "cli/styled.h"
#include "cli/top_frame.h"
#include "cli/top_headline.h"

#include <limits.h>
#include <stdlib.h>

#define SHORTEST_INTERVAL_NS (10 * NS_PER_MS)

struct top {
    const struct arguments *arguments;
    struct remote remote;
    json_t *snapshot; /* the last snapshot that came */
    json_t *trends;
    uint64_t answered_ns;
    struct buffer problem; /* why no newer one has */
    struct buffer chosen;  /* the text of the model in view */
    int scroll;            /* how many lines down the view is */
    int page;              /* how many it holds */
    bool paused;
    bool all_rows;
    bool done;
};

/* The models that --model allows, in an array that the caller frees. */
static json_t *allowed_models(const struct top *top) {
    json_t *models = json_array();
    json_t *model;
    size_t i;
    json_array_foreach(json_at(top->snapshot, "models"), i, model) {
        const char *wanted = top->arguments->model;
        if (!wanted || text_is(model, "model_name", wanted))
            json_array_append(models, model);
    }
    return models;
}

/* Until a key picks one, it is the first that is running. */
static size_t chosen_index(struct top *top, const json_t *models) {
    size_t i;
    size_t running = 0;
    const json_t *model;
    json_array_foreach(models, i, model) {
        if (strcmp(model_text(model), buffer_text(&top->chosen)) == 0)
            return i;
        if (!(number_at(json_array_get(models, running), "live_producers") > 0) &&
            number_at(model, "live_producers") > 0)
            running = i;
    }
    return running;
}

static void choose_next(struct top *top, int step) {
    json_t *models = allowed_models(top);
    size_t count = json_array_size(models);
    size_t next = count ? (chosen_index(top, models) + count + (size_t)step) % count : 0;
    top->chosen.size = 0;
    if (count)
        buffer_add_text(&top->chosen, model_text(json_array_get(models, next)));
    json_decref(models);
}

static void update(struct top *top) {
    json_t *snapshot = remote_snapshot(&top->remote);
    const struct target *target = &top->arguments->target;
    const char *channel = text_at(snapshot, "daemon.channel");
    top->problem.size = 0;
    if (!snapshot) {
        buffer_add_text(&top->problem, top->remote.problem.bytes);
    } else if (!target->url && target->channel && strcmp(channel, target->channel) != 0) {
        buffer_printf(&top->problem, "%s serves channel %s, not %s", printable(top->remote.address.bytes),
                      printable(channel), target->channel);
        top->remote.failure = REMOTE_NOT_THE_DAEMON; /* so that it looks again */
        json_decref(snapshot);
    } else {
        json_decref(top->snapshot);
        top->snapshot = snapshot;
        top->answered_ns = monotonic_ns();
    }
}

static const char *model_title(const json_t *models, size_t index) {
    const json_t *model = json_array_get(models, index);
    if (!model)
        return "";
    return textf(BOLD "%s" DIM "%s%s" PLAIN, model_text(model), number_at(model, "live_producers") > 0 ? "" : "  ended",
                 json_array_size(models) > 1 ? textf("  %zu/%zu", index + 1, json_array_size(models)) : "");
}

static const char *heading(struct top *top, const char *title, int width) {
    const json_t *daemon = json_at(top->snapshot, "daemon");
    const char *facts[] = {printable(top->remote.address.bytes),
                           daemon ? textf("channel %s", printable(text_at(daemon, "channel"))) : NULL,
                           textf("up %s", figure_age(number_at(daemon, "uptime_seconds"))), NULL};
    const char *bar = frame_bar(textf(TITLE "infermeter" PLAIN "  %s", title), facts, width);
    if (!top->problem.size)
        return textf("%s%s", bar, daemon ? frame_alerts(top->snapshot, width) : "");
    const char *advice =
        daemon ? textf("These figures are %s old.", figure_age(ns_to_seconds(monotonic_ns() - top->answered_ns)))
               : "See infermeter doctor.";
    return textf("%s%s", bar, wrapped(BAD, textf("%s. %s", buffer_text(&top->problem), advice), width));
}

static const char *missing_model(const struct top *top) {
    return textf("the daemon has no model named \"%s\"", printable(top->arguments->model));
}

static const char *footer(const struct top *top, size_t models, int last_line, int lines, int width) {
    const char *keys[] = {textf("%sspace" DIM " %s", top->paused ? WARN : BOLD, top->paused ? WARN "paused" : "pause"),
                          BOLD "q" DIM " quit", models > 1 ? BOLD "tab" DIM " model" : NULL,
                          top->scroll || last_line < lines ? textf(BOLD "%s" DIM " scroll", glyph("↑↓", "up/down"))
                                                           : NULL};
    const char *text = "";
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *longer = textf("%s%s  ", text, keys[i] ? keys[i] : "");
        if (keys[i] && styled_width(longer) - 2 <= width)
            text = longer;
    }
    const char *facts[] = {last_line < lines ? textf("%s below", figure_plural(lines - last_line, "line")) : NULL,
                           NULL};
    return frame_bar(textf("%.*s", *text ? (int)strlen(text) - 2 : 0, text), facts, width);
}

static const char *skip_lines(const char *text, int lines) {
    while (lines-- > 0 && *text)
        text = strchr(text, '\n') + 1;
    return text;
}

/* The heading and the footer stay put, and the rest scrolls between them. */
static void draw(struct top *top) {
    json_t *models = allowed_models(top);
    size_t index = chosen_index(top, models);
    struct panel_context context = {top->snapshot, json_array_get(models, index), screen_width(), top->all_rows};
    const char *head = textf("%s\n", heading(top, model_title(models, index), context.width));
    const char *lead = "";
    if (context.model)
        lead = headline_text(top->trends, context.model, context.width);
    else if (top->snapshot && top->arguments->model)
        lead = textf("%s\n", wrapped(WARN, textf("So far, %s.", missing_model(top)), context.width));
    const char *body = textf("%s%s", lead, frame_panels(&context, FRAME_MODEL | FRAME_DAEMON));
    int lines = styled_lines(body);
    int room = (int)fmax(screen_height() - styled_lines(head) - 1, 0);
    top->scroll = (int)fmax(fmin(top->scroll, lines - room), 0);
    top->page = room;
    body = skip_lines(body, top->scroll);
    screen_show(textf("%s%.*s%s%s", head, (int)(skip_lines(body, room) - body), body, repeated("\n", room - lines),
                      footer(top, json_array_size(models), top->scroll + room, lines, context.width)));
    json_decref(models);
    scratch_clear();
}

static void take_input(struct top *top, int timeout_ms) {
    enum input input = screen_wait(timeout_ms);
    switch (input) {
    case INPUT_QUIT:
        top->done = true;
        break;
    case INPUT_PAUSE:
        top->paused = !top->paused;
        break;
    case INPUT_ALL_ROWS:
        top->all_rows = !top->all_rows;
        break;
    case INPUT_UP:
        top->scroll--;
        break;
    case INPUT_DOWN:
        top->scroll++;
        break;
    case INPUT_PAGE_UP:
        top->scroll -= top->page;
        break;
    case INPUT_PAGE_DOWN:
        top->scroll += top->page;
        break;
    case INPUT_HOME:
        top->scroll = 0;
        break;
    case INPUT_END:
        top->scroll = INT_MAX;
        break;
    case INPUT_NEXT:
        choose_next(top, 1);
        break;
    case INPUT_PREVIOUS:
        choose_next(top, -1);
        break;
    case INPUT_REDRAW:
    case INPUT_NONE:
        break;
    }
    if (input != INPUT_NONE && !top->done)
        draw(top);
}

/* So that the keys work while a daemon keeps us waiting. */
static bool keep_waiting(void *context) {
    struct top *top = context;
    take_input(top, 0);
    return !top->done;
}

static void watch(struct top *top) {
    uint64_t interval_ns = top->arguments->interval_ns;
    top->remote.keep_waiting = keep_waiting;
    top->remote.context = top;
    top->trends = json_object();
    draw(top);
    for (uint64_t due_ns = 0; !top->done;) {
        uint64_t now_ns = monotonic_ns();
        if (top->paused || now_ns < due_ns) {
            take_input(top, top->paused ? 1000 : (int)fmin(ns_to_seconds(due_ns - now_ns) * 1000 + 1, 1000));
            continue;
        }
        update(top);
        /* From the end of a request, so that a huge snapshot cannot keep the daemon busy. */
        due_ns = monotonic_ns() + (interval_ns > SHORTEST_INTERVAL_NS ? interval_ns : SHORTEST_INTERVAL_NS);
        headline_record(top->trends, top->problem.size ? NULL : top->snapshot);
        if (!top->done)
            draw(top);
    }
}

/* With no keys to press, it shows every model and every row. */
static int print_frame(struct top *top) {
    update(top);
    json_t *models = allowed_models(top);
    struct panel_context context = {top->snapshot, NULL, output_width(), true};
    size_t count = json_array_size(models);
    bool found = top->snapshot && (count || !top->arguments->model);
    if (found)
        styled_print(stdout, heading(top, model_title(models, 0), context.width));
    for (size_t i = 0; found && (i < count || !i); i++) {
        context.model = json_array_get(models, i);
        if (i)
            styled_print(stdout, textf("\n%s\n", fitted(model_title(models, i), context.width)));
        styled_print(stdout, textf("\n%s%s", context.model ? headline_text(NULL, context.model, context.width) : "",
                                   frame_panels(&context, i + 1 < count ? FRAME_MODEL : FRAME_MODEL | FRAME_DAEMON)));
        scratch_clear();
    }
    if (!found)
        print_error("%s; see infermeter doctor", top->snapshot ? missing_model(top) : buffer_text(&top->problem));
    json_decref(models);
    return found ? EXIT_SUCCESS : EXIT_FAILURE;
}

int top_run(const struct arguments *arguments) {
    struct top top = {.arguments = arguments};
    int status = EXIT_SUCCESS;
    if (!remote_open(&top.remote, &arguments->target)) {
        status = EXIT_USAGE;
    } else if (!arguments->once && screen_start()) {
        watch(&top);
        screen_stop();
    } else {
        status = print_frame(&top);
    }
    remote_close(&top.remote);
    json_decref(top.snapshot);
    json_decref(top.trends);
    buffer_free(&top.problem);
    buffer_free(&top.chosen);
    return status;
}
