#include "gpu/incidents.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/labels.h"
#include "base/log.h"
#include "engine/journal.h"
#include "gpu/names.h"
#include "gpu/xid.h"

enum { KEPT_INCIDENTS = 128, XID_RETOLD_SECONDS = 10 };

static void free_incident(struct gpu_incident *incident) {
    free(incident->labels);
    free(incident->text);
}

static void keep(struct gpu_incidents *incidents, const struct incident *incident) {
    const char *labels = incident->labels;
    if (ARRAY_COUNT(struct gpu_incident, incidents->latest) == KEPT_INCIDENTS) {
        struct gpu_incident *oldest = ARRAY_ITEMS(struct gpu_incident, incidents->latest);
        if (oldest->time_ns > incidents->complete_from_ns)
            incidents->complete_from_ns = oldest->time_ns;
        free_incident(oldest);
        ARRAY_DROP_FIRST(struct gpu_incident, incidents->latest, 1);
    }
    *ARRAY_APPEND(struct gpu_incident, incidents->latest) =
        (struct gpu_incident){.kind = incident->kind,
                              .time_ns = incident->time_ns,
                              .uuid = incident->gpu_uuid,
                              .labels = labels ? copy_bytes(labels, labels_size(labels)) : NULL,
                              .text = copy_text(incident->text)};
}

static void report(struct gpu_incidents *incidents, const struct incident *incident) {
    struct journal *journal = incidents->models->journal;
    keep(incidents, incident);
    if (journal)
        journal->on_incident(journal, incident);
}

static void report_to_users(struct gpu_incidents *incidents, const struct gpu_identity *gpu, struct incident incident) {
    struct energy_reading names = gpu_names(gpu);
    struct buffer users = {0};
    energy_list_users(incidents->models, &names, &users);
    if (!users.size)
        report(incidents, &incident);
    ARRAY_EACH(const char *, labels, users) {
        incident.labels = *labels;
        report(incidents, &incident);
    }
    buffer_free(&users);
}

void gpu_incidents_note_xid(struct gpu_incidents *incidents, const struct gpu_identity *gpu, struct xid_tally *tally) {
    const char *meaning = xid_meaning(tally->code);
    struct buffer text = {0};
    if (tally->reported_ns && tally->noticed_ns - tally->reported_ns < XID_RETOLD_SECONDS * NS_PER_SECOND)
        return;
    if (!tally->reported_ns)
        LOG(LOG_LEVEL_WARN, "a GPU reported an Xid error", LOG_TEXT("uuid", gpu->uuid), LOG_INTEGER("xid", tally->code),
            LOG_TEXT("meaning", meaning));
    tally->reported_ns = tally->noticed_ns;
    buffer_printf(&text, "%s reported Xid %u%s%s.", gpu->uuid, tally->code, meaning ? ": " : "",
                  meaning ? meaning : "");
    report_to_users(
        incidents, gpu,
        (struct incident){
            .kind = "gpu_xid", .time_ns = tally->noticed_ns, .gpu_uuid = gpu->uuid, .text = buffer_text(&text)});
    buffer_free(&text);
}

void gpu_incidents_note_throttle(struct gpu_incidents *incidents, const struct gpu_identity *gpu,
                                 struct throttle *throttle, enum throttle_news news) {
    static const char *const WORDS[] = {[THROTTLE_BEGAN] = "was throttled by",
                                        [THROTTLE_GOES_ON] = "was still throttled by",
                                        [THROTTLE_IS_OVER] = "was no longer throttled by"};
    struct buffer text = {0};
    if (news == THROTTLE_NO_NEWS || !throttle->reasons)
        return;
    buffer_printf(&text, "%s %s ", gpu->uuid, WORDS[news]);
    throttle_describe(throttle->reasons, &text);
    buffer_add_char(&text, '.');
    struct incident incident = {
        .kind = "gpu_throttled", .time_ns = throttle->told_ns, .gpu_uuid = gpu->uuid, .text = buffer_text(&text)};
    if (news == THROTTLE_IS_OVER) {
        /* For the whole host, since the models that were told of its start may have gone. */
        incident.kind = "gpu_throttle_ended";
        incident.time_ns = throttle->last_ns;
        report(incidents, &incident);
        *throttle = (struct throttle){0};
    } else {
        report_to_users(incidents, gpu, incident);
    }
    buffer_free(&text);
}

void gpu_incidents_free(struct gpu_incidents *incidents) {
    ARRAY_EACH(struct gpu_incident, incident, incidents->latest)
        free_incident(incident);
    buffer_free(&incidents->latest);
}
