#include "base/gpu_release.h"

#include "shm_protocol/locks.h"

/* No channel's name, nor the name of one of its marks, starts with a slash. */
static off_t byte_of(enum gpu_mark mark) {
    return imshm_channel_byte(mark == GPU_MARK_IN_USE ? "/nvml/in-use" : "/nvml/release-wanted");
}

int gpu_marks_open(void) {
    return open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool gpu_mark_set(int marks, enum gpu_mark mark, bool is_on) {
    return imshm_try_lock(marks, is_on ? F_RDLCK : F_UNLCK, byte_of(mark));
}

bool gpu_mark_is_held(int marks, enum gpu_mark mark) {
    return marks >= 0 && imshm_is_locked(marks, byte_of(mark));
}
