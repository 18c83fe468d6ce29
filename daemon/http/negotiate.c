#include "http/negotiate.h"

#include <ctype.h>
#include <string.h>

enum { Q_MAX = 1000, Q_UNSAID = -1 };

struct field {
    const char *start, *end;
};

/* One element of a header's list, with the parameters that matter here. */
struct offer {
    struct field name, version, proto, encoding;
    int q; /* in thousandths */
};

static bool is_empty(struct field field) {
    return field.start == field.end;
}

static bool is(struct field field, const char *word) {
    size_t length = strlen(word);
    return (size_t)(field.end - field.start) == length && strncasecmp(field.start, word, length) == 0;
}

/* Reads up to the first of `stops` that is not within quotes, and drops the spaces and quotes around it. */
static struct field read_until(const char **rest, const char *stops) {
    struct field field = {*rest + strspn(*rest, " \t"), NULL};
    const char *at = field.start;
    for (bool quoted = false; *at && (quoted || !strchr(stops, *at)); at++) {
        if (*at == '"')
            quoted = !quoted;
        if (quoted && *at == '\\' && at[1])
            at++;
    }
    field.end = at;
    *rest = at;
    while (!is_empty(field) && (field.end[-1] == ' ' || field.end[-1] == '\t'))
        field.end--;
    if (field.end - field.start >= 2 && *field.start == '"' && field.end[-1] == '"') {
        field.start++;
        field.end--;
    }
    return field;
}

/* A q that is no number refuses its offer. Java writes ".2", which is taken too. */
static int read_q(struct field text) {
    const char *at = text.start;
    int q = at < text.end && isdigit((unsigned char)*at) ? (*at++ - '0') * Q_MAX : 0;
    if (at < text.end && *at == '.')
        for (int place = Q_MAX / 10; ++at < text.end && isdigit((unsigned char)*at); place /= 10)
            q += (*at - '0') * place;
    return at != text.end ? 0 : q < Q_MAX ? q : Q_MAX;
}

/* for (struct offer offer; next_offer(&header, &offer);) */
static bool next_offer(const char **rest, struct offer *offer) {
    if (!**rest)
        return false;
    *offer = (struct offer){.name = read_until(rest, ",;"), .q = Q_MAX};
    while (**rest == ';') {
        ++*rest;
        struct field key = read_until(rest, ",;=");
        *rest += **rest == '=';
        struct field value = read_until(rest, ",;");
        if (is(key, "q"))
            offer->q = read_q(value);
        if (is(key, "version"))
            offer->version = value;
        if (is(key, "proto"))
            offer->proto = value;
        if (is(key, "encoding"))
            offer->encoding = value;
    }
    *rest += **rest == ',';
    return true;
}

static bool is_version(const struct offer *offer, const char *name, const char *version) {
    return is(offer->name, name) && (is_empty(offer->version) || is(offer->version, version));
}

/* Returns false for an offer that no format meets. */
static bool format_of(const struct offer *offer, enum exposition_format *format) {
    if (is(offer->name, "application/vnd.google.protobuf")) {
        *format = FORMAT_PROTOBUF;
        return is(offer->proto, "io.prometheus.client.MetricFamily") && is(offer->encoding, "delimited");
    }
    *format = is_version(offer, "application/openmetrics-text", "1.0.0") ? FORMAT_OPENMETRICS : FORMAT_TEXT;
    return *format == FORMAT_OPENMETRICS || is_version(offer, "text/plain", "0.0.4") || is(offer->name, "text/*") ||
           is(offer->name, "*/*");
}

enum exposition_format negotiate_format(const char *accept) {
    enum exposition_format best = FORMAT_TEXT;
    enum exposition_format format;
    int best_q = 0;
    for (struct offer offer; next_offer(&accept, &offer);) {
        if (offer.q <= best_q || !format_of(&offer, &format))
            continue;
        best = format;
        best_q = offer.q;
    }
    return best;
}

bool negotiate_gzip(const char *accept_encoding) {
    int gzip_q = Q_UNSAID;
    int identity_q = Q_UNSAID;
    int any_q = 0;
    for (struct offer offer; next_offer(&accept_encoding, &offer);) {
        if (is(offer.name, "gzip") || is(offer.name, "x-gzip"))
            gzip_q = offer.q;
        if (is(offer.name, "identity"))
            identity_q = offer.q;
        if (is(offer.name, "*"))
            any_q = offer.q;
    }
    if (gzip_q == Q_UNSAID)
        gzip_q = any_q;
    return gzip_q > 0 && gzip_q >= identity_q;
}
