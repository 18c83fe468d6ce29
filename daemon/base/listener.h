/* The sockets that a server listens on: its own, or those that systemd hands over. */
#pragma once

#include "base/options.h"

#include <sys/types.h>

enum { LISTENERS_MAX = 16 };

struct listeners {
    int fds[LISTENERS_MAX];
    size_t count;
    const char *own_path; /* a Unix socket made here, and so removed here */
    ino_t own_inode;
};

/* const char *: HOST:PORT, [IPV6]:PORT or unix:PATH. It checks the form alone. */
option_parser listener_parse_option;

/* Takes the sockets of socket activation, or else listens on `address`, which `flag` gave. Returns false
 * with the reason in `error`. Either way, call listeners_close. */
bool listeners_open(struct listeners *listeners, const char *flag, const char *address, struct buffer *error);
void listeners_close(struct listeners *listeners);

/* Appends the addresses as bound, which show the port when 0 was asked for, with commas between. */
void listeners_describe(const struct listeners *listeners, struct buffer *out);

/* Whether another host might connect. */
bool listeners_reach_beyond_loopback(const struct listeners *listeners);
