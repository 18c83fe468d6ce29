#include "cli/remote.h"

#include "base/address.h"
#include "base/alloc.h"
#include "base/authorities.h"
#include "base/clock.h"
#include "base/schema.h"
#include "base/text.h"
#include "base/token.h"
#include "base/version.h"
#include "cli/figures.h"
#include "cli/processes.h"
#include "cli/styled.h"
#include "cli/user_file.h"
#include "cli/variable.h"

#include <errno.h>
#include <pwd.h>
#include <unistd.h>

enum { MAX_BODY_BYTES = 256 << 20, MAX_SETTINGS_BYTES = 1 << 20, MAX_CERTIFICATES_BYTES = 4 << 20, POLL_MS = 30 };
enum { MAX_REASON_BYTES = 300 };
/* The daemon gives up on its disk after this long, and says so. */
enum { DISK_SECONDS = 8 };

const char *service_settings_path(const char *channel) {
    return textf("/etc/infermeter/%s.env", channel);
}

/* As in systemd, the last assignment wins. */
static const char *service_address(const char *channel) {
    static const char KEY[] = "INFERMETER_LISTEN=";
    struct buffer file = {0};
    const char *address = "";
    user_file_read(service_settings_path(channel), MAX_SETTINGS_BYTES, &file);
    for (char *rest = (char *)scratch_take(&file); rest;) {
        char *line = text_trim(strsep(&rest, "\n"));
        if (text_starts_with(line, KEY))
            address = text_trim(line + strlen(KEY));
    }
    return address;
}

/* Anyone can claim a channel, so a token goes only to a process of this user, root or the service. */
static bool may_have_token(uid_t uid) {
    const struct passwd *service = getpwnam("infermeter");
    return uid == geteuid() || uid == 0 || (service && uid == service->pw_uid);
}

/* The PATH of unix:PATH, or NULL for any other address. */
static const char *socket_path(const char *address) {
    return strncasecmp(address, "unix:", strlen("unix:")) == 0 ? address + strlen("unix:") : NULL;
}

/* The running daemon's own socket if we may see it, or else what it would have been told. */
static const char *find_address(const struct target *target) {
    struct daemon_process process = process_find_daemon(target_channel(target));
    const char *address = !target->token_file || may_have_token(process.uid) ? process.address : "";
    const char *setting = variable_text("INFERMETER_LISTEN");
    if (!*address && setting)
        address = setting;
    if (!*address)
        address = service_address(target_channel(target));
    if (!*address)
        address = "127.0.0.1:9478";
    if (socket_path(address))
        return textf("%s", address);
    return textf("%s://%s", target->ca_file ? "https" : "http", address);
}

static char *url_part(CURLU *url, CURLUPart part) {
    char *text = NULL;
    curl_url_get(url, part, &text, 0);
    const char *copy = textf("%s", text ? text : "");
    curl_free(text);
    return (char *)copy;
}

/* People paste the address of whichever route they have open. What comes before it is a proxy's prefix. */
static const char *path_prefix(char *path) {
    static const char *const ROUTES[] = {"/",         "/snapshot", "/metrics", "/events", "/trace",
                                         "/requests", "/history",  "/healthz", "/readyz"};
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++) {
        char *last = strrchr(path, '/');
        if (last && strcmp(last, ROUTES[i]) == 0)
            *last = '\0';
    }
    return path;
}

static bool set_url(struct remote *remote, const char *address) {
    curl_url_cleanup(remote->url);
    remote->url = must(curl_url());
    CURLU *url = remote->url;
    if (curl_url_set(url, CURLUPART_URL, strstr(address, "://") ? address : textf("http://%s", address), 0))
        return false;
    const char *scheme = url_part(url, CURLUPART_SCHEME);
    const char *host = url_part(url, CURLUPART_HOST);
    const char *port = url_part(url, CURLUPART_PORT);
    const char *prefix = path_prefix(url_part(url, CURLUPART_PATH));
    if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) || !*host)
        return false;
    buffer_printf(&remote->address, "%s://%s%s%s%s", scheme, host, *port ? ":" : "", port, prefix);
    remote->on_this_host = host_is_this_one(host);
    remote->prefix.size = 0;
    buffer_add_text(&remote->prefix, prefix);
    return true;
}

static bool set_address(struct remote *remote, const char *address) {
    const char *path = socket_path(address);
    remote->address.size = 0;
    bool valid = (!path || *path) && set_url(remote, path ? "localhost" : address);
    if (path) {
        remote->address.size = 0;
        buffer_add_text(&remote->address, address);
    }
    curl_easy_setopt(remote->easy, CURLOPT_UNIX_SOCKET_PATH, path);
    /* A proxy from the environment is for other hosts: its localhost is not ours. */
    curl_easy_setopt(remote->easy, CURLOPT_NOPROXY, remote->on_this_host ? "*" : NULL);
    buffer_text(&remote->address);
    return valid;
}

