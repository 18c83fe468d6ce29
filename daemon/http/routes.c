#include "http/routes.h"

#include "base/address.h"
#include "base/alloc.h"
#include "engine/describe.h"
#include "format/protobuf.h"
#include "format/snapshot.h"
#include "format/text.h"
#include "http/dashboard.h"
#include "http/hosts.h"
#include "http/negotiate.h"
#include "http/query.h"
#include "http/request_query.h"
#include "http/span_query.h"
#include "http/streams.h"

/* Prometheus itself takes a series for stale after this. */
#define LONGEST_SCRAPE_INTERVAL_NS (300 * NS_PER_SECOND)

struct call {
    const struct routes *routes;
    const struct http_request *request;
    struct parameters parameters;
    bool lacks_token; /* while one is set */
};

static enum MHD_Result bad_request(struct call *call) {
    enum MHD_Result result =
        reply_text(call->request->connection, MHD_HTTP_BAD_REQUEST, buffer_text(&call->parameters.problem));
    buffer_free(&call->parameters.problem);
    return result;
}

/* A token keeps a stranger's web page out by itself. */
static bool may_see_ids(const struct call *call) {
    const struct access *access = call->routes->access;
    struct MHD_Connection *connection = call->request->connection;
    const union MHD_ConnectionInfo *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    if (access->token.text.size)
        return !call->lacks_token;
    if (peer && !address_is_loopback(peer->client_addr))
        return true;
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    return !host || hosts_is_allowed(host, &access->settings->allowed_hosts);
}

/* Whether this scraper will have the counts that it is sent. Beside one that has the token, one that lacks it is
 * taken for a router: that reads everything many times a second and keeps none of it. */
static bool note_delivery(const struct call *call) {
    struct access *access = call->routes->access;
    if (call->request->is_head)
        return false;
    if (!call->lacks_token) {
        access->token_scrape_ns = monotonic_ns();
        return true;
    }
    return !access->token_scrape_ns || monotonic_ns() - access->token_scrape_ns > LONGEST_SCRAPE_INTERVAL_NS;
}

static enum MHD_Result metrics(struct call *call) {
    static const struct {
        enum export_kind kind;
        const char *content_type;
    } FORMATS[] = {[FORMAT_TEXT] = {EXPORT_TEXT, TEXT_CONTENT_TYPE},
                   [FORMAT_OPENMETRICS] = {EXPORT_OPENMETRICS, OPENMETRICS_CONTENT_TYPE},
                   [FORMAT_PROTOBUF] = {EXPORT_PROTOBUF, PROTOBUF_CONTENT_TYPE}};
    struct exposition_options options = {.has_exemplars = may_see_ids(call)};
    bool native;
    if (!parameters_read(&call->parameters, "created", "false", option_switch, &options.created) ||
        !parameters_read(&call->parameters, "native", "true", option_switch, &native))
        return bad_request(call);
    options.is_delivered = note_delivery(call);
    options.max_native_buckets = native ? call->routes->max_native_buckets : 0;
    query_values(call->request->query, "name", &options.names.patterns);

    struct buffer accept = {0};
    enum exposition_format chosen = negotiate_format(request_header(call->request->connection, "Accept", &accept));
    buffer_free(&accept);
    struct export export = {FORMATS[chosen].kind, .exposition = options};
    return reply_export(call->routes->replies, call->request, export, FORMATS[chosen].content_type);
}

static bool read_sections(struct call *call, struct snapshot_options *options) {
    struct buffer keys = {0};
    struct buffer known = {0};
    query_values(call->request->query, "section", &keys);
    size_t at = 0;
    while (at < keys.size && snapshot_add_section(options, keys.bytes + at))
        at += strlen(keys.bytes + at) + 1;
    if (at < keys.size) {
        snapshot_list_sections(&known);
        parameters_refuse(&call->parameters, "section", buffer_text(&known), keys.bytes + at);
    }
    buffer_free(&known);
    buffer_free(&keys);
    return !call->parameters.problem.size;
}

/* If it succeeds, the caller frees `options`. */
static bool read_snapshot_options(struct call *call, struct snapshot_options *options) {
    if (!read_sections(call, options))
        return false;
    query_values(call->request->query, "model", &options->models.patterns);
    query_values(call->request->query, "name", &options->names.patterns);
    return true;
}

static enum MHD_Result snapshot(struct call *call) {
    struct snapshot_options options = {0};
    if (!read_snapshot_options(call, &options))
        return bad_request(call);
    struct export export = {EXPORT_SNAPSHOT, .snapshot = options};
    return reply_export(call->routes->replies, call->request, export, "application/json");
}

static enum MHD_Result refuse_foreign_host(const struct call *call) {
    return reply_text(call->request->connection, MHD_HTTP_FORBIDDEN,
                      "requests are not shown under this Host; use localhost, or give the name to --allow-host\n");
}

static enum MHD_Result trace(struct call *call) {
    struct export export = {EXPORT_TRACE, .with_ids = may_see_ids(call)};
    if (!parameters_read(&call->parameters, "seconds", "10", option_duration, &export.span_ns) ||
        !parameters_read(&call->parameters, "brief", "false", option_switch, &export.is_brief))
        return bad_request(call);
    export.requests.id = parameters_text(&call->parameters, "id");
    if (export.requests.id && !export.with_ids) {
        export_free(&export);
        return refuse_foreign_host(call);
    }
    return reply_export(call->routes->replies, call->request, export, "application/json");
}

