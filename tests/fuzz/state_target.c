/* The state file: as it is, and under a first line whose checksum is right. What is found sound is
 * decoded, joined by a producer, and rendered. The first byte picks the daemon's settings. */
#include "forgery.h"
#include "rig.h"
#include "state/format.h"
#include "target.h"

#include <zlib.h>

static void restore(const struct buffer *file, unsigned variant) {
    struct rig rig;
    struct forgery producer;
    rig_configure(&rig, variant);
    rig_start(&rig);
    state_decode(file->bytes, file->size, rig.pipeline.models);
    forgery_open_sample(&producer, rig.channel);
    rig_check_outputs(&rig);
    forgery_remove(&producer);
    rig_stop(&rig);
    settings_free(&rig.settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct input input = {bytes, bytes + size};
    unsigned variant = (unsigned)input_number(&input, 1);
    state_check((const char *)input.at, (size_t)(input.end - input.at));

    struct buffer file = {0};
    input_until(&input, '\n');
    size = (size_t)(input.end - input.at);
    buffer_printf(&file, STATE_MAGIC "%d %08lx\n", STATE_VERSION, crc32_z(0, input.at, size));
    buffer_add(&file, input.at, size);
    if (!state_check(file.bytes, file.size).problem)
        restore(&file, variant);
    buffer_free(&file);
    return 0;
}
