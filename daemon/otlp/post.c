#include "otlp/post.h"

#include "base/authorities.h"
#include "base/containers.h"
#include "base/least.h"
#include "base/text.h"
#include "base/version.h"
#include "otlp/headers.h"
#include "otlp/pairs.h"

enum { MOST_REPLY_BYTES = 4 << 20, MOST_SHOWN_BYTES = 300, SHORTEST_SECRET = 4, LONGEST_WAIT_SECONDS = 3600 };

static size_t on_header(const char *bytes, size_t one, size_t size, void *data) {
    (void)bytes;
    struct post *post = data;
    post->reply_bytes += one * size;
    return post->reply_bytes <= MOST_REPLY_BYTES ? size : 0;
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *data) {
    size_t taken = on_header(bytes, one, size, data);
    buffer_add(&((struct post *)data)->reply, bytes, taken);
    return taken;
}

/* A status is the receiver's word on the batch, even if the rest of its reply never came. */
static struct answer find_answer(struct post *post, CURLcode result) {
    struct answer answer = {.verdict = BATCH_TO_RETRY};
    long status = 0;
    const char *type = NULL;
    libcurl.easy_getinfo(post->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    libcurl.easy_getinfo(post->transfer.easy, CURLINFO_CONTENT_TYPE, &type);
    if (post->reply_bytes > MOST_REPLY_BYTES) {
        answer.verdict = BATCH_REFUSED;
        buffer_add_text(&answer.message, "its reply is longer than 4 MiB, and was cut off");
    } else if (status >= 200) {
        answer = answer_read(status, type, &post->reply);
    } else {
        buffer_add_text(&answer.message, *post->error ? post->error : libcurl.easy_strerror(result));
    }
    return answer;
}

/* Word by word, since the key of "Bearer KEY" may be repeated alone. */
static void hide_words(struct buffer *text, const char *secret, const char *separators) {
    char *end = buffer_text(text) + text->size;
    for (const char *word = secret; *word; word += strspn(word, separators)) {
        size_t length = strcspn(word, separators);
        for (char *at = text->bytes; length >= SHORTEST_SECRET && (at = memmem(at, (size_t)(end - at), word, length));
             at += length)
            memset(at, '*', length);
        word += length;
    }
}

/* libcurl makes those of a URL's user and password. */
static void hide_basic_credentials(struct buffer *text) {
    for (char *at = buffer_text(text); (at = strstr(at, "Basic "));) {
        at += strlen("Basic ");
        memset(at, '*', strcspn(at, " \"',;\n"));
    }
}

/* A receiver may repeat what it was sent. */
static void add_safe_message(const struct post *post, struct buffer *message, struct buffer *out) {
    const char *headers = post->user_headers.bytes;
    message->size = least(message->size, MOST_SHOWN_BYTES + HEADERS_MAX_BYTES);
    for (struct label header; labels_next(&headers, &header);)
        hide_words(message, header.value, " ");
    hide_words(message, post->route->endpoint.secrets.bytes, "&=");
    hide_basic_credentials(message);
    message->size = least(message->size, MOST_SHOWN_BYTES);
    text_add_utf8(out, text_trim(buffer_text(message)));
}

static void on_done(struct transfer *transfer, CURLcode result) {
    struct post *post = CONTAINER_OF(transfer, struct post, transfer);
    struct answer answer = find_answer(post, result);
    struct buffer why = {0};
    curl_off_t seconds = 0;
    libcurl.easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
    add_safe_message(post, &answer.message, &why);
    buffer_free(&post->reply);
    post->on_answer(post, &answer, buffer_text(&why),
                    seconds > 0 ? least((uint64_t)seconds, LONGEST_WAIT_SECONDS) * 1000 : 0);
    buffer_free(&why);
    buffer_free(&answer.message);
}

static void use_tls(CURL *easy, const struct otlp_route *route) {
    const char *built_in = libcurl.version_info(CURLVERSION_NOW)->cainfo;
    const char *authorities = route->certificate ? route->certificate : authorities_replacing(built_in);
    if (authorities)
        libcurl.easy_setopt(easy, CURLOPT_CAINFO, authorities);
    /* With a folder of them too, libcurl would read the file anew for each connection, which takes 50 ms. */
    if (authorities || built_in)
        libcurl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
    libcurl.easy_setopt(easy, CURLOPT_SSLCERT, route->client_certificate);
    libcurl.easy_setopt(easy, CURLOPT_SSLKEY, route->client_key);
    /* Or OpenSSL would ask the terminal for the passphrase of a key that has one. */
    libcurl.easy_setopt(easy, CURLOPT_KEYPASSWD, "");
}

void post_open(struct post *post) {
    CURL *easy = must(libcurl.easy_init());
    const struct endpoint *endpoint = &post->route->endpoint;
    post->transfer = (struct transfer){easy, on_done};
    libcurl.easy_setopt(easy, CURLOPT_URL, endpoint->url);
    libcurl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "infermeter-OTLP-Exporter-C/" INFERMETER_VERSION);
    /* A proxy from the environment is for other hosts: its localhost is not ours. */
    libcurl.easy_setopt(easy, CURLOPT_NOPROXY, endpoint->is_on_this_host ? "*" : NULL);
    libcurl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    libcurl.easy_setopt(easy, CURLOPT_HEADERDATA, post);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, post);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, post->error);
    use_tls(easy, post->route);
}

void post_close(struct post *post) {
    transfer_cancel(post->transfers, &post->transfer);
    libcurl.easy_cleanup(post->transfer.easy);
    libcurl.slist_free_all(post->headers);
    buffer_free(&post->user_headers);
    buffer_free(&post->reply);
}

static void add_header(struct post *post, const char *line) {
    post->headers = must(libcurl.slist_append(post->headers, line));
}

/* Anew for each try, since the file may have been read again. It wins over the variable. */
static void make_headers(struct post *post) {
    buffer_free(&post->user_headers);
    if (post->route->headers)
        headers_parse_list(post->route->headers, &post->user_headers);
    const char *rest = post->headers_file->text.bytes;
    for (struct label header; labels_next(&rest, &header);)
        pairs_set(&post->user_headers, header.name, header.value);

    libcurl.slist_free_all(post->headers);
    post->headers = NULL;
    add_header(post, "Content-Type: application/x-protobuf");
    add_header(post, "Expect:");
    if (post->route->compression == COMPRESSION_GZIP)
        add_header(post, "Content-Encoding: gzip");
    rest = post->user_headers.bytes;
    for (struct label header; labels_next(&rest, &header);) {
        struct buffer line = {0};
        /* libcurl's way to send an empty value is a semicolon. */
        buffer_printf(&line, "%s%s%s", header.name, *header.value ? ": " : ";", header.value);
        add_header(post, buffer_text(&line));
        buffer_free(&line);
    }
}

void post_send(struct post *post, const struct buffer *body, uint64_t timeout_ms) {
    CURL *easy = post->transfer.easy;
    make_headers(post);
    post->reply_bytes = 0;
    *post->error = '\0';
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, post->headers);
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, body->bytes);
    libcurl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    transfer_begin(post->transfers, &post->transfer);
}
