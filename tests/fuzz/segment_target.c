/* Segment bytes, through discovery and ingest and out again in every format.
 *
 * Random bytes would seldom get past the header. So an input is a script, which builds sound entries
 * and records from any contents, overwrites any bytes, and says when the daemon looks. */
#include "base/alloc.h"
#include "forgery.h"
#include "rig.h"
#include "state/format.h"
#include "target.h"

enum { MAX_PRODUCERS = 4, MAX_RESTARTS = 2, MAX_SCRAPES = 8 };

struct script {
    struct input input;
    struct rig rig;
    struct forgery producers[MAX_PRODUCERS], *current;
    size_t opened, restarts, scrapes;
    uint64_t start_ns;
};

static uint8_t take_byte(struct script *script) {
    return (uint8_t)input_number(&script->input, 1);
}

/* The kinds of word that records hold, in few bytes each. */
static uint64_t take_word(struct script *script) {
    static const double EDGES[] = {-0.0, 5e-324, 1e-300, 1e150, -1e150, 1.7e308, -1.7e308, INFINITY, -INFINITY, NAN};
    uint8_t form = take_byte(script);
    if (form % 8 == 7)
        return input_number(&script->input, 8);
    uint8_t byte = take_byte(script);
    const uint64_t words[] = {byte,
                              IMSHM_PAIR(byte, form / 8),
                              imshm_bits(ldexp((int8_t)byte, form / 8 * 4 - 64)),
                              imshm_bits(EDGES[byte % COUNT_OF(EDGES)]),
                              script->start_ns - (255 - byte) * NS_PER_MS,
                              (UINT64_C(1) << byte % 64) - (form / 8 & 1),
                              IMSHM_PAIR(IMSHM_MAX_COUNT - byte, IMSHM_MAX_COUNT - form / 8)};
    return words[form % 8];
}

/* A line, or a name that means something to the daemon. */
static void take_text(struct script *script, struct buffer *out) {
    static const char *const WORDS[] = {
        "le",        "quantile", "pid",     "model_name", "overflow", "phase",
        "lane",      "mode",     "outcome", "h",          "h_count",  "h_bucket",
        "h_created", "h_total",  "h_sum",   "__name__",   "depth",    "vllm:num_requests_running"};
    char *line = input_line(&script->input);
    uint8_t choice = *line ? (uint8_t)line[1] : 0;
    buffer_add_text(out, *line == '#'   ? CATALOG[choice % METRIC_COUNT].name
                         : *line == '$' ? WORDS[choice % COUNT_OF(WORDS)]
                                        : line);
    buffer_add_char(out, '\0');
    free(line);
}

static struct imshm_entry *take_entry(struct script *script, uint32_t *block) {
    *block = script->current->blocks[take_byte(script) % script->current->entry_count];
    return IMSHM_ENTRY(script->current->header, *block);
}

static void open_producer(struct script *script) {
    if (script->opened == MAX_PRODUCERS)
        return;
    char *model = input_line(&script->input), *labels = input_line(&script->input);
    forgery_open(script->current = &script->producers[script->opened++], script->rig.channel, model, labels);
    free(model);
    free(labels);
}

static void add_entry(struct script *script) {
    uint8_t type = take_byte(script), shape = take_byte(script);
    struct imshm_entry entry = {
        .type = type & (IMSHM_BUILTIN | 15), .gauge_mode = type >> 4 & 7, .bound_count = shape & 3};
    struct buffer body = {0};
    entry.label_count = shape >> 2 & 3;
    for (size_t i = 0; i < entry.bound_count; i++)
        buffer_add(&body, &(uint64_t){take_word(script)}, sizeof(uint64_t));
    for (int i = 0; i < 2 + 2 * entry.label_count; i++)
        take_text(script, &body);
    forgery_add_entry(script->current, entry, &body);
    buffer_free(&body);
}

