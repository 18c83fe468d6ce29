/* The parameters of /requests. */
#pragma once

#include "format/request_search.h"
#include "http/parameters.h"

/* Takes an empty query. If it succeeds, the caller frees that. */
bool request_query_read(struct parameters *parameters, struct request_query *query);
