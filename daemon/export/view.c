#include "export/view.h"

#include "base/alloc.h"
#include "base/version.h"
#include "gpu/gpu.h"
#include "store/gauge.h"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

/* Reading /proc costs more than the rest of a small scrape, and a router scrapes 20 times a second. */
#define PROCESS_READ_INTERVAL_NS NS_PER_SECOND

void view_init(struct view *view, struct ingest *ingest) {
    static const enum metric OWN[] = {METRIC_SERIES,           METRIC_LOG_LINES_LOST,   METRIC_SCRAPE_DURATION,
                                      METRIC_PROCESS_CPU,      METRIC_PROCESS_RESIDENT, METRIC_PROCESS_VIRTUAL,
                                      METRIC_PROCESS_OPEN_FDS, METRIC_PROCESS_MAX_FDS,  METRIC_PROCESS_START};
    char protocol[16];
    *view = (struct view){
        .store = ingest->store, .inference = ingest->inference, .ingest = ingest, .started_ns = monotonic_ns()};
    for (size_t i = 0; i < COUNT_OF(OWN); i++)
        view->own[OWN[i]] = store_builtin(view->store, OWN[i], NULL, NULL);
    gauge_set(view->own[METRIC_PROCESS_START], round(unix_seconds() * 1000) / 1000);
    snprintf(protocol, sizeof protocol, "%d.%d", IMSHM_MAJOR, IMSHM_MINOR);
    gauge_set(store_builtin(view->store, METRIC_BUILD_INFO, NULL, (const char *[]){INFERMETER_VERSION, protocol}), 1);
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

static void read_process(struct view *view) {
    char text[128], *rest = text;
    struct rlimit limit;
    FILE *statm = fopen("/proc/self/statm", "re");
    bool known = statm && fgets(text, sizeof text, statm);
    if (statm)
        fclose(statm);
    gauge_set(view->own[METRIC_PROCESS_VIRTUAL], known ? strtod(rest, &rest) * getpagesize() : NAN);
    gauge_set(view->own[METRIC_PROCESS_RESIDENT], known ? strtod(rest, &rest) * getpagesize() : NAN);
    gauge_set(view->own[METRIC_PROCESS_OPEN_FDS], count_descriptors());
    gauge_set(view->own[METRIC_PROCESS_MAX_FDS], getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (double)limit.rlim_cur : NAN);
}

void view_refresh(struct view *view) {
    ingest_refresh(view->ingest);
    gpu_refresh(view->gpu);
    uint64_t now_ns = monotonic_ns();
    if (!view->process_read_ns || now_ns - view->process_read_ns >= PROCESS_READ_INTERVAL_NS) {
        view->process_read_ns = now_ns;
        read_process(view);
    }
    view->own[METRIC_PROCESS_CPU]->value = ns_to_seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    view->own[METRIC_LOG_LINES_LOST]->value = (double)log_lines_lost();
    gauge_set(view->own[METRIC_SERIES], (double)view->store->series_count);
}

void view_count_scrape(struct view *view, uint64_t busy_ns) {
    histogram_observe(view->own[METRIC_SCRAPE_DURATION]->histogram, ns_to_seconds(busy_ns), 1,
                      epoch_at(monotonic_ns()));
}

void body_collect(struct body *body, struct buffer *out) {
    while (body->next(body, out))
        continue;
    body->destroy(body);
}