static bool use_token(struct remote *remote, const char *path) {
    struct buffer token = {0};
    const char *problem = user_file_read(path, MAX_SETTINGS_BYTES, &token);
    if (!problem)
        problem = token_parse(&token);
    if (problem)
        print_error("--token-file: cannot use %s: %s", printable(path), problem);
    else
        remote->headers = must(curl_slist_append(NULL, textf("Authorization: Bearer %s", token.bytes)));
    curl_easy_setopt(remote->easy, CURLOPT_HTTPHEADER, remote->headers);
    buffer_free(&token);
    return !problem;
}

/* curl would open the file anew for each connection, and wait for ever if it were a pipe. */
static bool use_certificates(struct remote *remote, const char *path) {
    struct buffer pem = {0};
    const char *problem = user_file_read(path, MAX_CERTIFICATES_BYTES, &pem);
    if (!problem && !pem.size)
        problem = "it is empty";
    if (!problem) {
        struct curl_blob blob = {pem.bytes, pem.size, CURL_BLOB_COPY};
        CURLcode result = curl_easy_setopt(remote->easy, CURLOPT_CAINFO_BLOB, &blob);
        problem = result ? curl_easy_strerror(result) : NULL;
    }
    if (problem)
        print_error("--ca-file: cannot use %s: %s", printable(path), problem);
    curl_easy_setopt(remote->easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(remote->easy, CURLOPT_CAPATH, NULL);
    buffer_free(&pem);
    return !problem;
}

static void use_host_authorities(struct remote *remote) {
    const char *found = authorities_replacing(curl_version_info(CURLVERSION_NOW)->cainfo);
    if (found)
        curl_easy_setopt(remote->easy, CURLOPT_CAINFO, found);
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *body) {
    if (((struct buffer *)body)->size + size > MAX_BODY_BYTES)
        return 0;
    buffer_add(body, bytes, one * size);
    return size;
}

bool remote_open(struct remote *remote, const struct target *target) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *remote = (struct remote){.target = target, .easy = must(curl_easy_init()), .multi = must(curl_multi_init())};
    curl_easy_setopt(remote->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(remote->easy, CURLOPT_WRITEDATA, &remote->body);
    curl_easy_setopt(remote->easy, CURLOPT_USERAGENT, "infermeter/" INFERMETER_VERSION);
    use_host_authorities(remote);
    if (target->ca_file && !use_certificates(remote, target->ca_file))
        return false;
    if (target->token_file && !use_token(remote, target->token_file))
        return false;
    const char *address = target->url ? target->url : find_address(target);
    if (set_address(remote, address))
        return true;
    print_error("%s takes http://HOST:PORT, https://HOST:PORT or unix:PATH, not \"%s\"",
                target->url ? "--url" : "INFERMETER_LISTEN is of no use; --url", printable(address));
    return false;
}

void remote_close(struct remote *remote) {
    curl_multi_cleanup(remote->multi);
    curl_easy_cleanup(remote->easy);
    curl_url_cleanup(remote->url);
    curl_slist_free_all(remote->headers);
    curl_global_cleanup();
    buffer_free(&remote->address);
    buffer_free(&remote->prefix);
    buffer_free(&remote->problem);
    buffer_free(&remote->body);
}

static CURLcode transfer(struct remote *remote) {
    int running = 1;
    int queued;
    remote->body.size = 0;
    curl_multi_add_handle(remote->multi, remote->easy);
    while (curl_multi_perform(remote->multi, &running) == CURLM_OK && running &&
           (!remote->keep_waiting || remote->keep_waiting(remote->context)))
        curl_multi_poll(remote->multi, NULL, 0, POLL_MS, NULL);
    const CURLMsg *done = curl_multi_info_read(remote->multi, &queued);
    CURLcode result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(remote->multi, remote->easy);
    return result;
}

static json_t *fail(struct remote *remote, enum remote_failure failure, const char *predicate) {
    remote->failure = failure;
    buffer_printf(&remote->problem, "%s %s", printable(remote->address.bytes), predicate);
    buffer_text(&remote->problem);
    return NULL;
}

static json_t *fail_transfer(struct remote *remote, CURLcode result) {
    long cause = 0;
    curl_easy_getinfo(remote->easy, CURLINFO_OS_ERRNO, &cause);
    switch (result) {
    case CURLE_COULDNT_CONNECT:
        return fail(remote, cause == EACCES ? REMOTE_FORBIDDEN_SOCKET : REMOTE_ABSENT,
                    textf("does not answer (%s)", cause ? strerror((int)cause) : "no connection"));
    case CURLE_OPERATION_TIMEDOUT:
        return fail(remote, REMOTE_SILENT,
                    textf("did not answer within %s", figure_seconds(ns_to_seconds(remote->patience_ns))));
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return fail(remote, REMOTE_UNTRUSTED, "has a certificate that is not trusted for that name: see --ca-file");
    case CURLE_SSL_CONNECT_ERROR:
        return fail(remote, REMOTE_WRONG_SCHEME, "does not speak TLS: try http://");
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_UNSUPPORTED_PROTOCOL:
        if (text_starts_with(remote->address.bytes, "http:"))
            return fail(remote, REMOTE_WRONG_SCHEME, "hung up: if it serves TLS, use https://");
        return fail(remote, REMOTE_ABSENT, "hung up");
    default:
        return fail(remote, REMOTE_ABSENT, textf("cannot be reached (%s)", curl_easy_strerror(result)));
    }
}

/* Returns the HTTP status, with the reply in `body`; or 0 if it has failed in a way that any route can. */
static long get(struct remote *remote, const char *route, const char *query, uint64_t extra_seconds) {
    remote->patience_ns = remote->target->timeout_ns + extra_seconds * 1000 * NS_PER_MS;
    curl_easy_setopt(remote->easy, CURLOPT_TIMEOUT_MS, (long)((remote->patience_ns + NS_PER_MS - 1) / NS_PER_MS));
    remote->failure = REMOTE_OK;
    remote->problem.size = 0;
    curl_url_set(remote->url, CURLUPART_PATH, textf("%s%s", buffer_text(&remote->prefix), route), 0);
    curl_url_set(remote->url, CURLUPART_QUERY, query, 0);
    curl_easy_setopt(remote->easy, CURLOPT_URL, url_part(remote->url, CURLUPART_URL));
    long status = 0;
    CURLcode result = transfer(remote);
    curl_easy_getinfo(remote->easy, CURLINFO_RESPONSE_CODE, &status);
    if (result)
        fail_transfer(remote, result);
    else if (status == 401)
        fail(remote, REMOTE_UNAUTHORIZED, remote->headers ? "refused the token" : "needs a token: see --token-file");
    return remote->failure ? 0 : status;
}

json_t *remote_snapshot(struct remote *remote) {
    /* A daemon that has come back may be somewhere else. */
    if (remote->failure && !remote->target->url)
        set_address(remote, find_address(remote->target));
    long status = get(remote, "/snapshot", remote->target->query, 0);
    if (remote->failure)
        return NULL;
    if (status != 200)
        return fail(remote, REMOTE_NOT_THE_DAEMON, textf("answered /snapshot with HTTP status %ld", status));
    json_t *snapshot = json_loadb(buffer_text(&remote->body), remote->body.size, JSON_DECODE_INT_AS_REAL, NULL);
    double schema = number_at(snapshot, "schema_version");
    if (schema == SNAPSHOT_SCHEMA_VERSION && text_at(snapshot, "daemon.channel"))
        return snapshot;
    json_decref(snapshot);
    if (!(schema > SNAPSHOT_SCHEMA_VERSION))
        return fail(remote, REMOTE_NOT_THE_DAEMON, "answers, but is not infermeterd");
    return fail(remote, REMOTE_OTHER_SCHEMA,
                textf("serves snapshots of schema %g, and this tool reads %d", schema, SNAPSHOT_SCHEMA_VERSION));
}

/* The daemon gives its reason in a line. A proxy may give a whole page. */
static const char *refusal_text(struct remote *remote) {
    const char *body = buffer_text(&remote->body);
    return printable(textf("%.*s", MAX_REASON_BYTES, take_line(&body)));
}

/* A good answer has an array under `key`. `if_absent` is what a 404 means. */
static json_t *get_list(struct remote *remote, const char *route, const char *query, const char *key,
                        const char *if_absent) {
    long status = get(remote, route, query, DISK_SECONDS);
    if (remote->failure)
        return NULL;
    if (status == 404)
        return fail(remote, REMOTE_OTHER_SCHEMA, if_absent);
    if (status != 200)
        return fail(remote, REMOTE_NOT_THE_DAEMON,
                    textf("answered %s with HTTP status %ld: %s", route, status, refusal_text(remote)));
    json_t *answer = json_loadb(buffer_text(&remote->body), remote->body.size, 0, NULL);
    if (json_is_array(json_at(answer, key)))
        return answer;
    json_decref(answer);
    return fail(remote, REMOTE_NOT_THE_DAEMON, textf("answered %s with no list of %s", route, key));
}

json_t *remote_requests(struct remote *remote, const char *query) {
    return get_list(remote, "/requests", query, "requests", "does not serve /requests: upgrade infermeterd");
}

json_t *remote_history(struct remote *remote, const char *query) {
    return get_list(remote, "/history", query, "models", "keeps no history. " HISTORY_SWITCH_TEXT);
}

const char *query_parameter(const char *name, const char *value) {
    if (!value)
        return "";
    char *escaped = must(curl_easy_escape(NULL, value, 0));
    const char *parameter = textf("&%s=%s", name, escaped);
    curl_free(escaped);
    return parameter;
}
