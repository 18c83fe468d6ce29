#include "reader/channel.h"

#include "base/clock.h"
#include "shm_protocol/locks.h"

#include <errno.h>
#include <stdio.h>

enum { ATTEMPTS = 5, LONGEST_BACK_OFF_US = 20000 };

/* A directory takes only read locks, which do not exclude each other. So a daemon locks, and then
 * looks for another. Two that start together both step back, and try again at different times.
 * Returns 0, EBUSY, or why the system would not lock. */
static int lock_alone(int directory, off_t byte) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!imshm_try_lock(directory, F_RDLCK, byte))
            return errno;
        if (!imshm_is_locked(directory, byte))
            return 0;
        imshm_try_lock(directory, F_UNLCK, byte);
        usleep((useconds_t)(monotonic_ns() / 7 % LONGEST_BACK_OFF_US));
    }
    return EBUSY;
}

int channel_claim(const char *channel, struct buffer *error) {
    int directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        buffer_printf(error, "cannot open " IMSHM_DIRECTORY ": %s", strerror(errno));
        return -1;
    }
    int status = lock_alone(directory, imshm_channel_byte(channel));
    if (!status)
        return directory;
    if (status == EBUSY)
        buffer_printf(
            error, "another infermeterd is already serving channel \"%s\"; stop it, or choose another with --channel",
            channel);
    else
        buffer_printf(error,
                      "cannot lock " IMSHM_DIRECTORY ": %s; infermeter needs open file description locks, which "
                      "sandboxes such as gVisor lack",
                      strerror(status));
    close(directory);
    return -1;
}

/* No channel has a slash in its name, so this is no channel's own byte. */
static off_t mark_byte(const char *channel, enum channel_mark mark) {
    char name[IMSHM_MAX_CHANNEL + sizeof "/temporary"];
    snprintf(name, sizeof name, "%s/%s", channel, mark == CHANNEL_WANTED ? "wanted" : "temporary");
    return imshm_channel_byte(name);
}

int channel_set_mark(const char *channel, enum channel_mark mark) {
    int directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || imshm_try_lock(directory, F_RDLCK, mark_byte(channel, mark)))
        return directory;
    int cause = errno;
    close(directory);
    errno = cause;
    return -1;
}

void channel_clear_mark(int directory, const char *channel, enum channel_mark mark) {
    imshm_try_lock(directory, F_UNLCK, mark_byte(channel, mark));
}

bool channel_has_mark(int directory, const char *channel, enum channel_mark mark) {
    return imshm_is_locked(directory, mark_byte(channel, mark));
}

bool channel_is_claimed(int directory, const char *channel) {
    return imshm_is_locked(directory, imshm_channel_byte(channel));
}

const char *protocol_version(void) {
    static char text[16];
    snprintf(text, sizeof text, "%d.%d", IMSHM_MAJOR, IMSHM_MINOR);
    return text;
}
