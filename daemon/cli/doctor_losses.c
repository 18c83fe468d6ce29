/* Doctor's check of what the daemon has counted as dropped, invalid or refused. It goes by the names
 * in the snapshot, since the daemon may be older or newer than this tool. */
#include "cli/doctor_checks.h"

#define RESTART_SERVER "then restart the model server"

/* One count in the snapshot's losses. */
struct counted_loss {
    const char *key;
    const char *reason; /* NULL if the total has no reasons */
    double count;
};

typedef void loss_fix(const struct doctor *doctor, const struct counted_loss *loss);

static void fix_from_log(const struct doctor *doctor, const struct counted_loss *loss) {
    doctor_fix_from_log(doctor, loss->reason ? textf("reason=%s", loss->reason) : loss->key);
}

static void fix_ring_size(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)loss;
    double largest_kib = 0;
    size_t i;
    const json_t *producer;
    json_array_foreach(json_at(doctor->snapshot, "producers"), i, producer) {
        if (number_at(producer, "records_dropped") > 0)
            largest_kib = fmax(largest_kib, number_at(producer, "ring_bytes") / 1024);
    }
    double wanted_kib = 4 * (largest_kib ? largest_kib : 1024);
    doctor_fix(textf("export INFERMETER_RING_KB=%.0f", fmin(fmax(wanted_kib, 1024), 262144)), RESTART_SERVER);
}

static void fix_shm_size(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)doctor;
    (void)loss;
    doctor_fix("sudo mount -o remount,size=50% " IMSHM_DIRECTORY, RESTART_SERVER);
}

static void fix_version(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)doctor;
    (void)loss;
    doctor_fix(UPGRADE_COMMAND, "then restart the daemon");
}

static void fix_log_rate(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)loss;
    doctor_fix_setting(doctor, "log-rate", "1000");
}

static void fix_log_target(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)loss;
    doctor_fix_setting(doctor, "log-level", "warn");
}

static void fix_series_limit(const struct doctor *doctor, const struct counted_loss *loss) {
    fix_from_log(doctor, loss);
    doctor_fix_setting(doctor, "max-family-series", "100000");
}

static void fix_quantile_memory(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)loss;
    doctor_fix_setting(doctor, "max-quantile-memory", "512M");
}

static void fix_start_order(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)loss;
    doctor_fix(doctor_service_command(doctor, "enable"), "have it start before the model server");
}

static void fix_open_requests(const struct doctor *doctor, const struct counted_loss *loss) {
    fix_from_log(doctor, loss);
    doctor_fix_setting(doctor, "max-open-requests", "1000000");
}

static void fix_schedstat(const struct doctor *doctor, const struct counted_loss *loss) {
    (void)doctor;
    (void)loss;
    doctor_fix("cat /proc/thread-self/schedstat",
               "beside the server; it needs /proc, and a kernel with CONFIG_SCHED_INFO");
}

/* The first rule that matches applies. A loss that leaves the figures whole is only a note. */
static const struct loss_rule {
    const char *key;    /* NULL matches any */
    const char *reason; /* the same */
    enum finding finding;
    loss_fix *fix;
    const char *advice; /* NULL for the catalog's */
} RULES[] = {
    {"records_dropped", "ring_full", FINDING_PROBLEM, fix_ring_size, NULL},
    {"records_dropped", "ring_busy", FINDING_PROBLEM, fix_shm_size, NULL},
    {"records_dropped", "no_ring", FINDING_PROBLEM, fix_shm_size, NULL},
    {"records_dropped", "unknown_kind", FINDING_PROBLEM, fix_version, NULL},
    {"records_dropped", "series_removed", FINDING_NOTE, fix_from_log, NULL},
    {"records_dropped", "log_no_room", FINDING_NOTE, fix_ring_size, NULL},
    {"records_dropped", "log_rate", FINDING_NOTE, fix_log_rate, NULL},
    {"records_dropped", "gpu_capturing", FINDING_NOTE, fix_from_log, NULL},
    {"records_dropped", "no_schedstat", FINDING_NOTE, fix_schedstat, NULL},
    {"records_invalid", "zero_time", FINDING_NOTE, fix_from_log, NULL},
    {"records_invalid", "not_a_rank", FINDING_PROBLEM, fix_from_log,
     "a producer arrived at a round, but is no rank: call infermeter_join first, and see that it is not refused"},
    {"open_requests_evicted", NULL, FINDING_PROBLEM, fix_open_requests, NULL},
    {"arrivals_skipped", NULL, FINDING_NOTE, fix_from_log, NULL},
    {"segments_rejected", "version", FINDING_PROBLEM, fix_version, NULL},
    {"segments_discarded", NULL, FINDING_PROBLEM, fix_start_order, NULL},
    {"series_overflow", NULL, FINDING_PROBLEM, fix_series_limit,
     "--max-family-series, --max-series or --max-models was passed"},
    {"series_rejected", "no_room", FINDING_PROBLEM, fix_shm_size, NULL},
    {"series_rejected", "bad_type", FINDING_PROBLEM, fix_version, NULL},
    {"input_repaired", NULL, FINDING_NOTE, fix_from_log, NULL},
    {"quantiles_coarsened", NULL, FINDING_NOTE, fix_quantile_memory,
     "histograms need more than --max-quantile-memory, so some quantiles are less exact"},
    {"exemplars_evicted", NULL, FINDING_NOTE, fix_from_log, NULL},
    {"log_lines_lost", NULL, FINDING_NOTE, fix_log_target, "a slow or full log target did not take them"},
    /* Only a daemon of 0.1.0 counts these. */
    {"quantile_samples_dropped", NULL, FINDING_PROBLEM, fix_quantile_memory,
     "histograms need more than --max-quantile-memory, so some quantiles are absent"},
    {NULL, NULL, FINDING_PROBLEM, fix_from_log, NULL},
};

