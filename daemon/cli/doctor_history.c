/* Doctor's check of the history. Only what keeps it from being written now is a problem. */
#include "base/alloc.h"
#include "cli/doctor_checks.h"

#include <libgen.h>

typedef void history_fix(const struct doctor *doctor, const json_t *history);

static const char *file_word(const json_t *history, const char *ending) {
    return shell_word(textf("%s%s", printable(text_at(history, "path")), ending));
}

static const char *folder_word(const json_t *history) {
    return shell_word(dirname((char *)textf("%s", printable(text_at(history, "path")))));
}

static void fix_place(const struct doctor *doctor, const json_t *history) {
    (void)history;
    doctor_fix_setting(doctor, "history-dir", "DIR");
}

static void fix_room(const struct doctor *doctor, const json_t *history) {
    doctor_fix(textf("df -h %s", folder_word(history)), "free over a tenth of that disk, or else:");
    fix_place(doctor, history);
}

static void fix_rights(const struct doctor *doctor, const json_t *history) {
    doctor_fix(textf("namei -l %s", file_word(history, "")), "the daemon's user must be able to write there, or else:");
    fix_place(doctor, history);
}

static void fix_reader(const struct doctor *doctor, const json_t *history) {
    (void)doctor;
    doctor_fix(textf("sudo fuser -v %s", file_word(history, "")), "shows who has it open");
}

static void fix_size(const struct doctor *doctor, const json_t *history) {
    double mib = number_at(history, "limit_bytes") / (1 << 20);
    doctor_fix_setting(doctor, "history-size", textf("%.0fM", fmax(4 * mib, 1024)));
}

static void fix_damage(const struct doctor *doctor, const json_t *history) {
    (void)doctor;
    doctor_fix(textf("ls -l %s*", file_word(history, ".damaged-")), "what was set aside stays until you remove it");
}

static void fix_version(const struct doctor *doctor, const json_t *history) {
    doctor_fix(UPGRADE_COMMAND, "then restart the daemon, or else:");
    fix_place(doctor, history);
}

static const struct fault_rule {
    enum loss fault;
    history_fix *fix;
} RULES[] = {
    {LOSS_HISTORY_DISK_FULL, fix_room},   {LOSS_HISTORY_DISK_ERROR, fix_rights}, {LOSS_HISTORY_IN_USE, fix_place},
    {LOSS_HISTORY_HELD_OPEN, fix_reader}, {LOSS_HISTORY_TOO_SMALL, fix_size},    {LOSS_HISTORY_DAMAGED, fix_damage},
    {LOSS_HISTORY_NEWER, fix_version},
};

static bool is_current(const json_t *history, const struct fault_rule *rule) {
    return text_is(history, "fault", LOSSES[rule->fault].reason);
}

static void report_problem(struct doctor *doctor, const json_t *history) {
    doctor_report(doctor, FINDING_PROBLEM, "history", "%s", printable(text_at(history, "problem")));
    history_fix *fix = fix_place;
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (is_current(history, &RULES[i]))
            fix = RULES[i].fix;
    fix(doctor, history);
}

static void report_past_faults(struct doctor *doctor, const json_t *history) {
    const json_t *counts = json_at(doctor->snapshot, "losses.by_reason.history_faults");
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        enum loss fault = RULES[i].fault;
        double count = number_at(counts, LOSSES[fault].reason);
        if (!(count > 0) || is_current(history, &RULES[i]))
            continue;
        doctor_report(doctor, FINDING_NOTE, "history", "Earlier, %s (%s): %s.", figure_plural(count, "fault"),
                      LOSSES[fault].reason, LOSSES[fault].advice);
        RULES[i].fix(doctor, history);
    }
}

static void add_lost(struct buffer *list, double count, const char *noun, const char *rest) {
    if (count > 0)
        buffer_printf(list, "%s%s%s", list->size ? ", " : "", figure_plural(count, noun), rest);
}

static void report_lost(struct doctor *doctor, const json_t *history) {
    const json_t *counts = json_at(doctor->snapshot, "losses.by_reason.history_lost");
    struct buffer list = {0};
    add_lost(&list, number_at(counts, "requests"), "request", "");
    add_lost(&list, number_at(counts, "figures"), "slice", " of figures");
    add_lost(&list, number_at(counts, "incidents"), "incident", "");
    if (!list.size)
        return;
    bool has_cause = number_at(doctor->snapshot, "losses.history_faults") > 0 || json_at(history, "problem");
    doctor_report(doctor, FINDING_NOTE, "history", "It lacks %s%s.", scratch_take(&list),
                  has_cause ? "" : ", since its disk was too slow");
    if (!has_cause)
        fix_place(doctor, history);
}

static const char *way_to_turn_on(const struct doctor *doctor) {
    if (doctor_is_sidecar(doctor))
        return "give infermeter run or proxy an INFERMETER_HISTORY_DIR, with no --no-history and no size of 0";
    if (doctor_has_unit(doctor))
        return textf("set INFERMETER_HISTORY_SIZE=1G in %s, and restart the service",
                     service_settings_path(doctor->channel));
    return "start the daemon with --history-size 1G --history-dir DIR";
}

void doctor_check_history(struct doctor *doctor) {
    /* An older daemon has no such key. */
    const json_t *history = json_object_get(json_at(doctor->snapshot, "daemon"), "history");
    if (!history)
        return;
    if (json_is_null(history)) {
        doctor_report(doctor, FINDING_OK, "history", "It is off. To keep one, %s.", way_to_turn_on(doctor));
        return;
    }
    if (json_at(history, "problem"))
        report_problem(doctor, history);
    else
        doctor_report(doctor, FINDING_OK, "history", "It is on, and takes %s of %s in %s.",
                      figure_bytes(number_at(history, "bytes")), figure_bytes(number_at(history, "limit_bytes")),
                      printable(text_at(history, "path")));
    report_past_faults(doctor, history);
    report_lost(doctor, history);
}
