#include "cli/run_summary.h"

#include "cli/notice.h"
#include "cli/parts.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

enum { MAX_MODELS_SHOWN = 8 };

/* One thing in both snapshots. `before` is NULL if it is new. */
struct change {
    const json_t *before, *after;
};

static struct change change_at(struct change change, const char *key) {
    return (struct change){json_at(change.before, key), json_at(change.after, key)};
}

/* A count that has fallen was forgotten meanwhile, and began again. */
static double growth(struct change change, const char *path) {
    double before = number_at(change.before, path);
    double after = number_at(change.after, path);
    return before <= after ? after - before : after;
}

static void add_count(struct buffer *list, double count, const char *what) {
    if (count > 0)
        buffer_printf(list, "%s%s %s", list->size ? ", " : "", figure_count(count), what);
}

static const char *requests_text(struct change model) {
    struct change outcomes = change_at(model, "requests.outcomes");
    struct buffer list = {0};
    const char *outcome;
    json_t *total;
    json_object_foreach((json_t *)outcomes.after, outcome, total) {
        add_count(&list, growth(outcomes, outcome), printable(outcome));
    }
    add_count(&list, number_at(model.after, "requests.open"), "open");
    return scratch_take(&list);
}

static const char *tokens_text(struct change model) {
    struct buffer list = {0};
    add_count(&list, growth(model, "prompt_tokens"), "prompt");
    add_count(&list, growth(model, "generated_tokens"), "generated");
    add_count(&list, growth(model, "estimated_tokens"), "of them estimated");
    return scratch_take(&list);
}

static const char *quantiles_text(const json_t *span) {
    return textf("p50 %s, p99 %s", figure_quantile(span, figure_seconds(number_at(span, "p50_seconds"))),
                 figure_quantile(span, figure_seconds(number_at(span, "p99_seconds"))));
}

/* Quantiles cannot be subtracted. So with an earlier run's samples in both spans, only the mean is ours. */
static const char *latency_text(struct change histogram) {
    double count = growth(histogram, "since_start.count");
    if (!(count > 0))
        return "";
    if (count == number_at(histogram.after, "since_start.count"))
        return quantiles_text(json_at(histogram.after, "since_start"));
    const json_t *recent = json_at(histogram.after, "last_60s");
    double recent_count = number_at(recent, "count");
    if (recent_count == count)
        return quantiles_text(recent);
    const char *mean = textf("mean %s", figure_seconds(growth(histogram, "since_start.sum_seconds") / count));
    if (recent_count > 0 && recent_count < count)
        return textf("%s; in the last 60 s, %s", mean, quantiles_text(recent));
    return mean;
}

/* The snapshot has the parts for the last 60 s alone, which must hold no earlier run's requests. */
static const char *main_delay_text(struct change model) {
    const json_t *recent = json_at(model.after, "requests.parts.last_60s.all");
    double count = number_at(recent, "count");
    double ended = fmax(growth(model, "requests.sent"), 0);
    struct change outcomes = change_at(model, "requests.outcomes");
    const char *outcome;
    json_t *total;
    json_object_foreach((json_t *)outcomes.after, outcome, total) {
        ended += growth(outcomes, outcome);
    }
    enum part cause = part_main_delay(recent, PART_NONE);
    if (cause == PART_NONE || !(count <= ended))
        return "";
    return textf("%s, %s of requests' time%s", part_words(model.after, cause)->label,
                 figure_percent(part_share(recent, cause)), count < ended ? " in the last 60 s" : "");
}

static void print_row(const char *label, const char *text) {
    if (*text)
        notice("  " DIM "%-12s" PLAIN " %s", label, text);
}

