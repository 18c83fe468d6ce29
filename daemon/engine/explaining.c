#include "engine/explaining.h"

#include "base/least.h"
#include "engine/genai.h"
#include "engine/model_series.h"
#include "engine/request_exemplars.h"
#include "engine/request_watcher.h"
#include "engine/requests.h"
#include "engine/slowdowns.h"
#include "explain/finished.h"
#include "explain/recent.h"

enum { MOST_CLOSED = 4096, ABANDONED_AT_ONCE = 512 };

/* An engine keeps this many steps, and fewer once there are many engines. It drops a quarter at a time. */
enum { MOST_STEPS = 8192, FEWEST_STEPS = 512, STEPS_OF_ALL_ENGINES = 16 * MOST_STEPS };

/* When steps are dropped, the newest so many of a producer's requests in service keep what those say. */
enum { MOST_BROUGHT_FORWARD = 8192 };

/* How long a request waits for the end of the step in which it ended. */
#define STEP_PATIENCE_NS (10 * NS_PER_SECOND)

void explaining_add_step(struct producer *producer, const struct event *event, const struct batch *batch) {
    intake_step(explaining_timeline(producer->engine), event, batch);
    producer->engine->explainer->steps_producer_id = producer->name_id;
}

static void note_prompt_size(const struct request *row) {
    row->identity->uncached_tokens =
        row->prompt_tokens > row->cached_tokens ? row->prompt_tokens - row->cached_tokens : 0;
}

void explaining_add_prompt(struct producer *producer, const struct request *row, uint64_t end_ns) {
    struct prompt prompt = {.when = {row->scheduled_ns ? row->scheduled_ns : row->begin_ns, end_ns},
                            .owner = row->identity,
                            .row_id = row->id,
                            .is_cut_short = !row->first_ns};
    note_prompt_size(row);
    prompts_add(&explaining_timeline(producer->engine)->prompts, prompt);
}

static struct explained *add_closed(struct producer *producer, struct request *row, unsigned ending, uint64_t end_ns) {
    struct explained *request = explained_of_row(producer, row, ending, end_ns);
    request->extras = row->extras;
    row->extras = NULL;
    note_prompt_size(row);
    explaining_timeline(producer->engine);
    *ARRAY_APPEND(struct closed_request, producer->engine->explainer->closed) =
        (struct closed_request){request, producer->now_ns, producer->epoch, row->latencies};
    return request;
}

void explaining_add_request(struct producer *producer, struct request *row) {
    if (!row->end_ns)
        return;
    if (row->scheduled_ns && !row->first_ns)
        explaining_add_prompt(producer, row, row->end_ns);
    add_closed(producer, row, row->was_sent ? ENDING_SENT : row->outcome, row->end_ns);
}

/* A producer that had ended before it was found may have ended long before. */
static void add_abandoned(struct producer *producer, struct request *row) {
    if (!row->begin_ns)
        return;
    const uint64_t signs_ns[] = {row->arrived_ns,        row->scheduled_ns,
                                 row->first_ns,          row->preempted_ns,
                                 producer->last_step_ns, producer->has_been_seen_live ? producer->now_ns : 0};
    uint64_t end_ns = row->begin_ns;
    for (size_t i = 0; i < COUNT_OF(signs_ns); i++)
        end_ns = signs_ns[i] ? time_later(end_ns, signs_ns[i]) : end_ns;
    if (producer->model->genai && !row->is_later_leg)
        genai_request_abandoned(producer, end_ns - row->begin_ns, &row->latencies);
    struct explained *request = add_closed(producer, row, OUTCOME_ABANDONED, end_ns);
    request->milestones.last_ns = request->milestones.first_ns;
    if (producer->has_stepped && producer_gives_steps(producer))
        intake_stop(explaining_timeline(producer->engine));
}

/* Its own count says how many are open, and those are the newest. Between calls, the oldest rows may be
 * forgotten to make room. */
