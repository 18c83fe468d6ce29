#include "reader/records.h"

#include "base/alloc.h"
#include "reader/bulk_records.h"
#include "reader/exemplar_record.h"
#include "reader/log_text.h"
#include "reader/request_records.h"
#include "reader/runs.h"

/* The words that each kind needs, its head included. */
static const uint8_t WORDS[UINT8_MAX + 1] = {
    [IMSHM_ADD] = 2,
    [IMSHM_OBSERVE] = 2,
    [IMSHM_OBSERVE_MANY] = 3,
    [IMSHM_SPAN] = 3,
    [IMSHM_TOKENS] = 1,
    [IMSHM_VERIFY] = 2,
    [IMSHM_TICK] = 5,
    [IMSHM_REQUEST_BEGIN] = 3,
    [IMSHM_REQUEST_ADMIT] = 4,
    [IMSHM_REQUEST_FIRST] = 5,
    [IMSHM_REQUEST_OUTPUT] = 3,
    [IMSHM_REQUEST_END] = 8,
    [IMSHM_STEP] = 4,
    [IMSHM_PREFIX_LOOKUP] = 2,
    [IMSHM_DRAFT] = 2,
    [IMSHM_LOG] = 3,
    [IMSHM_REQUEST_NAME] = 3,
    [IMSHM_REQUEST_PROMPT] = 4,
    [IMSHM_REQUEST_PREEMPT] = 3,
    [IMSHM_REQUEST_RESUME] = 4,
    [IMSHM_REQUEST_SEND] = 8,
    [IMSHM_REQUEST_RECEIVE] = 10,
    [IMSHM_BATCH] = 6,
    [IMSHM_ARRIVE] = 3,
    [IMSHM_CPU_WAIT] = 2,
    [IMSHM_NAN_OUTPUTS] = 1,
    [IMSHM_EXEMPLAR] = 4,
};

