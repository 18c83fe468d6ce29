#include "reader/discovery.h"

#include "base/clock.h"
#include "base/containers.h"
#include "reader/channel.h"
#include "reader/segment.h"
#include "shm_protocol/locks.h"

#include <dirent.h>
#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

enum { NAMES_PER_STEP = 256 };

/* A producer locks its file within microseconds, so one left empty for this long has been abandoned. */
#define EMPTY_GRACE_NS NS_PER_SECOND

/* A file with one of the channel's names. */
struct candidate {
    enum candidate_state {
        PENDING, /* looked at in every poll, and before every scrape */
        ADOPTED,
        WAITING, /* for a place */
        ASIDE,   /* looked at in every scan, in case it has been put right */
        DAMAGED  /* never read again */
    } state;
    bool lacks_place;  /* it is waiting, or is pending another look after it waited */
    enum loss counted; /* its last rejection, so that each is counted once */
    uint64_t found_ns, scan;
    ino_t inode;                   /* as the last scan saw it */
    struct candidate *prev, *next; /* among the pending */
    UT_hash_handle hh;
    char name[];
};

struct discovery {
    const char *channel;
    int directory; /* it holds our claim on the channel */
    DIR *listing;  /* kept open, so that a scan needs no spare descriptor */
    int inotify;
    uv_poll_t watcher;
    void (*on_news)(void *);
    void *data;
    struct candidate *by_name, *pending;
    size_t waiting_count;
    uint64_t scans;
    bool needs_scan;
    /* The search in hand. Only one that scans has the first two stages. */
    enum { AT_REST, LISTING, SWEEPING, EXAMINING } stage;
    struct candidate *next_to_sweep, *next_to_examine;
};

static void set_state(struct discovery *discovery, struct candidate *candidate, enum candidate_state state) {
    if (candidate->state == state)
        return;
    if (candidate->state == PENDING)
        DL_DELETE(discovery->pending, candidate);
    if (state == PENDING)
        DL_APPEND(discovery->pending, candidate);
    discovery->waiting_count -= candidate->lacks_place;
    if (state != PENDING)
        candidate->lacks_place = state == WAITING;
    discovery->waiting_count += candidate->lacks_place;
    candidate->state = state;
}

static struct candidate *find(const struct discovery *discovery, const char *name) {
    struct candidate *candidate;
    HASH_FIND_STR(discovery->by_name, name, candidate);
    return candidate;
}

static void forget(struct discovery *discovery, struct candidate *candidate) {
    set_state(discovery, candidate, ASIDE);
    if (discovery->next_to_sweep == candidate)
        discovery->next_to_sweep = candidate->hh.next;
    HASH_DEL(discovery->by_name, candidate);
    free(candidate);
}

