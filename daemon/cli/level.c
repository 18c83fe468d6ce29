/* infermeter level: reads and writes the level in producers' segments. */
#include "base/alloc.h"
#include "base/options.h"
#include "cli/remote.h"
#include "cli/snapshot.h"
#include "cli/table.h"
#include "reader/inspect.h"

#include <errno.h>

enum { KEEP_LEVEL = -1 };

static bool is_picked(const struct arguments *arguments, const struct inspected *segment) {
    return segment->live && (!arguments->pid || arguments->pid == segment->pid) &&
           (!arguments->model || strcmp(arguments->model, segment->model) == 0);
}

/* Says so, and returns true, if it may be a running producer that we cannot reach. A file that is no segment is not. */
static bool report_if_unreachable(const struct inspected *segment) {
    if (segment->refusal == LOSS_VERSION) {
        print_error("skipped %s, which is of another protocol version: upgrade infermeter", printable(segment->name));
        return true;
    }
    if (segment->refusal == LOSS_UNREADABLE || segment->refusal == LOSS_UNTRUSTED) {
        print_error("skipped %s, which this user may not use (%s): run as its owner, in its group, or with sudo",
                    printable(segment->name), segment->detail);
        return true;
    }
    return false;
}

/* With a `snapshot`, only the producers in it. */
static int show_or_set(const struct arguments *arguments, const char *channel, const struct inspection *found,
                       const json_t *snapshot, int level) {
    struct table table = {.columns = "rlll"};
    bool missed = false;
    bool narrowed = arguments->model || arguments->pid;
    TABLE_ROW(&table, "PID", "COMMAND", "MODEL", "LEVEL");
    for (size_t i = 0; i < found->count; i++) {
        const struct inspected *segment = &found->segments[i];
        if (snapshot && !snapshot_producer(snapshot, segment->name))
            continue;
        missed |= report_if_unreachable(segment);
        if (segment->refusal || !is_picked(arguments, segment))
            continue;
        bool changes = level != KEEP_LEVEL && (uint32_t)level != segment->level;
        if (changes && !inspect_set_level(found, segment, (uint32_t)level))
            continue; /* it has just ended */
        const char *before = inspect_level_name(segment->level);
        TABLE_ROW(&table, textf("%u", segment->pid), printable(segment->command),
                  printable(*segment->model ? segment->model : NULL),
                  changes ? textf(BOLD "%s" PLAIN " (was %s)", inspect_level_name((uint32_t)level), before) : before);
    }
    bool any = table_rows(&table) > 1;
    const char *text = table_text(&table, 0);
    if (any)
        styled_print(stdout, text);
    if (!any && !missed)
        print_error("no producer%s%s is running on channel %s; see infermeter doctor",
                    arguments->model ? textf(" of model \"%s\"", printable(arguments->model)) : "",
                    arguments->pid ? textf(" with pid %ju", (uintmax_t)arguments->pid) : "", channel);
    /* An empty list is an answer, but a change or a search that reached nobody has failed. */
    bool failed = any ? missed && !arguments->pid : missed || narrowed || level != KEEP_LEVEL;
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_on_channel(const struct arguments *arguments, const char *channel, const json_t *snapshot, int level) {
    struct inspection found;
    int status = EXIT_FAILURE;
    if (!inspect_segments(&found, channel))
        print_error("cannot read " IMSHM_DIRECTORY ": %s", strerror(errno));
    else if (snapshot && !inspect_has_daemon(&found, channel))
        print_error("that daemon has another " IMSHM_DIRECTORY ": run this on its host, or in its container");
    else
        status = show_or_set(arguments, channel, &found, snapshot, level);
    inspect_free(&found);
    return status;
}

/* The daemon's routes change nothing, so it only tells us which producers are meant. */
static int run_through_daemon(const struct arguments *arguments, int level) {
    struct remote remote;
    bool opened = remote_open(&remote, &arguments->target);
    json_t *snapshot = opened ? remote_snapshot(&remote) : NULL;
    int status = opened ? EXIT_FAILURE : EXIT_USAGE;
    const char *served = printable(text_at(snapshot, "daemon.channel"));
    const char *named = arguments->target.channel;
    if (snapshot && named && strcmp(served, named) != 0)
        print_error("%s serves channel %s, not %s", printable(remote.address.bytes), served, named);
    else if (snapshot || (opened && named))
        status = run_on_channel(arguments, snapshot ? served : named, snapshot, level);
    else if (opened)
        print_error("%s; --channel needs no daemon", remote.problem.bytes);
    json_decref(snapshot);
    remote_close(&remote);
    return status;
}

int level_run(const struct arguments *arguments) {
    int level = KEEP_LEVEL;
    if (arguments->word_count &&
        option_choice(&(struct option_spec){.argument = LEVEL_CHOICES}, arguments->words[0], &level)) {
        print_error("the level is off, basic, lanes or kernel, not \"%s\"", printable(arguments->words[0]));
        return EXIT_USAGE;
    }
    if (arguments->target.url)
        return run_through_daemon(arguments, level);
    return run_on_channel(arguments, target_channel(&arguments->target), NULL, level);
}
