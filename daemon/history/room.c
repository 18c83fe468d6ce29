#include "history/room.h"

#include <sys/statvfs.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define LOG_INDEX_BYTES (32 * KIB) /* the -shm file, but for long logs, which their own room covers */

static int64_t within(int64_t value, int64_t lowest, int64_t highest) {
    if (value < lowest)
        return lowest;
    return value < highest ? value : highest;
}

struct room room_for(int64_t all_bytes) {
    struct room room = {.all_bytes = all_bytes,
                        .log_bytes = within(all_bytes / 48, 256 * KIB, 64 * MIB),
                        .reserve_bytes = within(all_bytes / 256, 64 * KIB, 4 * MIB),
                        .block_requests = within(all_bytes / (32 * KIB), 64, 8192),
                        .most_incidents = all_bytes / (8 * KIB),
                        .most_open_names = within(all_bytes / (4 * KIB), 0, 20000)};
    room.checkpoint_bytes = within(room.log_bytes / 4, 0, 4 * MIB);
    room.transaction_bytes = room.checkpoint_bytes / 2;
    room.slice_bytes = room.log_bytes / 2;
    room.slack_bytes = room.checkpoint_bytes;
    room.table_bytes = all_bytes - room.log_bytes - room.reserve_bytes - room.slack_bytes - LOG_INDEX_BYTES;
    return room;
}

bool room_fit_to_disk(struct room *room, const char *directory, int64_t own_bytes) {
    struct statvfs disk;
    if (statvfs(directory, &disk) != 0 || !disk.f_blocks)
        return true;
    /* As df has it: what is reserved for root is no part of the disk. */
    double blocks = (double)(disk.f_blocks - disk.f_bfree + disk.f_bavail);
    double spare = ((double)disk.f_bavail - blocks / 10) * (double)disk.f_frsize;
    /* A quarter is left for others to grow into, since the history stops once they reach the last tenth. */
    double share = (spare + (double)own_bytes) * 3 / 4;
    int64_t reserve_bytes = room->reserve_bytes;
    if (share < (double)room->all_bytes)
        *room = room_for(within((int64_t)share, LEAST_HISTORY_BYTES, room->all_bytes));
    /* It is needed most when others have filled the disk, so it goes by the disk's size and not by what is free. */
    room->reserve_bytes = within((int64_t)(blocks * (double)disk.f_frsize / 64), 0, reserve_bytes);
    return spare > (double)(room->log_bytes + room->slack_bytes);
}
