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

static void add_secret(CURLU *url, CURLUPart part, struct buffer *secrets) {
    static const unsigned FORMS[] = {0, CURLU_URLDECODE};
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        char *text = NULL;
        libcurl.url_get(url, part, &text, FORMS[i]);
        buffer_printf(secrets, "%s&", text ? text : "");
        libcurl.free(text);
    }
}

static void describe(CURLU *url, struct endpoint *endpoint) {
    static const CURLUPart SECRET_PARTS[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY, CURLUPART_FRAGMENT};
    endpoint->host = copy_part(url, CURLUPART_HOST);
    endpoint->url = copy_part(url, CURLUPART_URL);
    add_secret(url, CURLUPART_PASSWORD, &endpoint->secrets);
    add_secret(url, CURLUPART_QUERY, &endpoint->secrets);
    buffer_add_char(&endpoint->secrets, '\0');
    endpoint->is_on_this_host = host_is_this_one(endpoint->host);
    endpoint->has_grpc_port = part_is(url, CURLUPART_PORT, "4317");
    for (size_t i = 0; i < COUNT_OF(SECRET_PARTS); i++)
        libcurl.url_set(url, SECRET_PARTS[i], NULL, 0);
    endpoint->shown = copy_part(url, CURLUPART_URL);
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
    free(endpoint->host);
    buffer_free(&endpoint->secrets);
    free(endpoint->shown);
}

bool endpoint_is_on_host_of(const struct endpoint *endpoint, const char *other) {
    CURLU *url = must(libcurl.url());
    libcurl.url_set(url, CURLUPART_URL, other, CURLU_DEFAULT_SCHEME | CURLU_NON_SUPPORT_SCHEME);
    char *host = copy_part(url, CURLUPART_HOST);
    bool is_same = strcasecmp(host, endpoint->host) == 0 || (endpoint->is_on_this_host && host_is_this_one(host));
    free(host);
    libcurl.url_cleanup(url);
    return is_same;
}

/* It is malformed, so a password may hold any character, and a query too. */
void endpoint_add_quoted(struct buffer *out, const char *text) {
    size_t scheme_length = strcspn(text, ":@?#");
    bool has_scheme = text_starts_with(text + scheme_length, "://");
    const char *end = text + strcspn(text, "?#");
    const char *at_sign = strrchr(text, '@');
    struct buffer shown = {0};
    if (at_sign) {
        buffer_add(&shown, text, has_scheme ? scheme_length + strlen("://") : 0);
        buffer_add_text(&shown, "***");
        text = at_sign < end ? at_sign : end;
    }
    buffer_add(&shown, text, (size_t)(end - text));
    text_add_quoted(out, buffer_text(&shown));
    buffer_free(&shown);
}
