/* Socket addresses, as flags spell them: HOST:PORT, [IPV6]:PORT or unix:PATH. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <sys/un.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage storage;
};

/* A path, or else a host and a port. It borrows from the text that it was read from. */
struct place {
    const char *path, *port;
    char host[NI_MAXHOST];
};

/* Returns NULL, or what such a flag takes. */
const char *place_parse(const char *text, struct place *place);

/* Of one that has a path. */
union address place_local_address(const struct place *place);

/* A Unix socket is not: no browser can reach one. */
bool address_is_loopback(const struct sockaddr *address);

/* Whether a URL's host is surely this machine. */
bool host_is_this_one(const char *host);
