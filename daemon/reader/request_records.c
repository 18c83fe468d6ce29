#include "reader/request_records.h"

static uint64_t id_of(const struct record *record) {
    return record->request.id & ~IMSHM_LATER_LEG;
}

/* Sets a request's times, where a milestone that the record lacks falls together with the one before. */
static void set_times(const struct decoder *decoder, const struct record *record, struct event *event,
                      const uint64_t times[5]) {
    event->request.is_later_leg = record->request.id & IMSHM_LATER_LEG;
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
    event->request = (struct request_event){.id = id_of(record), .prompt_tokens = (uint32_t)argument_of(record)};
    set_times(decoder, record, event, (const uint64_t[]){begin, begin, begin, begin, begin});
    return argument_of(record) <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_scheduled(const struct decoder *decoder, const struct record *record, struct event *event) {
    uint64_t scheduled = record->request.scheduled_ns;
    event->kind = EVENT_REQUEST_SCHEDULED;
    event->request = (struct request_event){.id = id_of(record), .was_scheduled = true};
    set_times(decoder, record, event,
              (const uint64_t[]){record->request.begin_ns, scheduled, scheduled, scheduled, scheduled});
    return LOSS_NONE;
}

static uint64_t scheduled_or_begin(const struct record *record) {
    return record->request.scheduled_ns ? record->request.scheduled_ns : record->request.begin_ns;
}

static enum loss decode_first(const struct decoder *decoder, const struct record *record, struct event *event) {
    uint64_t first = record->request.first_ns;
    event->kind = EVENT_REQUEST_FIRST;
    event->request = (struct request_event){.id = id_of(record),
                                            .output_tokens = (uint32_t)argument_of(record),
                                            .was_scheduled = record->request.scheduled_ns != 0};
    set_times(decoder, record, event,
              (const uint64_t[]){record->request.begin_ns, scheduled_or_begin(record), first, first, first});
    return argument_of(record) && argument_of(record) <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}

static bool is_proxied(const struct record *record) {
    bool has_room = 8 * words_of(record) >= sizeof record->head + sizeof record->request;
    return kind_of(record) == IMSHM_REQUEST_END && has_room && record->request.proxied.choices;
}

static bool has_timed_output(const struct record *record) {
    return record->request.output_tokens && (record->request.first_ns || !is_proxied(record));
}

/* An end, a send and a receive each carry all the milestones. */
static enum loss decode_whole(const struct decoder *decoder, const struct record *record, enum event_kind kind,
                              struct event *event) {
    uint64_t scheduled = scheduled_or_begin(record);
    uint64_t first = has_timed_output(record) ? record->request.first_ns : scheduled;
    uint64_t last = has_timed_output(record) ? record->request.last_ns : scheduled;
    event->kind = kind;
    event->request = (struct request_event){.id = id_of(record),
                                            .prompt_tokens = record->request.prompt_tokens,
                                            .output_tokens = record->request.output_tokens,
                                            .was_scheduled = record->request.scheduled_ns != 0};
    set_times(decoder, record, event,
              (const uint64_t[]){record->request.begin_ns, scheduled, first, last, record->request.end_ns});
    if (record->request.prompt_tokens > IMSHM_MAX_COUNT)
        event->loss = LOSS_VALUE;
    return LOSS_NONE;
}

/* It is wrong if an output was made at level off, or by the header of 0.1.0. */
static bool is_gap_possible(const struct record *record) {
    uint64_t gap_us = record->request.longest_gap_us;
    uint64_t decode_us = (record->request.last_ns - record->request.first_ns) / 1000;
    uint32_t tokens = record->request.output_tokens;
    return gap_us != UINT32_MAX && tokens > 1 && gap_us <= decode_us && gap_us >= decode_us / (tokens - 1);
}

/* An end or a send. */
static enum loss decode_close(const struct decoder *decoder, const struct record *record, enum event_kind kind,
                              struct event *event) {
    decode_whole(decoder, record, kind, event);
    if (8 * words_of(record) <= offsetof(struct record, request.longest_gap_us))
        return LOSS_NONE;
    event->request.preemptions = record->request.preemptions;
    if (is_gap_possible(record))
        event->request.longest_gap_us = record->request.longest_gap_us;
    return LOSS_NONE;
}

static bool fits_in(const struct proxied *proxied, uint64_t left_ns) {
    const uint64_t stated_ns[] = {proxied->load_ns, proxied->queue_ns, proxied->prefill_ns, proxied->decode_ns};
    for (size_t i = 0; i < COUNT_OF(stated_ns); i++) {
        if (stated_ns[i] == NOT_STATED)
            continue;
        if (stated_ns[i] > left_ns)
            return false;
        left_ns -= stated_ns[i];
    }
    return true;
}

static void decode_proxied(const struct record *record, struct event *event) {
    event->request.proxied = &record->request.proxied;
    if (!has_timed_output(record)) {
        event->request.first_ns = 0;
        event->request.last_ns = 0;
    }
    if (!event->loss && !fits_in(&record->request.proxied, record->request.end_ns - record->request.begin_ns))
        event->loss = LOSS_VALUE;
}

static enum loss decode_end(const struct decoder *decoder, const struct record *record, struct event *event) {
    bool is_known = argument_of(record) <= OUTCOME_ERROR;
    decode_close(decoder, record, EVENT_REQUEST_END, event);
    event->request.outcome = is_known ? (enum outcome)argument_of(record) : OUTCOME_ERROR;
    if (!is_known)
        event->loss = LOSS_VALUE;
    if (is_proxied(record))
        decode_proxied(record, event);
    return LOSS_NONE;
}

static enum loss decode_receive(const struct decoder *decoder, const struct record *record, struct event *event) {
    decode_whole(decoder, record, EVENT_REQUEST_RECEIVED, event);
    event->request.transfer = record->request.transfer;
    if (!record->request.sent_ns || event->loss)
        return LOSS_NONE;
    event->request.sent_ns = our_time(decoder, record->request.sent_ns);
    event->loss = CHECK_TIMES(decoder, record->request.begin_ns, record->request.sent_ns, record->request.end_ns);
    return LOSS_NONE;
}

enum { PARENT_ID_DIGITS = 16 };

/* Takes a field of lower-case hex, and the dash after it if `has_dash`. */
static bool take_hex(const char **at, size_t digits, bool may_be_zero, bool has_dash) {
    const char *field = *at;
    if (strspn(field, "0123456789abcdef") != digits || (!may_be_zero && strspn(field, "0") == digits))
        return false;
    *at += digits + has_dash;
    return !has_dash || field[digits] == '-';
}

/* The trace id in a W3C traceparent, or NULL if that is malformed. A later version may have more fields. */
static const char *find_trace_id(const char *traceparent) {
    const char *at = traceparent;
    if (!take_hex(&at, 2, true, true) || strncmp(traceparent, "ff", 2) == 0)
        return NULL;
    const char *trace_id = at;
    if (!take_hex(&at, TRACE_ID_DIGITS, false, true) || !take_hex(&at, PARENT_ID_DIGITS, false, true) ||
        !take_hex(&at, 2, true, false))
        return NULL;
    return !*at || (*at == '-' && strncmp(traceparent, "00", 2) != 0) ? trace_id : NULL;
}

static_assert((int)REQUEST_ID_BYTES == IMSHM_MAX_ID_BYTES, "an id that is looked for is cut as the client cuts it");

static enum loss decode_name(const struct record *record, struct event *event) {
    const char *text = (const char *)record + 16;
    const char *end = (const char *)record + 8 * words_of(record);
    const char *nul = memchr(text, '\0', (size_t)(end - text));
    if (!nul || nul - text > IMSHM_MAX_ID_BYTES || !memchr(nul + 1, '\0', (size_t)(end - nul - 1)))
        return LOSS_MALFORMED;
    const char *traceparent = nul + 1;
    event->kind = EVENT_REQUEST_NAME;
    event->name.id = id_of(record);
    event->name.text = text;
    event->name.trace_id = find_trace_id(traceparent);
    if (event->name.trace_id) {
        const char *parent_id = event->name.trace_id + TRACE_ID_DIGITS + 1;
        event->name.parent_id = strtoull(parent_id, NULL, 16);
        event->name.trace_flags = (uint8_t)strtoul(parent_id + PARENT_ID_DIGITS + 1, NULL, 16);
    }
    event->name.was_cut = argument_of(record) & 1;
    /* The log has no token, so it gets neither text. */
    loss_count(LOSS_TRACEPARENT, *traceparent && !event->name.trace_id, NULL, NULL);
    loss_count(LOSS_LONG_ID, event->name.was_cut, NULL, NULL);
    return LOSS_NONE;
}

static enum loss decode_prompt(const struct record *record, struct event *event) {
    event->kind = EVENT_REQUEST_PROMPT;
    event->prompt.id = id_of(record);
    event->prompt.prompt_tokens = record->prompt.prompt_tokens;
    event->prompt.cached_tokens = record->prompt.cached_tokens;
    event->prompt.new_prompt_tokens = record->prompt.new_prompt_tokens;
    event->prompt.new_cached_tokens = record->prompt.new_cached_tokens;
    bool valid = record->prompt.prompt_tokens <= IMSHM_MAX_COUNT &&
                 record->prompt.cached_tokens <= record->prompt.prompt_tokens &&
                 record->prompt.new_prompt_tokens <= record->prompt.prompt_tokens &&
                 record->prompt.new_cached_tokens <= record->prompt.cached_tokens;
    return valid ? LOSS_NONE : LOSS_VALUE;
}

static enum loss decode_preemption(const struct decoder *decoder, const struct record *record, struct event *event) {
    bool is_resume = kind_of(record) == IMSHM_REQUEST_RESUME;
    uint64_t resumed_ns = is_resume ? record->preemption.resumed_ns : record->preemption.preempted_ns;
    event->kind = is_resume ? EVENT_REQUEST_RESUMED : EVENT_REQUEST_PREEMPTED;
    event->preemption.id = id_of(record);
    event->preemption.number = (uint32_t)argument_of(record);
    event->preemption.preempted_ns = our_time(decoder, record->preemption.preempted_ns);
    event->preemption.resumed_ns = our_time(decoder, resumed_ns);
    event->loss = CHECK_TIMES(decoder, record->preemption.preempted_ns, resumed_ns);
    return LOSS_NONE;
}

enum loss request_record_decode(const struct decoder *decoder, const struct record *record, struct event *event) {
    switch (kind_of(record)) {
    case IMSHM_REQUEST_BEGIN:
        return decode_begin(decoder, record, event);
    case IMSHM_REQUEST_ADMIT:
        return decode_scheduled(decoder, record, event);
    case IMSHM_REQUEST_FIRST:
        return decode_first(decoder, record, event);
    case IMSHM_REQUEST_END:
        return decode_end(decoder, record, event);
    case IMSHM_REQUEST_NAME:
        return decode_name(record, event);
    case IMSHM_REQUEST_PROMPT:
        return decode_prompt(record, event);
    case IMSHM_REQUEST_PREEMPT:
    case IMSHM_REQUEST_RESUME:
        return decode_preemption(decoder, record, event);
    case IMSHM_REQUEST_SEND:
        return decode_close(decoder, record, EVENT_REQUEST_SENT, event);
    case IMSHM_REQUEST_RECEIVE:
        return decode_receive(decoder, record, event);
    default:
        return LOSS_UNKNOWN_KIND;
    }
}
