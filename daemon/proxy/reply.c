#include "proxy/reply.h"

#include "base/alloc.h"
#include "base/array.h"
#include "event/event.h"

#include <assert.h>

/* Later choices share the last place, which makes the counts estimates. */
enum { MOST_CHOICES = 256 };

#define MOST_STATED_NS 0x1p62

struct choice {
    uint64_t last_ns;
    struct counts counts; /* if the server counts each choice */
    bool is_seen, has_finished;
    bool is_counted; /* and no output has come since */
};

static_assert(FIELD_COUNT <= 64, "each field has a bit");

void reply_start(struct reply *reply) {
    *reply = (struct reply){.stated = {NOT_STATED, NOT_STATED, NOT_STATED, NOT_STATED, 0}};
}

void reply_free(struct reply *reply) {
    free(reply->id);
    free(reply->model);
    buffer_free(&reply->gaps);
    buffer_free(&reply->choices);
}

char *copy_model_name(const struct scan_value *value) {
    bool is_usable = *value->text && !value->was_cut && strlen(value->text) <= MODEL_NAME_BYTES;
    return is_usable ? copy_text(value->text) : NULL;
}

/* Numbers */

static bool has(const struct numbers *numbers, enum field field) {
    return numbers->given >> field & 1;
}

static void set(struct numbers *numbers, enum field field, double value) {
    numbers->given |= UINT64_C(1) << field;
    numbers->values[field] = value;
}

static uint32_t bounded(uint64_t count) {
    return count < INT32_MAX ? (uint32_t)count : INT32_MAX;
}

static uint32_t count_of(const struct numbers *numbers, enum field field) {
    return has(numbers, field) ? bounded((uint64_t)numbers->values[field]) : 0;
}

static void take_number(struct reply *reply, const struct scan_value *value) {
    bool is_time =
        value->field >= FIELD_PREFILL_MS || (value->field >= FIELD_TOTAL_NS && value->field <= FIELD_DECODE_NS);
    double most = is_time ? MOST_STATED_NS : INT32_MAX;
    if (value->number >= 0 && value->number <= most)
        set(&reply->numbers, value->field, value->number);
}

/* Choices */

static size_t choice_count(const struct reply *reply) {
    return ARRAY_COUNT(struct choice, reply->choices);
}

static struct choice *choice_at(const struct reply *reply, size_t index) {
    return &ARRAY_ITEMS(struct choice, reply->choices)[index];
}

static struct choice *latest_choice(struct reply *reply) {
    while (choice_count(reply) <= reply->latest_choice)
        *ARRAY_APPEND(struct choice, reply->choices) = (struct choice){0};
    return choice_at(reply, reply->latest_choice);
}

static void note_output(struct reply *reply, struct choice *choice) {
    reply->outputs = bounded((uint64_t)reply->outputs + 1);
    reply->is_usage_current = false;
    choice->is_counted = false;
    if (!reply->is_stream)
        return;
    if (choice->last_ns)
        *ARRAY_APPEND(uint64_t, reply->gaps) = reply->now_ns - choice->last_ns;
    choice->last_ns = reply->now_ns;
    reply->last_ns = reply->now_ns;
    if (!reply->first_ns)
        reply->first_ns = reply->now_ns;
}

static void apply_sayings(struct reply *reply, uint32_t index, struct sayings sayings) {
    reply->latest_choice = index < MOST_CHOICES ? index : MOST_CHOICES - 1;
    struct choice *choice = latest_choice(reply);
    choice->is_seen = true;
    choice->has_finished |= sayings.meaning & SAYS_FINISHED;
    if (sayings.has_output)
        note_output(reply, choice);
}

static void end_choice(struct reply *reply) {
    reply->meaning |= reply->sayings.meaning;
    apply_sayings(reply, count_of(&reply->numbers, FIELD_CHOICE_INDEX), reply->sayings);
    set(&reply->numbers, FIELD_CHOICE_INDEX, 0);
    reply->sayings = (struct sayings){0};
}

/* Events */

static void note_choice_counts(struct reply *reply) {
    const struct numbers *numbers = &reply->numbers;
    struct choice *choice = latest_choice(reply);
    uint32_t cached = count_of(numbers, FIELD_OWN_CACHED);
    uint32_t prompt = bounded((uint64_t)cached + count_of(numbers, FIELD_OWN_COMPUTED));
    if (has(numbers, FIELD_OWN_PROMPT))
        prompt = count_of(numbers, FIELD_OWN_PROMPT);
    if (has(numbers, FIELD_PROMPT))
        prompt = count_of(numbers, FIELD_PROMPT);
    choice->counts = (struct counts){
        .prompt = prompt,
        .cached = has(numbers, FIELD_CACHED) ? count_of(numbers, FIELD_CACHED) : cached,
        .generated = count_of(numbers, has(numbers, FIELD_GENERATED) ? FIELD_GENERATED : FIELD_OWN_GENERATED),
        .drafted = count_of(numbers, FIELD_OWN_DRAFTED),
        .accepted = count_of(numbers, FIELD_OWN_ACCEPTED)};
    choice->is_counted = true;
}

