/* Doctor's checks of the daemon and of /dev/shm. */
#include "base/text.h"
#include "base/version.h"
#include "cli/doctor_checks.h"

#include <errno.h>
#include <grp.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A new producer takes a ring of 1 MiB and a little more. It also leaves a sixteenth of /dev/shm to
 * the host, and its rings leave a quarter, though never more than AMPLE_ROOM. */
enum { ROOM_FOR_A_PRODUCER = (1 << 20) + (128 << 10), AMPLE_ROOM = 1 << 30 };

static const char *this_command(const struct doctor *doctor, const char *address) {
    return textf("infermeter doctor%s --url %s%s", doctor_channel_flag(doctor), shell_word(address),
                 shell_flag("token-file", doctor->remote.target->token_file));
}

/* For when the channel's daemon is not at the address that was tried. */
static void fix_address(const struct doctor *doctor, bool address_is_taken) {
    const char *start = doctor_service_command(doctor, "start");
    const char *address = doctor->remote.address.bytes;
    if (*doctor->process.address)
        doctor_fix(this_command(doctor, doctor->process.address), NULL);
    else if (doctor->claimed)
        doctor_fix("sudo ss -lptx | grep infermeterd", "then give its address with --url");
    else if (address_is_taken)
        doctor_fix_setting(doctor, "listen", "127.0.0.1:PORT");
    else if (text_starts_with(start, "sudo") || !doctor->remote.target->url)
        doctor_fix(start, NULL);
    else if (doctor->remote.on_this_host)
        doctor_fix(textf("%s --listen %s", start,
                         shell_word(text_starts_with(address, "http") ? strstr(address, "//") + 2 : address)),
                   NULL);
    else
        doctor_fix(textf("%s --listen 0.0.0.0:PORT", start), "on that host; by default it listens on loopback only");
}

static const char *who_has_channel(const struct doctor *doctor) {
    if (doctor->claimed)
        return textf("The daemon of channel %s runs here, at another address.", doctor->channel);
    return textf("No daemon is running on channel %s%s.", doctor->channel, doctor->remote.on_this_host ? "" : " here");
}

static void fix_socket_access(const char *address) {
    struct stat socket;
    const struct group *group = stat(strchr(address, ':') + 1, &socket) == 0 ? getgrgid(socket.st_gid) : NULL;
    doctor_fix(textf("sudo usermod -aG %s \"$USER\"", group ? shell_word(group->gr_name) : "infermeter"),
               "then log in again");
}

static void explain_no_answer(struct doctor *doctor) {
    const struct remote *remote = &doctor->remote;
    const char *address = remote->address.bytes;
    const char *after_scheme = strchr(address, ':');
    bool is_elsewhere = remote->failure == REMOTE_ABSENT || remote->failure == REMOTE_NOT_THE_DAEMON ||
                        (remote->failure == REMOTE_SILENT && !doctor->claimed);
    doctor_report(doctor, FINDING_PROBLEM, "daemon", "%s.%s", remote->problem.bytes,
                  is_elsewhere ? textf(" %s", who_has_channel(doctor)) : "");
    if (is_elsewhere)
        fix_address(doctor, remote->failure != REMOTE_ABSENT && remote->on_this_host);
    else if (remote->failure == REMOTE_SILENT && doctor->process.stopped)
        doctor_fix(textf("kill -CONT %d", doctor->process.pid), "it has been suspended");
    else if (remote->failure == REMOTE_SILENT)
        doctor_fix(doctor_service_command(doctor, "restart"), "restart it, or allow more time with --timeout");
    else if (remote->failure == REMOTE_FORBIDDEN_SOCKET)
        fix_socket_access(address);
    else if (remote->failure == REMOTE_UNAUTHORIZED)
        doctor_fix(textf("sudo infermeter doctor%s --url %s%s --token-file /etc/infermeter/token",
                         doctor_channel_flag(doctor), shell_word(address),
                         shell_flag("ca-file", remote->target->ca_file)),
                   "or the file that the daemon's LoadCredential or --token-file names");
    else if (remote->failure == REMOTE_UNTRUSTED)
        doctor_fix(textf("%s --ca-file CERT.pem", this_command(doctor, address)),
                   "with a host name that the certificate has");
    else if (remote->failure == REMOTE_WRONG_SCHEME)
        doctor_fix(
            this_command(doctor, textf("%s%s", text_starts_with(address, "https") ? "http" : "https", after_scheme)),
            NULL);
    else
        doctor_fix(UPGRADE_COMMAND, "or use the tool that came with the daemon");
}

