#include "otlp/spans.h"

#include "base/hex.h"
#include "base/random.h"
#include "engine/genai.h"
#include "explain/row.h"
#include "otlp/attributes.h"
#include "otlp/envelope.h"

#include <inttypes.h>

/* Field numbers and values, from opentelemetry/proto/trace/v1/trace.proto. */
enum { SPAN_TRACE = 1, SPAN_ID, SPAN_PARENT = 4, SPAN_NAME, SPAN_KIND, SPAN_START, SPAN_END, SPAN_ATTRIBUTE };
enum { SPAN_STATUS = 15, SPAN_FLAGS };
enum { KIND_INTERNAL = 1, KIND_SERVER };
enum { STATUS_MESSAGE = 2, STATUS_CODE, CODE_ERROR = 2 };
enum { FLAG_KNOWS_REMOTE = 1 << 8, FLAG_PARENT_IS_REMOTE = 1 << 9 };

/* Queue, prefill and decode, and then its waits. */
struct stages {
    size_t count;
    struct timed_part items[3 + MOST_WAITS];
};

/* What all the spans of a request share. */
struct trace {
    uint8_t id[TRACE_ID_DIGITS / 2];
    uint32_t flags;
    uint64_t offset_ns;
};

void spans_give_ids(struct explained *request) {
    struct identity *identity = request->identity;
    identity->span_id = random_number();
    if (!*identity->trace_id)
        snprintf(identity->trace_id, sizeof identity->trace_id, "%016" PRIx64 "%016" PRIx64, random_number(),
                 random_number());
}

/* A child stays within its parent, whatever the records say. */
static void add_stage(struct stages *stages, const struct milestones *milestones, struct timed_part stage) {
    stage.when.from_ns = time_later(stage.when.from_ns, milestones->begin_ns);
    stage.when.to_ns = time_earlier(stage.when.to_ns, milestones->end_ns);
    if (time_is_before(stage.when.from_ns, stage.when.to_ns))
        stages->items[stages->count++] = stage;
}

/* With no word of when it was scheduled, its wait for a first token cannot be divided, and so has no stage. */
static struct stages stages_of(const struct explained *request) {
    const struct milestones *times = &request->milestones;
    uint64_t prefilled_ns = times->first_ns ? times->first_ns : times->end_ns;
    struct stages stages = {0};
    if (times->scheduled_ns) {
        add_stage(&stages, times, (struct timed_part){PART_QUEUE, {times->begin_ns, times->scheduled_ns}});
        add_stage(&stages, times, (struct timed_part){PART_PREFILL, {times->scheduled_ns, prefilled_ns}});
    } else if (!times->first_ns && times->waits_to_be_scheduled) {
        add_stage(&stages, times, (struct timed_part){PART_QUEUE, {times->begin_ns, times->end_ns}});
    }
    uint64_t decoded_ns = times->last_ns && outcome_is_success(request->ending) ? times->last_ns : times->end_ns;
    if (times->first_ns)
        add_stage(&stages, times, (struct timed_part){PART_DECODE, {times->first_ns, decoded_ns}});
    for (size_t i = 0; request->waits && i < request->waits->count; i++)
        add_stage(&stages, times, request->waits->items[i]);
    return stages;
}

size_t spans_count(const struct explained *request) {
    return 1 + stages_of(request).count;
}

static void add_span_id(struct buffer *out, unsigned field, uint64_t id) {
    uint64_t bytes = htobe64(id);
    wire_bytes(out, field, &bytes, sizeof bytes);
}

/* Returns the mark for wire_end. */
static size_t begin_span(struct buffer *out, const struct trace *trace, uint64_t id, uint64_t parent_id,
                         struct interval when) {
    size_t mark = wire_begin_field(out, ENVELOPE_ITEM);
    wire_bytes(out, SPAN_TRACE, trace->id, sizeof trace->id);
    add_span_id(out, SPAN_ID, id);
    if (parent_id)
        add_span_id(out, SPAN_PARENT, parent_id);
    wire_fixed64(out, SPAN_START, when.from_ns + trace->offset_ns);
    wire_fixed64(out, SPAN_END, when.to_ns + trace->offset_ns);
    return mark;
}

static void add_name_and_labels(struct buffer *out, const struct explained *request,
                                const struct model_settings *settings) {
    struct labels labels;
    struct buffer texts = {0};
    enum outcome outcome = request->ending < OUTCOME_COUNT ? request->ending : OUTCOME_COMPLETED;
    genai_labels(settings, request->model->packed, outcome, &labels, &texts);
    for (const struct label *label = labels.items; label < labels.items + labels.count; label++)
        attribute_text(out, SPAN_ATTRIBUTE, genai_label_in_otlp(label->name), label->value);
    const char *model = labels_get(&labels, GENAI_LABEL_NAMES[GENAI_MODEL].in_store);
    size_t name = wire_begin_field(out, SPAN_NAME);
    buffer_printf(out, "%s%s%s", labels_get(&labels, GENAI_LABEL_NAMES[GENAI_OPERATION].in_store), model ? " " : "",
                  model ? model : "");
    wire_end(out, name);
    buffer_free(&texts);
}

