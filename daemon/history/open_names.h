/* The ids of requests that are open at a stop. Only one record has a request's id, so the next daemon could not
 * otherwise store it under that. */
#pragma once

#include "engine/producer.h"
#include "history/parcel.h"
#include "history/sql.h"

/* All zeros is an empty one. */
struct open_names {
    struct left_name *by_key;
};

/* Reads what the last daemon left. Returns the highest serial among them, or 0. */
uint64_t open_names_load(struct open_names *names, struct sql *sql);

/* Gives a new row's identity what was left for it, if anything was. */
void open_names_recall(struct open_names *names, const struct producer *producer, const struct request *row);

/* Returns a parcel with at most so many of those that are open now, and empties `names`. */
struct parcel *open_names_pack(struct open_names *names, const struct models *models, size_t most);

/* For the writer: replaces what the table has with such a parcel's. */
void open_names_write(struct sql *sql, const struct parcel *parcel);
