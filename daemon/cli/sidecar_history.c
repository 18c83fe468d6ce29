#include "cli/sidecar_history.h"

#include "base/quantity.h"
#include "cli/figures.h"
#include "cli/launch.h"
#include "cli/notice.h"
#include "cli/styled.h"
#include "cli/variable.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_SIZE "1G"
#define NO_SIZE "0"

/* Paths */

static const char *absolute_variable(const char *name) {
    const char *path = getenv(name);
    return path && *path == '/' ? path : NULL;
}

static const char *folder_of(const char *path) {
    return dirname((char *)textf("%s", path));
}

/* As a word of a shell command, with ~ for the home. */
static const char *path_word(const char *path) {
    const char *home = absolute_variable("HOME");
    size_t length = home ? strlen(home) : 0;
    if (home && strncmp(path, home, length) == 0 && path[length] == '/')
        return textf("~/%s", shell_word(path + length + 1));
    return shell_word(path);
}

static const char *default_directory(void) {
    const char *state = absolute_variable("XDG_STATE_HOME");
    const char *home = absolute_variable("HOME");
    if (state)
        return textf("%s/infermeter", state);
    return home ? textf("%s/.local/state/infermeter", home) : NULL;
}

/* Why the daemon could not, or should not, make this directory and write there; or NULL. */
static const char *find_obstacle(const char *path) {
    const char *home = absolute_variable("HOME");
    struct stat found;
    while (stat(path, &found) != 0) {
        /* Homes such as /nonexistent are missing on purpose. */
        if (errno != ENOENT || (home && strcmp(path, home) == 0))
            return textf("%s: %s", shell_word(path), strerror(errno));
        path = folder_of(path);
    }
    if (!S_ISDIR(found.st_mode))
        return textf("%s: %s", shell_word(path), strerror(ENOTDIR));
    if (access(path, W_OK | X_OK) != 0)
        return textf("%s: %s", shell_word(path), strerror(errno));
    /* Under sudo -E, root would leave folders in the user's home that the user's own programs cannot use. */
    if (geteuid() == 0 && found.st_uid != 0)
        return textf("%s is another user's", shell_word(path));
    return NULL;
}

/* The plan */

static bool is_off(const char *size) {
    uint64_t bytes;
    return size && (strcasecmp(size, "off") == 0 || (quantity_parse_bytes(size, &bytes) && bytes == 0));
}

static const char *chosen_directory(void) {
    const char *directory = variable_text("INFERMETER_HISTORY_DIR");
    return directory ? directory : variable_text("INFERMETER_STATE_DIR");
}

struct history_plan history_plan(bool is_refused) {
    const char *chosen_size = variable_text("INFERMETER_HISTORY_SIZE");
    if (is_refused || is_off(chosen_size))
        return (struct history_plan){.size = NO_SIZE};
    struct history_plan plan = {.size = chosen_size ? NULL : DEFAULT_SIZE};
    const char *place = chosen_directory();
    if (!place) {
        place = default_directory();
        const char *obstacle = place ? find_obstacle(place) : "there is no HOME";
        if (obstacle)
            return (struct history_plan){
                .size = NO_SIZE, .news = textf("no history (%s); INFERMETER_HISTORY_DIR gives it a place", obstacle)};
        plan.directory = place;
    }
    plan.news = textf("history in %s", path_word(place));
    return plan;
}

/* Looking back */

/* Exact, since a daemon with a smaller limit would drop some of what is kept. */
static const char *size_word(uint64_t bytes) {
    if (bytes % (1 << 30) == 0)
        return textf("%" PRIu64 "G", bytes >> 30);
    if (bytes % (1 << 20) == 0)
        return textf("%" PRIu64 "M", bytes >> 20);
    return textf("%" PRIu64, bytes);
}

static void print_serve_command(const char *path, const char *channel, uint64_t limit_bytes) {
    if (access(path, R_OK | W_OK) != 0)
        return;
    notice("to look back: " BOLD "%s --history-dir %s --history-size %s%s", path_word(launch_command()),
           path_word(folder_of(path)), size_word(limit_bytes), shell_channel_flag(channel));
}

void history_print_serve_command(const json_t *snapshot) {
    const char *path = text_at(snapshot, "daemon.history.path");
    double limit = number_at(snapshot, "daemon.history.limit_bytes");
    if (path && limit > 0 && limit < 0x1p62)
        print_serve_command(path, text_at(snapshot, "daemon.channel"), (uint64_t)limit);
}

void history_complain_of_daemon(struct remote *remote) {
    print_error("%s; see infermeter doctor", buffer_text(&remote->problem));
    if (remote->failure != REMOTE_ABSENT)
        return;

    const char *channel = target_channel(remote->target);
    const char *place = chosen_directory() ? chosen_directory() : default_directory();
    const char *path = place ? textf("%s/%s.history", place, channel) : NULL;
    struct stat found;
    /* Its own limit is not known, so this is one that drops none of it. */
    if (path && stat(path, &found) == 0)
        print_serve_command(path, channel, (((uint64_t)(found.st_size + found.st_size / 32) >> 30) + 1) << 30);
}
