/* What a request's id is kept and shown as. */
#pragma once

#include <stdbool.h>

/* Returns a copy that is valid UTF-8, and ends in an ellipsis if it was cut. An id that starts with resp_
 * can fetch a stored reply from its server, so that becomes "sha256:" and 32 digits of its hash. */
char *request_name_new(const char *id, bool was_cut);

/* The name that a request would have, had its engine given it this id. The caller frees it. */
char *request_name_sought(const char *id);