static void print_model(struct change model, enum owner owner, double seconds) {
    const char *requests = requests_text(model);
    notice(BOLD "%s" PLAIN " in %s%s", model_text(model.after), figure_duration(seconds),
           owner == OWNER_BOTH ? ", together with another server of that name" : "");
    print_row("requests", *requests ? requests : "none");
    print_row("tokens", tokens_text(model));
    print_row("first token", latency_text(change_at(model, "requests.time_to_first_token")));
    print_row("inter-token", latency_text(change_at(model, "requests.inter_token_latency")));
    print_row("main delay", main_delay_text(model));
}

static const json_t *find_same_model(const json_t *snapshot, const json_t *model) {
    size_t i;
    const json_t *other;
    json_array_foreach(json_at(snapshot, "models"), i, other) {
        if (is_same_model(other, model))
            return other;
    }
    return NULL;
}

/* A model that nobody was seen to have is taken for that of a producer that was too brief to place. */
static bool is_shown(struct change model, enum owner owner) {
    if (owner != OWNER_UNKNOWN)
        return owner != OWNER_NEIGHBOUR;
    return !model.before || *requests_text(model) || *tokens_text(model);
}

/* Returns how many models were the command's. */
static size_t print_models(struct change snapshots, const struct ownership *ownership, double seconds) {
    size_t count = 0;
    size_t i;
    const json_t *after;
    json_array_foreach(json_at(snapshots.after, "models"), i, after) {
        struct change model = {find_same_model(snapshots.before, after), after};
        enum owner owner = ownership_of(ownership, snapshots.after, after);
        if (!is_shown(model, owner))
            continue;
        if (count < MAX_MODELS_SHOWN)
            print_model(model, owner, seconds);
        count++;
    }
    if (count > MAX_MODELS_SHOWN)
        notice("and %s", figure_plural((double)(count - MAX_MODELS_SHOWN), "more model"));
    return count;
}

static void add_loss(struct buffer *list, struct change losses, const char *key) {
    struct change reasons = change_at(change_at(losses, "by_reason"), key);
    const char *reason;
    json_t *total;
    if (!reasons.after)
        add_count(list, growth(losses, key), printable(key));
    json_object_foreach((json_t *)reasons.after, reason, total) {
        add_count(list, growth(reasons, reason), textf("%s (%s)", printable(key), printable(reason)));
    }
}

static void print_losses(struct change losses, bool has_neighbours) {
    struct buffer list = {0};
    const char *key;
    json_t *total;
    json_object_foreach((json_t *)losses.after, key, total) {
        if (json_is_number(total) && !is_routine_count(key) && strcmp(key, "log_lines_lost") != 0)
            add_loss(&list, losses, key);
    }
    if (list.size)
        notice(WARN "losses%s:" PLAIN " %s", has_neighbours ? ", of all servers on the channel" : "",
               buffer_text(&list));
    buffer_free(&list);
}

void summary_print(const json_t *before, const json_t *after, const struct ownership *ownership, double seconds) {
    static const char START[] = "daemon.start_time_unix_seconds";
    bool was_restarted = before && number_at(before, START) != number_at(after, START);
    struct change snapshots = {was_restarted ? NULL : before, after};
    if (!print_models(snapshots, ownership, seconds))
        notice("no requests or tokens were recorded that are known to be this command's");
    print_losses(change_at(snapshots, "losses"), json_object_size(ownership->foreign) > 0);
    const char *problem = text_at(after, "daemon.history.problem");
    if (problem)
        notice(WARN "history:" PLAIN " %s", printable(problem));
    if (was_restarted)
        notice("the daemon was restarted meanwhile, and these are the new one's totals");
}

void summary_print_advice(const char *channel) {
    notice(WARN "nothing was recorded." PLAIN " What to try:");
    notice("  vLLM, SGLang, transformers serve: pip install the infermeter wheel in the engine's own Python");
    notice("  Ollama, llama-server: have clients go through infermeter proxy --from PORT --to SERVER_PORT");
    notice("  another engine: record from its code with the C header infermeter.h, or the Python package");
    notice("  while the server runs, this looks for the cause: " BOLD "infermeter doctor%s",
           shell_channel_flag(channel));
}