/* Room for what one logged event or one exemplar borrows. So either ends its batch. */
struct texts {
    struct log_field fields[LOG_TEXT_MAX_FIELDS];
    struct exemplar_text exemplar;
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
    if (!entry_is_timer(entry_kind_of(decoder, record)))
        return dictionary_explain_miss(decoder->dictionary, record->head);
    event->kind = EVENT_SPAN;
    return read_span(decoder, record, &event->span);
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
    event->verify.calls = 1;
    return check_verify(record->verify.drafted, record->verify.accepted);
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

static enum loss decode_batch(const struct decoder *decoder, const struct record *record, struct event *event) {
    const struct batch *batch = &record->batch;
    event->kind = EVENT_BATCH;
    event->batch = *batch;
    event->batch.step_start_ns = our_time(decoder, batch->step_start_ns);
    uint32_t counts = batch->prefill_tokens | batch->prefill_requests | batch->decode_requests | batch->draft_tokens;
    bool valid = counts <= IMSHM_MAX_COUNT && (batch->context_tokens | batch->prefill_context_tokens) <= INT64_MAX;
    return valid ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_arrival(const struct decoder *decoder, const struct record *record, struct event *event) {
    event->kind = EVENT_ARRIVAL;
    event->arrival.round = record->arrival.round;
    event->arrival.time_ns = our_time(decoder, record->arrival.time_ns);
    return CHECK_TIMES(decoder, record->arrival.time_ns);
}

static enum loss decode_cpu_wait(const struct decoder *decoder, const struct record *record, struct event *event) {
    event->kind = EVENT_CPU_WAIT;
    event->cpu_wait.waited_ns = argument_of(record);
    event->cpu_wait.time_ns = our_time(decoder, record->time_ns);
    return CHECK_TIMES(decoder, record->time_ns);
}

static enum loss decode_nan_outputs(const struct record *record, struct event *event) {
    event->kind = EVENT_NAN_OUTPUTS;
    event->count = argument_of(record);
    return argument_of(record) <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_log(const struct decoder *decoder, const struct record *record, struct log_field *fields,
                            struct event *event) {
    enum { WAS_CUT = 0x100 };
    uint8_t level = (uint8_t)argument_of(record);
    if (level > LOG_LEVEL_ERROR && level != (uint8_t)LOG_LEVEL_DEBUG)
        return LOSS_VALUE;
    enum loss loss = CHECK_TIMES(decoder, record->time_ns);
    if (loss)
        return loss;
    const char *bytes = (const char *)record;
    event->kind = EVENT_LOG;
    event->log.level = level > LOG_LEVEL_ERROR ? LOG_LEVEL_DEBUG : level;
    event->log.was_cut = argument_of(record) & WAS_CUT;
    event->log.time_ns = our_time(decoder, record->time_ns);
    event->log.fields = fields;
    event->log.message = log_text_decode(bytes + 16, bytes + 8 * words_of(record), fields, &event->log.field_count);
    return event->log.message ? LOSS_NONE : LOSS_MALFORMED;
}

static enum loss decode(const struct decoder *decoder, const struct record *record, struct texts *texts,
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
    case IMSHM_REQUEST_OUTPUT:
        return read_output(decoder, record, event);
    case IMSHM_BATCH:
        return decode_batch(decoder, record, event);
    case IMSHM_ARRIVE:
        return decode_arrival(decoder, record, event);
    case IMSHM_CPU_WAIT:
        return decode_cpu_wait(decoder, record, event);
    case IMSHM_NAN_OUTPUTS:
        return decode_nan_outputs(record, event);
    case IMSHM_LOG:
        return decode_log(decoder, record, texts->fields, event);
    case IMSHM_EXEMPLAR:
        return exemplar_record_decode(decoder, record, &texts->exemplar, event);
    default:
        return request_record_decode(decoder, record, event);
    }
}

__attribute__((cold, noinline)) static void note_loss(const struct decoder *decoder, const struct record *record,
                                                      enum loss loss, struct event *event) {
    *event = (struct event){.kind = EVENT_LOST, .loss = loss, .thread_id = decoder->thread_id, .lost.count = 1};
    unsigned kind = kind_of(record);
    bool names_an_entry = (kind >= IMSHM_ADD && kind <= IMSHM_SPAN) || kind == IMSHM_EXEMPLAR;
    if (names_an_entry && entry_kind_of(decoder, record))
        event->lost.entry = IMSHM_REF_BLOCK(record->head);
}

static void decode_one(const struct decoder *decoder, const struct record *record, struct texts *texts,
                       struct event *event) {
    event->loss = LOSS_NONE;
    event->thread_id = decoder->thread_id;
    enum loss loss = words_of(record) < WORDS[kind_of(record)] ? LOSS_MALFORMED : decode(decoder, record, texts, event);
    if (loss)
        note_loss(decoder, record, loss, event);
}

static void send_decoded(struct event_sink *sink, struct decoded *out) {
    sink->handle(sink, out->first, (size_t)(out->next - out->first));
    out->next = out->first;
}

/* Events are sent some dozens at a time, so that each side runs a tight loop of its own. */
size_t records_decode(const struct decoder *decoder, const uint64_t *words, size_t starts, size_t count) {
    enum { BATCH = 64 };
    const struct decoder own = *decoder; /* which the compiler then knows that no event overwrites */
    struct event events[BATCH + BULK_MAX_EVENTS];
    double values[RECORDS_MAX_STARTS + IMSHM_MAX_RECORD_WORDS];
    struct decoded out = {events, events, values};
    struct run_items items;
    struct texts texts;
    texts.exemplar = (struct exemplar_text){0};
    size_t at = 0;
    while (at < starts) {
        const struct record *record = (const struct record *)&words[at];
        size_t length = words_of(record);
        if (!length || length > count - at)
            break;
        size_t run_words = decode_run(&own, words, at, starts, &items, &out);
        if (run_words)
            length = run_words;
        else if (is_bulk(record))
            bulk_record_decode(&own, record, &out);
        else
            decode_one(&own, record, &texts, out.next++);
        at += length;
        if (out.next >= events + BATCH || kind_of(record) == IMSHM_LOG || kind_of(record) == IMSHM_EXEMPLAR)
            send_decoded(own.sink, &out);
    }
    send_decoded(own.sink, &out);
    exemplar_text_free(&texts.exemplar);
    return at;
}
