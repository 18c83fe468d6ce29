/* How the history shares out --history-size, and how much of its disk it may take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LEAST_HISTORY_BYTES (INT64_C(1) << 20)

struct room {
    int64_t all_bytes;         /* of all its files together */
    int64_t table_bytes;       /* above this, something gives way */
    int64_t slack_bytes;       /* by which the tables may pass that, between two evictions */
    int64_t log_bytes;         /* for SQLite's write-ahead log */
    int64_t checkpoint_bytes;  /* the log is copied to the tables once it is this long */
    int64_t transaction_bytes; /* of parcels, in one */
    int64_t slice_bytes;       /* of one slice of figures */
    int64_t reserve_bytes;     /* held for the state file */
    int64_t block_requests, most_incidents, most_open_names;
};

struct room room_for(int64_t all_bytes);

/* Narrows it, where the disk is the smaller. Returns false if writing could take the disk's last tenth. */
bool room_fit_to_disk(struct room *room, const char *directory, int64_t own_bytes);
