#include "cli/top_health.h"

#include "base/alloc.h"
#include "cli/health_text.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

/* The rank that costs the most. */
static const char *worst_straggler_text(const json_t *engine) {
    const json_t *worst = NULL;
    size_t i;
    const json_t *rank;
    json_array_foreach(json_at(engine, "ranks"), i, rank) {
        if (json_is_true(json_at(rank, "straggler")) &&
            !(number_at(worst, "cost_ratio") >= number_at(rank, "cost_ratio")))
            worst = rank;
    }
    return straggler_text(engine, worst);
}

static const char *nan_text(const json_t *model) {
    double outputs = number_at(model, "nan_outputs");
    if (!(outputs > 0 && number_at(model, "live_producers") > 0))
        return NULL;
    return textf("NaN: %s has had %s with NaN logits.", model_text(model), figure_plural(outputs, "output"));
}

typedef const char *sentence(const json_t *subject);

/* These lines do not scroll, so each kind tells of its first subject and counts the rest. */
static const char *first_of(const json_t *subjects, sentence *tell, const char *style, int width) {
    const char *first = NULL;
    size_t count = 0;
    size_t i;
    const json_t *subject;
    json_array_foreach(subjects, i, subject) {
        const char *text = tell(subject);
        count += text != NULL;
        if (!first)
            first = text;
    }
    if (!first)
        return "";
    return wrapped(style, count > 1 ? textf("%s (And %zu more.)", first, count - 1) : first, width);
}

const char *health_lines(const json_t *snapshot, int width) {
    static const struct {
        const char *section;
        sentence *tell;
        const char *style;
    } KINDS[] = {{"engines", stalled_text, BAD},   {"engines", starved_text, BAD},
                 {"models", nan_text, BAD},        {"engines", worst_straggler_text, WARN},
                 {"engines", slowdown_text, WARN}, {"engines", paused_text, DIM},
                 {"engines", not_judged_text, DIM}};
    if (!json_at(snapshot, "engines"))
        return first_of(json_at(snapshot, "producers"), stalled_producer_text, BAD, width);
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        buffer_add_text(&out, first_of(json_at(snapshot, KINDS[i].section), KINDS[i].tell, KINDS[i].style, width));
    return scratch_take(&out);
}