bool explaining_abandon_some(struct producer *producer, struct abandoning *progress) {
    struct request *oldest = producer->requests.lists[REQUEST_OPEN];
    struct request *row = oldest ? oldest->prev : NULL;
    if (progress->count)
        row = requests_find(producer, progress->next_id);
    for (int taken = 0; row && progress->count < producer->open_requests; taken++) {
        progress->next_id = row->id;
        if (taken == ABANDONED_AT_ONCE)
            return false;
        add_abandoned(producer, row);
        progress->count++;
        row = row == oldest ? NULL : row->prev;
    }
    progress->count = UINT64_MAX;
    return true;
}

void explaining_note_drops(struct producer *producer) {
    bool has_open_rows = producer->requests.counts[REQUEST_OPEN] != 0;
    if (has_open_rows || producer->engine->explainer)
        intake_drops(explaining_timeline(producer->engine));
    if (has_open_rows)
        producer->engine->explainer->dropped_ns = producer->now_ns;
}

/* What is open has no record yet. */
static void note_what_is_open(struct engine *engine, uint64_t now_ns) {
    struct timeline *timeline = explaining_timeline(engine);
    timeline->open_step_ns = 0;
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        const struct open_span *pause = &member->activity.pause;
        if (pause->name && member->looked_ns)
            intake_pause(timeline, (struct interval){pause->since_ns, time_earlier(member->looked_ns, now_ns)},
                         pause->name_id, pause->name);
        if (member->activity.step_since_ns && producer_gives_steps(member))
            timeline->open_step_ns = member->activity.step_since_ns;
    }
    timeline->has_steps |= timeline->open_step_ns != 0;
}

/* Its size may have come after its first output, through another ring. A row that has gone was noted as it closed. */
static void size_prompt(const struct engine *engine, struct prompt *prompt) {
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        const struct request *row = requests_find(member, prompt->row_id);
        if (row && row->identity == prompt->owner)
            note_prompt_size(row);
    }
    prompt->tokens = prompt->owner->uncached_tokens;
    if (prompt->is_cut_short && timeline_covers(engine_timeline(engine), prompt->when.to_ns))
        prompt->tokens =
            (uint32_t)lesser(prompt->tokens, timeline_prefill_tokens(engine_timeline(engine), prompt->when));
}

static void size_new_prompts(const struct engine *engine) {
    size_t count;
    struct prompt *prompts = prompts_new_ones(&engine_timeline(engine)->prompts, &count);
    for (size_t i = 0; i < count; i++)
        size_prompt(engine, &prompts[i]);
}

static void blame_again(const struct engine *engine, const struct doubtful_blame *blame) {
    const struct identity *before = blame->request->culprit_request;
    explained_blame_prompt(blame->request, engine_timeline(engine), &blame->stretch);
    if (blame->request->culprit_request != before)
        finished_tell(engine->model->models->finished, blame->request);
}

static void blame_new_prompts(const struct engine *engine) {
    struct explainer *explainer = engine->explainer;
    uint64_t earliest_ns;
    if (!prompts_settle(&explainer->timeline.prompts, &earliest_ns))
        return;
    for (size_t back = 1; back <= explainer->doubtful_count && back <= BLAMES_IN_DOUBT; back++) {
        struct doubtful_blame *blame = &explainer->doubtful[(explainer->doubtful_count - back) % BLAMES_IN_DOUBT];
        if (time_is_before(blame->stretch.when.to_ns + NS_PER_SECOND, earliest_ns))
            return;
        if (blame->request->cause == PART_OTHER_PREFILL && time_is_before(earliest_ns, blame->stretch.when.to_ns))
            blame_again(engine, blame);
    }
}

