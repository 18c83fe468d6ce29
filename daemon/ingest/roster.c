#include "ingest/roster.h"

#define SLICE_NS (NS_PER_MS / 2)
/* A producer that needs longer than this to arrive or end is not waited for. */
#define URGENT_NS (200 * NS_PER_MS)

static const char *const EXIT_NAMES[EXIT_KINDS] = {"closed", "died", "set_aside"};

struct member {
    struct feed feed;
    enum pass wanted; /* after the one under way, if any */
    bool has_ended, is_owing;
    bool has_met_group;    /* it has been parked, or had no need to be */
    uint64_t urgent_ns;    /* the time that it has had while urgent */
    struct member **queue; /* that it is in, or NULL */
    struct member *ahead, *behind;
    struct member *prev, *next;
};

static void leave_queue(struct member *member) {
    if (member->queue)
        DL_DELETE2(*member->queue, member, ahead, behind);
    member->queue = NULL;
}

static void join_queue(struct member *member, struct member **queue) {
    leave_queue(member);
    member->queue = queue;
    DL_APPEND2(*queue, member, ahead, behind);
}

static void set_owing(struct roster *roster, struct member *member, bool is_owing) {
    roster->owing_count -= member->is_owing;
    roster->owing_count += is_owing;
    member->is_owing = is_owing;
}

static void ask(struct roster *roster, struct member *member, enum pass pass) {
    if (pass > member->wanted)
        member->wanted = pass;
    if (pass >= PASS_COMPLETE)
        set_owing(roster, member, true);
    if (!member->queue)
        join_queue(member, &roster->ordinary);
}

static void make_urgent(struct roster *roster, struct member *member) {
    member->urgent_ns = 0;
    ask(roster, member, PASS_RECORDS);
    join_queue(member, &roster->urgent);
}

void roster_start(struct roster *roster, struct consumers *consumers, struct discovery *discovery) {
    *roster = (struct roster){.consumers = consumers, .discovery = discovery};
    for (size_t i = 0; i < EXIT_KINDS; i++)
        roster->exits[i] = store_hold_builtin(consumers->models->store, METRIC_PRODUCER_EXITS, NULL, &EXIT_NAMES[i]);
}

static void remove_member(struct roster *roster, struct member *member, bool is_finished) {
    leave_queue(member);
    set_owing(roster, member, false);
    DL_DELETE(roster->members, member);
    roster->count--;
    feed_stop(&member->feed);
    discovery_release(roster->discovery, member->feed.reader, is_finished);
    free(member);
}

void roster_stop(struct roster *roster) {
    while (roster->members)
        remove_member(roster, roster->members, false);
}

static void count_exit(struct roster *roster, struct reader *reader, enum producer_exit how) {
    counter_add(roster->exits[how], 1);
    if (how == EXIT_SET_ASIDE)
        loss_count(reader_damage(reader), 1, reader_facts(reader)->file_name, NULL);
}

static void dismiss(struct roster *roster, struct member *member) {
    const struct producer *producer = &member->feed.producer;
    enum producer_exit how = feed_conclude(&member->feed);
    count_exit(roster, member->feed.reader, how);
    LOG(how == EXIT_DIED && producer->open_requests ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "producer gone",
        LOG_TEXT("how", EXIT_NAMES[how]), LOG_TEXT("model_name", producer->model->name),
        LOG_TEXT("pid", producer->pid_label), LOG_INTEGER("open_requests", producer->open_requests));
    remove_member(roster, member, true);
}

void roster_add(struct roster *roster, struct reader *reader) {
    if (reader_damage(reader)) {
        count_exit(roster, reader, EXIT_SET_ASIDE);
        discovery_release(roster->discovery, reader, true);
        return;
    }
    struct member *member = alloc_zeroed(sizeof *member);
    const struct producer *producer = &member->feed.producer;
    feed_start(&member->feed, reader, roster->consumers);
    member->has_ended = reader_check_ended(reader);
    DL_APPEND(roster->members, member);
    roster->count++;
    make_urgent(roster, member);
    if (!member->has_ended)
        LOG(LOG_LEVEL_DEBUG, "producer found", LOG_TEXT("model_name", producer->model->name),
            LOG_TEXT("pid", producer->pid_label), LOG_TEXT("segment", producer->segment_name));
}