void doctor_check_daemon(struct doctor *doctor, const json_t *answer) {
    const char *address = printable(doctor->remote.address.bytes);
    const char *version = printable(text_at(answer, "daemon.version"));
    if (!answer) {
        explain_no_answer(doctor);
    } else if (!doctor->snapshot) {
        const char *served = text_at(answer, "daemon.channel");
        doctor_report(doctor, FINDING_PROBLEM, "daemon", "%s serves channel %s, not %s. %s", address, printable(served),
                      doctor->channel, who_has_channel(doctor));
        if (!doctor->claimed)
            doctor_fix(textf("export INFERMETER_CHANNEL=%s", shell_word(served)), "here and for the model server; or:");
        fix_address(doctor, true);
    } else {
        doctor_report(doctor, FINDING_OK, "daemon", "infermeterd %s serves channel %s at %s, up %s.", version,
                      doctor->channel, address, figure_age(number_at(answer, "daemon.uptime_seconds")));
        if (strcmp(version, INFERMETER_VERSION) == 0)
            return;
        doctor_report(doctor, FINDING_NOTE, "version", "The daemon is %s, and this tool is " INFERMETER_VERSION ".",
                      version);
        doctor_fix(doctor_service_command(doctor, "restart"), "restart it, if it has been upgraded");
    }
}

static void fix_room(const struct doctor *doctor, double capacity) {
    double ours = 0;
    for (size_t i = 0; i < doctor->after.count; i++)
        ours += (double)doctor->after.segments[i].used_bytes;
    const char *size = textf("%.0fM", fmax(2 * capacity / (1 << 20), 256));
    doctor_fix(textf("sudo mount -o remount,size=%s " IMSHM_DIRECTORY, size), textf("in Docker: --shm-size=%s", size));
    doctor_fix("sudo du -ah " IMSHM_DIRECTORY " | sort -h | tail",
               textf("or free some; segments take %s", figure_bytes(ours)));
}

static void check_room(struct doctor *doctor, double room, double capacity) {
    const char *figures = textf("%s free of %s", figure_bytes(room), figure_bytes(capacity));
    if (room < fmax(ROOM_FOR_A_PRODUCER, fmin(capacity / 16, AMPLE_ROOM))) {
        doctor_report(doctor, FINDING_PROBLEM, "memory",
                      IMSHM_DIRECTORY " is too full for a new producer or thread, with %s.", figures);
        fix_room(doctor, capacity);
    } else if (room < fmin(capacity / 4, AMPLE_ROOM)) {
        doctor_report(doctor, FINDING_NOTE, "memory",
                      IMSHM_DIRECTORY " is nearly full, with %s: a new producer would get no ring for its samples.",
                      figures);
        fix_room(doctor, capacity);
    } else {
        doctor_report(doctor, FINDING_OK, "memory", IMSHM_DIRECTORY " has %s.", figures);
    }
}

void doctor_check_memory(struct doctor *doctor) {
    struct statvfs tmpfs;
    if (doctor->snapshot && !doctor->claimed && !doctor->remote.on_this_host) {
        doctor_report(doctor, FINDING_NOTE, "memory",
                      "The daemon is on another host. Run doctor there to check its " IMSHM_DIRECTORY ".");
    } else if (statvfs(IMSHM_DIRECTORY, &tmpfs) != 0) {
        doctor_report(doctor, FINDING_PROBLEM, "memory", IMSHM_DIRECTORY " cannot be used: %s.", strerror(errno));
        doctor_fix("sudo mkdir -p " IMSHM_DIRECTORY " && sudo mount -t tmpfs tmpfs " IMSHM_DIRECTORY, NULL);
    } else if (access(IMSHM_DIRECTORY, R_OK | W_OK | X_OK) != 0) {
        doctor_report(doctor, FINDING_PROBLEM, "memory", "No segment can be made in " IMSHM_DIRECTORY ": %s.",
                      strerror(errno));
        doctor_fix(tmpfs.f_flag & ST_RDONLY ? "sudo mount -o remount,rw " IMSHM_DIRECTORY
                                            : "sudo chmod 1777 " IMSHM_DIRECTORY,
                   NULL);
    } else if (tmpfs.f_files && !tmpfs.f_favail) {
        doctor_report(doctor, FINDING_PROBLEM, "memory", IMSHM_DIRECTORY " is full: it may hold no more files.");
        doctor_fix("sudo mount -o remount,nr_inodes=1m " IMSHM_DIRECTORY, NULL);
    } else if (!tmpfs.f_blocks) {
        doctor_report(doctor, FINDING_OK, "memory", IMSHM_DIRECTORY " has no limit.");
    } else {
        double block = (double)tmpfs.f_frsize;
        check_room(doctor, (double)tmpfs.f_bavail * block, (double)tmpfs.f_blocks * block);
    }
}
