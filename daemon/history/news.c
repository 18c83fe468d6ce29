#include "history/news.h"

#include "base/least.h"

#include <inttypes.h>

enum { PACKED_AT_ONCE = 512, MOST_PARCEL_BYTES = 256 << 10 };

static struct parcel *parcel_of(struct news *news) {
    if (!news->parcel)
        news->parcel = parcel_new();
    return news->parcel;
}

static bool has_room(const struct news *news, bool has_priority) {
    return news->queued_bytes < MOST_QUEUED_NEWS_BYTES + (has_priority ? MOST_QUEUED_NEWS_BYTES / 4 : 0);
}

static void send_parcel(struct news *news) {
    news->queued_bytes += news->parcel->bytes;
    writer_add(news->writer, news->parcel);
    news->parcel = NULL;
}

static void send_if_full(struct news *news) {
    if (!news->parcel || news->parcel->bytes < news->parcel_bytes)
        return;
    send_parcel(news);
    writer_wake(news->writer);
}

static void pack(struct news *news, struct explained *request, uint64_t offset_ns) {
    /* A stored one that is out of date is better than none. */
    if (!has_room(news, request->stored_number || explained_has_failed(request))) {
        bool is_lost = !request->stored_number && !request->was_joined;
        news->lost_count += is_lost;
        loss_count(LOSS_HISTORY_REQUESTS, is_lost, NULL, NULL);
        return;
    }
    if (request->stored_number)
        parcel_add_request(parcel_of(news), request->stored_number, request->identity->serial, NULL);
    request->stored_number = request->was_joined ? 0 : ++news->last_number;
    if (request->stored_number) {
        struct request_row row = request_row_of(request, offset_ns);
        parcel_add_request(parcel_of(news), request->stored_number, row.serial, &row);
    }
    send_if_full(news);
}

static void look_at_writer(struct news *news) {
    struct writer_report report = writer_report(news->writer);
    news->queued_bytes = report.queued_news_bytes;
    news->parcel_bytes = least((uint64_t)report.facts.room.transaction_bytes, MOST_PARCEL_BYTES);
}

void news_start(struct news *news, struct writer *writer) {
    *news = (struct news){.writer = writer};
    look_at_writer(news);
}

static void pack_all(struct news *news) {
    uint64_t offset_ns = unix_offset_ns();
    look_at_writer(news);
    for (size_t i = 0; i < ARRAY_COUNT(struct explained *, news->requests); i++) {
        struct explained *request = ARRAY_ITEMS(struct explained *, news->requests)[i];
        pack(news, request, offset_ns);
        request->has_news = false;
        explained_drop(request);
    }
    news->requests.size = 0;
}

void news_add_request(struct news *news, struct explained *request) {
    if (request->has_news)
        return;
    request->has_news = true;
    *ARRAY_APPEND(struct explained *, news->requests) = explained_keep(request);
    if (ARRAY_COUNT(struct explained *, news->requests) == PACKED_AT_ONCE)
        pack_all(news);
}

void news_add_incident(struct news *news, const struct incident *incident) {
    if (!has_room(news, true)) {
        loss_count(LOSS_HISTORY_INCIDENTS, 1, NULL, NULL);
        return;
    }
    parcel_add_incident(parcel_of(news), incident, (int64_t)((incident->time_ns + unix_offset_ns()) / NS_PER_MS));
    send_if_full(news);
}

/* So that whoever reads the history knows of the gap, long after the counter has gone. */
static void report_lost(struct news *news) {
    char text[128];
    snprintf(text, sizeof text, "The disk fell behind, and %" PRIu64 " of the requests before this are not stored.",
             news->lost_count);
    news->lost_count = 0;
    news_add_incident(news,
                      &(struct incident){.kind = INCIDENT_REQUESTS_LOST, .time_ns = monotonic_ns(), .text = text});
}

bool news_hand_over(struct news *news) {
    pack_all(news);
    if (news->lost_count && has_room(news, false))
        report_lost(news);
    if (!news->parcel)
        return false;
    send_parcel(news);
    return true;
}

void news_free(struct news *news) {
    buffer_free(&news->requests);
}
