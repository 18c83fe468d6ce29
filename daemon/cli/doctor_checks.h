/* The checks of infermeter doctor, in the order that they run. */
#pragma once

#include "cli/doctor_report.h"

/* `answer` is the snapshot that came, whatever its channel, or NULL. */
void doctor_check_daemon(struct doctor *doctor, const json_t *answer);
void doctor_check_memory(struct doctor *doctor);
void doctor_check_producers(struct doctor *doctor);
void doctor_check_health(struct doctor *doctor);
void doctor_check_groups(struct doctor *doctor);
void doctor_check_plugins(struct doctor *doctor);
void doctor_check_proxies(struct doctor *doctor);
void doctor_check_losses(struct doctor *doctor);
void doctor_check_history(struct doctor *doctor);
void doctor_check_gpu(struct doctor *doctor);
