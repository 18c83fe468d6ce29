/* A web page can point its own name at 127.0.0.1, and then read a server there as if that were its own.
 * The request's Host header still has the page's name, which gives it away. */
#pragma once

#include "base/options.h"

/* struct buffer: names with commas between, each added with its NUL. */
option_parser hosts_parse_option;

/* Whether a Host header is localhost, an IP address, or one of the `allowed` names. */
bool hosts_is_allowed(const char *header, const struct buffer *allowed);
