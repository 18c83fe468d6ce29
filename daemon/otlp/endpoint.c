#include "otlp/endpoint.h"

#include "base/address.h"
#include "base/alloc.h"
#include "base/text.h"
#include "otlp/libcurl.h"

/* For the caller to free. It is empty if the URL lacks that part. */
static char *copy_part(CURLU *url, CURLUPart part) {
    char *text = NULL;
    libcurl.url_get(url, part, &text, 0);
    char *copy = copy_text(text ? text : "");
    libcurl.free(text);
    return copy;
}

static bool part_is(CURLU *url, CURLUPart part, const char *text) {
    char *found = copy_part(url, part);
    bool is_equal = strcmp(found, text) == 0;
    free(found);
    return is_equal;
}

static void add_path(CURLU *url, const char *path) {
    char *base = copy_part(url, CURLUPART_PATH);
    struct buffer whole = {0};
    buffer_printf(&whole, "%s%s%s", base, *base && base[strlen(base) - 1] == '/' ? "" : "/", path);
    libcurl.url_set(url, CURLUPART_PATH, buffer_text(&whole), 0);
    buffer_free(&whole);
    free(base);
}

static void describe(CURLU *url, struct endpoint *endpoint) {
    static const CURLUPart SECRET_PARTS[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY, CURLUPART_FRAGMENT};
    char *host = copy_part(url, CURLUPART_HOST);
    endpoint->url = copy_part(url, CURLUPART_URL);
    endpoint->query = copy_part(url, CURLUPART_QUERY);
    endpoint->is_on_this_host = host_is_this_one(host);
    endpoint->has_grpc_port = part_is(url, CURLUPART_PORT, "4317");
    for (size_t i = 0; i < COUNT_OF(SECRET_PARTS); i++)
        libcurl.url_set(url, SECRET_PARTS[i], NULL, 0);
    endpoint->shown = copy_part(url, CURLUPART_URL);
    free(host);
}

/* libcurl would take the path of http:///path for a host. */
static bool starts_well(const char *text) {
    const char *slashes = strstr(text, "://");
    bool is_http =
        strncasecmp(text, "http://", strlen("http://")) == 0 || strncasecmp(text, "https://", strlen("https://")) == 0;
    return is_http && slashes[strlen("://")] != '/';
}

const char *endpoint_parse(const char *text, const char *path, struct endpoint *endpoint) {
    CURLU *url = must(libcurl.url());
    bool is_valid = starts_well(text) && libcurl.url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                    !part_is(url, CURLUPART_PORT, "0");
    if (is_valid && path)
        add_path(url, path);
    if (is_valid)
        describe(url, endpoint);
    libcurl.url_cleanup(url);
    return is_valid ? NULL : "a URL such as http://HOST:4318 or https://HOST/PATH";
}

void endpoint_free(struct endpoint *endpoint) {
    free(endpoint->url);
    free(endpoint->query);
    free(endpoint->shown);
}

void endpoint_add_quoted(struct buffer *out, const char *text) {
    const char *slashes = strstr(text, "://");
    const char *at_sign = strrchr(text, '@');
    struct buffer shown = {0};
    if (at_sign) {
        buffer_add(&shown, text, slashes && slashes < at_sign ? (size_t)(slashes - text) + strlen("://") : 0);
        buffer_add_text(&shown, "***");
        text = at_sign;
    }
    buffer_add(&shown, text, strcspn(text, "?"));
    text_add_quoted(out, buffer_text(&shown));
    buffer_free(&shown);
}
