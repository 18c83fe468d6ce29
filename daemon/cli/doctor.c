/* infermeter doctor: gathers the evidence, and runs the checks. */
#include "cli/doctor_checks.h"

#include <stdlib.h>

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
    doctor_check_health(&doctor);
    doctor_check_groups(&doctor);
    doctor_check_plugins(&doctor);
    doctor_check_proxies(&doctor);
    doctor_check_losses(&doctor);
    doctor_check_history(&doctor);
    doctor_check_gpu(&doctor);
    if (doctor.problems)
        styled_print(stdout, textf("\n" BAD "%s found." PLAIN "\n", figure_plural(doctor.problems, "problem")));
    else
        styled_print(stdout, "\n" GOOD "All is well." PLAIN "\n");
    json_decref(answer);
    inspect_free(&doctor.before);
    inspect_free(&doctor.after);
    remote_close(&doctor.remote);
    return doctor.problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
