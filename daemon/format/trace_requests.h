/* The requests of a trace. They overlap freely, so each is an async slice, within which its parts nest.
 *
 * A viewer takes begins and ends of one time in the order of the file. The recorder has a request's parts
 * far apart, so they are first gathered, and then written together. */
#pragma once

#include "format/trace_tracks.h"

struct traced_request {
    struct request_key {
        uint64_t producer_id, request_id;
    } key;
    uint64_t end_ns; /* the latest of its spans' */
    bool has_whole;
    struct timed_span whole;
    char *ids; /* as members of a JSON object, or NULL */
    struct traced_part *parts;
    uint32_t part_count, parts_left_out;
    struct traced_request *prev, *next;
    UT_hash_handle hh;
};

/* All zeros has none. */
struct traced_requests {
    struct traced_request *by_key;
    struct traced_request *list; /* in the order in which they were met */
    uint64_t slice_ids_given;
};

void traced_requests_free(struct traced_requests *requests);

/* Whether any span of this one's request has been added. */
bool traced_requests_have(const struct traced_requests *requests, const struct timed_span *span);

/* Give the newest first. `ids` is for a whole request, and may be NULL. */
void traced_requests_add(struct traced_requests *requests, const struct timed_span *span, const char *ids);

/* These two take the first of the list. Nothing may be added after them. */
void traced_requests_write_first(struct traced_requests *requests, struct tracks *tracks, struct buffer *out,
                                 const struct recorded_name *producer, uint64_t zero_ns);
void traced_requests_drop_first(struct traced_requests *requests);
