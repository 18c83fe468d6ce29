/* Doctor's checks of producers: those that the daemon drains, and why it does not drain the rest. */
#include "cli/doctor_checks.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#define UNKNOWN_GROUP ((gid_t)-1)

enum { MOST_NAMED = 3 };

static const char *describe(const struct inspected *segment) {
    if (segment->refusal)
        return printable(segment->name);
    return textf("pid %u (%s)", segment->pid, printable(*segment->model ? segment->model : segment->command));
}

static const char *path_word(const struct inspected *segment) {
    return shell_word(textf(IMSHM_DIRECTORY "/%s", segment->name));
}

static bool is_closed_to_us(const struct inspected *segment) {
    return S_ISREG(segment->mode) && (segment->refusal == LOSS_UNREADABLE || segment->refusal == LOSS_UNTRUSTED);
}

/* Whether it is, or may be, a running producer's. */
static bool may_be_live(const struct inspected *segment) {
    return segment->refusal ? is_closed_to_us(segment) || segment->refusal == LOSS_VERSION : segment->live;
}

static bool was_there_before(const struct doctor *doctor, const struct inspected *segment) {
    for (size_t i = 0; i < doctor->before.count; i++)
        if (strcmp(doctor->before.segments[i].name, segment->name) == 0)
            return true;
    return false;
}

/* The group that the daemon can read: the service's, or that of a daemon run by hand. */
static gid_t shared_group(const struct doctor *doctor, bool *is_automatic) {
    struct stat folder;
    *is_automatic =
        stat("/etc/infermeter", &folder) == 0 && (!doctor->process.pid || doctor->process.gid == folder.st_gid);
    if (*is_automatic)
        return folder.st_gid;
    return doctor->process.pid ? doctor->process.gid : UNKNOWN_GROUP;
}

static const char *group_word(gid_t gid) {
    if (gid == UNKNOWN_GROUP)
        return "GROUP";
    const struct group *group = getgrgid(gid);
    return group ? shell_word(group->gr_name) : textf("%u", gid);
}

static void explain_access(struct doctor *doctor, const struct inspected *segment) {
    bool is_automatic;
    gid_t gid = shared_group(doctor, &is_automatic);
    const struct passwd *owner = getpwuid(segment->uid);
    const char *user = owner ? shell_word(owner->pw_name) : textf("%u", segment->uid);
    const char *group = group_word(gid);
    doctor_report(doctor, FINDING_PROBLEM, "access",
                  "The daemon may not read the segment of %s: it has user %s, group %u and mode %04o.",
                  describe(segment), user, segment->gid, segment->mode & 07777);
    doctor_fix(textf("sudo chgrp -h %s %s && sudo chmod 660 %s", group, path_word(segment), path_word(segment)),
               gid == UNKNOWN_GROUP ? "for now, where GROUP is one of the daemon's" : "for now");
    if (segment->uid && owner)
        doctor_fix(textf("sudo usermod -aG %s %s", group, user), "for the model server's next start");
    if (!is_automatic)
        doctor_fix(textf("export INFERMETER_GROUP=%s", gid == UNKNOWN_GROUP ? "GID" : textf("%u", gid)),
                   "for the model server's next start");
}

/* False is no proof of the opposite, since the daemon may be in more groups than its own. */
static bool surely_may_read(const struct daemon_process *daemon, const struct inspected *segment) {
    return daemon->pid && !(segment->mode & S_IWOTH) &&
           (segment->uid == daemon->uid || (segment->gid == daemon->gid && (segment->mode & 060) == 060));
}

/* A segment that was there all along, and that the daemon beside us does not drain. */
static void explain_unseen(struct doctor *doctor, const struct inspected *segment) {
    const json_t *rejected = json_at(doctor->snapshot, "losses.by_reason.segments_rejected");
    if (segment->refusal == LOSS_VERSION || (json_at(rejected, "version") && json_object_size(rejected) == 1)) {
        doctor_report(doctor, FINDING_PROBLEM, "version", "The daemon cannot read %s: %s.", describe(segment),
                      segment->refusal == LOSS_VERSION ? segment->detail : "its protocol is newer");
        doctor_fix(textf(UPGRADE_COMMAND " && %s", doctor_service_command(doctor, "restart")),
                   "or rebuild the model server with this version's infermeter.h");
    } else if ((json_at(rejected, "unreadable") || json_at(rejected, "untrusted")) &&
               !surely_may_read(&doctor->process, segment)) {
        explain_access(doctor, segment);
    } else if (!(number_at(doctor->snapshot, "losses.producers_waiting") > 0)) {
        doctor_report(doctor, FINDING_PROBLEM, "producers", "The daemon has set %s aside, as its segment is damaged.",
                      describe(segment));
        doctor_fix(segment->refusal ? textf("sudo fuser -k -TERM %s", path_word(segment))
                                    : textf("kill %u", segment->pid),
                   "then start that server again");
    }
}

/* Returns how many of the channel's producers run beside us. */
static size_t check_segments(struct doctor *doctor) {
    size_t running = 0;
    size_t unseen = 0;
    for (size_t i = 0; i < doctor->after.count; i++) {
        const struct inspected *segment = &doctor->after.segments[i];
        if (strcmp(segment->channel, doctor->channel) != 0 || !may_be_live(segment))
            continue;
        running++;
        bool is_unseen = doctor->snapshot && doctor->claimed && !snapshot_producer(doctor->snapshot, segment->name) &&
                         was_there_before(doctor, segment);
        if (is_unseen && unseen < MOST_NAMED)
            explain_unseen(doctor, segment);
        unseen += is_unseen;
        if (segment->refusal || segment->minor_version <= IMSHM_MINOR)
            continue;
        doctor_report(doctor, FINDING_NOTE, "version",
                      "The client in %s speaks protocol %d.%u, and this tool %d.%d, so what is new may be missing.",
                      describe(segment), IMSHM_MAJOR, segment->minor_version, IMSHM_MAJOR, IMSHM_MINOR);
        doctor_fix(UPGRADE_COMMAND, NULL);
    }
    if (unseen > MOST_NAMED)
        doctor_report(doctor, FINDING_NOTE, "producers", "%zu more are not drained.", unseen - MOST_NAMED);
    return running;
}

