#include "reader/identity.h"

#include "base/text.h"

#include <math.h>

/* A handle's own labels come first, so that they win over its environment's. */
static void add_own_labels(const struct entry_copy *copy, struct buffer *packed) {
    struct buffer text = {0};
    struct labels labels;
    labels_clear(&labels);
    buffer_reserve(&text, (size_t)3 * copy->entry.text_bytes); /* so that the strings stay put */
    const char *at = copy->labels;
    for (size_t i = 0; i < copy->entry.label_count; i++) {
        const char *name = text.bytes + text.size;
        loss_count(LOSS_REPAIRED_NAME, text_add_name(&text, at, false), at, NULL);
        buffer_add_char(&text, '\0');
        at += strlen(at) + 1;
        const char *value = text.bytes + text.size;
        loss_count(LOSS_REPAIRED_UTF8, text_add_utf8(&text, at), name, NULL);
        buffer_add_char(&text, '\0');
        at += strlen(at) + 1;
        bool is_allowed =
            metric_type_allows_label(TYPE_HISTOGRAM, name) && metric_type_allows_label(TYPE_SUMMARY, name);
        if (!is_allowed || !labels_add(&labels, name, value))
            loss_count(LOSS_BAD_ENV_LABEL, 1, name, "a label's name is empty, reserved or given twice");
    }
    const char *environment = packed->bytes;
    for (struct label label; labels_next(&environment, &label);) {
        if (labels.count < LABELS_MAX_GIVEN)
            labels_add(&labels, label.name, label.value);
        else if (!labels_get(&labels, label.name))
            loss_count(LOSS_BAD_ENV_LABEL, 1, label.name, "a producer may have 64 labels");
    }
    struct buffer merged = {0};
    labels_pack(&labels, &merged);
    buffer_free(packed);
    buffer_free(&text);
    *packed = merged;
}

void identity_read(const struct entry_copy *copy, struct buffer *model_name, struct buffer *labels) {
    loss_count(LOSS_REPAIRED_UTF8, text_add_utf8(model_name, copy->name), copy->name, NULL);
    const char *problem = labels_parse(copy->help, labels);
    loss_count(LOSS_BAD_ENV_LABEL, problem != NULL, copy->help, problem);
    if (copy->entry.label_count)
        add_own_labels(copy, labels);
}

static bool is_whole_and_below(double value, double limit) {
    return value >= 0 && value < limit && value == floor(value);
}

static enum loss read_place(const struct entry_copy *copy, struct membership *membership) {
    struct {
        double rank, ranks, stage;
    } place;
    if (!*copy->name)
        return LOSS_BAD_GROUP;
    membership->is_scheduler = copy->entry.bound_count == 1;
    if (copy->entry.bound_count <= 1)
        return LOSS_NONE;
    if (copy->entry.bound_count * sizeof(double) < sizeof place)
        return LOSS_BAD_RANK;
    memcpy(&place, copy->bytes, sizeof place);
    if (!is_whole_and_below(place.ranks, MAX_RANKS + 1) || !is_whole_and_below(place.rank, place.ranks) ||
        !is_whole_and_below(place.stage, place.ranks))
        return LOSS_BAD_RANK;
    *membership = (struct membership){
        .is_rank = true, .rank = (uint32_t)place.rank, .ranks = (uint32_t)place.ranks, .stage = (uint32_t)place.stage};
    return LOSS_NONE;
}

void identity_send_membership(const struct entry_copy *copy, struct event_sink *sink) {
    struct event event = {.kind = EVENT_MEMBERSHIP, .membership = {0}};
    struct buffer group = {0};
    enum loss loss = read_place(copy, &event.membership);
    if (loss) {
        loss_count(loss, 1, copy->name, NULL);
    } else {
        loss_count(LOSS_REPAIRED_UTF8, text_add_utf8(&group, copy->name), copy->name, NULL);
        event.membership.group = buffer_text(&group);
    }
    event_send(sink, &event);
    buffer_free(&group);
}
