/* Each event carries the earlier times that it needs, so each latency is sampled at the milestone that
 * completes it, whatever has been dropped and whatever the table holds. */
#include "engine/request_events.h"

#include "base/least.h"
#include "engine/energy.h"
#include "engine/explaining.h"
#include "engine/genai.h"
#include "engine/health.h"
#include "engine/objectives.h"
#include "engine/observe.h"
#include "engine/request_exemplars.h"
#include "engine/request_name.h"
#include "engine/request_watcher.h"
#include "engine/requests.h"

enum { RECENT_TRANSFERS = 4096 };

/* Its row, with the times that a valid event gives. */
static struct request *note_times(struct producer *producer, const struct event *event) {
    const struct request_event *given = &event->request;
    struct request *request = requests_get(producer, given->id);
    if (event->loss)
        return request;
    request->begin_ns = given->begin_ns;
    request->is_later_leg = given->is_later_leg;
    if (!request->arrived_ns)
        request->arrived_ns = given->begin_ns;
    if (given->was_scheduled)
        request->scheduled_ns = given->scheduled_ns;
    if (given->output_tokens)
        request->first_ns = given->first_ns;
    return request;
}

static void observe_latency(struct producer *producer, struct request *request, enum latency latency, uint64_t ns) {
    request_observe_latency(producer, request, latency, ns_to_seconds(ns));
}

static void apply_begin(struct producer *producer, const struct event *event) {
    struct request *request = note_times(producer, event);
    producer_add(producer, METRIC_PROMPT_TOKENS, event->request.prompt_tokens);
    producer->requests_begun++;
    if (!request->prompt_tokens)
        request->prompt_tokens = event->request.prompt_tokens;
}

static void apply_name(struct producer *producer, const struct event *event) {
    struct identity *identity = requests_get(producer, event->name.id)->identity;
    if (*event->name.text) {
        free(identity->name);
        identity->name = request_name_new(event->name.text, event->name.was_cut);
    }
    if (event->name.trace_id) {
        memcpy(identity->trace_id, event->name.trace_id, TRACE_ID_DIGITS);
        identity->parent_id = event->name.parent_id;
        identity->trace_flags = event->name.trace_flags;
    }
}

static void apply_prompt(struct producer *producer, const struct event *event) {
    struct request *request = requests_get(producer, event->prompt.id);
    producer_add(producer, METRIC_PROMPT_TOKENS, event->prompt.new_prompt_tokens);
    producer_add(producer, METRIC_CACHED_TOKENS, event->prompt.new_cached_tokens);
    /* These have no times to tell the latest by. So an end has the last word on the prompt, and the cached tokens are
     * the most that were said, as in their counter. */
    if (request->stage == REQUEST_OPEN)
        request->prompt_tokens = event->prompt.prompt_tokens;
    if (request->cached_tokens < event->prompt.cached_tokens)
        request->cached_tokens = event->prompt.cached_tokens;
    request->cached_tokens = (uint32_t)least(request->cached_tokens, request->prompt_tokens);
}

static void apply_scheduled(struct producer *producer, const struct event *event) {
    const struct request_event *given = &event->request;
    struct request *request = note_times(producer, event);
    health_note_alive(producer);
    producer->reports_scheduling = true;
    if (event->loss)
        return;
    const struct timeline *timeline = engine_timeline(producer->engine);
    if (timeline && !timeline->has_steps && timeline->shortages.state.publishers)
        request->short_of = (uint8_t)timeline->shortages.shortage;
    observe_latency(producer, request, LATENCY_QUEUE, given->scheduled_ns - given->begin_ns);
    energy_request_served(producer, request, given->scheduled_ns);
}

