#include "reader/records.h"

#include "base/alloc.h"
#include "reader/log_text.h"
#include "reader/runs.h"

static_assert((int)MAX_DRAFTS == (int)IMSHM_MAX_DRAFTS, "events have the protocol's limits");

/* The words that each kind needs, its head included. */
static const uint8_t WORDS[UINT8_MAX + 1] = {
    [IMSHM_ADD] = 2,           [IMSHM_OBSERVE] = 2,       [IMSHM_OBSERVE_MANY] = 3,   [IMSHM_SPAN] = 3,
    [IMSHM_TOKENS] = 1,        [IMSHM_VERIFY] = 2,        [IMSHM_TICK] = 5,           [IMSHM_REQUEST_BEGIN] = 3,
    [IMSHM_REQUEST_ADMIT] = 4, [IMSHM_REQUEST_FIRST] = 5, [IMSHM_REQUEST_OUTPUT] = 3, [IMSHM_REQUEST_END] = 8,
    [IMSHM_STEP] = 4,          [IMSHM_PREFIX_LOOKUP] = 2, [IMSHM_DRAFT] = 2,          [IMSHM_LOG] = 3,
};

/* Each of these fills in an event, and returns LOSS_NONE, or else why the record comes to nothing. */

static enum loss decode_add(const struct decoder *decoder, const struct record *record, struct event *event) {
    if (entry_kind_of(decoder, record) != ENTRY_COUNTER)
        return dictionary_explain_miss(decoder->dictionary, record->head);
    event->kind = EVENT_ADD;
    event->sample.entry = IMSHM_REF_BLOCK(record->head);
    event->sample.value = record->sample.value;
    return is_valid_amount(record->sample.value) ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_observe(const struct decoder *decoder, const struct record *record, struct event *event) {
    if (entry_kind_of(decoder, record) != ENTRY_HISTOGRAM)
        return dictionary_explain_miss(decoder->dictionary, record->head);
    uint64_t weight = kind_of(record) == IMSHM_OBSERVE ? 1 : record->sample.weight;
    event->kind = EVENT_OBSERVE;
    event->sample.entry = IMSHM_REF_BLOCK(record->head);
    event->sample.value = record->sample.value;
    event->sample.weight = (uint32_t)weight;
    return is_valid_sample(record->sample.value) && weight <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_span(const struct decoder *decoder, const struct record *record, struct event *event) {
    enum entry_kind kind = entry_kind_of(decoder, record);
    if (kind != ENTRY_PHASE && kind != ENTRY_LANE)
        return dictionary_explain_miss(decoder->dictionary, record->head);
    event->kind = EVENT_SPAN;
    event->span.entry = IMSHM_REF_BLOCK(record->head);
    event->span.start_ns = our_time(decoder, record->span.start_ns);
    event->span.end_ns = our_time(decoder, record->span.end_ns);
    return CHECK_TIMES(decoder, record->span.start_ns, record->span.end_ns);
}

static enum loss decode_tokens(const struct record *record, struct event *event) {
    event->kind = EVENT_TOKENS;
    event->tokens = (uint32_t)argument_of(record);
    return argument_of(record) <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_verify(const struct record *record, struct event *event) {
    event->kind = EVENT_VERIFY;
    event->verify.drafted = record->verify.drafted;
    event->verify.accepted = record->verify.accepted;
    if (IMSHM_VERIFY_IS_VALID(record->verify.drafted, record->verify.accepted))
        return LOSS_NONE;
    return record->verify.accepted > record->verify.drafted ? LOSS_OVER_ACCEPTED : LOSS_VALUE;
}

static enum loss decode_draft(const struct record *record, struct event *event) {
    event->kind = EVENT_DRAFT;
    event->draft.logprob = record->logprob;
    event->draft.accepted = argument_of(record);
    return argument_of(record) <= 1 && record->logprob <= 0 ? LOSS_NONE : LOSS_VALUE;
}

bool records_decode_scheduler(const uint64_t words[4], struct scheduler_state *state) {
    struct {
        uint32_t waiting, running, prefilling, swapped, kv_free, kv_total, ssm_used, ssm_total;
    } given;
    memcpy(&given, words, sizeof given);
    *state = (struct scheduler_state){.publishers = 1,
                                      .waiting = given.waiting,
                                      .running = given.running,
                                      .prefilling = given.prefilling,
                                      .swapped = given.swapped,
                                      .kv_free = given.kv_total ? given.kv_free : 0,
                                      .kv_total = given.kv_total,
                                      .ssm_used = given.ssm_total ? given.ssm_used : 0,
                                      .ssm_total = given.ssm_total};
    return state->kv_free <= state->kv_total && state->ssm_used <= state->ssm_total;
}

static enum loss decode_tick(const struct record *record, struct event *event) {
    event->kind = EVENT_TICK;
    return records_decode_scheduler(record->scheduler, &event->tick) ? LOSS_NONE : LOSS_SCHEDULER;
}

static enum loss decode_step(const struct decoder *decoder, const struct record *record, struct event *event) {
    event->kind = EVENT_STEP;
    event->step.start_ns = our_time(decoder, record->step.start_ns);
    event->step.end_ns = our_time(decoder, record->step.end_ns);
    event->step.sequence_length = argument_of(record);
    /* Steps may nest or overlap, and then there is no gap between them. */
    event->step.has_gap = record->step.previous_end_ns && record->step.previous_end_ns <= record->step.start_ns;
    event->step.gap_ns = record->step.start_ns - record->step.previous_end_ns;
    return CHECK_TIMES(decoder, record->step.start_ns, record->step.end_ns);
}

static enum loss decode_prefix_lookup(const struct record *record, struct event *event) {
    event->kind = EVENT_PREFIX_LOOKUP;
    event->prefix.queried_tokens = record->prefix.queried;
    event->prefix.hit_tokens = record->prefix.hit;
    bool valid = record->prefix.queried <= IMSHM_MAX_COUNT && record->prefix.hit <= record->prefix.queried;
    return valid ? LOSS_NONE : LOSS_VALUE;
}

static bool is_valid_output(uint64_t tokens) {
    return tokens && tokens <= IMSHM_MAX_COUNT;
}

/* Sets a request's times, where a milestone that the record lacks falls together with the one before. */
static void set_times(const struct decoder *decoder, struct event *event, const uint64_t times[5]) {
    event->request.begin_ns = our_time(decoder, times[0]);
    event->request.scheduled_ns = our_time(decoder, times[1]);
    event->request.first_ns = our_time(decoder, times[2]);
    event->request.last_ns = our_time(decoder, times[3]);
    event->request.end_ns = our_time(decoder, times[4]);
    event->loss = check_times(decoder, times, 5);
}

static enum loss decode_begin(const struct decoder *decoder, const struct record *record, struct event *event) {
    uint64_t begin = record->request.begin_ns;
    event->kind = EVENT_REQUEST_BEGIN;
    event->request = (struct request_event){.id = record->request.id, .prompt_tokens = (uint32_t)argument_of(record)};
    set_times(decoder, event, (const uint64_t[]){begin, begin, begin, begin, begin});
    return argument_of(record) <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_scheduled(const struct decoder *decoder, const struct record *record, struct event *event) {
    uint64_t scheduled = record->request.scheduled_ns;
    event->kind = EVENT_REQUEST_SCHEDULED;
    event->request = (struct request_event){.id = record->request.id, .was_scheduled = true};
    set_times(decoder, event, (const uint64_t[]){record->request.begin_ns, scheduled, scheduled, scheduled, scheduled});
    return LOSS_NONE;
}

static uint64_t scheduled_or_begin(const struct record *record) {
    return record->request.scheduled_ns ? record->request.scheduled_ns : record->request.begin_ns;
}

static enum loss decode_first(const struct decoder *decoder, const struct record *record, struct event *event) {
    uint64_t first = record->request.first_ns;
    event->kind = EVENT_REQUEST_FIRST;
    event->request = (struct request_event){.id = record->request.id,
                                            .output_tokens = (uint32_t)argument_of(record),
                                            .was_scheduled = record->request.scheduled_ns != 0};
    set_times(decoder, event,
              (const uint64_t[]){record->request.begin_ns, scheduled_or_begin(record), first, first, first});
    return is_valid_output(argument_of(record)) ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_output(const struct decoder *decoder, const struct record *record, struct event *event) {
    event->kind = EVENT_REQUEST_OUTPUT;
    event->output.tokens = (uint32_t)argument_of(record);
    event->output.gap_ns = record->output.time_ns - record->output.previous_ns;
    event->loss = CHECK_TIMES(decoder, record->output.previous_ns, record->output.time_ns);
    return is_valid_output(argument_of(record)) ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_end(const struct decoder *decoder, const struct record *record, struct event *event) {
    uint64_t scheduled = scheduled_or_begin(record);
    uint64_t first = record->request.output_tokens ? record->request.first_ns : scheduled;
    uint64_t last = record->request.output_tokens ? record->request.last_ns : scheduled;
    bool is_known = argument_of(record) <= OUTCOME_ERROR;
    event->kind = EVENT_REQUEST_END;
    event->request = (struct request_event){.id = record->request.id,
                                            .prompt_tokens = record->request.prompt_tokens,
                                            .output_tokens = record->request.output_tokens,
                                            .was_scheduled = record->request.scheduled_ns != 0,
                                            .outcome = is_known ? (enum outcome)argument_of(record) : OUTCOME_ERROR};
    set_times(decoder, event,
              (const uint64_t[]){record->request.begin_ns, scheduled, first, last, record->request.end_ns});
    if (!is_known || record->request.prompt_tokens > IMSHM_MAX_COUNT)
        event->loss = LOSS_VALUE;
    return LOSS_NONE;
}

static enum loss decode_log(const struct decoder *decoder, const struct record *record, struct log_field *fields,
                            struct event *event) {
    enum { WAS_CUT = 0x100 };
    uint8_t level = (uint8_t)argument_of(record);
    if (level > LOG_LEVEL_ERROR && level != (uint8_t)LOG_LEVEL_DEBUG)
        return LOSS_VALUE;
    enum loss loss = CHECK_TIMES(decoder, record->log_time_ns);
    if (loss)
        return loss;
    const char *bytes = (const char *)record;
    event->kind = EVENT_LOG;
    event->log.level = level > LOG_LEVEL_ERROR ? LOG_LEVEL_DEBUG : level;
    event->log.was_cut = argument_of(record) & WAS_CUT;
    event->log.time_ns = our_time(decoder, record->log_time_ns);
    event->log.fields = fields;
    event->log.message = log_text_decode(bytes + 16, bytes + 8 * words_of(record), fields, &event->log.field_count);
    return event->log.message ? LOSS_NONE : LOSS_MALFORMED;
}

static enum loss decode(const struct decoder *decoder, const struct record *record, struct log_field *fields,
                        struct event *event) {
    switch (kind_of(record)) {
    case IMSHM_ADD:
        return decode_add(decoder, record, event);
    case IMSHM_OBSERVE:
    case IMSHM_OBSERVE_MANY:
        return decode_observe(decoder, record, event);
    case IMSHM_SPAN:
        return decode_span(decoder, record, event);
    case IMSHM_TOKENS:
        return decode_tokens(record, event);
    case IMSHM_VERIFY:
        return decode_verify(record, event);
    case IMSHM_DRAFT:
        return decode_draft(record, event);
    case IMSHM_TICK:
        return decode_tick(record, event);
    case IMSHM_STEP:
        return decode_step(decoder, record, event);
    case IMSHM_PREFIX_LOOKUP:
        return decode_prefix_lookup(record, event);
    case IMSHM_REQUEST_BEGIN:
        return decode_begin(decoder, record, event);
    case IMSHM_REQUEST_ADMIT:
        return decode_scheduled(decoder, record, event);
    case IMSHM_REQUEST_FIRST:
        return decode_first(decoder, record, event);
    case IMSHM_REQUEST_OUTPUT:
        return decode_output(decoder, record, event);
    case IMSHM_REQUEST_END:
        return decode_end(decoder, record, event);
    case IMSHM_LOG:
        return decode_log(decoder, record, fields, event);
    default:
        return LOSS_UNKNOWN_KIND;
    }
}

__attribute__((cold, noinline)) static void note_loss(const struct decoder *decoder, const struct record *record,
                                                      enum loss loss, struct event *event) {
    *event = (struct event){.kind = EVENT_LOST, .loss = loss, .thread_id = decoder->thread_id, .lost.count = 1};
    bool names_an_entry = kind_of(record) >= IMSHM_ADD && kind_of(record) <= IMSHM_SPAN;
    if (names_an_entry && entry_kind_of(decoder, record))
        event->lost.entry = IMSHM_REF_BLOCK(record->head);
}

/* Events are sent some dozens at a time, so that each side runs a tight loop of its own. */
size_t records_decode(const struct decoder *decoder, const uint64_t *words, size_t starts, size_t count) {
    enum { BATCH = 64 };
    const struct decoder own = *decoder; /* which the compiler then knows that no event overwrites */
    struct event events[BATCH];
    struct event *event = events;
    struct run_items items;
    struct log_field fields[LOG_TEXT_MAX_FIELDS]; /* of one logged event, which so ends its batch */
    size_t at = 0;
    while (at < starts) {
        const struct record *record = (const struct record *)&words[at];
        size_t length = words_of(record);
        if (!length || length > count - at)
            break;
        event->loss = LOSS_NONE;
        event->thread_id = own.thread_id;
        size_t run_words = decode_run(&own, words, at, starts, &items, event);
        if (!run_words) {
            enum loss loss = length < WORDS[kind_of(record)] ? LOSS_MALFORMED : decode(&own, record, fields, event);
            if (loss)
                note_loss(decoder, record, loss, event);
        }
        at += run_words ? run_words : length;
        if (++event == events + BATCH || kind_of(record) == IMSHM_LOG) {
            own.sink->handle(own.sink, events, (size_t)(event - events));
            event = events;
        }
    }
    own.sink->handle(own.sink, events, (size_t)(event - events));
    return at;
}
