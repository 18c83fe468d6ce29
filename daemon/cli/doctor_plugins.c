/* Doctor's check of the plugins in stock engines. */
#include "cli/doctor_checks.h"

static const char *label_of(const json_t *series, const char *name) {
    const char *value = text_at(json_at(series, "labels"), name);
    return value ? value : "unknown";
}

void doctor_check_plugins(struct doctor *doctor) {
    size_t i;
    const json_t *series;
    json_array_foreach(json_at(doctor->snapshot, "series"), i, series) {
        if (!text_is(series, "name", "infermeter_plugin_hooks_off"))
            continue;
        const char *plugin = label_of(series, "plugin");
        doctor_report(doctor, FINDING_PROBLEM, "plugin",
                      "The hook on %s of %s %s is off, because %s. The engine runs on, without that hook's figures.",
                      printable(label_of(series, "hook")), printable(plugin), printable(label_of(series, "version")),
                      printable(label_of(series, "reason")));
        doctor_fix(textf("pip show infermeter %s", shell_word(plugin)),
                   "a later infermeter may know this release; the engine's log has more");
    }
}