static void apply_first_output(struct producer *producer, const struct event *event) {
    const struct request_event *given = &event->request;
    struct request *request = note_times(producer, event);
    health_note_progress(producer);
    producer_add(producer, METRIC_GENERATED_TOKENS, given->output_tokens);
    if (event->loss)
        return;
    energy_request_served(producer, request, given->scheduled_ns);
    explaining_add_prompt(producer, request, given->first_ns);
    producer->skips_scheduling |= !given->was_scheduled;
    if (!given->is_later_leg)
        observe_latency(producer, request, LATENCY_FIRST_TOKEN, given->first_ns - given->begin_ns);
    /* A later leg that was scheduled at its very begin was in truth scheduled on another host. */
    if (given->was_scheduled && !(given->is_later_leg && given->scheduled_ns == given->begin_ns))
        observe_latency(producer, request, LATENCY_PREFILL, given->first_ns - given->scheduled_ns);
}

static void apply_preemption(struct producer *producer, const struct event *event) {
    struct request *request = requests_get(producer, event->preemption.id);
    bool is_resume = event->kind == EVENT_REQUEST_RESUMED;
    uint32_t number = event->preemption.number;
    if (!is_resume)
        producer_add(producer, METRIC_PREEMPTIONS, 1);
    else if (!event->loss)
        observe_ns(producer, METRIC_PREEMPTED_TIME, event->preemption.resumed_ns - event->preemption.preempted_ns);
    struct interval when = {event->preemption.preempted_ns, is_resume ? event->preemption.resumed_ns : 0};
    if (!event->loss)
        request_extras_add(&request->extras, (struct preemption){number, when});
    if (number < request->preemptions || number <= request->resumptions)
        return; /* a later record has come first, through another ring */
    request->preemptions = number;
    request->preempted_ns = event->loss ? 0 : event->preemption.preempted_ns;
    if (is_resume)
        request->resumptions = number;
    if (!event->loss)
        energy_request_set_aside(request, request->preempted_ns, is_resume ? event->preemption.resumed_ns : UINT64_MAX);
    else
        energy_request_set_aside(request, 0, 0);
}

/* Whether the same bytes have been received before. A copy cannot know that, but we see all on this host. */
static bool is_second_receive(struct models *models, uint64_t transfer) {
    if (!models->recent_transfers)
        models->recent_transfers = alloc_zeroed(RECENT_TRANSFERS * sizeof transfer);
    uint64_t *place = &models->recent_transfers[transfer % RECENT_TRANSFERS];
    bool is_second = *place == transfer;
    *place = transfer;
    return is_second;
}

static enum loss apply_receive(struct producer *producer, const struct event *event) {
    const struct request_event *given = &event->request;
    struct request *request = note_times(producer, event);
    request->was_served_elsewhere = given->was_scheduled || given->output_tokens;
    if (!request->prompt_tokens)
        request->prompt_tokens = given->prompt_tokens;
    if (!event->loss) {
        request->was_received = true;
        request->sent_ns = given->sent_ns;
        request->arrived_ns = given->end_ns;
    }
    if (!event->loss && request->was_served_elsewhere)
        energy_request_served(producer, request, given->end_ns);
    if (is_second_receive(producer->model->models, given->transfer))
        return LOSS_RECEIVE;
    producer_add(producer, METRIC_RECEIVED, 1);
    if (event->loss || !given->sent_ns)
        return event->loss;
    observe_ns(producer, METRIC_TRANSFER_TIME, given->end_ns - given->sent_ns);
    struct request_watcher *watcher = producer->model->models->watcher;
    if (watcher)
        watcher->on_received(watcher, given->begin_ns, given->sent_ns);
    return LOSS_NONE;
}

/* For an end or a send. */
static void close_request(struct producer *producer, struct request *request, const struct event *event) {
    const struct request_event *given = &event->request;
    if (request->stage != REQUEST_OPEN)
        return;
    request->was_sent = event->kind == EVENT_REQUEST_SENT;
    request->outcome = given->outcome;
    request->prompt_tokens = given->prompt_tokens;
    request->output_tokens = given->output_tokens;
    request->longest_gap_us = given->longest_gap_us;
    request->preemptions_at_close = given->preemptions;
    request->last_ns = !event->loss && given->output_tokens ? given->last_ns : 0;
    bool was_withdrawn = request->was_sent && producer->is_proxy;
    request->end_ns = event->loss || was_withdrawn ? 0 : given->end_ns;
    bool was_served = !event->loss && (given->was_scheduled || given->output_tokens);
    energy_request_ended(producer, request, was_served ? given->scheduled_ns : 0);
    requests_close(producer, request);
}

