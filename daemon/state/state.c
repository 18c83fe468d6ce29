#include "state/state.h"

#include "base/directory.h"
#include "base/file.h"
#include "base/text.h"
#include "state/format.h"
#include "store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#define MAX_STATE_BYTES (SIZE_MAX / 2)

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

/* This version forgets what 0.1.0 kept for ever, so its file is kept for going back to. */
static int keep_copy(const char *path, const struct buffer *bytes) {
    struct buffer copy = {0};
    buffer_printf(&copy, "%s.0.1.0", path);
    int status = file_replace(buffer_text(&copy), bytes->bytes, bytes->size);
    if (!status)
        LOG(LOG_LEVEL_INFO, "the state file is from 0.1.0, so a copy of it is kept", LOG_TEXT("path", copy.bytes));
    buffer_free(&copy);
    return status;
}

static int load(struct state *state, const struct buffer *bytes, struct models *models) {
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
    state_decode(bytes->bytes, bytes->size, models);
    state->was_loaded = true;
    return verdict.is_from_0_1 ? keep_copy(path, bytes) : 0;
}

/* A save by 0.1.0 that was cut short left <path>.XXXXXX, with six random letters or digits. A person's
 * copy can be named so too, as in .backup, so a sound file stays. */
static bool is_leftover(const char *path, const char *suffix) {
    if (strcmp(suffix, FILE_PARTIAL_SUFFIX) == 0 || strcmp(suffix, ".0.1.0" FILE_PARTIAL_SUFFIX) == 0)
        return true;
    if (fnmatch(".[[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]][[:alnum:]]", suffix, 0) != 0)
        return false;
    struct buffer bytes = {0};
    bool was_read = file_read_regular(path, MAX_STATE_BYTES, &bytes) == 0;
    struct state_verdict verdict = state_check(bytes.bytes, bytes.size);
    buffer_free(&bytes);
    return was_read && verdict.problem && verdict.version <= STATE_VERSION;
}

static void remove_leftovers(const char *directory, const char *name) {
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    struct buffer path = {0};
    for (const struct dirent *entry; (entry = readdir(listing));) {
        path.size = 0;
        buffer_printf(&path, "%s/%s", directory, entry->d_name);
        if (text_starts_with(entry->d_name, name) && is_leftover(buffer_text(&path), entry->d_name + strlen(name)) &&
            unlink(path.bytes) == 0)
            LOG(LOG_LEVEL_INFO, "the remains of a save that was cut short are removed", LOG_TEXT("path", path.bytes));
    }
    buffer_free(&path);
    closedir(listing);
}

static bool check_status(const struct state *state, int status, const char *verb, struct buffer *error) {
    if (status)
        buffer_printf(error, "%s--state-dir: cannot %s %s: %s", error->size ? "; " : "", verb, state->path.bytes,
                      file_error_text(status));
    return !status;
}

bool state_load(struct state *state, const char *directory, const char *channel, struct models *models,
                struct buffer *error) {
    *state = (struct state){0};
    if (!directory)
        return true;
    buffer_printf(&state->path, "%s/%s.state", directory, channel);
    const char *path = buffer_text(&state->path);
    int status = directory_prepare(directory);
    if (status)
        return check_status(state, status, "use", error);
    remove_leftovers(directory, path + strlen(directory) + 1);
    struct buffer bytes = {0};
    status = file_read_regular(path, MAX_STATE_BYTES, &bytes);
    if (status == ENOENT)
        status = 0;
    else if (!status)
        status = load(state, &bytes, models);
    buffer_free(&bytes);
    return check_status(state, status, "use", error);
}

bool state_commit(struct state *state, struct buffer *error) {
    if (!state->was_loaded)
        return true;
    LOG(LOG_LEVEL_INFO, "totals restored", LOG_TEXT("path", state->path.bytes));
    return check_status(state, file_remove(state->path.bytes), "use", error);
}

void state_save(const struct state *state, const struct models *models, struct buffer *error) {
    if (!state->path.size)
        return;
    struct buffer bytes = {0};
    store_refresh(models->store);
    state_encode(models, &bytes);
    check_status(state, file_replace(state->path.bytes, bytes.bytes, bytes.size), "save", error);
    buffer_free(&bytes);
}

void state_free(struct state *state) {
    buffer_free(&state->path);
}