static enum MHD_Result requests(struct call *call) {
    struct export export = {.kind = EXPORT_REQUESTS};
    if (!may_see_ids(call))
        return refuse_foreign_host(call);
    if (!request_query_read(&call->parameters, &export.requests))
        return bad_request(call);
    return reply_export(call->routes->replies, call->request, export, "application/json");
}

static enum MHD_Result history(struct call *call) {
    struct export export = {.kind = EXPORT_HISTORY};
    if (!may_see_ids(call))
        return refuse_foreign_host(call);
    if (!span_query_read(&call->parameters, &export.span))
        return bad_request(call);
    return reply_export(call->routes->replies, call->request, export, "application/json");
}

/* HEAD must not get a chunked reply: see respond in reply.c. */
static enum MHD_Result events(struct call *call) {
    if (call->request->is_head)
        return reply_empty(call->request->connection, "text/event-stream");
    struct stream_options options = {0};
    if (!parameters_read(&call->parameters, "interval", "1s", streams_parse_interval, &options.interval_ns) ||
        !parameters_read(&call->parameters, "history", "false", option_switch, &options.with_charts) ||
        !read_snapshot_options(call, &options.snapshot))
        return bad_request(call);
    enum MHD_Result result = streams_answer(call->routes->streams, call->request->connection, &options);
    snapshot_options_free(&options.snapshot);
    return result;
}

static enum MHD_Result dashboard(struct call *call) {
    return dashboard_answer(call->request->connection);
}
static enum MHD_Result healthz(struct call *call) {
    return reply_text(call->request->connection, MHD_HTTP_OK, "ok\n");
}

/* A starved engine is listed even where it leaves the answer at 200. */
static enum MHD_Result readyz(struct call *call) {
    struct filter models = {0};
    struct filter groups = {0};
    struct buffer lines = {0};
    bool is_ready = true;
    query_values(call->request->query, "model", &models.patterns);
    query_values(call->request->query, "group", &groups.patterns);
    const struct view *view = replies_quick_view(call->routes->replies);
    buffer_add_text(&lines, "ready\n");
    size_t ready_bytes = lines.size;
    for (const struct engine *engine = view->models->engines; engine; engine = engine->hh.next) {
        if (!engine_is_sick(engine) || !filter_matches(&models, engine->model->name) ||
            !filter_matches(&groups, engine->group))
            continue;
        is_ready &= engine_is_ready(engine);
        buffer_printf(&lines, "%s: ", HEALTH_NAMES[engine->health]);
        describe_sickness(engine, monotonic_ns(), &lines);
        buffer_add_char(&lines, '\n');
    }
    enum MHD_Result result =
        reply_text(call->request->connection, is_ready ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                   buffer_text(&lines) + (is_ready ? 0 : ready_bytes));
    buffer_free(&lines);
    filter_free(&models);
    filter_free(&groups);
    return result;
}

static const struct route {
    const char *path;
    enum MHD_Result (*answer)(struct call *call);
    enum { GUARDED, GUARDED_UNLESS_PUBLIC, OPEN } access;
} ROUTES[] = {
    {"/metrics", metrics, GUARDED_UNLESS_PUBLIC},
    {"/snapshot", snapshot, GUARDED},
    {"/events", events, GUARDED},
    {"/trace", trace, GUARDED},
    {"/requests", requests, GUARDED},
    {"/history", history, GUARDED},
    {"/", dashboard, OPEN},
    {"/healthz", healthz, OPEN},
    {"/readyz", readyz, OPEN},
};

static enum MHD_Result not_found(struct MHD_Connection *connection) {
    struct buffer text = {0};
    buffer_add_text(&text, "not found; try");
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++)
        buffer_printf(&text, " %s", ROUTES[i].path);
    buffer_add_char(&text, '\n');
    enum MHD_Result result = reply_text(connection, MHD_HTTP_NOT_FOUND, buffer_text(&text));
    buffer_free(&text);
    return result;
}

enum MHD_Result routes_answer(const struct routes *routes, const struct http_request *request) {
    struct MHD_Connection *connection = request->connection;
    const struct route *route = ROUTES;
    while (route < ROUTES + COUNT_OF(ROUTES) && strcmp(request->path, route->path) != 0)
        route++;
    if (route == ROUTES + COUNT_OF(ROUTES))
        return not_found(connection);
    const char *authorization = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    bool lacks_token = !access_allows(routes->access, authorization);
    /* A wrong token is refused even here, so that a scraper left with an old one does not quietly lose exemplars. */
    bool is_public =
        route->access == GUARDED_UNLESS_PUBLIC && routes->access->settings->are_metrics_public && !authorization;
    if (!lacks_token || is_public || route->access == OPEN)
        return route->answer(&(struct call){routes, request, {.query = request->query}, lacks_token});
    loss_count(LOSS_HTTP_TOKEN, 1, NULL, NULL);
    return reply_text(connection, MHD_HTTP_UNAUTHORIZED,
                      authorization ? "the bearer token is wrong\n"
                                    : "this needs the header Authorization: Bearer TOKEN\n");
}
