#include "reader/bulk_records.h"

static struct event *add_event(struct decoded *out, enum event_kind kind, enum loss loss) {
    struct event *event = out->next++;
    event->kind = kind;
    event->loss = loss;
    event->thread_id = 0; /* nothing in bulk is shown by its thread */
    return event;
}

static void add_loss(struct decoded *out, enum loss loss, uint64_t calls, entry_id entry) {
    struct event *event = add_event(out, EVENT_LOST, loss);
    event->lost.count = calls;
    event->lost.entry = entry;
}

void decoded_add_values(struct decoded *out, entry_id entry, size_t count) {
    if (out->next == out->first || out->next[-1].kind != EVENT_VALUES || out->next[-1].run.entry != entry) {
        struct event *event = add_event(out, EVENT_VALUES, LOSS_NONE);
        event->run.values = out->next_value;
        event->run.count = 0;
        event->run.entry = entry;
    }
    out->next[-1].run.count += count;
    out->next_value += count;
}

/* Copies them two at a time, with no branch. Returns true if all are valid and none is negative, since a value that
 * is too great carries into the sign. */
static bool copy_usual_samples(double *to, const double *from, size_t count) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    const uint64_t up_to_sign = INT64_MAX - imshm_bits(SAMPLE_MAX_MAGNITUDE);
    pair signs = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count / 2; i++) {
        pair two = ((const pair *)from)[i];
        ((pair *)to)[i] = two;
        signs |= two | (two + up_to_sign);
    }
    to[count - 1] = from[count - 1];
    return (signs[0] | signs[1]) <= INT64_MAX && is_valid_sample(from[count - 1]);
}

/* Returns how many it copied. */
static size_t copy_valid_samples(double *to, const double *from, size_t count) {
    if (copy_usual_samples(to, from, count))
        return count;
    size_t copied = 0;
    for (size_t i = 0; i < count; i++)
        if (is_valid_sample(from[i]))
            to[copied++] = from[i];
    return copied;
}

static void decode_values(const struct decoder *decoder, const struct record *record, struct decoded *out) {
    size_t count = words_of(record) - 1;
    entry_id entry = IMSHM_REF_BLOCK(record->head);
    enum entry_kind kind = entry_kind_of(decoder, record);
    if (kind != ENTRY_HISTOGRAM) {
        add_loss(out, dictionary_explain_miss(decoder->dictionary, record->head), count, kind ? entry : 0);
        return;
    }
    size_t valid_count = copy_valid_samples(out->next_value, (const double *)(const void *)(&record->head + 1), count);
    decoded_add_values(out, entry, valid_count);
    if (valid_count < count)
        add_loss(out, LOSS_VALUE, count - valid_count, entry);
}

/* Like outputs, or like verifies. */
struct set {
    uint64_t key;
    uint32_t amount, size;
} __attribute__((may_alias));

static bool has_sound_size(const struct set *set) {
    return set->size && set->size <= IMSHM_MAX_COUNT && (uint64_t)set->amount * set->size <= IMSHM_MAX_COUNT;
}

static void decode_outputs(const struct decoder *decoder, const struct set *set, uint64_t time_ns,
                           struct decoded *out) {
    struct event *event = add_event(out, EVENT_REQUEST_OUTPUT, CHECK_TIMES(decoder, set->key, time_ns));
    event->output.tokens = set->amount;
    event->output.calls = set->size;
    event->output.gap_ns = time_ns - set->key;
}

static void decode_verifies(const struct set *set, struct decoded *out) {
    enum loss loss = check_verify(set->key, set->amount);
    if (loss) {
        add_loss(out, loss, set->size, 0);
        return;
    }
    struct event *event = add_event(out, EVENT_VERIFY, LOSS_NONE);
    event->verify.drafted = (uint32_t)set->key;
    event->verify.accepted = set->amount;
    event->verify.calls = set->size;
}

static void decode_sets(const struct decoder *decoder, const struct record *record, struct decoded *out) {
    bool has_outputs = kind_of(record) == IMSHM_OUTPUTS;
    size_t words = words_of(record);
    size_t words_before = has_outputs ? 2 : 1;
    if (words <= words_before || (words - words_before) % 2) {
        add_loss(out, LOSS_MALFORMED, 1, 0);
        return;
    }
    const struct set *sets = (const struct set *)(&record->head + words_before);
    for (const struct set *set = sets; set < sets + (words - words_before) / 2; set++) {
        if (!has_sound_size(set))
            add_loss(out, LOSS_MALFORMED, 1, 0);
        else if (has_outputs)
            decode_outputs(decoder, set, record->time_ns, out);
        else
            decode_verifies(set, out);
    }
}

void bulk_record_decode(const struct decoder *decoder, const struct record *record, struct decoded *out) {
    if (kind_of(record) != IMSHM_OBSERVE_ALL)
        decode_sets(decoder, record, out);
    else if (words_of(record) > 1)
        decode_values(decoder, record, out);
    else
        add_loss(out, LOSS_MALFORMED, 1, 0);
}
