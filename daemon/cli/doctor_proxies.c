/* Doctor's checks of proxies: whom they have turned away, and what they could not measure. */
#include "cli/doctor_checks.h"
#include "cli/health_text.h"

/* Where a client or the server must change before anything of theirs is measured, it is a problem. */
static const struct unmeasured_rule {
    const char *reason; /* NULL matches any */
    enum finding finding;
    const char *noun, *advice;
} UNMEASURED_RULES[] = {
    {"tls", FINDING_PROBLEM, "connection",
     "TLS must end before the proxy, so have clients use http://, or put what ends TLS in front"},
    {"http2", FINDING_PROBLEM, "connection", "the proxy reads HTTP/1 alone, so have clients use HTTP/1.1"},
    {"encoding", FINDING_PROBLEM, "response",
     "the proxy cannot read what is compressed, so turn compression off in the server, or have clients send "
     "Accept-Encoding: identity"},
    {"upgrade", FINDING_NOTE, "connection", "what follows an upgrade, as to a WebSocket, is not measured"},
    {"request", FINDING_NOTE, "connection", "a request was not valid HTTP/1, so see what else connects to --from"},
    {"reply", FINDING_NOTE, "response", "it could not be parsed, so see that --to is the inference server"},
    {"pipeline", FINDING_NOTE, "connection",
     "too many requests were unanswered, so have the client send fewer at once"},
    {NULL, FINDING_NOTE, "connection", "the reason is newer than this tool"},
};

static void report_unmeasured(struct doctor *doctor, const char *reason, double count) {
    const struct unmeasured_rule *rule = UNMEASURED_RULES;
    while (rule->reason && strcmp(rule->reason, reason) != 0)
        rule++;
    doctor_report(doctor, rule->finding, "proxy", "%s passed through unmeasured (%s): %s.",
                  figure_plural(count, rule->noun), reason, rule->advice);
}

static void report_unreachable(struct doctor *doctor, double count) {
    doctor_report(doctor, FINDING_PROBLEM, "proxy",
                  "%s turned away, because the proxy could not connect to its server.",
                  textf("%s %s", figure_plural(count, "client"), count == 1 ? "was" : "were"));
    doctor_fix("ss -ltnp", "shows whether the server listens at the proxy's --to; the proxy's log has the error");
}

static void report_over_limit(struct doctor *doctor, double count) {
    doctor_report(doctor, FINDING_PROBLEM, "proxy",
                  "The proxy is at --max-named-models, and has recorded %s with no model name.",
                  figure_plural(count, "request"));
    doctor_fix("infermeter proxy --max-named-models N ...", "restart the proxy with a higher limit");
}

/* The snapshot has these counters once they are above 0. */
static void check_counter(struct doctor *doctor, const json_t *series) {
    double count = number_at(series, "value");
    if (text_is(series, "name", CATALOG[METRIC_PROXY_UNMEASURED].name))
        report_unmeasured(doctor, printable(text_at(series, "labels.reason")), count);
    else if (text_is(series, "name", CATALOG[METRIC_PROXY_UNREACHABLE].name))
        report_unreachable(doctor, count);
    else if (text_is(series, "name", CATALOG[METRIC_PROXY_OVER_LIMIT].name))
        report_over_limit(doctor, count);
}

static void check_estimates(struct doctor *doctor, const json_t *model) {
    if (!(estimated_share(model) > 0.5 && number_at(model, "live_producers") > 0))
        return;
    doctor_report(doctor, FINDING_NOTE, "proxy",
                  "%s of the tokens of %s are estimates, since their replies had no counts. Clients of an OpenAI-style "
                  "stream get counts by sending \"stream_options\": {\"include_usage\": true}.",
                  figure_percent(estimated_share(model)), model_text(model));
}

void doctor_check_proxies(struct doctor *doctor) {
    if (unused_proxy_text(doctor->snapshot))
        doctor_report(doctor, FINDING_NOTE, "proxy", "%s", unused_proxy_text(doctor->snapshot));
    size_t i;
    const json_t *each;
    json_array_foreach(json_at(doctor->snapshot, "series"), i, each)
        check_counter(doctor, each);
    json_array_foreach(json_at(doctor->snapshot, "models"), i, each)
        check_estimates(doctor, each);
}