static void fix_sharing(void) {
    doctor_fix("docker run --ipc=host ...",
               "for each container; in a pod, mount one emptyDir with medium: Memory at " IMSHM_DIRECTORY " in both");
}

/* Returns whether it found producers that are cut off from the daemon. */
static bool check_sharing(struct doctor *doctor, size_t running_here, size_t drained) {
    pid_t pid = doctor->claimed ? process_find_in_another_shm(doctor->channel) : 0;
    bool apart = doctor->snapshot && !doctor->claimed;
    if (pid) {
        doctor_report(doctor, drained ? FINDING_NOTE : FINDING_PROBLEM, "memory",
                      "Pid %d records on channel %s in a separate " IMSHM_DIRECTORY ", which this daemon cannot see.",
                      pid, doctor->channel);
    } else if (apart && (doctor->remote.on_this_host || (running_here && !drained))) {
        doctor_report(doctor, running_here || !drained ? FINDING_PROBLEM : FINDING_NOTE, "memory",
                      "The daemon has a separate " IMSHM_DIRECTORY ", so it cannot see %s here.",
                      running_here ? textf("the %s", figure_plural(running_here, "producer")) : "producers that start");
    } else {
        return false;
    }
    fix_sharing();
    return true;
}

/* Channels that have a daemon of their own matter only to someone who has found nothing on this one. */
static void check_other_channels(struct doctor *doctor, bool found_nothing) {
    const char *last = "";
    size_t named = 0;
    for (size_t i = 0; i < doctor->after.count; i++) {
        const struct inspected *segment = &doctor->after.segments[i];
        if (!may_be_live(segment) || !strcmp(segment->channel, doctor->channel) || !strcmp(segment->channel, last))
            continue;
        last = segment->channel;
        bool served = inspect_has_daemon(&doctor->after, last);
        if (served && !found_nothing)
            continue;
        named++;
        if (named > MOST_NAMED)
            continue;
        doctor_report(doctor, FINDING_NOTE, "channel", "There is a producer on channel %s, which has %s daemon: %s.",
                      last, served ? "its own" : "no", describe(segment));
        if (served)
            doctor_fix(textf("infermeter top --channel %s", last), NULL);
        else
            doctor_fix(textf("export INFERMETER_CHANNEL=%s", doctor->channel), "then restart that server");
    }
    if (named > MOST_NAMED)
        doctor_report(doctor, FINDING_NOTE, "channel", "%s producers too: see ls " IMSHM_DIRECTORY ".",
                      named - MOST_NAMED == 1 ? "One more channel has"
                                              : textf("%zu more channels have", named - MOST_NAMED));
}

static void report_off(struct doctor *doctor, const char *who, double pid) {
    doctor_report(doctor, FINDING_PROBLEM, "level", "The level of %s is off, so it records nothing.", who);
    doctor_fix(textf("infermeter level basic%s --pid %.0f", doctor_channel_flag(doctor), pid), NULL);
}

static void check_levels(struct doctor *doctor) {
    size_t i;
    const json_t *producer;
    json_array_foreach(json_at(doctor->snapshot, "producers"), i, producer) {
        double pid = number_at(producer, "pid");
        const char *who =
            textf("pid %.0f (%s)", pid,
                  printable(text_at(producer, json_at(producer, "model_name") ? "model_name" : "command")));
        if (text_is(producer, "level", "off"))
            report_off(doctor, who, pid);
    }
    for (i = 0; i < doctor->after.count; i++) {
        const struct inspected *segment = &doctor->after.segments[i];
        if (segment->live && !segment->refusal && !segment->level && strcmp(segment->channel, doctor->channel) == 0 &&
            !snapshot_producer(doctor->snapshot, segment->name))
            report_off(doctor, describe(segment), segment->pid);
    }
}

void doctor_check_producers(struct doctor *doctor) {
    size_t drained = json_array_size(json_at(doctor->snapshot, "producers"));
    double records = number_at(doctor->snapshot, "losses.records_applied");
    if (drained)
        doctor_report(doctor, FINDING_OK, "producers", "The daemon drains %s, and has applied %s.",
                      figure_plural(drained, "producer"), figure_plural(records, "record"));
    size_t running = check_segments(doctor);
    bool nothing = !check_sharing(doctor, running, drained) && !running && !drained;
    if (!doctor->snapshot && running)
        doctor_report(doctor, FINDING_OK, "producers", "Channel %s has %s here.", doctor->channel,
                      figure_plural(running, "producer"));
    if (nothing && records > 0) {
        doctor_report(doctor, FINDING_NOTE, "producers", "None is running now. Earlier ones left %s.",
                      figure_plural(records, "record"));
    } else if (nothing && (doctor->snapshot || doctor->remote.on_this_host)) {
        doctor_report(doctor, FINDING_PROBLEM, "producers", "No process has called infermeter_open on channel %s.",
                      doctor->channel);
        doctor_fix(textf("INFERMETER_CHANNEL=%s YOUR_SERVER", doctor->channel),
                   "if it is running, have it print infermeter_error_text()");
    }
    check_other_channels(doctor, nothing);
    check_levels(doctor);
}
