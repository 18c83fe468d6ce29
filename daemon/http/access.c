#include "http/access.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#include <errno.h>

enum { FILE_MAX_BYTES = 1 << 20 };

/* Windows PowerShell's `>` writes UTF-16. A token is ASCII, so anything else need only stay wrong. */
static void narrow_utf16(struct buffer *file) {
    bool little = file->size >= 2 && memcmp(file->bytes, "\xff\xfe", 2) == 0;
    bool big = file->size >= 2 && memcmp(file->bytes, "\xfe\xff", 2) == 0;
    if ((!little && !big) || file->size % 2)
        return;
    size_t size = 0;
    for (size_t at = 2; at < file->size; at += 2)
        file->bytes[size++] = (char)(file->bytes[at + little] ? '\xff' : file->bytes[at + big]);
    file->size = size;
}

const char *token_parse(struct buffer *file) {
    narrow_utf16(file);
    if (strlen(buffer_text(file)) != file->size)
        return "it is not text";
    const char *token = text_trim(file->bytes);
    file->size = strlen(token);
    memmove(file->bytes, token, file->size + 1);
    if (!file->size)
        return "it is empty";
    if (file->size > TOKEN_MAX_BYTES)
        return "a token takes at most 4096 characters";
    if (strpbrk(file->bytes, "\r\n"))
        return "it has more than one line, and must hold the token alone";
    for (const char *c = file->bytes; *c; c++)
        if (*c <= ' ' || *c > '~')
            return "a token takes printable ASCII characters, and no spaces";
    return NULL;
}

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
static bool load(const struct secret *secret, const char *named, struct buffer *out, struct buffer *error) {
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");
    if (!named && (!credentials || !*credentials))
        return true;
    struct buffer path = {0};
    if (named)
        buffer_add_text(&path, named);
    else
        buffer_printf(&path, "%s/%s", credentials, secret->credential);
    int status = file_read(buffer_text(&path), FILE_MAX_BYTES, out);
    const char *problem = !status ? secret->check(out) : named || status != ENOENT ? strerror(status) : NULL;
    if (problem)
        buffer_printf(error, "%s%s: cannot use %s: %s", named ? "" : "credential ",
                      named ? secret->flag : secret->credential, path.bytes, problem);
    buffer_free(&path);
    return !problem;
}

bool access_load(struct access *access, const struct access_settings *settings, struct buffer *error) {
    *access = (struct access){.settings = settings};
    if (!load(&TOKEN, settings->token_file, &access->token, error) ||
        !load(&CERTIFICATE, settings->tls_cert, &access->tls_cert, error) ||
        !load(&KEY, settings->tls_key, &access->tls_key, error))
        return false;
    if (!access->tls_cert.size == !access->tls_key.size)
        return true;
    const struct secret *missing = access->tls_cert.size ? &KEY : &CERTIFICATE;
    buffer_printf(error, "TLS needs both a certificate and a key: add %s, or the credential %s", missing->flag,
                  missing->credential);
    return false;
}

void access_free(struct access *access) {
    buffer_free(&access->token);
    buffer_free(&access->tls_cert);
    buffer_free(&access->tls_key);
}

void access_reload_token(struct access *access) {
    struct buffer token = {0}, error = {0};
    if (!access->token.size)
        return;
    if (load(&TOKEN, access->settings->token_file, &token, &error) && token.size) {
        buffer_free(&access->token);
        access->token = token;
        LOG(LOG_LEVEL_INFO, "token read again");
        return;
    }
    LOG(LOG_LEVEL_ERROR, "the old token stays", LOG_TEXT("error", error.size ? buffer_text(&error) : NULL));
    buffer_free(&token);
    buffer_free(&error);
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
