/* Segment bytes, through discovery and ingest and out again in every format.
 *
 * Random bytes would seldom get past the header. So an input is a script, which builds sound entries
 * and records from any contents, overwrites any bytes, and says when the daemon looks. */
#include "base/alloc.h"
#include "event/notes.h"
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

/* The last has only the highest byte, which leaves the kept inputs their meaning. */
static size_t take_choice(struct script *script, size_t count) {
    uint8_t byte = take_byte(script);
    return byte == UINT8_MAX ? count - 1 : byte % (count - 1);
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

/* Of one model with others that have the same labels, so that they can form a group. */
static void open_labelled(struct script *script) {
    if (script->opened == MAX_PRODUCERS)
        return;
    uint8_t labels = take_byte(script) % 4;
    struct buffer texts = {0};
    buffer_add(&texts, "m", sizeof "m");
    for (int i = 0; i < 1 + 2 * labels; i++)
        take_text(script, &texts);
    script->current = &script->producers[script->opened++];
    forgery_open_labelled(script->current, script->rig.channel, labels, &texts);
    buffer_free(&texts);
}

/* One of two groups, as a front end or as one of up to four ranks in up to two stages. */
static void join(struct script *script) {
    uint8_t shape = take_byte(script);
    const double place[] = {shape & 3, 4 - (shape >> 2 & 3), shape >> 4 & 1};
    struct imshm_entry entry = {.type = IMSHM_MEMBER, .bound_count = shape & 32 ? 0 : COUNT_OF(place)};
    struct buffer body = {0};
    buffer_add(&body, place, entry.bound_count * sizeof *place);
    buffer_printf(&body, "g%d%c%c", shape >> 6 & 1, 0, 0);
    forgery_add_entry(script->current, entry, &body);
    buffer_free(&body);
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
    if (kind <= IMSHM_SPAN || kind == IMSHM_OBSERVE_ALL || kind == IMSHM_EXEMPLAR) {
        uint32_t tag = take_entry(script, &block)->tag;
        argument = IMSHM_REF(block, tag);
    } else {
        argument = IMSHM_ARGUMENT(take_word(script));
    }
    for (uint32_t i = 0; i < count; i++)
        words[i] = take_word(script);
    if (kind == IMSHM_LOG || kind == IMSHM_EXEMPLAR) {
        struct input text = input_until(&script->input, '\n');
        for (; text.at < text.end && count < IMSHM_MAX_RECORD_WORDS - 1; count++)
            words[count] = input_number(&text, 8);
    }
    /* The fast paths want long records, and long runs of short ones. So the words repeat, or the record does. */
    bool is_bulk = kind >= IMSHM_OBSERVE_ALL && kind <= IMSHM_VERIFIES;
    uint32_t repeats = shape >= 0xf0 ? take_byte(script) : 0;
    for (uint32_t period = count > 2 ? count & ~1U : count; is_bulk && count && count < repeats; count++)
        words[count] = words[count - period];
    for (uint32_t i = 0; i <= (is_bulk ? repeats % 2 : repeats); i++)
        forgery_add_record(script->current, shape / 8, argument | kind, words, count);
}

/* Random words seldom make one request's records, or times in order. So here i is one of a few ids, t a
 * time no earlier than the last, p a small pair, and w any word. */
static void add_likely_record(struct script *script) {
    static const struct {
        uint8_t kind;
        const char *words;
    } LAYOUTS[] = {{IMSHM_REQUEST_BEGIN, "it"},
                   {IMSHM_REQUEST_ADMIT, "itt"},
                   {IMSHM_REQUEST_FIRST, "ittt"},
                   {IMSHM_REQUEST_END, "itttttp"},
                   {IMSHM_REQUEST_NAME, "i"},
                   {IMSHM_REQUEST_PROMPT, "ipp"},
                   {IMSHM_REQUEST_PREEMPT, "it"},
                   {IMSHM_REQUEST_RESUME, "itt"},
                   {IMSHM_REQUEST_SEND, "itttttp"},
                   {IMSHM_REQUEST_RECEIVE, "itttttpww"},
                   {IMSHM_STEP, "ttt"},
                   {IMSHM_BATCH, "tppww"},
                   {IMSHM_ARRIVE, "wt"},
                   {IMSHM_CPU_WAIT, "t"},
                   {IMSHM_NAN_OUTPUTS, ""},
                   {IMSHM_REQUEST_END, "itttttpppwwww"}};
    uint64_t words[IMSHM_MAX_RECORD_WORDS] = {0};
    size_t choice = take_choice(script, COUNT_OF(LAYOUTS));
    uint8_t shape = take_byte(script);
    uint64_t time_ns = script->start_ns - 255 * NS_PER_MS;
    uint32_t count = 0;
    for (const char *form = LAYOUTS[choice].words; *form; form++) {
        uint64_t given = *form == 'w' ? take_word(script) : take_byte(script);
        if (*form == 't')
            time_ns += given * NS_PER_MS / 8;
        words[count++] = *form == 'i'   ? given % 8 | (given & 8 ? IMSHM_LATER_LEG : 0)
                         : *form == 't' ? time_ns
                         : *form == 'p' ? IMSHM_PAIR(given / 16, given % 16)
                                        : given;
    }
    if (LAYOUTS[choice].kind == IMSHM_REQUEST_NAME) {
        struct input text = input_until(&script->input, '\n');
        for (; text.at < text.end && count < IMSHM_MAX_RECORD_WORDS - 1; count++)
            words[count] = input_number(&text, 8);
    }
    forgery_add_record(script->current, shape / 8, IMSHM_ARGUMENT(shape % 8) | LAYOUTS[choice].kind, words, count);
}

/* Every live producer arrives at each round, and the current one late. A straggler takes many rounds. */
static void run_rounds(struct script *script) {
    uint8_t rounds = take_byte(script);
    uint64_t lateness_ns = take_byte(script) * UINT64_C(1000);
    for (struct forgery *producer = script->producers; producer < script->producers + script->opened; producer++) {
        uint64_t first_ns = script->start_ns - 255 * NS_PER_MS + (producer == script->current ? lateness_ns : 0);
        for (uint64_t round = 0; producer->header && round < rounds; round++) {
            forgery_add_record(producer, 0, IMSHM_ARRIVE, (uint64_t[]){round, first_ns + round * NS_PER_MS}, 2);
            producer->header->arrivals = round + 1;
        }
    }
}

static void write_progress(struct script *script) {
    struct imshm_header *header = script->current->header;
    uint64_t *cells[] = {&header->published_ns, &header->open_step_ns, &header->arrivals, &header->heard_ns};
    uint64_t *cell = cells[take_choice(script, COUNT_OF(cells))];
    *cell = take_word(script);
}

/* With a time, this opens a phase or a pause. */
static void write_stamp(struct script *script) {
    struct imshm_entry *entry = take_entry(script, &(uint32_t){0});
    entry->stamp = take_word(script);
}

static void write_note(struct script *script) {
    size_t index = 1 + take_byte(script) % (sizeof(struct notes) / sizeof(uint64_t));
    script->current->header->notes[index] = take_word(script);
    forgery_vouch_for_notes(script->current);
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
static const struct move {
    void (*take)(struct script *script);
    bool needs_producer;
} STEPS[] = {
    {add_entry, true},         {add_record, true},
    {write_cell, true},        {retag, true},
    {raise_tally, true},       {publish_state, true},
    {overwrite, true},         {scrape, false},
    {open_producer, false},    {die, true},
    {cut_short, true},         {switch_producer, false},
    {restart_daemon, false},   {add_entry, true},
    {add_record, true},        {add_record, true},
    {add_likely_record, true}, {add_likely_record, true},
    {open_labelled, false},    {join, true},
    {run_rounds, false},       {write_progress, true},
    {write_stamp, true},       {write_note, true},
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct script script = {.input = {bytes, bytes + size}, .start_ns = monotonic_ns()};
    rig_configure(&script.rig, take_byte(&script));
    rig_start(&script.rig);
    open_producer(&script);
    while (script.input.at < script.input.end) {
        const struct move *step = &STEPS[take_byte(&script) % COUNT_OF(STEPS)];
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
