#include "http/access.h"

#include "base/token.h"

static const char *check_certificate(struct buffer *file) {
    return strstr(buffer_text(file), "CERTIFICATE-----") ? NULL : "it holds no PEM certificate";
}

static const char *check_key(struct buffer *file) {
    if (!strstr(buffer_text(file), "PRIVATE KEY-----"))
        return "it holds no PEM private key";
    return strstr(file->bytes, "ENCRYPTED") ? "the key has a passphrase, which `openssl pkey` can remove" : NULL;
}

static const struct secret_kind TOKEN = {"token", "--token-file", "token", token_parse};
static const struct secret_kind CERTIFICATE = {"certificate", "--tls-cert", "tls-cert", check_certificate};
static const struct secret_kind KEY = {"key", "--tls-key", "tls-key", check_key};

bool access_load(struct access *access, const struct access_settings *settings, struct buffer *error) {
    *access = (struct access){.settings = settings};
    if (!secret_load(&access->token, &TOKEN, settings->token_file, error) ||
        !secret_load(&access->tls_cert, &CERTIFICATE, settings->tls_cert, error) ||
        !secret_load(&access->tls_key, &KEY, settings->tls_key, error))
        return false;
    if (!access->tls_cert.text.size == !access->tls_key.text.size)
        return true;
    const struct secret_kind *missing = access->tls_cert.text.size ? &KEY : &CERTIFICATE;
    buffer_printf(error, "TLS needs both a certificate and a key: add %s, or the credential %s", missing->flag,
                  missing->credential);
    return false;
}

void access_free(struct access *access) {
    secret_free(&access->token);
    secret_free(&access->tls_cert);
    secret_free(&access->tls_key);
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
    if (!access->token.text.size)
        return true;
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return false;
    const char *guess = authorization + strlen(SCHEME);
    guess += strspn(guess, " ");
    size_t length = strlen(guess);
    while (length && (guess[length - 1] == ' ' || guess[length - 1] == '\t'))
        length--;
    return equals_secret(&access->token.text, guess, length);
}
