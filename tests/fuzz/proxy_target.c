/* A connection's bytes, through all that reads the proxy's copy, and on through the daemon.
 *
 * An input is traffic, with the bytes 1 to 6 in it saying who speaks next and what else happens. It is
 * played twice: in whole pieces, and a byte at a time. Both must give the same counts, and no bad record. */
#include "base/alloc.h"
#include "engine/model.h"
#include "proxy/conversation.h"
#include "rig.h"
#include "target.h"

enum move { CLIENT_SENDS = 1, SERVER_SENDS, TIME_PASSES, CLIENT_ENDS, SERVER_ENDS, HOLDING_CHANGES };

enum { MOST_SECONDS = 8, MODEL_LIMIT = 2 };

struct totals {
    double outcomes[OUTCOME_COUNT];
    double prompt_tokens, cached_tokens, output_tokens, estimated_tokens, drafts;
    bool has_met[UNMEASURED_COUNT];
};

struct player {
    struct conversation conversation;
    uint64_t now_ns;
    size_t seconds, piece_bytes;
    bool is_server;
};

/* Each piece lies in a block of its own size, so that AddressSanitizer sees a read past its end. */
static void send_bytes(struct player *player, const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        size_t size = (size_t)(end - at) < player->piece_bytes ? (size_t)(end - at) : player->piece_bytes;
        char *piece = copy_bytes(at, size);
        if (player->is_server)
            conversation_read_server(&player->conversation, piece, size, player->now_ns);
        else
            conversation_read_client(&player->conversation, piece, size, player->now_ns);
        free(piece);
        at += size;
    }
}

static void make_move(struct player *player, enum move move) {
    struct conversation *conversation = &player->conversation;
    player->now_ns += 1000;
    if (move == CLIENT_SENDS || move == SERVER_SENDS) {
        player->is_server = move == SERVER_SENDS;
    } else if (move == TIME_PASSES) {
        player->now_ns += player->seconds++ < MOST_SECONDS ? NS_PER_SECOND : 0;
        conversation_tick(conversation, player->now_ns);
    } else if (move == CLIENT_ENDS) {
        conversation_note_client_end(conversation, player->now_ns);
    } else if (move == SERVER_ENDS) {
        conversation_note_server_end(conversation, player->now_ns);
    } else {
        conversation_set_held_up(conversation, !conversation->is_held_up, player->now_ns);
    }
}

static void play(struct books *books, struct input input, size_t piece_bytes) {
    struct player player = {.now_ns = monotonic_ns() - (MOST_SECONDS + 1) * NS_PER_SECOND, .piece_bytes = piece_bytes};
    conversation_start(&player.conversation, books);
    while (input.at < input.end) {
        const uint8_t *start = input.at;
        while (input.at < input.end && (*input.at < CLIENT_SENDS || *input.at > HOLDING_CHANGES))
            input.at++;
        send_bytes(&player, start, input.at);
        if (input.at < input.end)
            make_move(&player, *input.at++);
    }
    conversation_end(&player.conversation, PARTING_SERVER_LEFT, player.now_ns);
    EXPECT(!books->owing && !books->unnamed->requests, "a request is still in a book");
}

static double value_of(const struct series *series) {
    return series ? series->value : 0;
}

static void add_model(struct totals *totals, const struct model *model) {
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        totals->outcomes[outcome] += value_of(model->outcomes[outcome]);
    totals->prompt_tokens += value_of(model->series[METRIC_PROMPT_TOKENS]);
    totals->cached_tokens += value_of(model->series[METRIC_CACHED_TOKENS]);
    totals->output_tokens += value_of(model->series[METRIC_FINISHED_TOKENS]);
    totals->estimated_tokens += value_of(model->series[METRIC_ESTIMATED_TOKENS]);
    totals->drafts += value_of(model->series[METRIC_DRAFTED]);
    for (const struct producer *producer = model->producers; producer; producer = producer->next)
        EXPECT(!producer->invalid && !producer->open_requests, "a record is invalid, or a request is still open");
}

static void count(struct totals *totals, struct input input, size_t piece_bytes) {
    struct rig rig = {0};
    struct proxy_news news = {0};
    struct books books;
    memset(totals, 0, sizeof *totals);
    rig_configure(&rig, RIG_WITH_VLLM | RIG_WITH_OBJECTIVES);
    rig.settings.pipeline.store.max_series = 1000;
    rig_start(&rig);
    setenv("INFERMETER_CHANNEL", rig.channel, true);
    setenv("INFERMETER_RING_KB", "64", true);
    books_open(&books, MODEL_LIMIT, &news);
    play(&books, input, piece_bytes);
    pipeline_refresh_now(&rig.pipeline);
    if (piece_bytes > 1)
        rig_check_outputs(&rig);
    const struct models *models = rig.pipeline.models;
    for (const struct model *model = model_after(models, 0); model; model = model_after(models, model->id))
        add_model(totals, model);
    for (enum unmeasured why = 0; why < UNMEASURED_COUNT; why++)
        totals->has_met[why] = news.has_met[why];
    books_close(&books);
    pipeline_refresh_now(&rig.pipeline);
    rig_stop(&rig);
    settings_free(&rig.settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct totals whole, cut;
    count(&whole, (struct input){bytes, bytes + size}, SIZE_MAX);
    count(&cut, (struct input){bytes, bytes + size}, 1);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both were zeroed, and hold whole numbers */
    EXPECT(memcmp(&whole, &cut, sizeof whole) == 0, "the counts depend on where the bytes were cut");
    return 0;
}