static bool matches(const char *pattern, const char *text) {
    return !pattern || (text && strcmp(pattern, text) == 0);
}

static const struct loss_rule *find_rule(const struct counted_loss *loss) {
    const struct loss_rule *rule = RULES;
    while ((rule->key && strcmp(rule->key, loss->key) != 0) || !matches(rule->reason, loss->reason))
        rule++;
    return rule;
}

static bool adds_to(enum loss cause, const char *key) {
    return strcmp(CATALOG[LOSSES[cause].metric].name, textf("infermeter_%s_total", key)) == 0;
}

static bool is_in_catalog(const char *key) {
    for (enum loss cause = LOSS_NONE + 1; cause < LOSS_COUNT; cause++)
        if (adds_to(cause, key))
            return true;
    return false;
}

static const char *catalog_advice(const struct counted_loss *loss) {
    for (enum loss cause = LOSS_NONE + 1; cause < LOSS_COUNT; cause++)
        if (adds_to(cause, loss->key) && matches(LOSSES[cause].reason, loss->reason))
            return LOSSES[cause].advice;
    return "the cause is newer than this tool";
}

static enum finding finding_of(const struct doctor *doctor, const struct loss_rule *rule, const char *key) {
    /* Beside the daemon, a rejected segment that is still there has been reported with the producers. */
    if (doctor->claimed && strcmp(key, "segments_rejected") == 0)
        return FINDING_NOTE;
    /* A newer daemon's total may well be routine. */
    if (!rule->key && !is_in_catalog(key))
        return FINDING_NOTE;
    return rule->finding;
}

static void report_loss(struct doctor *doctor, const struct counted_loss *loss) {
    const struct loss_rule *rule = find_rule(loss);
    doctor_report(doctor, finding_of(doctor, rule, loss->key), "losses", "%s %s%s: %s.", figure_count(loss->count),
                  loss->key, loss->reason ? textf(" (%s)", loss->reason) : "",
                  rule->advice ? rule->advice : catalog_advice(loss));
    rule->fix(doctor, loss);
}

static void report_total(struct doctor *doctor, const char *key, double total, json_t *by_reason) {
    const char *reason;
    json_t *count;
    if (!json_object_size(by_reason))
        report_loss(doctor, &(struct counted_loss){key, NULL, total});
    json_object_foreach(by_reason, reason, count) {
        if (json_number_value(count) > 0)
            report_loss(doctor, &(struct counted_loss){key, printable(reason), json_number_value(count)});
    }
}

static void report_waiting(struct doctor *doctor, double waiting) {
    double all = waiting + (double)json_array_size(json_at(doctor->snapshot, "producers"));
    doctor_report(doctor, FINDING_PROBLEM, "producers",
                  "%s left undrained: the daemon is at --max-producers, or short of file descriptors.",
                  figure_plural(waiting, "producer"));
    doctor_fix_setting(doctor, "max-producers", textf("%.0f", 2 * all));
    doctor_fix(textf("sudo prlimit --pid $$ --nofile=%.0f", fmax(4 * all, 65536)),
               "or this, in the shell that starts it; in a unit, LimitNOFILE=");
}

static void report_forgotten(struct doctor *doctor, const json_t *losses) {
    double models = fmax(number_at(losses, "models_forgotten"), 0);
    double series = fmax(number_at(losses, "series_forgotten"), 0);
    if (models + series > 0)
        doctor_report(doctor, FINDING_OK, "losses", "The daemon has forgotten %s and %s series that had ended.",
                      figure_plural(models, "model"), figure_count(series));
}

static bool has_own_check(const char *key) {
    return strcmp(key, "history_lost") == 0 || strcmp(key, "history_faults") == 0;
}

void doctor_check_losses(struct doctor *doctor) {
    json_t *losses = json_at(doctor->snapshot, "losses");
    if (!losses)
        return;
    double waiting = number_at(losses, "producers_waiting");
    bool any = waiting > 0;
    if (any)
        report_waiting(doctor, waiting);
    const char *key;
    json_t *total;
    json_object_foreach(losses, key, total) {
        if (!(json_number_value(total) > 0) || is_routine_count(key) || strcmp(key, "producers_waiting") == 0)
            continue;
        any = true;
        if (!has_own_check(key))
            report_total(doctor, printable(key), json_number_value(total),
                         json_object_get(json_at(losses, "by_reason"), key));
    }
    if (!any)
        doctor_report(doctor, FINDING_OK, "losses", "Nothing has been dropped, refused or found invalid.");
    report_forgotten(doctor, losses);
}
