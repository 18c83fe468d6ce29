#include "engine/explainer.h"

#include "explain/finished.h"

/* Records of one request need not agree with each other. */
static uint64_t within(uint64_t time_ns, uint64_t begin_ns, uint64_t end_ns) {
    return time_ns ? time_earlier(time_later(time_ns, begin_ns), end_ns) : 0;
}

/* Only a last record repeats the milestones. Until then, one may have been dropped or gone to an earlier daemon,
 * whose notes give a row that has nothing but its begin. */
static bool may_lack_milestones(const struct producer *producer, const struct request *row) {
    const struct explainer *explainer = producer->engine->explainer;
    if (row->stage != REQUEST_OPEN)
        return false;
    if (producer->has_notes && !row->prompt_tokens &&
        (!explainer || time_is_before(row->arrived_ns, explainer->created_ns)))
        return true;
    return explainer && explainer->dropped_ns && time_is_before(row->arrived_ns, explainer->dropped_ns);
}

struct milestones milestones_of_row(const struct producer *producer, const struct request *row, uint64_t end_ns) {
    uint64_t begin_ns = row->begin_ns;
    end_ns = time_later(end_ns, begin_ns);
    bool has_completed = row->stage != REQUEST_OPEN && !row->was_sent && outcome_is_success(row->outcome);
    bool is_told_of_scheduling = !producer->is_proxy && (producer->reports_scheduling || !producer->skips_scheduling) &&
                                 !may_lack_milestones(producer, row);
    return (struct milestones){
        .begin_ns = begin_ns,
        .sent_ns = within(row->sent_ns, begin_ns, end_ns),
        .arrived_ns = row->was_received ? within(row->arrived_ns, begin_ns, end_ns) : 0,
        .scheduled_ns = within(row->scheduled_ns, begin_ns, end_ns),
        .first_ns = within(row->first_ns, begin_ns, end_ns),
        .last_ns = within(row->last_ns, begin_ns, end_ns),
        .end_ns = end_ns,
        .prompt_tokens = row->prompt_tokens,
        .cached_tokens = row->cached_tokens < row->prompt_tokens ? row->cached_tokens : row->prompt_tokens,
        .output_tokens = row->output_tokens,
        .preemptions = row->preemptions > row->preemptions_at_close ? row->preemptions : row->preemptions_at_close,
        .waits_to_be_scheduled = !has_completed && is_told_of_scheduling};
}

struct explained *explained_of_row(const struct producer *producer, const struct request *row, unsigned ending,
                                   uint64_t end_ns) {
    const struct explainer *explainer = producer->engine->explainer;
    struct explained request = {.ending = (uint8_t)ending,
                                .short_of = row->short_of,
                                .identity = row->identity,
                                .model = producer->model->shared_labels,
                                .milestones = milestones_of_row(producer, row, end_ns),
                                .longest_gap_us = row->longest_gap_us,
                                .is_later_leg = row->is_later_leg,
                                .is_proxied = producer->is_proxy,
                                .has_estimates = row->has_estimates,
                                .has_missed_objective = row->has_missed_objective,
                                .producer_id = producer->name_id,
                                .steps_producer_id = explainer ? explainer->steps_producer_id : 0,
                                .recorded_id = row->id};
    return explained_copy(&request);
}

static struct explained *explain_so_far(const struct engine *engine, struct explained *request) {
    static const struct timeline NO_TIMELINE;
    explained_work_out(request, engine->explainer ? engine_timeline(engine) : &NO_TIMELINE);
    const struct explained *earlier = finished_earlier_leg(engine->model->models->finished, &request->milestones);
    if (earlier)
        explained_join(request, earlier);
    return request;
}

struct explained *explain_open_request(const struct producer *producer, const struct request *row, uint64_t now_ns) {
    struct explained *request = explained_of_row(producer, row, ENDING_OPEN, now_ns);
    request->extras = request_extras_copy(row->extras);
    return explain_so_far(producer->engine, request);
}

struct explained *explain_closed_request(const struct engine *engine, const struct closed_request *closed) {
    return explain_so_far(engine, explained_copy(closed->request));
}
