#include "http/access.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/token.h"

#include <errno.h>

enum { FILE_MAX_BYTES = 1 << 20 };

static const char *check_certificate(struct buffer *file) {
    return strstr(buffer_text(file), "CERTIFICATE-----") ? NULL : "it holds no PEM certificate";
}

static const char *check_key(struct buffer *file) {
    if (!strstr(buffer_text(file), "PRIVATE KEY-----"))
        return "it holds no PEM private key";
    return strstr(file->bytes, "ENCRYPTED") ? "the key has a passphrase, which `openssl pkey` can remove" : NULL;
}

static const struct secret {
    const char *flag, *credential;
    const char *(*check)(struct buffer *file);
} TOKEN = {"--token-file", "token", token_parse}, CERTIFICATE = {"--tls-cert", "tls-cert", check_certificate},
  KEY = {"--tls-key", "tls-key", check_key};

/* Reads the file that was named, or else the credential. With neither, it leaves `out` empty. */
static bool load(const struct secret *secret, const char *named, bool may_be_pipe, struct buffer *out,
                 struct buffer *error) {
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");
    if (!named && (!credentials || !*credentials))
        return true;
    struct buffer path = {0};
    if (named)
        buffer_add_text(&path, named);
    else
        buffer_printf(&path, "%s/%s", credentials, secret->credential);
    int status = (may_be_pipe ? file_read : file_read_regular)(buffer_text(&path), FILE_MAX_BYTES, out);
    const char *problem = NULL;
    if (!status)
        problem = secret->check(out);
    else if (named || status != ENOENT)
        problem = file_error_text(status);
    if (problem)
        buffer_printf(error, "%s%s: cannot use %s: %s", named ? "" : "credential ",
                      named ? secret->flag : secret->credential, path.bytes, problem);
    buffer_free(&path);
    return !problem;
}

bool access_load(struct access *access, const struct access_settings *settings, struct buffer *error) {
    *access = (struct access){.settings = settings};
    if (!load(&TOKEN, settings->token_file, true, &access->token, error) ||
        !load(&CERTIFICATE, settings->tls_cert, true, &access->tls_cert, error) ||
        !load(&KEY, settings->tls_key, true, &access->tls_key, error))
        return false;
    if (!access->tls_cert.size == !access->tls_key.size)
        return true;
    const struct secret *missing = access->tls_cert.size ? &KEY : &CERTIFICATE;
    buffer_printf(error, "TLS needs both a certificate and a key: add %s, or the credential %s", missing->flag,
                  missing->credential);
    return false;
}

struct token_reload {
    uv_work_t work;
    struct access *access; /* NULL once that has been freed */
    const char *token_file;
    struct buffer token, error;
    bool is_wanted_again;
};

void access_free(struct access *access) {
    if (access->reload)
        access->reload->access = NULL;
    buffer_free(&access->token);
    buffer_free(&access->tls_cert);
    buffer_free(&access->tls_key);
}

/* A pipe gave its token at the start, and a second read could wait for ever. */
static void read_token(uv_work_t *work) {
    struct token_reload *reload = work->data;
    if (!load(&TOKEN, reload->token_file, false, &reload->token, &reload->error))
        buffer_free(&reload->token);
}

static void on_token_read(uv_work_t *work, int status) {
    (void)status;
    struct token_reload *reload = work->data;
    struct access *access = reload->access;
    if (access && reload->token.size) {
        buffer_free(&access->token);
        buffer_add(&access->token, reload->token.bytes, reload->token.size);
        LOG(LOG_LEVEL_INFO, "token read again");
    } else if (access) {
        LOG(LOG_LEVEL_ERROR, "the old token stays",
            LOG_TEXT("error", reload->error.size ? buffer_text(&reload->error) : NULL));
    }
    if (access)
        access->reload = NULL;
    if (access && reload->is_wanted_again)
        access_reload_token(access, work->loop);
    buffer_free(&reload->token);
    buffer_free(&reload->error);
    free(reload);
}

void access_reload_token(struct access *access, uv_loop_t *loop) {
    if (!access->token.size)
        return;
    if (access->reload) {
        access->reload->is_wanted_again = true;
        return;
    }
    struct token_reload *reload = alloc_zeroed(sizeof *reload);
    *reload = (struct token_reload){.work.data = reload, .access = access, .token_file = access->settings->token_file};
    access->reload = reload;
    uv_queue_work(loop, &reload->work, read_token, on_token_read);
}

/* The time that this takes depends on the length of the guess alone. */
static bool equals_secret(const struct buffer *secret, const char *guess, size_t length) {
    volatile size_t difference = secret->size ^ length;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(guess[i] ^ secret->bytes[i % secret->size]);
    return difference == 0;
}

bool access_allows(const struct access *access, const char *authorization) {
    static const char SCHEME[] = "Bearer ";
    if (!access->token.size)
        return true;
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return false;
    const char *guess = authorization + strlen(SCHEME);
    guess += strspn(guess, " ");
    size_t length = strlen(guess);
    while (length && (guess[length - 1] == ' ' || guess[length - 1] == '\t'))
        length--;
    return equals_secret(&access->token, guess, length);
}