/* A front end's steps decide whether rank 0's count, and a rank that has ended may have a successor. */
static int turn_to_unpark(const struct member *member) {
    if (!member->feed.producer.wanted.is_rank)
        return 0;
    return member->has_ended ? 1 : 2;
}

void roster_unpark(struct roster *roster) {
    for (int turn = 0; roster->parked; turn++) {
        for (struct member *member = roster->parked, *behind; member; member = behind) {
            behind = member->behind;
            if (turn_to_unpark(member) == turn)
                join_queue(member, &roster->urgent);
        }
    }
}

/* Returns whether it has been parked now. */
static bool park_if_in_group(struct roster *roster, struct member *member) {
    if (member->has_met_group || !reader_is_introduced(member->feed.reader))
        return false;
    member->has_met_group = true;
    if (member->feed.producer.wanted.group)
        join_queue(member, &roster->parked);
    return member->queue == &roster->parked;
}

void roster_find_ended(struct roster *roster) {
    if (roster->knows_who_ended)
        return;
    roster->knows_who_ended = true;
    for (struct member *member = roster->members; member; member = member->next) {
        if (member->has_ended || !reader_check_ended(member->feed.reader))
            continue;
        member->has_ended = true;
        make_urgent(roster, member);
    }
}

void roster_ask(struct roster *roster, enum pass pass) {
    uint64_t now_ns = monotonic_ns();
    for (struct member *member = roster->members; member; member = member->next) {
        if (pass < PASS_COMPLETE && now_ns < member->feed.rest_until_ns)
            continue;
        if (pass > PASS_RECORDS || reader_has_records(member->feed.reader))
            ask(roster, member, pass);
    }
}

void roster_ask_again(struct roster *roster) {
    for (struct member *member = roster->members; member; member = member->next)
        if (member->feed.bindings.wants_to_evict || feed_can_retry(&member->feed))
            ask(roster, member, PASS_EVICTING);
}

/* Returns false if it must wait for those that are urgent. */
static bool begin_pass(struct roster *roster, struct member *member) {
    if (member->queue == &roster->ordinary && reader_has_definitions(member->feed.reader)) {
        roster_find_ended(roster);
        if (roster->urgent)
            return false;
    }
    roster->fullest = fmax(roster->fullest, feed_begin_pass(&member->feed, member->wanted, member->has_ended));
    member->wanted = PASS_NONE;
    return true;
}

static void finish_pass(struct roster *roster, struct member *member) {
    if (member->wanted < PASS_COMPLETE)
        set_owing(roster, member, false);
    if (!member->wanted)
        leave_queue(member);
    else if (!member->has_ended)
        join_queue(member, &roster->ordinary);
}

static void give_slice(struct roster *roster, struct member *member) {
    if (member->queue == &roster->ordinary)
        join_queue(member, &roster->ordinary);
    if (!member->feed.pass && !begin_pass(roster, member))
        return;
    uint64_t start_ns = monotonic_ns();
    uint64_t now_ns = start_ns;
    enum feed_progress progress;
    while ((progress = feed_step(&member->feed, now_ns)) == FEED_BUSY) {
        if (park_if_in_group(roster, member))
            return;
        now_ns = monotonic_ns();
        if (now_ns - start_ns >= SLICE_NS)
            break;
    }
    if (progress == FEED_FINISHED) {
        dismiss(roster, member);
    } else if (progress == FEED_PASS_FINISHED) {
        finish_pass(roster, member);
    } else if (member->queue == &roster->urgent) {
        member->urgent_ns += SLICE_NS; /* not the time that passed, in which we may not have run */
        if (member->urgent_ns >= URGENT_NS)
            join_queue(member, &roster->ordinary);
    }
}

void roster_work(struct roster *roster) {
    if (roster->urgent)
        give_slice(roster, roster->urgent);
    if (roster->ordinary)
        give_slice(roster, roster->ordinary);
}