static void note_usage(struct reply *reply) {
    const struct numbers *numbers = &reply->numbers;
    /* Ollama puts a usage of all zeros in every event. */
    if (!count_of(numbers, FIELD_PROMPT) && !count_of(numbers, FIELD_INPUT) && !count_of(numbers, FIELD_CACHE_READ) &&
        !count_of(numbers, FIELD_GENERATED))
        return;
    for (enum field field = FIELD_PROMPT; field <= FIELD_GENERATED; field++)
        if (has(numbers, field))
            set(&reply->usage, field, numbers->values[field]);
    reply->is_usage_current |= has(numbers, FIELD_GENERATED);
}

static void note_time(struct reply *reply, uint64_t *stated_ns, enum field field, double unit_ns) {
    if (!has(&reply->numbers, field) || reply->numbers.values[field] * unit_ns > MOST_STATED_NS)
        return;
    *stated_ns = (uint64_t)(reply->numbers.values[field] * unit_ns + 0.5);
    reply->stated.heard_ns = reply->now_ns;
}

static void note_times(struct reply *reply) {
    note_time(reply, &reply->stated.total_ns, FIELD_TOTAL_NS, 1);
    note_time(reply, &reply->stated.load_ns, FIELD_LOAD_NS, 1);
    note_time(reply, &reply->stated.prefill_ns, FIELD_PREFILL_NS, 1);
    note_time(reply, &reply->stated.decode_ns, FIELD_DECODE_NS, 1);
    note_time(reply, &reply->stated.prefill_ns, FIELD_PREFILL_MS, 1e6);
    note_time(reply, &reply->stated.decode_ns, FIELD_DECODE_MS, 1e6);
}

void reply_drop_event(struct reply *reply) {
    reply->numbers.given = 0;
    reply->event_meaning = 0;
    reply->sayings = (struct sayings){0};
    reply->has_type = false;
    reply->has_tool_name = false;
}

static void end_event(struct reply *reply) {
    const struct numbers *numbers = &reply->numbers;
    struct sayings sayings = {reply->event_meaning | reply->sayings.meaning, reply->sayings.has_output};
    sayings.has_output |= reply->has_tool_name && (sayings.meaning & SAYS_OPENS_CALL);
    reply->meaning |= sayings.meaning;
    /* An index beside a type is that of one of Anthropic's blocks, which are all of one choice. */
    uint32_t index = reply->has_type ? 0 : count_of(numbers, FIELD_INDEX);
    if (sayings.has_output || (sayings.meaning & SAYS_FINISHED) || index || has(numbers, FIELD_OWN_PROMPT))
        apply_sayings(reply, index, sayings);
    if (has(numbers, FIELD_OWN_GENERATED))
        note_choice_counts(reply);
    else
        note_usage(reply);
    note_times(reply);
    reply->error_status = count_of(numbers, FIELD_ERROR_STATUS);
    reply->events += reply->events < UINT32_MAX;
    reply_drop_event(reply);
}

static void take_text(struct reply *reply, const struct scan_value *value) {
    switch (value->field) {
    case FIELD_OUTPUT:
        reply->sayings.has_output = true;
        break;
    case FIELD_TOOL_NAME:
        reply->has_tool_name = true;
        break;
    case FIELD_ID:
        reply->id = reply->id ? reply->id : copy_text(value->text);
        break;
    case FIELD_MODEL:
        reply->model = reply->model ? reply->model : copy_model_name(value);
        break;
    case FIELD_TYPE:
    case FIELD_STATUS:
        reply->has_type |= value->field == FIELD_TYPE;
        reply->event_meaning |= word_meaning(value->field, value->text);
        break;
    case FIELD_REASON:
        reply->sayings.meaning |= word_meaning(value->field, value->text);
        break;
    case FIELD_ERROR:
        reply->event_meaning |= SAYS_FAILED;
        break;
    default:
        break;
    }
}

