#include "cli/proxy_flags.h"

#include "base/address.h"

#include <strings.h>

#define FORMS "PORT, HOST:PORT, [IPV6]:PORT, http://HOST:PORT or unix:PATH, such as 127.0.0.1:11434"

static bool skip(const char **text, const char *start) {
    bool has_it = strncasecmp(*text, start, strlen(start)) == 0;
    *text += has_it ? strlen(start) : 0;
    return has_it;
}

const char *proxy_parse_address(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    char *address = field;
    if (skip(&text, "https://"))
        return "an address that speaks plain HTTP, since the proxy neither adds TLS nor can read it";
    bool is_url = skip(&text, "http://");
    size_t length = strlen(text);
    length -= is_url && length && text[length - 1] == '/';
    if (is_url && memchr(text, '/', length))
        return "an address with no path, since each request keeps its own";
    if (length + sizeof "127.0.0.1:" > PROXY_ADDRESS_BYTES)
        return FORMS;
    const char *before = *text == ':' ? "127.0.0.1" : "";
    if (strspn(text, "0123456789") == length)
        before = "127.0.0.1:";
    snprintf(address, PROXY_ADDRESS_BYTES, "%s%.*s", before, (int)length, text);
    struct place place;
    const char *takes = place_parse(address, &place);
    return takes && !place.path ? FORMS : takes;
}
