/* Doctor's check of what the daemon has counted as dropped, invalid or refused. */
#include "base/alloc.h"
#include "cli/doctor.h"

/* What the snapshot calls the total that a cause adds to. */
static const char *total_key(enum loss loss) {
    const char *name = CATALOG[LOSSES[loss].metric].name + strlen("infermeter_");
    return textf("%.*s", (int)(strlen(name) - strlen("_total")), name);
}

/* These leave the figures whole. So does a rejected segment that is gone; one that is still there
 * has been reported with the producers. */
static bool is_harmless(const struct doctor *doctor, enum loss loss) {
    return loss == LOSS_REMOVED || loss == LOSS_LOG_ROOM || loss == LOSS_LOG_RATE || loss == LOSS_GPU_CAPTURING ||
           loss == LOSS_ZERO_TIME || LOSSES[loss].metric == METRIC_INPUT_REPAIRED ||
           (LOSSES[loss].metric == METRIC_SEGMENTS_REJECTED && doctor->claimed);
}

static double largest_ring_kib(const struct doctor *doctor) {
    size_t i;
    const json_t *producer;
    double largest = 0;
    json_array_foreach(json_at(doctor->snapshot, "producers"), i, producer) {
        if (number_at(producer, "records_dropped") > 0)
            largest = fmax(largest, number_at(producer, "ring_bytes") / 1024);
    }
    return largest ? largest : 1024;
}

static void fix(const struct doctor *doctor, enum loss loss) {
    const char *again = "then restart the model server";
    switch (loss) {
    case LOSS_RING_FULL:
    case LOSS_LOG_ROOM:
        doctor_fix(textf("export INFERMETER_RING_KB=%.0f", fmin(fmax(4 * largest_ring_kib(doctor), 1024), 262144)),
                   again);
        break;
    case LOSS_RING_BUSY:
    case LOSS_NO_RING:
    case LOSS_REFUSED_NO_ROOM:
        doctor_fix("sudo mount -o remount,size=50% " IMSHM_DIRECTORY, again);
        break;
    case LOSS_UNKNOWN_KIND:
    case LOSS_VERSION:
    case LOSS_BAD_TYPE:
        doctor_fix("sudo apt-get install --only-upgrade infermeter", "then restart the daemon");
        break;
    case LOSS_LOG_RATE:
        doctor_fix_setting(doctor, "log-rate", "1000");
        break;
    case LOSS_FAMILY_LIMIT:
        doctor_fix_from_log(doctor, total_key(loss));
        doctor_fix_setting(doctor, "max-family-series", "100000");
        break;
    case LOSS_QUANTILE_MEMORY:
        doctor_fix_setting(doctor, "max-quantile-memory", "512M");
        break;
    case LOSS_DISCARDED:
        doctor_fix(doctor_service_command(doctor, "enable"), "have it start before the model server");
        break;
    default:
        doctor_fix_from_log(doctor, LOSSES[loss].reason ? textf("reason=%s", LOSSES[loss].reason) : total_key(loss));
    }
}

/* Returns whether anything was counted for this cause. */
static bool check_cause(struct doctor *doctor, const json_t *losses, enum loss loss) {
    const char *reason = LOSSES[loss].reason, *key = total_key(loss);
    double count = number_at(losses, reason ? textf("by_reason.%s.%s", key, reason) : key);
    /* The three limits on series share one count, which is told once. */
    if (!(count > 0) || loss == LOSS_SERIES_LIMIT || loss == LOSS_MODEL_LIMIT)
        return false;
    doctor_report(doctor, is_harmless(doctor, loss) ? FINDING_NOTE : FINDING_PROBLEM, "losses", "%s %s%s: %s.",
                  figure_count(count), key, reason ? textf(" (%s)", reason) : "",
                  loss == LOSS_FAMILY_LIMIT ? "--max-family-series, --max-series or --max-models was passed"
                                            : LOSSES[loss].advice);
    fix(doctor, loss);
    return true;
}

void doctor_check_losses(struct doctor *doctor) {
    const json_t *losses = json_at(doctor->snapshot, "losses");
    double waiting = number_at(losses, "producers_waiting");
    double records = number_at(losses, "records_dropped") + number_at(losses, "records_invalid");
    bool any = waiting > 0;
    if (!losses)
        return;
    if (waiting > 0) {
        double drained = (double)json_array_size(json_at(doctor->snapshot, "producers"));
        doctor_report(doctor, FINDING_PROBLEM, "producers", "--max-producers leaves %s undrained.",
                      figure_plural(waiting, "producer"));
        doctor_fix_setting(doctor, "max-producers", textf("%.0f", 2 * (drained + waiting)));
    }
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++)
        any |= check_cause(doctor, losses, loss);
    if (any)
        return;
    if (records > 0) {
        doctor_report(doctor, FINDING_PROBLEM, "losses", "%s lost, for reasons that are newer than this tool.",
                      figure_plural(records, "record"));
        doctor_fix(textf("infermeter top --url %s", shell_word(doctor->remote.address.bytes)), "lists them");
    } else {
        doctor_report(doctor, FINDING_OK, "losses", "Nothing has been dropped, refused or found invalid.");
    }
}
