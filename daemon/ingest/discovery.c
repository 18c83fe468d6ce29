#include "ingest/discovery.h"

#include "base/alloc.h"
#include "ingest/ingest.h"
#include "shm_protocol/locks.h"

#include <dirent.h>
#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <utlist.h>

enum { UPKEEPS_PER_SCAN = 4 };

/* A producer locks its file within microseconds, so one left empty for this long has been abandoned. */
#define EMPTY_GRACE_NS NS_PER_SECOND

/* A file with one of the channel's names. */
struct candidate {
    enum candidate_state {
        PENDING, /* looked at in every poll, and before every scrape */
        ADOPTED,
        WAITING, /* for a place under --max-producers */
        ASIDE,   /* looked at in every scan, in case it has been put right */
        DAMAGED  /* never read again */
    } state;
    enum loss counted; /* its last rejection, so that each is counted once */
    uint64_t found_ns, scan;
    ino_t inode;                   /* as the last scan saw it */
    struct candidate *prev, *next; /* among the pending */
    UT_hash_handle hh;
    char name[];
};

struct discovery {
    struct ingest *ingest;
    struct candidate *by_name, *pending;
    DIR *listing; /* kept open, so that a scan needs no spare descriptor */
    int inotify;
    uv_poll_t watcher;
    uint64_t scans, upkeeps;
    bool needs_scan;
};

static void set_state(struct discovery *discovery, struct candidate *candidate, enum candidate_state state) {
    if (candidate->state == state)
        return;
    if (candidate->state == PENDING)
        DL_DELETE(discovery->pending, candidate);
    if (state == PENDING)
        DL_APPEND(discovery->pending, candidate);
    if (candidate->state == WAITING)
        discovery->ingest->waiting_count--;
    if (state == WAITING)
        discovery->ingest->waiting_count++;
    candidate->state = state;
}

static struct candidate *find(const struct discovery *discovery, const char *name) {
    struct candidate *candidate;
    HASH_FIND_STR(discovery->by_name, name, candidate);
    return candidate;
}

static void forget(struct discovery *discovery, struct candidate *candidate) {
    set_state(discovery, candidate, ASIDE);
    HASH_DEL(discovery->by_name, candidate);
    free(candidate);
}

/* Takes note of a name, or of a change to its file. */
static void notice(struct discovery *discovery, const char *name, ino_t inode) {
    if (!imshm_is_segment_name(name, discovery->ingest->settings->channel))
        return;
    struct candidate *candidate = find(discovery, name);
    if (!candidate) {
        candidate = alloc_zeroed(sizeof *candidate + strlen(name) + 1);
        memcpy(candidate->name, name, strlen(name) + 1);
        candidate->state = ASIDE;
        candidate->found_ns = monotonic_ns();
        HASH_ADD_STR(discovery->by_name, name, candidate);
    }
    candidate->scan = discovery->scans;
    candidate->inode = inode;
    if (candidate->state == ASIDE || candidate->state == WAITING)
        set_state(discovery, candidate, PENDING);
}

static bool is_adopted(const struct ingest *ingest, const struct segment *segment) {
    const struct producer *producer = ingest->producers;
    while (producer && producer->segment.inode != segment->inode)
        producer = producer->next;
    return producer != NULL;
}

/* A dead producer is drained and gone at once, so it needs no place. */
static bool adopt(struct discovery *discovery, struct candidate *candidate, struct producer *producer) {
    struct ingest *ingest = discovery->ingest;
    if (is_adopted(ingest, &producer->segment)) {
        set_state(discovery, candidate, ASIDE); /* renamed: reading it twice would count it twice */
        return false;
    }
    if (ingest->producer_count >= ingest->settings->max_producers && !segment_seize(&producer->segment)) {
        if (log_is_first("max-producers", NULL))
            LOG(LOG_LEVEL_WARN, "there are more producers than --max-producers, so some wait undrained",
                LOG_TEXT("subject", candidate->name));
        set_state(discovery, candidate, WAITING);
        return false;
    }
    set_state(discovery, candidate, ADOPTED);
    ingest_adopt(ingest, producer, candidate->name);
    return true;
}

static void reject(struct discovery *discovery, struct candidate *candidate, const struct segment_verdict *verdict) {
    struct ingest *ingest = discovery->ingest;
    enum loss cause = verdict->cause;
    loss_count(ingest->store, cause, cause != candidate->counted, candidate->name, verdict->detail);
    candidate->counted = cause;
    set_state(discovery, candidate, ASIDE);
    /* Another daemon, or this one with other rights, may yet read those that we keep. Anything
     * else gets time to be finished, in case somebody is copying it in. */
    bool keep = cause == LOSS_VERSION || cause == LOSS_UNREADABLE || cause == LOSS_UNTRUSTED;
    /* By the file's own age too, or daemons that are restarted often would never get to it. */
    bool settled = monotonic_ns() - candidate->found_ns >= EMPTY_GRACE_NS ||
                   clock_ns(CLOCK_REALTIME) >= verdict->changed_unix_ns + EMPTY_GRACE_NS;
    if (!keep && settled)
        segment_remove_if_dead(ingest->directory, candidate->name, false);
}

/* What another user's segment leaves behind is empty too, and that is no fault. */
static void clear_empty(struct discovery *discovery, struct candidate *candidate) {
    if (monotonic_ns() - candidate->found_ns < EMPTY_GRACE_NS)
        return;
    set_state(discovery, candidate, ASIDE);
    if (segment_remove_if_dead(discovery->ingest->directory, candidate->name, true))
        loss_count(discovery->ingest->store, LOSS_EMPTY, 1, candidate->name, NULL);
}

