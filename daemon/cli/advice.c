#include "cli/advice.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

/* Ollama states a load for every request, and a real one takes longer than this. */
#define SHORTEST_LOAD_SECONDS 0.5

enum server { VLLM, SGLANG, TRANSFORMERS, SERVER_COUNT, SERVER_UNKNOWN = SERVER_COUNT };

/* The plugins name their groups so. */
static const char *const GROUP_PREFIXES[SERVER_COUNT] = {"vllm-", "sglang-", "transformers-"};

/* A setting, in each server's words. NULL where it has none. */
typedef const char *const setting[SERVER_COUNT];
static setting KV_MEMORY = {"--gpu-memory-utilization", "--mem-fraction-static", "--cb-num-blocks"};
static setting MORE_RUNNING = {"--max-num-seqs", "--max-running-requests", "--continuous-batching"};
static setting FEWER_RUNNING = {"--max-num-seqs", "--max-running-requests", NULL};
/* SGLang would otherwise run every chunk before the next decode. */
static setting CHUNK_SIZE = {"--max-num-batched-tokens", "--chunked-prefill-size with --enable-mixed-chunk",
                             "--cb-max-batch-tokens"};

static enum server server_of(const json_t *snapshot, const json_t *model) {
    size_t i;
    const json_t *engine;
    json_array_foreach(json_at(snapshot, "engines"), i, engine) {
        const char *group = text_at(engine, "group");
        if (!group || !is_same_model_name(engine, model))
            continue;
        for (enum server server = 0; server < SERVER_COUNT; server++)
            if (text_starts_with(group, GROUP_PREFIXES[server]))
                return server;
    }
    return SERVER_UNKNOWN;
}

/* " (--flag)", or nothing. */
static const char *flags(setting names, enum server server) {
    return server != SERVER_UNKNOWN && names[server] ? textf(" (%s)", names[server]) : "";
}

static const char *queue_advice(const char *short_of, enum server server) {
    if (!short_of)
        return "Add a replica, or send this one fewer requests at a time.";
    if (strcmp(short_of, "kv_blocks") == 0)
        return textf("Add a replica, or give the KV cache more memory%s.", flags(KV_MEMORY, server));
    if (strcmp(short_of, "batch_room") == 0)
        return textf("Add a replica, or let a batch take more requests%s or more tokens.", flags(MORE_RUNNING, server));
    return "Look at what comes before the scheduler, such as tokenizing, and for long steps: a request that arrives in "
           "one must wait for its end.";
}

static const char *pause_advice(const char *name) {
    static const char *const OF_STARTING[] = {"load", "load_weights", "allocate_cache", "warm_up", "compile"};
    if (name && strcmp(name, "gc") == 0)
        return "Find what makes garbage in the engine's process, or collect it less often (gc.set_threshold in "
               "Python).";
    for (size_t i = 0; name && i < COUNT_OF(OF_STARTING); i++)
        if (strcmp(name, OF_STARTING[i]) == 0)
            return "Warm the server up before it gets traffic, and keep its model loaded.";
    return "Send traffic elsewhere before the engine pauses, or pause it when it is quiet.";
}

static const char *load_advice(double seconds) {
    if (seconds < SHORTEST_LOAD_SECONDS)
        return "Probably nothing: Ollama states a short load even for a model that is loaded.";
    return "Keep the model loaded for longer (OLLAMA_KEEP_ALIVE), and see whether other models push it out.";
}

const char *advice_for(struct delay delay, const json_t *snapshot, const json_t *model) {
    if (is_proxied(model) && delay.cause == PART_PAUSE)
        return load_advice(delay.seconds);
    if (is_proxied(model) && delay.cause == PART_QUEUE)
        return "Add a replica, or let the server run more requests at once (OLLAMA_NUM_PARALLEL, or llama-server's "
               "--parallel).";
    enum server server = server_of(snapshot, model);
    /* More room does not shorten a queue that stands behind something else. */
    enum part behind = cause_named(delay.behind);
    switch (delay.cause == PART_QUEUE && behind != PART_NONE ? behind : delay.cause) {
    case PART_QUEUE:
        return queue_advice(delay.short_of, server);
    case PART_PREEMPTED:
        return textf("Add a replica, or give the KV cache more memory%s: a full cache is the usual reason.",
                     flags(KV_MEMORY, server));
    case PART_TRANSFER:
        return "Check the link between the prefill and decode servers, and that the receiver has room.";
    case PART_PAUSE:
        return pause_advice(delay.culprit);
    case PART_CPU_WAIT:
        return "Give the engine cores of its own: look for busy processes beside it, and for a CPU limit on its "
               "container.";
    case PART_STRAGGLER:
        return "Compare that rank's phases with the others' in infermeter top, and see whether it is short of CPU or "
               "its GPU is throttled.";
    case PART_OTHER_PREFILL:
        return textf("Send long prompts to a server of their own, or prefill them in smaller chunks%s.",
                     flags(CHUNK_SIZE, server));
    case PART_OTHER_DECODE:
        return textf("Add a replica, or run fewer requests at once%s and let the rest queue.",
                     flags(FEWER_RUNNING, server));
    case PART_SLOW_STEP:
        return "See whether the GPU is throttled or shared (nvidia-smi), and whether the engine was compiling, "
               "swapping or stopped.";
    case PART_BETWEEN_STEPS:
        return "Find what the engine's loop does between steps, with a profiler such as py-spy or perf, and see "
               "whether it was stopped.";
    default:
        return NULL;
    }
}