/* A prompt is known only once it is done, which the last one here may not be. */
static void doubt_blame(struct explainer *explainer, struct explained *request, const struct stretch *stretch) {
    const struct timeline *timeline = &explainer->timeline;
    size_t index = timeline_find(timeline, stretch->when.to_ns);
    const struct step *steps = timeline_steps(timeline);
    bool is_under_way =
        (index < timeline_count(timeline) && steps[index].prefill_tokens) || (index && steps[index - 1].prefill_tokens);
    if (!is_under_way)
        return;
    if (!explainer->doubtful)
        explainer->doubtful = alloc_zeroed(BLAMES_IN_DOUBT * sizeof *explainer->doubtful);
    struct doubtful_blame *place = &explainer->doubtful[explainer->doubtful_count++ % BLAMES_IN_DOUBT];
    explained_drop(place->request);
    *place = (struct doubtful_blame){explained_keep(request), *stretch};
}

/* Each leg counts in its own model, so no time counts twice. */
static void count_leg(struct model *model, const struct leg *leg, uint64_t epoch) {
    if (!model->recent_parts)
        model_show(model, METRIC_REQUEST_PARTS);
    for (enum part part = 0; part < PART_COUNT; part++)
        if (leg->ns[part])
            counter_add(model->parts[part], ns_to_seconds(leg->ns[part]));
    recent_parts_add(model->recent_parts, epoch, leg->ns);
    model->journal.explained_count++;
}

static void settle_request(struct engine *engine, const struct closed_request *closed) {
    struct explained *request = closed->request;
    struct leg leg = explained_work_out(request, engine_timeline(engine));
    request->steps_producer_id = engine->explainer->steps_producer_id;
    count_leg(engine->model, &leg, closed->epoch);
    if (request->cause == PART_OTHER_PREFILL)
        doubt_blame(engine->explainer, request, &leg.others_prompts);
    const struct models *models = engine->model->models;
    /* A leg that was sent is let go there, if the next has come already. */
    finished_add(models->finished, explained_keep(request));
    if (models->watcher)
        models->watcher->on_explained(models->watcher, engine->model, request);
    request_leave_exemplars(engine->model, request, &closed->latencies);
    explained_drop(request);
}

/* `drained_ns` is 0 in the middle of a pass. An end that lay ahead when it was drained is not waited for. */
static bool is_due(const struct timeline *timeline, const struct closed_request *closed, uint64_t drained_ns) {
    uint64_t end_ns = closed->request->milestones.end_ns;
    if (!drained_ns)
        return !timeline->has_steps || timeline_covers(timeline, end_ns);
    if (time_is_before(drained_ns, end_ns) && !time_is_before(closed->drained_ns, end_ns))
        return false;
    bool is_in_open_step =
        timeline->open_step_ns && time_is_before(timeline->open_step_ns, end_ns) && !timeline_covers(timeline, end_ns);
    return !is_in_open_step || time_is_before(closed->drained_ns + STEP_PATIENCE_NS, drained_ns);
}

/* Settles those that are due, and as many of the oldest as it takes to leave `most`. */
static void settle_requests(struct engine *engine, uint64_t drained_ns, size_t most) {
    struct buffer *list = &engine->explainer->closed;
    struct closed_request *closed = ARRAY_ITEMS(struct closed_request, *list);
    size_t count = ARRAY_COUNT(struct closed_request, *list);
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (count - i > most || is_due(engine_timeline(engine), &closed[i], drained_ns))
            settle_request(engine, &closed[i]);
        else
            closed[left++] = closed[i];
    }
    list->size = left * sizeof *closed;
}

static bool was_in_service_before(uint64_t scheduled_ns, uint64_t first_ns, uint64_t time_ns) {
    uint64_t since_ns = scheduled_ns ? scheduled_ns : first_ns;
    return since_ns && time_is_before(since_ns, time_ns);
}