/* May free the candidate, but no other. */
static void examine(struct discovery *discovery, struct candidate *candidate) {
    struct producer *producer = alloc_zeroed(sizeof *producer);
    struct segment_verdict verdict = segment_open(&producer->segment, discovery->ingest->directory, candidate->name);
    switch (verdict.state) {
    case SEGMENT_MAPPED:
        if (adopt(discovery, candidate, producer))
            return;
        segment_close(&producer->segment);
        break;
    case SEGMENT_GONE:
        forget(discovery, candidate);
        break;
    case SEGMENT_EMPTY:
        clear_empty(discovery, candidate);
        break;
    case SEGMENT_REJECTED:
        reject(discovery, candidate, &verdict);
        break;
    case SEGMENT_LATER:
        if (log_is_first("segment-later", NULL))
            LOG(LOG_LEVEL_WARN, "a segment must wait: the daemon is short of descriptors or memory",
                LOG_TEXT("subject", candidate->name));
        break;
    case SEGMENT_PREPARING:
        break;
    }
    free(producer);
}

bool discovery_retry(struct discovery *discovery) {
    for (struct candidate *candidate = discovery->pending, *next; candidate; candidate = next) {
        next = candidate->next;
        examine(discovery, candidate);
    }
    return discovery->pending != NULL;
}

/* tmpfs numbers its files as they are made. Adopting them in that order gives a contested name to the
 * same producer that an earlier daemon gave it to. */
static int oldest_first(const struct candidate *a, const struct candidate *b) {
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static void scan(struct discovery *discovery) {
    discovery->scans++;
    discovery->needs_scan = discovery->inotify < 0;
    rewinddir(discovery->listing);
    for (const struct dirent *entry; (entry = readdir(discovery->listing));)
        notice(discovery, entry->d_name, entry->d_ino);
    DL_SORT(discovery->pending, oldest_first);
    for (struct candidate *candidate = discovery->by_name, *next; candidate; candidate = next) {
        next = candidate->hh.next;
        if (candidate->state == ADOPTED)
            continue;
        if (candidate->scan != discovery->scans)
            forget(discovery, candidate);
        else if (candidate->state == DAMAGED)
            segment_remove_if_dead(discovery->ingest->directory, candidate->name, false);
    }
}

static void read_events(struct discovery *discovery) {
    _Alignas(struct inotify_event) char bytes[4096];
    /* Bounded, since anyone can keep the queue full. A scan then finds whatever is left in it. */
    for (int reads = 0; reads < 64; reads++) {
        ssize_t size = read(discovery->inotify, bytes, sizeof bytes);
        if (size <= 0)
            return;
        for (char *at = bytes; at < bytes + size;) {
            const struct inotify_event *event = (const struct inotify_event *)(void *)at;
            discovery->needs_scan |= (event->mask & IN_Q_OVERFLOW) != 0;
            if (event->len)
                notice(discovery, event->name, 0);
            at += sizeof *event + event->len;
        }
    }
    discovery->needs_scan = true;
}

void discovery_catch_up(struct discovery *discovery) {
    if (discovery->inotify >= 0)
        read_events(discovery);
    if (discovery->needs_scan)
        scan(discovery);
    if (discovery_retry(discovery))
        ingest_hurry(discovery->ingest);
}

static void on_events(uv_poll_t *watcher, int status, int events) {
    (void)status, (void)events;
    discovery_catch_up(watcher->data);
}

void discovery_upkeep(struct discovery *discovery) {
    const struct ingest *ingest = discovery->ingest;
    bool has_place = ingest->waiting_count && ingest->producer_count < ingest->settings->max_producers;
    discovery->needs_scan |= ++discovery->upkeeps % UPKEEPS_PER_SCAN == 0 || has_place;
    discovery_catch_up(discovery);
}

void discovery_release(struct discovery *discovery, const char *name, bool damaged) {
    struct candidate *candidate = find(discovery, name);
    if (damaged)
        set_state(discovery, candidate, DAMAGED);
    else
        forget(discovery, candidate);
}

struct discovery *discovery_start(struct ingest *ingest, uv_loop_t *loop) {
    struct discovery *discovery = alloc_zeroed(sizeof *discovery);
    discovery->ingest = ingest;
    discovery->needs_scan = true;
    discovery->listing = must(opendir(IMSHM_DIRECTORY));
    /* Our own descriptor, and not uv_fs_event's, because a scrape must read the queue there and then. */
    discovery->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (discovery->inotify >= 0 &&
        inotify_add_watch(discovery->inotify, IMSHM_DIRECTORY, IN_CREATE | IN_MOVED_TO | IN_ATTRIB) >= 0 &&
        uv_poll_init(loop, &discovery->watcher, discovery->inotify) == 0) {
        discovery->watcher.data = discovery;
        uv_poll_start(&discovery->watcher, UV_READABLE, on_events);
        return discovery;
    }
    LOG(LOG_LEVEL_WARN, "inotify is not available, so " IMSHM_DIRECTORY " is scanned instead",
        LOG_TEXT("detail", strerror(errno)));
    if (discovery->inotify >= 0)
        close(discovery->inotify);
    discovery->inotify = -1;
    return discovery;
}

static void on_closed(uv_handle_t *watcher) {
    struct discovery *discovery = watcher->data;
    close(discovery->inotify);
    free(discovery);
}

void discovery_stop(struct discovery *discovery) {
    while (discovery->by_name)
        forget(discovery, discovery->by_name);
    closedir(discovery->listing);
    if (discovery->inotify >= 0)
        uv_close((uv_handle_t *)&discovery->watcher, on_closed);
    else
        free(discovery);
}
