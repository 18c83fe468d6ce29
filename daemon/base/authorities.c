#include "base/authorities.h"

#include <stddef.h>
#include <unistd.h>

static const char *const FILES[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Red Hat, Fedora, Amazon Linux */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* the same, by an older name */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",                                 /* OpenSSL's own name */
    NULL,
};

static const char *find_file(void) {
    for (const char *const *file = FILES; *file; file++)
        if (access(*file, R_OK) == 0)
            return *file;
    return NULL;
}

const char *authorities_replacing(const char *built_in) {
    return built_in && access(built_in, R_OK) != 0 ? find_file() : NULL;
}