static void observe_decode(struct producer *producer, struct request *request, const struct request_event *given) {
    uint64_t decode_ns = request_decode_ns(given);
    double gaps = request_token_gaps(given);
    if (decode_ns == NOT_STATED)
        return;
    observe_latency(producer, request, LATENCY_DECODE, decode_ns);
    if (gaps > 0)
        request_observe_latency(producer, request, LATENCY_PER_TOKEN, (double)decode_ns / (gaps * 1e9));
}

static void apply_proxied(struct producer *producer, struct request *request, const struct request_event *given) {
    const struct proxied *proxied = given->proxied;
    request->has_estimates = proxied->has_estimates;
    if (proxied->load_ns != NOT_STATED)
        observe_ns(producer, METRIC_LOAD_TIME, proxied->load_ns);
    if (proxied->queue_ns != NOT_STATED)
        observe_latency(producer, request, LATENCY_QUEUE, proxied->queue_ns);
    if (proxied->prefill_ns != NOT_STATED)
        observe_latency(producer, request, LATENCY_PREFILL, proxied->prefill_ns);
    request_extras_state(&request->extras, given);
}

static void observe_sizes(struct producer *producer, const struct request_event *given) {
    if (given->prompt_tokens || !given->proxied)
        observe(producer, METRIC_REQUEST_PROMPT, given->prompt_tokens, 1);
    if (given->output_tokens || !given->proxied || !given->proxied->has_estimates)
        observe(producer, METRIC_REQUEST_OUTPUT, given->output_tokens, 1);
}

static void apply_end(struct producer *producer, const struct event *event) {
    const struct request_event *given = &event->request;
    uint32_t tokens = given->output_tokens;
    producer_add(producer, METRIC_FINISHED_TOKENS, tokens);
    struct request *request = note_times(producer, event);
    close_request(producer, request, event);
    request->has_missed_objective = objectives_judge(producer, given, !event->loss);
    if (event->loss)
        return;
    if (outcome_is_success(given->outcome)) {
        producer->completed_ns = given->end_ns;
        producer->overtaken_ns = given->begin_ns;
    }

    if (!given->is_later_leg)
        observe_latency(producer, request, LATENCY_WHOLE, given->end_ns - given->begin_ns);
    observe_sizes(producer, given);
    observe_decode(producer, request, given);
    if (given->proxied)
        apply_proxied(producer, request, given);
    if (producer->model->vllm && request_has_timed_output(given) && !given->is_later_leg)
        vllm_request_ended(producer, given, &request->latencies);
    if (producer->model->genai)
        genai_request_ended(producer, given, &request->latencies);
}

void request_event_settled(struct producer *producer, struct request *request) {
    explaining_add_request(producer, request);
    if (request_ended_preempted(request))
        observe_ns(producer, METRIC_PREEMPTED_TIME, request->end_ns - request->preempted_ns);
}

enum loss request_event_apply(struct producer *producer, const struct event *event) {
    switch (event->kind) {
    case EVENT_REQUEST_BEGIN:
        apply_begin(producer, event);
        break;
    case EVENT_REQUEST_NAME:
        apply_name(producer, event);
        break;
    case EVENT_REQUEST_PROMPT:
        apply_prompt(producer, event);
        break;
    case EVENT_REQUEST_SCHEDULED:
        apply_scheduled(producer, event);
        break;
    case EVENT_REQUEST_FIRST:
        apply_first_output(producer, event);
        break;
    case EVENT_REQUEST_PREEMPTED:
    case EVENT_REQUEST_RESUMED:
        apply_preemption(producer, event);
        break;
    case EVENT_REQUEST_SENT:
        close_request(producer, note_times(producer, event), event);
        break;
    case EVENT_REQUEST_RECEIVED:
        return apply_receive(producer, event);
    case EVENT_REQUEST_END:
        apply_end(producer, event);
        break;
    default:
        break;
    }
    return event->loss;
}
