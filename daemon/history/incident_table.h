/* Writing incidents. */
#pragma once

#include "history/parcel.h"
#include "history/sql.h"

/* Returns whether one of them says that requests were lost. */
bool incident_table_write(struct sql *sql, const struct parcel *parcel);

/* Removes the oldest beyond `most`, but no more than that many at a time. Returns whether there were any. */
bool incident_table_trim(struct sql *sql, int64_t most);

/* A Unix time in milliseconds, or 0 if none were. */
int64_t incident_table_last_loss(struct sql *sql);
