/* Doctor's checks of how groups of ranks were put together. */
#include "cli/doctor_checks.h"
#include "cli/health_text.h"

static void check_requests(struct doctor *doctor, const json_t *engine) {
    size_t recording = 0;
    size_t i;
    const json_t *rank;
    json_array_foreach(json_at(engine, "ranks"), i, rank)
        recording += number_at(rank, "requests_begun") > 0;
    if (recording < 2)
        return;
    doctor_report(doctor, FINDING_PROBLEM, "group",
                  "%zu ranks of %s record requests, so a request that they share is counted %zu times.", recording,
                  engine_text(engine), recording);
    doctor_fix("if (rank == 0) infermeter_request_begin(...);", "in the server, and so for a request's other calls");
}

/* An engine of front ends alone knows no size. */
static bool lacks_ranks(const json_t *engine) {
    return !((double)json_array_size(json_at(engine, "ranks")) >= number_at(engine, "group_size"));
}

static bool have_same_names(const json_t *engine, const json_t *other) {
    return json_equal(json_at(engine, "group"), json_at(other, "group")) && is_same_model_name(engine, other);
}

/* Replicas may share a group's name, but then each has all of its ranks. */
static void check_split(struct doctor *doctor, const json_t *engines, const json_t *engine) {
    const json_t *second = NULL;
    size_t parts = 0;
    size_t i;
    const json_t *other;
    json_array_foreach(engines, i, other) {
        if (!have_same_names(engine, other))
            continue;
        bool is_told_already = !parts && other != engine;
        if (is_told_already || !lacks_ranks(other))
            return;
        parts++;
        if (parts == 2)
            second = other;
    }
    if (!second)
        return;
    doctor_report(doctor, FINDING_NOTE, "group",
                  "Group %s is split over %zu models whose labels differ, such as %s and %s. Each lacks ranks, and "
                  "ranks are compared only within one.",
                  printable(text_at(engine, "group")), parts, model_text(engine), model_text(second));
    doctor_fix("export INFERMETER_LABELS=LABELS", "the same for every member, with no label for the rank");
}

void doctor_check_groups(struct doctor *doctor) {
    const json_t *engines = json_at(doctor->snapshot, "engines");
    size_t i;
    const json_t *engine;
    json_array_foreach(engines, i, engine) {
        if (!json_at(engine, "group"))
            continue;
        check_requests(doctor, engine);
        check_split(doctor, engines, engine);
    }
}
