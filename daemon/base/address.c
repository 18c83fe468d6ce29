#include "base/address.h"

#include "base/alloc.h"
#include "base/text.h"

#include <stdint.h>

const char *place_parse(const char *text, struct place *place) {
    static const char FORMS[] = "HOST:PORT, [IPV6]:PORT or unix:PATH, such as 127.0.0.1:9478 or 0.0.0.0:9478";
    *place = (struct place){0};
    if (strncasecmp(text, "unix:", strlen("unix:")) == 0) {
        place->path = text + strlen("unix:");
        if (text_starts_with(place->path, "///"))
            place->path += 2; /* as in a URL */
        bool fits = *place->path && strlen(place->path) < sizeof((struct sockaddr_un){0}).sun_path;
        return fits ? NULL : "unix:PATH with a path of 1 to 107 bytes";
    }
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    const char *ending = bracketed ? "]:" : ":";
    size_t length = strcspn(host, bracketed ? "]" : ":/ ");
    if (!length || length >= sizeof place->host || !text_starts_with(host + length, ending))
        return FORMS;
    memcpy(place->host, host, length);
    place->port = host + length + strlen(ending);
    size_t digits = strspn(place->port, "0123456789");
    return digits && !place->port[digits] && strtoul(place->port, NULL, 10) <= UINT16_MAX ? NULL : FORMS;
}

union address place_local_address(const struct place *place) {
    union address address = {.local.sun_family = AF_UNIX};
    memcpy(address.local.sun_path, place->path, strlen(place->path) + 1);
    return address;
}

bool address_is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (address->sa_family != AF_INET6)
        return false;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

bool host_is_this_one(const char *host) {
    static const char *const NAMES[] = {"localhost", "[::1]", "[::]", "0.0.0.0"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcasecmp(host, NAMES[i]) == 0)
            return true;
    return text_starts_with(host, "127.") && !host[strspn(host, "0123456789.")];
}