static void bring_rows_forward(const struct producer *producer, enum request_stage stage, uint64_t until_ns) {
    struct request *oldest = producer->requests.lists[stage];
    size_t count = 0;
    for (struct request *row = oldest ? oldest->prev : NULL; row && count < MOST_BROUGHT_FORWARD;
         row = row == oldest ? NULL : row->prev) {
        if (!row->begin_ns || !was_in_service_before(row->scheduled_ns, row->first_ns, until_ns))
            continue;
        struct milestones milestones = milestones_of_row(producer, row, row->end_ns ? row->end_ns : producer->now_ns);
        request_extras_advance(&row->extras, engine_timeline(producer->engine), &milestones, until_ns);
        count++;
    }
}

static void drop_old_steps(struct engine *engine) {
    struct timeline *timeline = explaining_timeline(engine);
    const struct engine *engines = engine->model->models->engines;
    assert(engines);
    size_t share = STEPS_OF_ALL_ENGINES / HASH_COUNT(engines);
    size_t most = share < FEWEST_STEPS ? FEWEST_STEPS : least(share, MOST_STEPS);
    if (timeline_count(timeline) < most)
        return;
    size_t count = timeline_count(timeline) - most * 3 / 4;
    uint64_t until_ns = timeline_steps(timeline)[count - 1].end_ns;
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        bring_rows_forward(member, REQUEST_OPEN, until_ns);
        bring_rows_forward(member, REQUEST_CLOSED, until_ns);
    }
    for (size_t i = 0; i < ARRAY_COUNT(struct closed_request, engine->explainer->closed); i++) {
        struct explained *request = ARRAY_ITEMS(struct closed_request, engine->explainer->closed)[i].request;
        if (was_in_service_before(request->milestones.scheduled_ns, request->milestones.first_ns, until_ns))
            request_extras_advance(&request->extras, timeline, &request->milestones, until_ns);
    }
    intake_drop_steps(timeline, count);
}

/* That this daemon has no steps from before its first does not mean that none ran. */
static void allow_for_earlier_daemon(struct engine *engine) {
    struct timeline *timeline = explaining_timeline(engine);
    for (const struct producer *member = engine->members; member && !timeline_count(timeline);
         member = member->next_member) {
        if (member->has_notes && member->has_stepped && producer_gives_steps(member))
            intake_earlier_steps(timeline);
    }
}

static void settle(struct engine *engine, uint64_t drained_ns, size_t most_left) {
    allow_for_earlier_daemon(engine);
    intake_settle(explaining_timeline(engine));
    size_new_prompts(engine);
    blame_new_prompts(engine);
    settle_requests(engine, drained_ns, most_left);
    drop_old_steps(engine);
    slowdowns_show(engine);
}

void explaining_settle(struct engine *engine, uint64_t drained_ns) {
    if (!engine->explainer)
        return;
    note_what_is_open(engine, drained_ns);
    settle(engine, drained_ns, MOST_CLOSED);
}

bool explaining_is_behind(const struct engine *engine) {
    const struct explainer *explainer = engine->explainer;
    return explainer && (intake_is_behind(&explainer->timeline) ||
                         ARRAY_COUNT(struct closed_request, explainer->closed) >= MOST_CLOSED);
}

void explaining_catch_up(struct engine *engine) {
    settle(engine, 0, MOST_CLOSED * 3 / 4);
}

void explaining_finish(struct engine *engine) {
    if (engine->explainer)
        settle(engine, 0, 0);
}

void explaining_remove_member(struct producer *producer) {
    struct engine *engine = producer->engine;
    struct explainer *explainer = engine->explainer;
    if (!explainer)
        return;
    if (producer->has_died && producer->has_stepped && producer_gives_steps(producer))
        intake_stop(&explainer->timeline);
    note_what_is_open(engine, producer->now_ns);
    if (engine->member_count > 1)
        return;
    settle(engine, 0, 0);
    for (size_t i = 0; explainer->doubtful && i < BLAMES_IN_DOUBT; i++)
        explained_drop(explainer->doubtful[i].request);
    free(explainer->doubtful);
    buffer_free(&explainer->closed);
    intake_free(&explainer->timeline);
    free(explainer);
    engine->explainer = NULL;
}
