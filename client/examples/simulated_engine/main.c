/* A simulated inference engine: it runs no model, and sleeps where a real one would compute. It is
 * shaped like a continuous-batching server with speculative decoding, to show where each call goes.
 * This file reads the flags and starts the processes. The loop is in engine.c. */
#include "engine.h"
#include "handoff.h"
#include "incidents.h"
#include "metrics.h"
#include "model.h"
#include "process.h"
#include "ranks.h"
#include "traffic.h"

#include <getopt.h>
#include <math.h>

static const char USAGE[] =
    "Usage: simulated_engine [FLAG]... [SECONDS [MODEL]]\n\n"
    "Records made-up figures for infermeterd, under the name MODEL (simulated-8b by default).\n"
    "It runs for SECONDS, or until Ctrl-C if that is 0 or left out.\n\n"
    "  --ranks N       Run as N processes that step together, up to 64. Stop or kill one other\n"
    "                  than rank 0 to see a stall.\n"
    "  --slow-rank R   Make rank R, counted from 0, take half as long again. It needs --ranks.\n"
    "  --disaggregate  Prefill in one process and decode in another. Not with --ranks.\n"
    "  --chunked       Prefill prompts in chunks beside the decodes, and not in steps of their own.\n"
    "  --incidents     Have something go wrong after 5 s and about every 20 s from then on, and\n"
    "                  print what. Not with --disaggregate.\n"
    "  --help          Print this help, and exit.\n";

struct flags {
    double seconds;
    const char *model;
    int ranks;     /* or 0 */
    int slow_rank; /* or -1 */
    bool disaggregate;
    bool chunked;
    bool incidents;
};

__attribute__((noreturn)) static void refuse(void) {
    fputs(USAGE, stderr);
    exit(2);
}

static double number(const char *text, double least, double most) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        refuse();
    return value;
}

static int whole_number(const char *text, int least, int most) {
    double value = number(text, least, most);
    if (value != floor(value))
        refuse();
    return (int)value;
}

static struct flags read_flags(int argc, char **argv) {
    static const struct option OPTIONS[] = {{"ranks", required_argument, NULL, 'r'},
                                            {"slow-rank", required_argument, NULL, 's'},
                                            {"disaggregate", no_argument, NULL, 'd'},
                                            {"chunked", no_argument, NULL, 'c'},
                                            {"incidents", no_argument, NULL, 'i'},
                                            {"help", no_argument, NULL, 'h'},
                                            {NULL, 0, NULL, 0}};
    struct flags flags = {.model = "simulated-8b", .slow_rank = -1};
    for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        if (option == 'r')
            flags.ranks = whole_number(optarg, 1, MAX_RANKS);
        else if (option == 's')
            flags.slow_rank = whole_number(optarg, 0, MAX_RANKS);
        else if (option == 'd')
            flags.disaggregate = true;
        else if (option == 'c')
            flags.chunked = true;
        else if (option == 'i')
            flags.incidents = true;
        else if (option == 'h' && argc == 2)
            exit(fputs(USAGE, stdout) == EOF);
        else
            refuse();
    }
    if (optind < argc)
        flags.seconds = number(argv[optind++], 0, INFINITY);
    if (optind < argc)
        flags.model = argv[optind++];
    if (optind < argc || flags.slow_rank >= flags.ranks || (flags.disaggregate && (flags.ranks || flags.incidents)))
        refuse();
    return flags;
}

int main(int argc, char **argv) {
    static const char *const ROLE_LABELS[][3] = {[PREFILL] = {"role", "prefill"}, [DECODE] = {"role", "decode"}};
    struct flags flags = read_flags(argc, argv);
    puts("This engine is simulated: it runs no model, and its figures are made up.");
    fflush(stdout);
    process_start();

    /* From here on there may be several processes, and each opens a handle of its own. */
    int rank = flags.ranks ? ranks_fork(flags.ranks) : 0;
    enum role role = WHOLE;
    if (flags.disaggregate)
        role = handoff_fork() ? DECODE : PREFILL;
    metrics_open(flags.model, ROLE_LABELS[role]);
    if (flags.ranks)
        ranks_join();
    model_load(rank == flags.slow_rank ? 1.5 : 1);
    /* The cache is a little too small for the busiest moments, so that some requests are preempted. */
    scheduler_start(&(struct scheduler_settings){
        .max_requests = 96, .max_batch = 32, .kv_blocks = 1280, .chunk_tokens = flags.chunked ? 512 : 0});
    if (flags.incidents)
        incidents_start();

    bool is_parent = rank == 0 && role != DECODE;
    if (is_parent && flags.seconds > 0)
        process_stop_after(flags.seconds);
    if (rank == 0)
        engine_serve(role);
    else
        engine_follow();
    infermeter_close(metrics.handle);
    if (!is_parent)
        return EXIT_SUCCESS;
    process_end_children();
    printf("Requests begun: %u\n", traffic_requests_begun());
    return EXIT_SUCCESS;
}
