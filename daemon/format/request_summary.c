#include "format/request_summary.h"

enum { CULPRITS_SHOWN = 3, MOST_CULPRITS = 16384 };

struct culprit_summary {
    uint64_t request_count, ns;
    UT_hash_handle hh;
    char name[];
};

static struct top worst_culprits(const struct cause_summary *cause, size_t most) {
    struct top worst = {0};
    for (struct culprit_summary *culprit = cause->culprits; culprit; culprit = culprit->hh.next)
        if (top_admits(&worst, most, culprit->ns))
            top_add(&worst, most, (struct ranked){culprit->ns, culprit});
    top_sort(&worst);
    return worst;
}

/* A week has too many to hold. Those that go are prompts of long before, whose sums are complete and small. */
static void forget_lesser_culprits(struct cause_summary *cause) {
    struct top all = worst_culprits(cause, MOST_CULPRITS);
    HASH_CLEAR(hh, cause->culprits);
    for (size_t i = 0; i < top_count(&all); i++) {
        struct culprit_summary *culprit = top_items(&all)[i].item;
        if (i < MOST_CULPRITS / 4)
            HASH_ADD(hh, cause->culprits, name, strlen(culprit->name), culprit);
        else
            free(culprit);
    }
    buffer_free(&all.heap);
}

static void add_culprit(struct cause_summary *cause, const char *name, uint64_t ns) {
    size_t length = strlen(name);
    struct culprit_summary *culprit;
    HASH_FIND(hh, cause->culprits, name, length, culprit);
    if (!culprit) {
        if (HASH_COUNT(cause->culprits) == MOST_CULPRITS)
            forget_lesser_culprits(cause);
        culprit = alloc_zeroed(sizeof *culprit + length + 1);
        memcpy(culprit->name, name, length + 1);
        HASH_ADD(hh, cause->culprits, name, length, culprit);
    }
    culprit->request_count++;
    culprit->ns += ns;
}

void request_summary_add(struct request_summary *summary, const struct request_row *request) {
    part_sums_add(&summary->sums, request->ns);
    if (request->short_of < SHORTAGE_COUNT)
        summary->short_of_ns[request->short_of] += (double)request->ns[PART_QUEUE];
    if (request->cause == PART_NONE)
        return;
    struct cause_summary *cause = &summary->causes[request->cause];
    uint64_t ns = request->ns[request->cause];
    cause->request_count++;
    if (!cause->example || ns > cause->example->ns[request->cause]) {
        free(cause->example);
        cause->example = request_row_copy(request);
    }
    if (request->culprit)
        add_culprit(cause, request->culprit, ns);
    else if (request->culprit_serial)
        add_culprit(cause, request_reference(request->culprit_serial).text, ns);
}

static json_t *culprits_json(const struct cause_summary *cause) {
    struct top worst = worst_culprits(cause, CULPRITS_SHOWN);
    json_t *list = json_array();
    for (size_t i = 0; i < top_count(&worst); i++) {
        const struct culprit_summary *culprit = top_items(&worst)[i].item;
        json_array_append_new(list, json_pack("{so sI so}", "culprit", json_from_text(culprit->name), "requests",
                                              (json_int_t)culprit->request_count, "seconds",
                                              json_from_double(ns_to_seconds(culprit->ns))));
    }
    buffer_free(&worst.heap);
    return list;
}

static json_t *shortages(const struct request_summary *summary) {
    json_t *object = json_object();
    for (enum shortage shortage = 0; shortage < SHORTAGE_COUNT; shortage++)
        json_put(object, SHORTAGE_NAMES[shortage], json_from_double(summary->short_of_ns[shortage] / 1e9));
    return object;
}

static json_t *cause_json(const struct request_summary *summary, enum part part) {
    const struct cause_summary *cause = &summary->causes[part];
    json_t *object = json_object();
    json_put(object, "cause", json_string(PART_NAMES[part]));
    json_put(object, "seconds", json_from_double(summary->sums.ns[part] / 1e9));
    json_put(object, "requests", json_integer((json_int_t)cause->request_count));
    json_put(object, "example", cause->example ? json_from_request(cause->example) : json_null());
    json_put(object, "culprits", culprits_json(cause));
    json_put(object, "short_of", part == PART_QUEUE ? shortages(summary) : json_null());
    return object;
}

static json_t *ranked_causes(const struct request_summary *summary) {
    double left_ns[PART_COUNT];
    memcpy(left_ns, summary->sums.ns, sizeof left_ns);
    json_t *list = json_array();
    for (;;) {
        enum part largest = PART_QUEUE;
        for (enum part part = 0; part < PART_COUNT; part++)
            largest = part_is_cause(part) && left_ns[part] > left_ns[largest] ? part : largest;
        if (left_ns[largest] <= 0)
            return list;
        json_array_append_new(list, cause_json(summary, largest));
        left_ns[largest] = 0;
    }
}

json_t *request_summary_json(const struct request_summary *summary) {
    json_t *object = json_object();
    json_put(object, "requests", json_integer((json_int_t)summary->sums.count));
    json_put_part_sums(object, &summary->sums);
    json_put(object, "causes", ranked_causes(summary));
    return object;
}

void request_summary_free(struct request_summary *summary) {
    for (struct cause_summary *cause = summary->causes; cause < summary->causes + PART_COUNT; cause++) {
        HASH_FREE_ALL(struct culprit_summary, cause->culprits, free);
        free(cause->example);
    }
}