static void add_count(struct buffer *out, const char *key, int64_t count) {
    if (count != ROW_UNKNOWN)
        attribute_integer(out, SPAN_ATTRIBUTE, key, count);
}

static void add_seconds(struct buffer *out, const char *key, int64_t ns) {
    if (ns != ROW_UNKNOWN)
        attribute_double(out, SPAN_ATTRIBUTE, key, ns_to_seconds((uint64_t)ns));
}

static void add_text(struct buffer *out, const char *key, const char *text) {
    if (text)
        attribute_text(out, SPAN_ATTRIBUTE, key, text);
}

static void add_facts(struct buffer *out, const struct request_row *row) {
    add_text(out, "gen_ai.response.id", row->id);
    if (outcome_is_success(row->ending))
        attribute_list(out, SPAN_ATTRIBUTE, "gen_ai.response.finish_reasons",
                       row->ending == OUTCOME_LENGTH ? "length" : "stop");
    add_count(out, "gen_ai.usage.input_tokens", row->prompt_tokens);
    add_count(out, "gen_ai.usage.cache_read.input_tokens", row->cached_tokens);
    add_count(out, "gen_ai.usage.output_tokens", row->output_tokens);
    if (row->has_estimates)
        attribute_true(out, SPAN_ATTRIBUTE, "infermeter.tokens_estimated");
    add_text(out, "infermeter.outcome", request_ending_name(row->ending));
    add_seconds(out, "infermeter.time_to_first_token_seconds", row->first_token_ns);
    add_seconds(out, "infermeter.longest_gap_seconds", row->longest_gap_ns);
    add_count(out, "infermeter.preemptions", row->preemptions);
}

static void add_explanation(struct buffer *out, const struct request_row *row) {
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (!row->ns[part])
            continue;
        char key[64];
        snprintf(key, sizeof key, "infermeter.time_seconds.%s", PART_NAMES[part]);
        add_seconds(out, key, (int64_t)row->ns[part]);
    }
    if (row->cause != PART_NONE)
        add_text(out, "infermeter.cause", PART_NAMES[row->cause]);
    /* A pause, a rank or a phase, but never a request. */
    if (!row->culprit_serial)
        add_text(out, "infermeter.culprit", row->culprit);
    add_text(out, "infermeter.queue.short_of", request_row_shortage(row));
}

static void add_failure(struct buffer *out, const char *outcome) {
    size_t status = wire_begin_field(out, SPAN_STATUS);
    wire_string(out, STATUS_MESSAGE, outcome);
    wire_unsigned(out, STATUS_CODE, CODE_ERROR);
    wire_end(out, status);
}

void spans_write(struct buffer *out, const struct explained *request, enum keep_reason reason,
                 const struct model_settings *settings) {
    const struct identity *identity = request->identity;
    const struct milestones *times = &request->milestones;
    struct trace trace = {.flags = identity->trace_flags | TRACE_IS_SAMPLED | FLAG_KNOWS_REMOTE,
                          .offset_ns = unix_offset_ns()};
    struct request_row row = request_row_of(request, trace.offset_ns);
    hex_decode(identity->trace_id, trace.id, sizeof trace.id);

    size_t span = begin_span(out, &trace, identity->span_id, identity->parent_id,
                             (struct interval){times->begin_ns, times->end_ns});
    wire_unsigned(out, SPAN_KIND, KIND_SERVER);
    wire_fixed32(out, SPAN_FLAGS, trace.flags | (identity->parent_id ? FLAG_PARENT_IS_REMOTE : 0));
    add_name_and_labels(out, request, settings);
    add_facts(out, &row);
    add_explanation(out, &row);
    add_text(out, "infermeter.sampling_reason", KEEP_REASON_NAMES[reason]);
    if (explained_has_failed(request))
        add_failure(out, request_ending_name(request->ending));
    wire_end(out, span);

    struct stages stages = stages_of(request);
    for (const struct timed_part *stage = stages.items; stage < stages.items + stages.count; stage++) {
        span = begin_span(out, &trace, random_number(), identity->span_id, stage->when);
        wire_string(out, SPAN_NAME, PART_NAMES[stage->part]);
        wire_unsigned(out, SPAN_KIND, KIND_INTERNAL);
        wire_fixed32(out, SPAN_FLAGS, trace.flags);
        wire_end(out, span);
    }
}
