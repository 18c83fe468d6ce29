/* A secret in the file that a flag names, or else in a systemd credential. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <uv.h>

struct secret_kind {
    const char *name, *flag, *credential;
    /* Turns the file's bytes into the secret. Returns NULL, or what is wrong, in words that give none of it away. */
    const char *(*parse)(struct buffer *file);
};

struct secret {
    const struct secret_kind *kind;
    const char *path;   /* NULL for the credential */
    struct buffer text; /* empty if there is none */
    struct secret_reload *reload;
};

/* It waits for the writer of a pipe. Returns false, with the reason in `error`. Either way, call secret_free. */
bool secret_load(struct secret *secret, const struct secret_kind *kind, const char *path, struct buffer *error);

/* Reads it again, off the loop. If that fails, the old one stays. */
void secret_reload(struct secret *secret, uv_loop_t *loop);

void secret_free(struct secret *secret);
