/* What the checks of infermeter doctor share: the evidence, and the way that a finding is told. */
#pragma once

#include "cli/processes.h"
#include "cli/remote.h"
#include "cli/snapshot.h"
#include "cli/styled.h"
#include "reader/inspect.h"

#define UPGRADE_COMMAND "sudo apt-get install --only-upgrade infermeter"

struct doctor {
    struct remote remote;
    const char *channel;
    json_t *snapshot; /* NULL unless the channel's daemon answered */
    /* Every channel's segments, from before the snapshot and from after it. One that is in both was
     * there for the daemon to see, however producers come and go. */
    struct inspection before;
    struct inspection after;
    bool claimed; /* a daemon holds the channel in our /dev/shm */
    struct daemon_process process;
    size_t problems;
};

/* A note is worth knowing, but does not explain missing figures and does not fail the run. */
enum finding { FINDING_OK, FINDING_NOTE, FINDING_PROBLEM };

void doctor_report(struct doctor *doctor, enum finding finding, const char *topic, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* A command for the last finding. `remark`, unless NULL, follows as a shell comment. */
void doctor_fix(const char *command, const char *remark);

/* Who starts the channel's daemon: infermeter run or proxy; or systemd. */
bool doctor_is_sidecar(const struct doctor *doctor);
bool doctor_has_unit(const struct doctor *doctor);

/* Parts of commands, as scratch text. They suit the service if there is one, and else a daemon run by hand. */
const char *doctor_service_command(const struct doctor *doctor, const char *verb); /* one of systemctl's */
const char *doctor_channel_flag(const struct doctor *doctor);
void doctor_fix_setting(const struct doctor *doctor, const char *flag, const char *value);
void doctor_fix_from_log(const struct doctor *doctor, const char *word);
