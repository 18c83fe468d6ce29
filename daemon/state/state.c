#include "state/state.h"

#include "base/directory.h"
#include "base/file.h"
#include "state/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Even a power cut must not bring the file back. */
static int remove_for_good(const char *directory, const char *path) {
    if (unlink(path) != 0)
        return errno;
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = fd >= 0 && fsync(fd) == 0 ? 0 : errno;
    if (fd >= 0)
        close(fd);
    return status;
}

static int set_aside(const char *path, const char *problem) {
    struct buffer aside = {0};
    buffer_printf(&aside, "%s.damaged-%.6f", path, unix_seconds());
    int status = rename(path, buffer_text(&aside)) == 0 ? 0 : errno;
    if (!status)
        LOG(LOG_LEVEL_ERROR, "the state file is damaged, so it is set aside and totals start from 0",
            LOG_TEXT("path", aside.bytes), LOG_TEXT("detail", problem));
    buffer_free(&aside);
    return status;
}

static int load(struct state *state, const char *directory, const struct buffer *bytes, struct inference *inference) {
    const char *path = buffer_text(&state->path);
    struct state_verdict verdict = state_check(bytes->bytes, bytes->size);
    if (verdict.version > STATE_VERSION) {
        LOG(LOG_LEVEL_WARN,
            "the state file is from a newer daemon, so it is left untouched and this run's totals will not be saved",
            LOG_TEXT("path", path), LOG_INTEGER("file_version", verdict.version),
            LOG_INTEGER("daemon_reads", STATE_VERSION));
        buffer_free(&state->path);
        return 0;
    }
    if (verdict.problem)
        return set_aside(path, verdict.problem);
    int status = remove_for_good(directory, path);
    if (status)
        return status;
    state_decode(bytes->bytes, bytes->size, inference);
    LOG(LOG_LEVEL_INFO, "totals restored", LOG_TEXT("path", path));
    return 0;
}

bool state_restore(struct state *state, const char *directory, const char *channel, struct inference *inference,
                   struct buffer *error) {
    *state = (struct state){0};
    if (!directory)
        return true;
    struct buffer bytes = {0};
    int status = directory_prepare(directory);
    buffer_printf(&state->path, "%s/%s.state", directory, channel);
    if (!status) {
        status = file_read(buffer_text(&state->path), SIZE_MAX / 2, &bytes);
        status = status == ENOENT ? 0 : status ? status : load(state, directory, &bytes, inference);
    }
    buffer_free(&bytes);
    if (!status)
        return true;
    buffer_printf(error, "--state-dir: cannot use %s: %s", buffer_text(&state->path), strerror(status));
    buffer_free(&state->path);
    return false;
}

void state_save(struct state *state, const struct inference *inference, struct buffer *error) {
    if (!state->path.size)
        return;
    struct buffer bytes = {0};
    state_encode(inference, &bytes);
    int status = file_replace(buffer_text(&state->path), bytes.bytes, bytes.size);
    if (status)
        buffer_printf(error, "%s--state-dir: cannot save %s: %s", error->size ? "; " : "", state->path.bytes,
                      strerror(status));
    buffer_free(&bytes);
    buffer_free(&state->path);
}
