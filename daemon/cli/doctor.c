/* infermeter doctor: gathers the evidence, runs the checks, and words what they find. */
#include "cli/doctor.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdarg.h>
#include <unistd.h>

enum { TOPIC_WIDTH = 10, INDENT = 9 + TOPIC_WIDTH };

void doctor_report(struct doctor *doctor, enum finding finding, const char *topic, const char *format, ...) {
    static const char *const MARKS[] = {GOOD "ok", WARN "note", BAD "PROBLEM"};
    va_list values;
    va_start(values, format);
    const char *text = textv(format, values);
    va_end(values);
    /* Only a terminal gets its lines broken, so that grep finds a finding whole. */
    int width = isatty(STDOUT_FILENO) ? output_width() - INDENT : 0;
    const char *lead =
        textf("%s" BOLD "%s" PLAIN, fitted(MARKS[finding], INDENT - TOPIC_WIDTH), fitted(topic, TOPIC_WIDTH));
    for (char *rest = (char *)(width >= 20 ? wrapped("", text, width) : text), *line;
         (line = strsep(&rest, "\n")) && *line;) {
        styled_print(stdout, textf("%s%s\n", lead, line));
        lead = repeated(" ", INDENT);
    }
    doctor->problems += finding == FINDING_PROBLEM;
}

void doctor_fix(const char *command, const char *remark) {
    styled_print(stdout, textf("%*s" DIM "fix: " ACCENT "%s" DIM "%s%s" PLAIN "\n", INDENT, "", command,
                               remark ? "  # " : "", remark ? remark : ""));
}

static bool is_default(const struct doctor *doctor) {
    return strcmp(doctor->channel, "default") == 0;
}

const char *doctor_channel_flag(const struct doctor *doctor) {
    return is_default(doctor) ? "" : textf(" --channel %s", shell_word(doctor->channel));
}

/* NULL if the channel has no service on this host. */
static const char *unit_name(const struct doctor *doctor) {
    if (access("/run/systemd/system", F_OK) != 0 || access(service_settings_path(doctor->channel), F_OK) != 0)
        return NULL;
    return is_default(doctor) ? "infermeterd" : shell_word(textf("infermeterd@%s", doctor->channel));
}

const char *doctor_service_command(const struct doctor *doctor, const char *verb) {
    const char *unit = unit_name(doctor);
    return unit ? textf("sudo systemctl %s %s", verb, unit) : textf("infermeterd%s", doctor_channel_flag(doctor));
}

void doctor_fix_setting(const struct doctor *doctor, const char *flag, const char *value) {
    const char *restart = doctor_service_command(doctor, "restart");
    char *variable = (char *)textf("INFERMETER_%s", flag);
    for (char *c = variable; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    if (unit_name(doctor))
        doctor_fix(textf("echo %s=%s | sudo tee -a %s && %s", variable, value,
                         shell_word(service_settings_path(doctor->channel)), restart),
                   NULL);
    else
        doctor_fix(textf("%s --%s %s", restart, flag, value), "restart the daemon with this flag");
}

void doctor_fix_from_log(const struct doctor *doctor, const char *word) {
    const char *unit = unit_name(doctor), *pattern = shell_word(word);
    if (unit)
        doctor_fix(textf("sudo journalctl -u %s | grep %s", unit, pattern), "the log names the culprit");
    else
        doctor_fix(textf("grep %s LOG", pattern), "LOG is the daemon's standard error, which names the culprit");
}

int doctor_run(const struct arguments *arguments) {
    struct doctor doctor = {.channel = target_channel(&arguments->target)};
    if (!remote_open(&doctor.remote, &arguments->target)) {
        remote_close(&doctor.remote);
        return EXIT_USAGE;
    }
    inspect_segments(&doctor.before, NULL);
    json_t *answer = remote_snapshot(&doctor.remote);
    inspect_segments(&doctor.after, NULL);
    const char *served = text_at(answer, "daemon.channel");
    if (served && arguments->target.url && !arguments->target.channel && imshm_channel_is_valid(served))
        doctor.channel = served;
    doctor.snapshot = served && strcmp(served, doctor.channel) == 0 ? answer : NULL;
    doctor.claimed = inspect_has_daemon(&doctor.after, doctor.channel);
    doctor.process = process_find_daemon(doctor.channel);

    doctor_check_daemon(&doctor, answer);
    doctor_check_memory(&doctor);
    doctor_check_producers(&doctor);
    doctor_check_losses(&doctor);
    doctor_check_gpu(&doctor);
    styled_print(stdout, doctor.problems
                             ? textf("\n" BAD "%s found." PLAIN "\n", figure_plural(doctor.problems, "problem"))
                             : "\n" GOOD "All is well." PLAIN "\n");
    json_decref(answer);
    inspect_free(&doctor.before);
    inspect_free(&doctor.after);
    remote_close(&doctor.remote);
    return doctor.problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
