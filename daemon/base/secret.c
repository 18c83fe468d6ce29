#include "base/secret.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

#include <errno.h>

enum { FILE_MAX_BYTES = 1 << 20 };

struct secret_reload {
    uv_work_t work;
    struct secret *secret; /* NULL once that has been freed */
    struct secret fresh;
    struct buffer error;
    bool is_wanted_again;
};

static bool load(struct secret *secret, bool may_be_pipe, struct buffer *error) {
    const struct secret_kind *kind = secret->kind;
    const char *named = secret->path;
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");
    if (!named && (!credentials || !*credentials))
        return true;
    struct buffer path = {0};
    if (named)
        buffer_add_text(&path, named);
    else
        buffer_printf(&path, "%s/%s", credentials, kind->credential);
    int status = (may_be_pipe ? file_read : file_read_regular)(buffer_text(&path), FILE_MAX_BYTES, &secret->text);
    const char *problem = NULL;
    if (!status)
        problem = kind->parse(&secret->text);
    else if (named || status != ENOENT)
        problem = file_error_text(status);
    if (problem) {
        buffer_printf(error, "%s%s: cannot use %s: %s", named ? "" : "credential ",
                      named ? kind->flag : kind->credential, path.bytes, problem);
        buffer_free(&secret->text);
    }
    buffer_free(&path);
    return !problem;
}

bool secret_load(struct secret *secret, const struct secret_kind *kind, const char *path, struct buffer *error) {
    *secret = (struct secret){.kind = kind, .path = path};
    return load(secret, true, error);
}

/* A pipe gave its secret at the start, and a second read could wait for ever. */
static void read_again(uv_work_t *work) {
    struct secret_reload *reload = work->data;
    load(&reload->fresh, false, &reload->error);
}

static void take_fresh(struct secret *secret, struct secret_reload *reload) {
    char message[64];
    secret->reload = NULL;
    if (reload->fresh.text.size) {
        secret->text.size = 0;
        buffer_add(&secret->text, reload->fresh.text.bytes, reload->fresh.text.size);
        snprintf(message, sizeof message, "%s read again", secret->kind->name);
        LOG(LOG_LEVEL_INFO, message);
    } else {
        snprintf(message, sizeof message, "the old %s stays", secret->kind->name);
        LOG(LOG_LEVEL_ERROR, message, LOG_TEXT("error", reload->error.size ? buffer_text(&reload->error) : NULL));
    }
    if (reload->is_wanted_again)
        secret_reload(secret, reload->work.loop);
}

static void on_read(uv_work_t *work, int status) {
    (void)status;
    struct secret_reload *reload = work->data;
    if (reload->secret)
        take_fresh(reload->secret, reload);
    buffer_free(&reload->fresh.text);
    buffer_free(&reload->error);
    free(reload);
}

void secret_reload(struct secret *secret, uv_loop_t *loop) {
    if (!secret->text.size)
        return;
    if (secret->reload) {
        secret->reload->is_wanted_again = true;
        return;
    }
    struct secret_reload *reload = alloc_zeroed(sizeof *reload);
    reload->work.data = reload;
    reload->secret = secret;
    reload->fresh = (struct secret){.kind = secret->kind, .path = secret->path};
    secret->reload = reload;
    uv_queue_work(loop, &reload->work, read_again, on_read);
}

void secret_free(struct secret *secret) {
    if (secret->reload)
        secret->reload->secret = NULL;
    buffer_free(&secret->text);
}
