#include "http/request_query.h"

#include "base/quantity.h"
#include "format/request_json.h"
#include "http/query.h"

static const char *parse_limit(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t *limit = field;
    return quantity_parse_count(text, limit) && *limit <= MOST_REQUESTS_LISTED ? NULL
                                                                               : "a whole number from 0 to 20000";
}

static const char *parse_order(const struct option_spec *spec, const char *text, void *field) {
    static const char *const NAMES[ORDER_COUNT] = {"latest", "slowest", "slowest_first_token"};
    (void)spec;
    enum request_order *order = field;
    for (*order = 0; *order < ORDER_COUNT; ++*order)
        if (strcmp(text, NAMES[*order]) == 0)
            return NULL;
    return "latest, slowest or slowest_first_token";
}

static bool read_causes(struct parameters *parameters, unsigned *causes) {
    const char *words[PART_NONE + 1] = {[PART_NONE] = "none"};
    for (enum part part = 0; part < PART_COUNT; part++)
        words[part] = part_is_cause(part) ? PART_NAMES[part] : NULL;
    return parameters_read_words(parameters, "cause", words, COUNT_OF(words), causes);
}

static bool read_endings(struct parameters *parameters, unsigned *endings) {
    const char *words[ENDING_COUNT];
    for (unsigned ending = 0; ending < ENDING_COUNT; ending++)
        words[ending] = request_ending_name(ending);
    return parameters_read_words(parameters, "outcome", words, COUNT_OF(words), endings);
}

bool request_query_read(struct parameters *parameters, struct request_query *query) {
    if (!parameters_read_span(parameters, &query->from_seconds, &query->to_seconds) ||
        !parameters_read(parameters, "order", "latest", parse_order, &query->order) ||
        !parameters_read(parameters, "limit", "100", parse_limit, &query->limit) ||
        !parameters_read(parameters, "unnamed", "false", option_switch, &query->only_unnamed) ||
        !parameters_read(parameters, "summary", "false", option_switch, &query->with_summary) ||
        !parameters_read(parameters, "stored", "true", option_switch, &query->with_history) ||
        !read_causes(parameters, &query->causes) || !read_endings(parameters, &query->endings))
        return false;
    query->id = parameters_text(parameters, "id");
    query->search = parameters_text(parameters, "search");
    query_values(parameters->query, "model", &query->models.patterns);
    return true;
}