static void add_record(struct script *script) {
    uint64_t words[IMSHM_MAX_RECORD_WORDS] = {0}, argument;
    uint8_t kind = take_byte(script) % 32, shape = take_byte(script);
    uint32_t block, count = shape % 8;
    if (kind <= IMSHM_SPAN) {
        uint32_t tag = take_entry(script, &block)->tag;
        argument = IMSHM_REF(block, tag);
    } else {
        argument = IMSHM_ARGUMENT(take_word(script));
    }
    for (uint32_t i = 0; i < count; i++)
        words[i] = take_word(script);
    if (kind == IMSHM_LOG) {
        struct input text = input_until(&script->input, '\n');
        for (; text.at < text.end && count < IMSHM_MAX_RECORD_WORDS - 1; count++)
            words[count] = input_number(&text, 8);
    }
    forgery_add_record(script->current, shape / 8, argument | kind, words, count);
}

static void write_cell(struct script *script) {
    struct imshm_entry *entry = take_entry(script, &(uint32_t){0});
    entry->value = take_word(script);
    entry->stamp++;
}

/* Removes an entry, or gives it a new life. */
static void retag(struct script *script) {
    struct imshm_entry *entry = take_entry(script, &(uint32_t){0});
    uint8_t change = take_byte(script);
    entry->tag = ((entry->tag >> 8) + (change >> 2 & 1)) << 8 | (change & 3);
    script->current->header->dictionary_edits++;
}

static void raise_tally(struct script *script) {
    uint64_t *tally = &script->current->header->tally[take_byte(script) % IMSHM_TALLIES];
    *tally += take_word(script);
}

static void publish_state(struct script *script) {
    for (size_t i = 0; i < 5; i++)
        script->current->header->scheduler[i] = take_word(script);
}

static void overwrite(struct script *script) {
    static const size_t PLACES[] = {0, IMSHM_HEADER_BYTES, FORGERY_RINGS_OFFSET, FORGERY_USED_BYTES / 4 * 3};
    uint8_t shape = take_byte(script);
    uint64_t offset = PLACES[shape % 4] + input_number(&script->input, 1 + shape / 4 % 2), word = take_word(script);
    memcpy((char *)script->current->header + offset % (FORGERY_USED_BYTES - 8), &word, 1 + shape / 8 % 8);
}

static void scrape(struct script *script) {
    if (script->scrapes++ < MAX_SCRAPES)
        pipeline_refresh_now(&script->rig.pipeline);
}

static void die(struct script *script) {
    forgery_close(script->current);
}

static void cut_short(struct script *script) {
    EXPECT(ftruncate(script->current->fd, take_byte(script) * 128) == 0, script->current->path);
    die(script);
}

static void switch_producer(struct script *script) {
    script->current = &script->producers[take_byte(script) % script->opened];
}

static void restart_daemon(struct script *script) {
    struct buffer state = {0};
    if (script->restarts++ >= MAX_RESTARTS)
        return;
    state_encode(script->rig.pipeline.models, &state);
    rig_stop(&script->rig);
    rig_start(&script->rig);
    EXPECT(!state_check(state.bytes, state.size).problem, buffer_text(&state));
    state_decode(state.bytes, state.size, script->rig.pipeline.models);
    buffer_free(&state);
}

/* The corpus depends on this order. */
static const struct step {
    void (*take)(struct script *script);
    bool needs_producer;
} STEPS[] = {
    {add_entry, true},       {add_record, true},    {write_cell, true}, {retag, true},
    {raise_tally, true},     {publish_state, true}, {overwrite, true},  {scrape, false},
    {open_producer, false},  {die, true},           {cut_short, true},  {switch_producer, false},
    {restart_daemon, false}, {add_entry, true},     {add_record, true}, {add_record, true},
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct script script = {.input = {bytes, bytes + size}, .start_ns = monotonic_ns()};
    rig_configure(&script.rig, take_byte(&script));
    rig_start(&script.rig);
    open_producer(&script);
    while (script.input.at < script.input.end) {
        const struct step *step = &STEPS[take_byte(&script) % COUNT_OF(STEPS)];
        if (script.current->header || !step->needs_producer)
            step->take(&script);
    }
    rig_check_outputs(&script.rig);
    for (size_t i = 0; i < script.opened; i++)
        forgery_remove(&script.producers[i]);
    pipeline_refresh_now(&script.rig.pipeline);
    rig_stop(&script.rig);
    settings_free(&script.rig.settings);
    return 0;
}
