#include "format/remembered.h"

#include "engine/explainer.h"
#include "explain/finished.h"

/* Its times are Unix times. */
struct reach {
    uint64_t count;
    double oldest;    /* the earliest end, or NaN */
    double all_since; /* every request that has ended since is kept */
    bool is_whole_run;
};

struct census {
    uint64_t count, oldest_ns;
};

static void add_to_census(void *context, struct explained *request) {
    struct census *census = context;
    uint64_t end_ns = request->milestones.end_ns;
    census->oldest_ns = census->count ? time_earlier(census->oldest_ns, end_ns) : end_ns;
    census->count++;
}

double remembered_in_memory_since(const struct view *view) {
    const struct finished *finished = view->models->finished;
    return unix_seconds_at(finished->has_forgotten ? time_later(finished->forgotten_until_ns, view->started_ns)
                                                   : view->started_ns);
}

static struct reach reach_of_memory(const struct view *view) {
    const struct finished *finished = view->models->finished;
    struct census census = {0};
    finished_visit(finished, add_to_census, &census);
    for (const struct engine *engine = view->models->engines; engine; engine = engine->hh.next)
        for (size_t i = 0; engine->explainer && i < ARRAY_COUNT(struct closed_request, engine->explainer->closed); i++)
            add_to_census(&census, ARRAY_ITEMS(struct closed_request, engine->explainer->closed)[i].request);
    /* What waited in the rings for the daemon to start is kept too. */
    uint64_t all_since_ns = census.count ? time_earlier(view->started_ns, census.oldest_ns) : view->started_ns;
    if (finished->has_forgotten)
        all_since_ns = finished->forgotten_until_ns;
    double all_since = unix_seconds_at(all_since_ns);
    double oldest = census.count ? all_since + (double)(int64_t)(census.oldest_ns - all_since_ns) / 1e9 : NAN;
    return (struct reach){census.count, oldest, all_since, !finished->has_forgotten};
}

static void add_history(struct reach *reach, const struct history_extent *extent) {
    if (!extent->request_count)
        return;
    reach->count = reach->count > extent->request_count ? reach->count : extent->request_count;
    reach->oldest = fmin(reach->oldest, extent->requests_since);
    reach->all_since = fmin(reach->all_since, extent->all_requests_since);
    reach->is_whole_run = false;
}

static void add_age(struct buffer *out, double unix_time) {
    double seconds = ceil(fmax(unix_seconds() - unix_time, 0));
    if (seconds < 120)
        buffer_printf(out, "%.0f s", seconds);
    else if (seconds < 2 * 3600)
        buffer_printf(out, "%.0f minutes", seconds / 60);
    else if (seconds < 72 * 3600)
        buffer_printf(out, "%.0f hours", seconds / 3600);
    else
        buffer_printf(out, "%.0f days", floor(seconds / 86400));
}

static void describe(const struct view *view, const struct reach *reach, struct buffer *out) {
    if (reach->is_whole_run) {
        buffer_add_text(out, "The daemon remembers every request since it started, ");
        add_age(out, unix_seconds_at(view->started_ns));
        buffer_add_text(out, " ago.");
        return;
    }
    buffer_add_text(out, "The daemon remembers every request of the last ");
    add_age(out, reach->all_since);
    if (reach->oldest < reach->all_since) {
        buffer_add_text(out, ", and the slowest and the failed of the last ");
        add_age(out, reach->oldest);
    }
    buffer_add_char(out, '.');
}

void remembered_describe_memory(const struct view *view, struct buffer *out) {
    struct reach reach = reach_of_memory(view);
    describe(view, &reach, out);
}

json_t *remembered_json(const struct view *view, bool with_history, const char *problem) {
    struct reach reach = reach_of_memory(view);
    struct buffer text = {0};
    if (with_history && view->history)
        add_history(&reach, &view->history->extent);
    describe(view, &reach, &text);
    if (problem)
        buffer_printf(&text, " %s", problem);
    json_t *object = json_object();
    json_put(object, "requests", json_integer((json_int_t)reach.count));
    json_put(object, "all_since_unix_seconds", json_from_double(floor(reach.all_since * 1000) / 1000));
    json_put(object, "oldest_unix_seconds", json_from_unix_seconds(reach.oldest));
    json_put(object, "text", json_from_text(buffer_text(&text)));
    buffer_free(&text);
    return object;
}
