/* Writing requests. They lie in the order of storing, whatever the clock says, and have no ordinary index: each
 * would rewrite a page for every request. Instead, each run of some thousands is sealed as a block, which gets a
 * row with its range of times, and the hashes of its ids. Those after the last block are the tail. */
#pragma once

#include "history/parcel.h"
#include "history/sql.h"

/* A request's number in the table is its change's, plus `offset`. */
void request_table_write(struct sql *sql, const struct parcel *parcel, int64_t offset);

/* Seals the start of the tail, if there is enough of it. Returns whether there was. */
bool request_table_seal(struct sql *sql, int64_t block_requests);

/* Removes the ordinary requests of the block that starts there, and leaves the slow and the failed. */
void request_table_thin(struct sql *sql, int64_t first);
void request_table_remove(struct sql *sql, int64_t first);

/* Each is 0 if there is none. */
int64_t request_table_last_sealed(struct sql *sql);
int64_t request_table_last_number(struct sql *sql);
int64_t request_table_last_serial(struct sql *sql);
int64_t request_table_latest_end_ns(struct sql *sql);
