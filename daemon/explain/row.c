#include "explain/row.h"

#include "base/labels.h"

uint64_t unix_offset_ns(void) {
    static uint64_t offset_ns;
    for (;;) {
        uint64_t before_ns = monotonic_ns();
        uint64_t wall_ns = clock_ns(CLOCK_REALTIME);
        uint64_t after_ns = monotonic_ns();
        uint64_t predicted_ns = wall_ns - offset_ns;
        if (!time_is_before(predicted_ns, before_ns - NS_PER_MS) && !time_is_before(after_ns + NS_PER_MS, predicted_ns))
            return offset_ns;
        /* The next round checks it, in case we were preempted between the readings. */
        offset_ns = wall_ns - after_ns;
    }
}

static int64_t time_to(const struct explained *request, uint64_t milestone_ns) {
    bool is_known = milestone_ns && !request->is_later_leg;
    return is_known ? (int64_t)(milestone_ns - request->milestones.begin_ns) : ROW_UNKNOWN;
}

static int64_t count_if(bool is_known, uint32_t count) {
    return is_known ? (int64_t)count : ROW_UNKNOWN;
}

struct request_row request_row_of(const struct explained *request, uint64_t offset_ns) {
    const struct milestones *milestones = &request->milestones;
    const struct identity *identity = request->identity;
    const struct identity *other = request->cause == PART_NONE ? NULL : request->culprit_request;
    /* Only its last record says how many tokens it has had. */
    bool has_last_record = request->ending != ENDING_OPEN && request->ending != OUTCOME_ABANDONED;
    bool has_output = has_last_record && (milestones->output_tokens || !request->has_estimates);
    bool has_prompt = milestones->prompt_tokens || !request->is_proxied;
    struct request_row row = {.id = identity->name,
                              .trace_id = *identity->trace_id ? identity->trace_id : NULL,
                              .culprit = explained_culprit(request),
                              .labels = request->model->packed,
                              .serial = identity->serial,
                              .earlier_serial = identity->earlier_serials[0],
                              .culprit_serial = other ? other->serial : 0,
                              .begin_unix_ns = (int64_t)(milestones->begin_ns + offset_ns),
                              .duration_ns = (int64_t)explained_duration_ns(request),
                              .scheduled_ns = time_to(request, milestones->scheduled_ns),
                              .first_token_ns = time_to(request, milestones->first_ns),
                              .longest_gap_ns =
                                  request->longest_gap_us ? (int64_t)request->longest_gap_us * 1000 : ROW_UNKNOWN,
                              .prompt_tokens = count_if(has_prompt, milestones->prompt_tokens),
                              .cached_tokens = count_if(has_prompt, milestones->cached_tokens),
                              .output_tokens = count_if(has_output, milestones->output_tokens),
                              .culprit_tokens = other ? request->culprit_tokens : 0,
                              .preemptions = milestones->preemptions,
                              .ending = request->ending,
                              .cause = request->cause,
                              .short_of = request->short_of,
                              .behind = request->behind,
                              .is_proxied = request->is_proxied,
                              .has_estimates = request->has_estimates};
    memcpy(row.ns, request->ns, sizeof row.ns);
    return row;
}

static size_t text_bytes(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

size_t request_row_bytes(const struct request_row *row) {
    return sizeof *row + text_bytes(row->id) + text_bytes(row->trace_id) + text_bytes(row->culprit) +
           labels_size(row->labels);
}

static const char *place(char **room, const char *bytes, size_t size) {
    if (!size)
        return NULL;
    *room += size;
    return memcpy(*room - size, bytes, size);
}

struct request_row *request_row_copy(const struct request_row *row) {
    struct request_row *copy = must(malloc(request_row_bytes(row)));
    char *room = (char *)(copy + 1);
    *copy = *row;
    copy->id = place(&room, row->id, text_bytes(row->id));
    copy->trace_id = place(&room, row->trace_id, text_bytes(row->trace_id));
    copy->culprit = place(&room, row->culprit, text_bytes(row->culprit));
    copy->labels = place(&room, row->labels, labels_size(row->labels));
    return copy;
}