/* Takes note of a name, or of a change to its file. */
static void notice(struct discovery *discovery, const char *name, ino_t inode) {
    if (!imshm_is_segment_name(name, discovery->channel))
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

static bool adopt(struct discovery *discovery, struct candidate *candidate, struct segment *segment, bool has_place) {
    if (segment_is_duplicate(segment))
        set_state(discovery, candidate, ASIDE);
    else if (has_place || segment_lock_if_ended(segment))
        set_state(discovery, candidate, ADOPTED);
    else
        set_state(discovery, candidate, WAITING);
    return candidate->state == ADOPTED;
}

static void reject(struct discovery *discovery, struct candidate *candidate, const struct segment_verdict *verdict) {
    enum loss cause = verdict->cause;
    loss_count(cause, cause != candidate->counted, candidate->name, verdict->detail);
    candidate->counted = cause;
    set_state(discovery, candidate, ASIDE);
    /* Another daemon, or this one with other rights, may yet read those that we keep. Anything
     * else gets time to be finished, in case somebody is copying it in. */
    bool keep = cause == LOSS_VERSION || cause == LOSS_UNREADABLE || cause == LOSS_UNTRUSTED;
    /* By the file's own age too, or daemons that are restarted often would never get to it. */
    bool settled = monotonic_ns() - candidate->found_ns >= EMPTY_GRACE_NS ||
                   clock_ns(CLOCK_REALTIME) >= verdict->changed_unix_ns + EMPTY_GRACE_NS;
    if (!keep && settled)
        segment_remove_if_dead(discovery->directory, candidate->name, false);
}

/* What another user's segment leaves behind is empty too, and that is no fault. */
static void clear_empty(struct discovery *discovery, struct candidate *candidate) {
    if (monotonic_ns() - candidate->found_ns < EMPTY_GRACE_NS)
        return;
    set_state(discovery, candidate, ASIDE);
    if (segment_remove_if_dead(discovery->directory, candidate->name, true))
        loss_count(LOSS_EMPTY, 1, candidate->name, NULL);
}

/* May free the candidate, but no other. */
static struct reader *examine(struct discovery *discovery, struct candidate *candidate, bool has_place) {
    struct reader *reader = reader_new();
    struct segment *segment = reader_segment(reader);
    struct segment_verdict verdict = segment_open(segment, discovery->directory, candidate->name);
    switch (verdict.state) {
    case SEGMENT_MAPPED:
        if (adopt(discovery, candidate, segment, has_place)) {
            reader_start(reader, candidate->name);
            return reader;
        }
        segment_close(segment);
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
        LOG_ONCE(NULL, LOG_LEVEL_WARN, "a segment must wait: the daemon is short of descriptors or memory",
                 LOG_TEXT("subject", candidate->name));
        break;
    case SEGMENT_PREPARING:
        break;
    }
    reader_free(reader);
    return NULL;
}

/* tmpfs numbers its files as they are made. Adopting them in that order gives a contested name to the
 * same producer that an earlier daemon gave it to. */
static int oldest_first(const struct candidate *a, const struct candidate *b) {
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static void begin_examining(struct discovery *discovery) {
    discovery->next_to_examine = discovery->pending;
    discovery->stage = discovery->pending ? EXAMINING : AT_REST;
}

static void list_some(struct discovery *discovery) {
    for (int i = 0; i < NAMES_PER_STEP; i++) {
        const struct dirent *entry = readdir(discovery->listing);
        if (!entry) {
            DL_SORT(discovery->pending, oldest_first);
            discovery->next_to_sweep = discovery->by_name;
            discovery->stage = SWEEPING;
            return;
        }
        notice(discovery, entry->d_name, entry->d_ino);
    }
}

/* Forgets the names that the listing lacked. */
static void sweep_some(struct discovery *discovery) {
    for (int i = 0; i < NAMES_PER_STEP && discovery->next_to_sweep; i++) {
        struct candidate *candidate = discovery->next_to_sweep;
        discovery->next_to_sweep = candidate->hh.next;
        if (candidate->state == ADOPTED)
            continue;
        if (candidate->scan != discovery->scans)
            forget(discovery, candidate);
        else if (candidate->state == DAMAGED)
            segment_remove_if_dead(discovery->directory, candidate->name, false);
    }
    if (!discovery->next_to_sweep)
        begin_examining(discovery);
}

struct reader *discovery_step(struct discovery *discovery, bool has_place) {
    if (discovery->stage == LISTING)
        list_some(discovery);
    if (discovery->stage == SWEEPING)
        sweep_some(discovery);
    if (discovery->stage != EXAMINING)
        return NULL;
    struct candidate *candidate = discovery->next_to_examine;
    discovery->next_to_examine = candidate->next;
    if (!candidate->next)
        discovery->stage = AT_REST;
    return examine(discovery, candidate, has_place);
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

void discovery_begin(struct discovery *discovery, enum search search) {
    if (search >= SEARCH_NEWS && discovery->inotify >= 0)
        read_events(discovery);
    if (search == SEARCH_ALL || (search == SEARCH_NEWS && discovery->needs_scan)) {
        discovery->scans++;
        discovery->needs_scan = discovery->inotify < 0;
        rewinddir(discovery->listing);
        discovery->stage = LISTING;
    } else {
        begin_examining(discovery);
    }
}

bool discovery_is_searching(const struct discovery *discovery) {
    return discovery->stage != AT_REST;
}

bool discovery_has_pending(const struct discovery *discovery) {
    return discovery->pending != NULL;
}

size_t discovery_waiting_count(const struct discovery *discovery) {
    return discovery->waiting_count;
}

void discovery_release(struct discovery *discovery, struct reader *reader, bool is_finished) {
    struct segment *segment = reader_segment(reader);
    struct candidate *candidate = find(discovery, reader_facts(reader)->file_name);
    if (is_finished && segment_lock_if_ended(segment))
        segment_remove(segment, discovery->directory, candidate->name);
    if (is_finished && !segment->has_ended)
        set_state(discovery, candidate, DAMAGED);
    else
        forget(discovery, candidate);
    segment_close(segment);
    reader_free(reader);
}

static void on_events(uv_poll_t *watcher, int status, int events) {
    (void)status;
    (void)events;
    struct discovery *discovery = watcher->data;
    discovery->on_news(discovery->data);
}

static void watch(struct discovery *discovery, uv_loop_t *loop) {
    /* Our own descriptor, and not uv_fs_event's, because a scrape must read the queue there and then. */
    discovery->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (discovery->inotify >= 0 &&
        inotify_add_watch(discovery->inotify, IMSHM_DIRECTORY, IN_CREATE | IN_MOVED_TO | IN_ATTRIB) >= 0 &&
        uv_poll_init(loop, &discovery->watcher, discovery->inotify) == 0) {
        discovery->watcher.data = discovery;
        uv_poll_start(&discovery->watcher, UV_READABLE, on_events);
        return;
    }
    LOG(LOG_LEVEL_WARN, "inotify is not available, so " IMSHM_DIRECTORY " is scanned instead",
        LOG_TEXT("detail", strerror(errno)));
    if (discovery->inotify >= 0)
        close(discovery->inotify);
    discovery->inotify = -1;
}

struct discovery *discovery_start(uv_loop_t *loop, const char *channel, void (*on_news)(void *), void *data,
                                  struct buffer *error) {
    int directory = channel_claim(channel, error);
    if (directory < 0)
        return NULL;
    DIR *listing = opendir(IMSHM_DIRECTORY);
    if (!listing) {
        buffer_printf(error, "cannot list " IMSHM_DIRECTORY ": %s", strerror(errno));
        close(directory);
        return NULL;
    }
    struct discovery *discovery = alloc_zeroed(sizeof *discovery);
    *discovery = (struct discovery){.channel = channel,
                                    .directory = directory,
                                    .listing = listing,
                                    .on_news = on_news,
                                    .data = data,
                                    .needs_scan = true};
    segment_guard_start();
    watch(discovery, loop);
    return discovery;
}

static void on_closed(uv_handle_t *watcher) {
    struct discovery *discovery = watcher->data;
    close(discovery->inotify);
    free(discovery);
}

void discovery_halt(struct discovery *discovery) {
    if (discovery->inotify >= 0)
        uv_poll_stop(&discovery->watcher);
}

void discovery_stop(struct discovery *discovery) {
    while (discovery->by_name)
        forget(discovery, discovery->by_name);
    closedir(discovery->listing);
    close(discovery->directory);
    if (discovery->inotify >= 0)
        uv_close((uv_handle_t *)&discovery->watcher, on_closed);
    else
        free(discovery);
}
