#include "service/process.h"

#include "base/version.h"
#include "reader/channel.h"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

/* Reading /proc costs more than the rest of a small scrape, and a router scrapes 20 times a second. */
#define READ_INTERVAL_NS NS_PER_SECOND

static struct series *hold(struct store *store, enum metric metric) {
    return store_hold_builtin(store, metric, NULL, NULL);
}

void process_metrics_start(struct process_metrics *process, struct store *store) {
    *process = (struct process_metrics){.cpu = hold(store, METRIC_PROCESS_CPU),
                                        .resident = hold(store, METRIC_PROCESS_RESIDENT),
                                        .virtual = hold(store, METRIC_PROCESS_VIRTUAL),
                                        .open_fds = hold(store, METRIC_PROCESS_OPEN_FDS),
                                        .max_fds = hold(store, METRIC_PROCESS_MAX_FDS),
                                        .log_lines_lost = hold(store, METRIC_LOG_LINES_LOST)};
    const char *versions[] = {INFERMETER_VERSION, protocol_version()};
    gauge_set(store_hold_builtin(store, METRIC_BUILD_INFO, NULL, versions), 1);
    gauge_set(hold(store, METRIC_PROCESS_START), round(unix_seconds() * 1000) / 1000);
}

static double count_descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return NAN;
    double count = -3; /* ".", "..", and the one for this listing */
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void read_proc(struct process_metrics *process) {
    char text[128];
    char *rest = text;
    struct rlimit limit;
    FILE *statm = fopen("/proc/self/statm", "re");
    bool known = statm && fgets(text, sizeof text, statm);
    if (statm)
        fclose(statm);
    gauge_set(process->virtual, known ? strtod(rest, &rest) * getpagesize() : NAN);
    gauge_set(process->resident, known ? strtod(rest, &rest) * getpagesize() : NAN);
    gauge_set(process->open_fds, count_descriptors());
    gauge_set(process->max_fds, getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (double)limit.rlim_cur : NAN);
}

void process_metrics_refresh(struct process_metrics *process) {
    uint64_t now_ns = monotonic_ns();
    if (!process->read_ns || now_ns - process->read_ns >= READ_INTERVAL_NS) {
        process->read_ns = now_ns;
        read_proc(process);
    }
    counter_raise_to(process->cpu, ns_to_seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID)));
    counter_raise_to(process->log_lines_lost, (double)log_lines_lost());
}
