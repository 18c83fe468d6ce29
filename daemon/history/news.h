/* Gathering requests and incidents on the loop, for the writer. */
#pragma once

#include "history/writer.h"

struct news {
    struct writer *writer;
    size_t parcel_bytes;    /* at which a parcel is handed over without waiting */
    struct buffer requests; /* references; one that changes while it is here is written once */
    struct parcel *parcel;  /* NULL while it would be empty */
    size_t queued_bytes;    /* the writer's, as last seen */
    uint64_t last_number;
    uint64_t lost_count; /* of requests, since an incident last said so */
};

void news_start(struct news *news, struct writer *writer);
void news_add_request(struct news *news, struct explained *request);
void news_add_incident(struct news *news, const struct incident *incident);

/* Gives the writer all that has been gathered, without waking it. Returns whether there was anything. */
bool news_hand_over(struct news *news);

/* Takes one that has been handed over. */
void news_free(struct news *news);
