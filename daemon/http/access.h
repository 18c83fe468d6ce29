/* The bearer token and the TLS key pair, each from a file or a systemd credential. */
#pragma once

#include "base/secret.h"

struct access_settings {
    const char *token_file, *tls_cert, *tls_key;
    struct buffer allowed_hosts; /* see hosts.h */
    bool are_metrics_public;
};

/* What is not in use is empty. */
struct access {
    const struct access_settings *settings;
    struct secret token, tls_cert, tls_key;
    uint64_t token_scrape_ns; /* when a scrape last came with the token, or 0 */
};

/* Returns false, with the reason in `error`. Either way, call access_free. */
bool access_load(struct access *access, const struct access_settings *settings, struct buffer *error);
void access_free(struct access *access);

/* Whether an Authorization header, which may be NULL, lets a request in. */
bool access_allows(const struct access *access, const char *authorization);