static void take_switch(struct reply *reply, enum field field, bool is_on) {
    if (!is_on)
        reply->is_stream |= field == FIELD_DONE || field == FIELD_STOP;
    else if (field == FIELD_DONE)
        reply->event_meaning |= SAYS_FINISHED | SAYS_OVER;
    else if (field == FIELD_STOP)
        reply->event_meaning |= SAYS_FINISHED;
    else if (field == FIELD_HIT_LIMIT)
        reply->event_meaning |= SAYS_HIT_LIMIT;
}

static void take_end(struct reply *reply, enum field field) {
    if (field == FIELD_EVENT)
        end_event(reply);
    else if (field == FIELD_CHOICE)
        end_choice(reply);
    else if (field == FIELD_ERROR)
        reply->event_meaning |= SAYS_FAILED;
}

void reply_take(void *context, const struct scan_value *value) {
    struct reply *reply = context;
    if (reply_is_over(reply))
        return;
    if (value->kind == SCAN_TEXT && !value->is_empty)
        take_text(reply, value);
    else if (value->kind == SCAN_NUMBER && value->field >= FIELD_INDEX)
        take_number(reply, value);
    else if (value->kind == SCAN_TRUE || value->kind == SCAN_FALSE)
        take_switch(reply, value->field, value->kind == SCAN_TRUE);
    else if (value->kind == SCAN_OBJECT_END)
        take_end(reply, value->field);
}

/* The sum */

bool reply_has_finished(const struct reply *reply, uint32_t asked) {
    size_t seen = 0;
    size_t finished = 0;
    for (size_t i = 0; i < choice_count(reply); i++) {
        seen += choice_at(reply, i)->is_seen;
        finished += choice_at(reply, i)->has_finished;
    }
    return (reply->meaning & SAYS_OVER) || (finished == seen && finished >= asked);
}

/* The choices of one prompt follow each other, and the first of them computes it. */
static struct counts sum_choices(const struct reply *reply, uint32_t asked) {
    struct counts sum = {0};
    uint64_t seen = 0;
    uint64_t counted = 0;
    for (size_t i = 0; i < choice_count(reply); i++) {
        const struct choice *choice = choice_at(reply, i);
        seen += choice->is_seen || choice->is_counted;
        counted += choice->is_counted;
        if (i % asked == 0 || !sum.prompt) {
            sum.prompt = bounded((uint64_t)sum.prompt + choice->counts.prompt);
            sum.cached = bounded((uint64_t)sum.cached + choice->counts.cached);
        }
        sum.generated = bounded((uint64_t)sum.generated + choice->counts.generated);
        sum.drafted = bounded((uint64_t)sum.drafted + choice->counts.drafted);
        sum.accepted = bounded((uint64_t)sum.accepted + choice->counts.accepted);
    }
    /* Unless it streams them, llama-server gives the counts of only one of several choices. */
    if (counted && !reply->is_stream)
        sum.generated = bounded(sum.generated * seen / counted);
    sum.choices = seen ? (uint32_t)seen : 1;
    sum.is_estimate = !counted || counted < seen || choice_count(reply) == MOST_CHOICES;
    return sum;
}

struct counts reply_counts(const struct reply *reply, uint32_t asked) {
    const struct numbers *usage = &reply->usage;
    struct counts counts = sum_choices(reply, asked);
    uint64_t cache_tokens = (uint64_t)count_of(usage, FIELD_CACHE_READ) + count_of(usage, FIELD_CACHE_WRITTEN);
    if (has(usage, FIELD_PROMPT))
        counts.prompt = count_of(usage, FIELD_PROMPT);
    else if (has(usage, FIELD_INPUT))
        counts.prompt = bounded(count_of(usage, FIELD_INPUT) + cache_tokens);
    if (has(usage, FIELD_CACHED) || has(usage, FIELD_CACHE_READ))
        counts.cached = count_of(usage, has(usage, FIELD_CACHED) ? FIELD_CACHED : FIELD_CACHE_READ);
    if (has(usage, FIELD_GENERATED) && (reply->is_usage_current || counts.is_estimate)) {
        counts.generated = count_of(usage, FIELD_GENERATED);
        counts.is_estimate = !reply->is_usage_current;
    }
    /* A server that was cut short may have generated more than it had said. */
    counts.is_estimate |= reply->is_stream && !reply_has_finished(reply, asked);
    if (counts.is_estimate && reply->is_stream && counts.generated < reply->outputs)
        counts.generated = reply->outputs;
    counts.cached = counts.cached < counts.prompt ? counts.cached : counts.prompt;
    counts.accepted = counts.accepted < counts.drafted ? counts.accepted : counts.drafted;
    return counts;
}
