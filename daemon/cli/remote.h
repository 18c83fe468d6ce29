/* Finding the daemon, and asking it for a snapshot, for requests or for history. */
#pragma once

#include "base/buffer.h"
#include "cli/commands.h"

#include <curl/curl.h>
#include <jansson.h>

struct remote {
    const struct target *target;
    struct buffer address; /* as --url would give it, less any password */
    bool on_this_host;
    /* Why the last request failed, and the same in words that are safe to print. */
    enum remote_failure {
        REMOTE_OK,
        REMOTE_ABSENT,
        REMOTE_SILENT,
        REMOTE_FORBIDDEN_SOCKET,
        REMOTE_UNAUTHORIZED,
        REMOTE_UNTRUSTED,
        REMOTE_WRONG_SCHEME,
        REMOTE_NOT_THE_DAEMON,
        REMOTE_OTHER_SCHEMA
    } failure;
    struct buffer problem;
    /* If set, it is called many times a second during a request, which it ends by returning false. */
    bool (*keep_waiting)(void *context);
    void *context;

    uint64_t patience_ns; /* of the last request */
    CURLU *url;
    struct buffer prefix; /* a proxy's, which comes before each route */
    CURL *easy;
    CURLM *multi;
    struct curl_slist *headers;
    struct buffer body;
};

/* Complains and returns false if the URL or a file is of no use. Either way, call remote_close. */
bool remote_open(struct remote *remote, const struct target *target);
void remote_close(struct remote *remote);

/* The caller owns the result. NULL leaves the cause in `failure` and `problem`. */
json_t *remote_snapshot(struct remote *remote);
/* The same for /requests, of a daemon that has given a snapshot. */
json_t *remote_requests(struct remote *remote, const char *query);
/* And for /history. The daemon may spend seconds on its disk for either, which is allowed beyond the timeout. */
json_t *remote_history(struct remote *remote, const char *query);

#define HISTORY_SWITCH_TEXT "To keep one, start infermeterd with --state-dir DIR --history-size 1G"

/* &name=value for a query, where the value is any text. A NULL value gives nothing. */
const char *query_parameter(const char *name, const char *value);

/* The settings of the channel's service, whether or not they exist. */
const char *service_settings_path(const char *channel);
