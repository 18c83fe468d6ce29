/* One bar for a request's parts, and its key. */
#pragma once

#include <jansson.h>

/* Lines of styled scratch text, none wider than `width`; or nothing for a request of no length. */
const char *parts_bar(const json_t *request, int width);
