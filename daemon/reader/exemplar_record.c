#include "reader/exemplar_record.h"

#include "base/clock.h"
#include "base/text.h"

static bool is_padding(const char *at, const char *end) {
    while (at < end && !*at)
        at++;
    return at == end;
}

/* Appends each name and value with its NUL. Returns false unless the bytes are some pairs, and then NULs. */
static bool repair_pairs(const char *at, const char *end, struct buffer *out, struct exemplar_event *exemplar) {
    if (end[-1] || !*at)
        return false;
    while (at < end && *at) {
        const char *value = at + strlen(at) + 1;
        if (value == end)
            return false;
        exemplar->has_repaired_name |= text_add_name(out, at, false);
        buffer_add_char(out, '\0');
        exemplar->has_repaired_utf8 |= text_add_utf8(out, value);
        buffer_add_char(out, '\0');
        at = value + strlen(value) + 1;
    }
    return is_padding(at, end);
}

/* The rules apply to the labels as they are served, so they come after the repairs. */
static bool pack_pairs(const char *pairs, struct buffer *out) {
    struct labels labels;
    size_t characters = 0;
    labels_clear(&labels);
    for (struct label label; labels_next(&pairs, &label);) {
        characters += strlen(label.name) + text_count_characters(label.value);
        if (characters > EXEMPLAR_MAX_CODE_POINTS || label_name_is_internal(label.name))
            return false;
        if (!labels_add(&labels, label.name, label.value))
            return false;
    }
    labels_pack(&labels, out);
    return true;
}

enum loss exemplar_record_decode(const struct decoder *decoder, const struct record *record, struct exemplar_text *text,
                                 struct event *event) {
    enum entry_kind kind = entry_kind_of(decoder, record);
    if (kind != ENTRY_COUNTER && kind != ENTRY_HISTOGRAM)
        return LOSS_EXEMPLAR_PLACE;
    double value = record->exemplar.value;
    if (kind == ENTRY_COUNTER ? !is_valid_amount(value) : !is_valid_sample(value))
        return LOSS_BAD_EXEMPLAR;
    uint64_t unix_ns = record->exemplar.unix_ns;
    if (!unix_ns || unix_ns > clock_ns(CLOCK_REALTIME) + NS_PER_SECOND)
        return LOSS_BAD_EXEMPLAR;

    event->kind = EVENT_EXEMPLAR;
    event->exemplar =
        (struct exemplar_event){.entry = IMSHM_REF_BLOCK(record->head), .value = value, .unix_ns = unix_ns};
    const char *start = (const char *)record + sizeof record->head + sizeof record->exemplar;
    const char *end = (const char *)record + 8 * words_of(record);
    text->repaired.size = 0;
    text->packed.size = 0;
    if (!repair_pairs(start, end, &text->repaired, &event->exemplar))
        return LOSS_BAD_EXEMPLAR;
    if (!pack_pairs(buffer_text(&text->repaired), &text->packed))
        return LOSS_BAD_EXEMPLAR;
    event->exemplar.labels = text->packed.bytes;
    return LOSS_NONE;
}

void exemplar_text_free(struct exemplar_text *text) {
    buffer_free(&text->repaired);
    buffer_free(&text->packed);
}
