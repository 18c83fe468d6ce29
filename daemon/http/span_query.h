/* The parameters of /history. */
#pragma once

#include "history/span.h"
#include "http/parameters.h"

/* If it succeeds, the caller frees the query's filter. */
bool span_query_read(struct parameters *parameters, struct span_query *query);
