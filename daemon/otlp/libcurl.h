/* libcurl, loaded only once export is on. With the libraries that it brings, it takes 3 MiB. */
#pragma once

#include "base/buffer.h"

#include <curl/curl.h>
#include <stdbool.h>

/* clang-format off */
#define LIBCURL_CALLS(CALL) \
    CALL(global_init) CALL(version_info) CALL(free) \
    CALL(url) CALL(url_set) CALL(url_get) CALL(url_cleanup) \
    CALL(slist_append) CALL(slist_free_all) \
    CALL(easy_init) CALL(easy_setopt) CALL(easy_getinfo) CALL(easy_strerror) CALL(easy_cleanup) \
    CALL(multi_init) CALL(multi_setopt) CALL(multi_add_handle) CALL(multi_remove_handle) CALL(multi_assign) \
    CALL(multi_socket_action) CALL(multi_info_read) CALL(multi_cleanup)
/* clang-format on */

/* libcurl.NAME is curl_NAME. */
extern struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses): a name */
    LIBCURL_CALLS(DECLARE)
#undef DECLARE
} libcurl;

/* Returns false, with the reason in `error`. */
bool libcurl_load(struct buffer *error);
