#include "proxy/recording.h"

enum { NO_STREAM_OWES = 1 };

/* NULL if the handle has none. */
static struct imshm_header *segment_of(infermeter *meter) {
    struct imshm_header *header = imcore_header(meter);
    return header && header != &meter->inherited.off ? header : NULL;
}

infermeter *recording_open(const char *model) {
    infermeter *meter = infermeter_open(model);
    recording_heard(meter, 0);
    return meter;
}

bool recording_has_segment(infermeter *meter) {
    return segment_of(meter) != NULL;
}

void recording_set_level(infermeter *meter, infermeter_level level) {
    struct imshm_header *header = segment_of(meter);
    if (header)
        IMSHM_STORE(&header->level, (uint32_t)level);
}

void recording_close(infermeter *meter) {
    if (!meter)
        return;
    struct imshm_header *header = segment_of(meter);
    infermeter_close(meter);
    if (header)
        munmap(header, IMCORE_RING_OFFSET(meter, IMSHM_MAX_RINGS));
    munmap(meter, sizeof *meter);
}

/* The release of any later record or tally publishes the first of these, so the daemon knows whose those are. */
void recording_heard(infermeter *meter, uint64_t heard_ns) {
    struct imshm_header *header = segment_of(meter);
    if (header)
        IMSHM_STORE(&header->heard_ns, heard_ns ? heard_ns : NO_STREAM_OWES);
}

infermeter_counter_id recording_counter(infermeter *meter, enum metric metric, const char *const *labels) {
    const char *name = CATALOG[metric].name;
    return (infermeter_counter_id){
        imcore_register(meter, IMSHM_COUNTER | IMSHM_BUILTIN, 0, name, NULL, labels, NULL, 0)};
}

void recording_gap(infermeter *meter, infermeter_request *request, uint64_t gap_ns, uint64_t now_ns) {
    if (!imcore_active_for(meter, request))
        return;
    struct imcore_request_notes *notes = IMCORE_NOTES(request);
    uint32_t gap_us = (uint32_t)IMCORE_MIN(gap_ns / 1000, (uint64_t)UINT32_MAX);
    if (gap_us > notes->longest_gap_us)
        notes->longest_gap_us = gap_us;
    uint64_t words[] = {now_ns - gap_ns, now_ns};
    imcore_emit(meter, IMSHM_REQUEST_OUTPUT, words, 2, IMCORE_DROP);
}

void recording_withdraw(infermeter *meter, infermeter_request *request, uint64_t now_ns) {
    infermeter_request_send(meter, request, now_ns);
}

/* A reply says how many drafts there were, but not in how many verifies. So they go to the totals alone. */
static void count_drafts(struct imshm_header *header, const struct counts *counts) {
    IMCORE_TALLY(header, IMSHM_SPILL_DRAFTED, counts->drafted);
    IMCORE_TALLY(header, IMSHM_SPILL_ACCEPTED, counts->accepted);
}

static bool emit_end(infermeter *meter, const infermeter_request *request, const struct ending *ending) {
    const struct wire_milestones *times = &ending->milestones;
    const struct proxied *parts = &times->parts;
    uint64_t words[] = {request->id,
                        times->begin_ns,
                        times->scheduled_ns,
                        times->first_ns,
                        times->last_ns,
                        times->end_ns,
                        IMSHM_PAIR(ending->counts.prompt, ending->counts.generated),
                        IMSHM_PAIR(IMCORE_NOTES(request)->longest_gap_us, 0),
                        IMSHM_PAIR(ending->counts.choices, ending->counts.is_estimate),
                        parts->load_ns,
                        parts->queue_ns,
                        parts->prefill_ns,
                        parts->decode_ns};
    uint32_t count = sizeof words / sizeof *words;
    return imcore_emit(meter, IMSHM_ARGUMENT(ending->outcome) | IMSHM_REQUEST_END, words, count, IMCORE_DROP);
}

/* As in infermeter_request_end, one that was opened is closed even at level off. */
void recording_end(infermeter *meter, infermeter_request *request, const struct ending *ending) {
    const struct counts *counts = &ending->counts;
    if (counts->prompt)
        infermeter_request_prompt(meter, request, counts->prompt, counts->cached);
    struct imshm_header *header = imcore_take_open(meter, request, IMCORE_ENDED);
    if (!header)
        return;
    bool is_recording = infermeter_enabled(meter);
    if (is_recording)
        count_drafts(header, counts);
    IMCORE_TALLY(header, IMSHM_REQUESTS_REFUSED, ending->is_refusal);
    IMCORE_TALLY(header, IMSHM_REQUESTS_ENDED + ending->outcome, 1);
    if (!is_recording || !emit_end(meter, request, ending))
        IMCORE_TALLY(header, IMSHM_SPILL_FINISHED_TOKENS, counts->generated);
}
