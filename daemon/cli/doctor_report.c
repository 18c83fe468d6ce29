#include "cli/doctor_report.h"

#include "base/options.h"
#include "reader/channel.h"

#include <stdarg.h>
#include <unistd.h>

enum { TOPIC_WIDTH = 10, INDENT = 9 + TOPIC_WIDTH, NARROWEST_TEXT = 20 };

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
    if (width >= NARROWEST_TEXT)
        text = wrapped("", text, width);
    while (*text) {
        styled_print(stdout, textf("%s%s\n", lead, take_line(&text)));
        lead = repeated(" ", INDENT);
    }
    doctor->problems += finding == FINDING_PROBLEM;
}

void doctor_fix(const char *command, const char *remark) {
    styled_print(stdout, textf("%*s" DIM "fix: " ACCENT "%s" DIM "%s%s" PLAIN "\n", INDENT, "", command,
                               remark ? "  # " : "", remark ? remark : ""));
}

const char *doctor_channel_flag(const struct doctor *doctor) {
    return shell_channel_flag(doctor->channel);
}

bool doctor_is_sidecar(const struct doctor *doctor) {
    return doctor->claimed && channel_has_mark(doctor->after.directory, doctor->channel, CHANNEL_TEMPORARY);
}

bool doctor_has_unit(const struct doctor *doctor) {
    return access("/run/systemd/system", F_OK) == 0 && access(service_settings_path(doctor->channel), F_OK) == 0;
}

/* NULL if the channel has no service on this host. */
static const char *unit_name(const struct doctor *doctor) {
    if (!doctor_has_unit(doctor))
        return NULL;
    return strcmp(doctor->channel, "default") == 0 ? "infermeterd"
                                                   : shell_word(textf("infermeterd@%s", doctor->channel));
}

const char *doctor_service_command(const struct doctor *doctor, const char *verb) {
    const char *unit = unit_name(doctor);
    return unit ? textf("sudo systemctl %s %s", verb, unit) : textf("infermeterd%s", doctor_channel_flag(doctor));
}

void doctor_fix_setting(const struct doctor *doctor, const char *flag, const char *value) {
    const char *restart = doctor_service_command(doctor, "restart");
    if (doctor_is_sidecar(doctor))
        doctor_fix(textf("export %s=%s", option_variable(flag).name, value), "then restart infermeter run or proxy");
    else if (unit_name(doctor))
        doctor_fix(textf("echo %s=%s | sudo tee -a %s && %s", option_variable(flag).name, value,
                         shell_word(service_settings_path(doctor->channel)), restart),
                   NULL);
    else
        doctor_fix(textf("%s --%s %s", restart, flag, value), "restart the daemon with this flag");
}

void doctor_fix_from_log(const struct doctor *doctor, const char *word) {
    const char *unit = unit_name(doctor);
    const char *pattern = shell_word(word);
    if (unit)
        doctor_fix(textf("sudo journalctl -u %s | grep %s", unit, pattern), "the log names the culprit");
    else
        doctor_fix(textf("grep %s LOG", pattern), "LOG is the daemon's standard error, which names the culprit");
}
