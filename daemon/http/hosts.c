#include "http/hosts.h"

#include <arpa/inet.h>
#include <strings.h>

const char *hosts_parse_option(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    for (const char *at = text;; at++) {
        at += strspn(at, " ");
        size_t length = strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
        buffer_add(field, at, length);
        buffer_add_char(field, '\0');
        at += length;
        at += strspn(at, " ");
        if (!length || (*at && *at != ','))
            return "host names with no port, and commas between";
        if (!*at)
            return NULL;
    }
}

bool hosts_is_allowed(const char *header, const struct buffer *allowed) {
    bool is_v6 = *header == '[';
    const char *start = header + is_v6;
    size_t length = strcspn(start, is_v6 ? "]" : ":");
    char name[256];
    struct in6_addr address;
    if (length >= sizeof name)
        return false;
    memcpy(name, start, length);
    name[length - (length && start[length - 1] == '.')] = '\0';
    /* A page whose origin is an address has no name to point elsewhere. */
    if (inet_pton(is_v6 ? AF_INET6 : AF_INET, name, &address) == 1 || strcasecmp(name, "localhost") == 0)
        return true;
    for (size_t at = 0; at < allowed->size; at += strlen(allowed->bytes + at) + 1)
        if (strcasecmp(name, allowed->bytes + at) == 0)
            return true;
    return false;
}
