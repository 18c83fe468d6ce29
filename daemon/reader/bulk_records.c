#include "reader/bulk_records.h"

static struct event *add_loss(struct event *event, enum loss loss, uint64_t calls, entry_id entry) {
    event->kind = EVENT_LOST;
    event->loss = loss;
    event->lost.count = calls;
    event->lost.entry = entry;
    return event + 1;
}

/* As is_valid_sample for each, two at a time and with no branch: a magnitude that is too great carries into the sign.
 */
static bool are_valid_samples(const double *values, size_t count) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    const uint64_t up_to_sign = INT64_MAX - imshm_bits(SAMPLE_MAX_MAGNITUDE);
    const pair *pairs = (const pair *)values;
    pair signs = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count / 2; i++)
        signs |= (pairs[i] & INT64_MAX) + up_to_sign;
    return (signs[0] | signs[1]) <= INT64_MAX && is_valid_sample(values[count - 1]);
}

static struct event *decode_values(const struct decoder *decoder, const struct record *record, double *scratch,
                                   struct event *event) {
    size_t count = words_of(record) - 1;
    entry_id entry = IMSHM_REF_BLOCK(record->head);
    enum entry_kind kind = entry_kind_of(decoder, record);
    if (kind != ENTRY_HISTOGRAM)
        return add_loss(event, dictionary_explain_miss(decoder->dictionary, record->head), count, kind ? entry : 0);

    const double *values = (const double *)(const void *)(&record->head + 1);
    size_t valid_count = count;
    if (!are_valid_samples(values, count)) {
        valid_count = 0;
        for (size_t i = 0; i < count; i++)
            if (is_valid_sample(values[i]))
                scratch[valid_count++] = values[i];
        values = scratch;
        event = add_loss(event, LOSS_VALUE, count - valid_count, entry);
    }
    event->kind = EVENT_VALUES;
    event->loss = LOSS_NONE;
    event->run.values = values;
    event->run.count = valid_count;
    event->run.entry = entry;
    return event + 1;
}

/* Like outputs, or like verifies. */
struct set {
    uint64_t key;
    uint32_t amount, size;
} __attribute__((may_alias));

static bool has_sound_size(const struct set *set) {
    return set->size && set->size <= IMSHM_MAX_COUNT && (uint64_t)set->amount * set->size <= IMSHM_MAX_COUNT;
}

static struct event *decode_outputs(const struct decoder *decoder, const struct set *set, uint64_t time_ns,
                                    struct event *event) {
    event->kind = EVENT_REQUEST_OUTPUT;
    event->loss = CHECK_TIMES(decoder, set->key, time_ns);
    event->output.tokens = set->amount;
    event->output.calls = set->size;
    event->output.gap_ns = time_ns - set->key;
    return event + 1;
}

static struct event *decode_verifies(const struct set *set, struct event *event) {
    enum loss loss = check_verify(set->key, set->amount);
    if (loss)
        return add_loss(event, loss, set->size, 0);
    event->kind = EVENT_VERIFY;
    event->loss = LOSS_NONE;
    event->verify.drafted = (uint32_t)set->key;
    event->verify.accepted = set->amount;
    event->verify.calls = set->size;
    return event + 1;
}

struct event *bulk_record_decode(const struct decoder *decoder, const struct record *record, double *scratch,
                                 struct event *event) {
    size_t words = words_of(record);
    if (kind_of(record) == IMSHM_OBSERVE_ALL && words > 1)
        return decode_values(decoder, record, scratch, event);

    bool has_outputs = kind_of(record) == IMSHM_OUTPUTS;
    size_t words_before = has_outputs ? 2 : 1;
    if (words <= words_before || (words - words_before) % 2)
        return add_loss(event, LOSS_MALFORMED, 1, 0);
    const struct set *sets = (const struct set *)(&record->head + words_before);
    for (const struct set *set = sets; set < sets + (words - words_before) / 2; set++) {
        if (!has_sound_size(set))
            event = add_loss(event, LOSS_MALFORMED, 1, 0);
        else if (has_outputs)
            event = decode_outputs(decoder, set, record->time_ns, event);
        else
            event = decode_verifies(set, event);
    }
    return event;
}
