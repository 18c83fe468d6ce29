/* Doctor's checks of the GPUs: whether they can be read and traced, and whether they are well. */
#include "cli/doctor_checks.h"

#include <unistd.h>

/* An older error is still worth knowing, but is not why anything is wrong now. */
enum { RECENT_XID_SECONDS = 3600 };

static const char *uuid_of(const json_t *device) {
    return printable(text_at(device, "uuid"));
}

static void fix_by_reset(const json_t *device, const char *remark) {
    doctor_fix(
        textf("infermeter release-gpus -- sudo nvidia-smi --gpu-reset -i %s", shell_word(text_at(device, "uuid"))),
        remark);
}

static void check_xids(struct doctor *doctor, const json_t *device) {
    size_t i;
    const json_t *xid;
    json_array_foreach(json_at(device, "health.xids"), i, xid) {
        double count = number_at(xid, "count");
        double last = number_at(xid, "last_unix_seconds");
        bool is_recent = number_at(doctor->snapshot, "time_unix_seconds") - last < RECENT_XID_SECONDS;
        bool is_devices = text_is(xid, "source", "device");
        const char *meaning = text_at(xid, "meaning");
        doctor_report(doctor, is_recent && is_devices ? FINDING_PROBLEM : FINDING_NOTE, "gpu",
                      "%s has reported Xid %.0f%s %s, last at %s.%s", uuid_of(device), number_at(xid, "xid"),
                      meaning ? textf(" (%s)", printable(meaning)) : "",
                      count == 1 ? "once" : figure_plural(count, "time"), figure_time(last),
                      is_devices ? "" : " That is most often a program's fault, and not the card's.");
        if (is_recent)
            doctor_fix("sudo dmesg | grep -i xid", "names the process, and gives the driver's details");
    }
}

static void check_memory(struct doctor *doctor, const json_t *device) {
    double errors = number_at(device, "health.ecc_uncorrected_errors");
    if (json_is_true(json_at(device, "health.row_remap_failed"))) {
        doctor_report(doctor, FINDING_PROBLEM, "gpu", "%s could not replace a bad row of its memory.", uuid_of(device));
        doctor_fix("nvidia-smi -q -d ROW_REMAPPER", "take the card out of service, and show this to its vendor");
    } else if (json_is_true(json_at(device, "health.row_remap_pending"))) {
        doctor_report(doctor, FINDING_PROBLEM, "gpu", "%s needs a reset, to replace a bad row of its memory.",
                      uuid_of(device));
        fix_by_reset(device, "stop its servers first");
    } else if (errors > 0) {
        doctor_report(doctor, FINDING_PROBLEM, "gpu", "%s has had %s since its last reset.", uuid_of(device),
                      figure_plural(errors, "uncorrected memory error"));
        fix_by_reset(device, "stop its servers first; if they come back, the card is failing");
    }
}

static void check_throttling(struct doctor *doctor, const json_t *device) {
    const json_t *spell = json_at(device, "health.throttling");
    bool is_usual = json_is_true(json_at(spell, "power_cap_only"));
    if (!spell)
        return;
    doctor_report(doctor, is_usual ? FINDING_NOTE : FINDING_PROBLEM, "gpu", "%s has been throttled by %s since %s.%s",
                  uuid_of(device), printable(text_at(spell, "cause")),
                  figure_time(number_at(spell, "since_unix_seconds")), is_usual ? " That is usual at full load." : "");
    doctor_fix(is_usual ? "nvidia-smi -q -d POWER" : "nvidia-smi -q -d TEMPERATURE,PERFORMANCE",
               is_usual ? "shows whether the cap can be raised" : "then look at its cooling and its power supply");
}

static void check_tracing(struct doctor *doctor) {
    size_t i;
    const json_t *model;
    json_array_foreach(json_at(doctor->snapshot, "models"), i, model) {
        if (!json_is_false(json_at(model, "gpu.tracing_up")))
            continue;
        doctor_report(
            doctor, FINDING_PROBLEM, "gpu",
            "%s is at level kernel but cannot trace: CUPTI is missing or at fault, or another profiler holds it.",
            model_text(model));
        doctor_fix(textf("infermeter level lanes%s", doctor_channel_flag(doctor)), "or stop the other profiler");
        doctor_fix_from_log(doctor, "tracing");
    }
}

void doctor_check_gpu(struct doctor *doctor) {
    const json_t *gpu = json_at(doctor->snapshot, "gpu");
    const json_t *devices = json_at(gpu, "devices");
    const json_t *device;
    const char *status = printable(text_at(gpu, "status"));
    const char *detail = json_at(gpu, "detail") ? textf(" (%s)", printable(text_at(gpu, "detail"))) : "";
    bool has_driver =
        doctor->claimed && (access("/dev/nvidiactl", F_OK) == 0 || access("/proc/driver/nvidia", F_OK) == 0);
    size_t i;
    size_t up = 0;
    size_t count = json_array_size(devices);
    if (!gpu)
        return;
    json_array_foreach(devices, i, device)
        up += json_is_true(json_at(device, "up"));
    if (count && up == count) {
        doctor_report(doctor, FINDING_OK, "gpu", "The daemon reads %s.", figure_plural(count, "GPU"));
    } else if (strcmp(status, "released") == 0 || strstr(detail, "--gpu off") || strstr(detail, "first reading")) {
        doctor_report(doctor, FINDING_NOTE, "gpu", "The daemon is not reading GPUs%s.", detail);
    } else if (!count && !has_driver) {
        doctor_report(doctor, FINDING_OK, "gpu",
                      doctor->claimed ? "This machine has no NVIDIA GPU%s." : "The daemon sees no NVIDIA GPU%s.",
                      strcmp(status, "no_nvml") == 0 ? ", and so no NVML" : detail);
    } else if (strcmp(status, "no_nvml") == 0) {
        doctor_report(doctor, FINDING_PROBLEM, "gpu", "There is an NVIDIA GPU, but the daemon has no NVML%s.", detail);
        doctor_fix("sudo apt-get install libnvidia-ml1",
                   "in a container: --gpus all -e NVIDIA_DRIVER_CAPABILITIES=utility");
    } else {
        doctor_report(doctor, FINDING_PROBLEM, "gpu", "The daemon cannot read %s%s.",
                      count ? textf("%zu of %s", count - up, figure_plural(count, "GPU")) : "the GPUs", detail);
        doctor_fix("nvidia-smi", "run as the daemon's user, it names the driver's fault");
    }
    json_array_foreach(devices, i, device) {
        check_xids(doctor, device);
        check_memory(doctor, device);
        check_throttling(doctor, device);
    }
    check_tracing(doctor);
}
