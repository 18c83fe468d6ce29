/* Asking the daemon to save its flight recorder. */
#ifndef INFERMETER_DUMP_H
#define INFERMETER_DUMP_H

#include <infermeter.h>

/* Has a daemon that runs with --dump-dir write the recent timeline and a snapshot there, as it does
 * when a producer stalls or dies. It returns at once, and a full ring does not lose the wish. */
IMCORE_HOT void infermeter_dump(infermeter *m) {
    struct imshm_header *header = imcore_active(m);
    if (header)
        IMCORE_TALLY(header, IMSHM_DUMPS_REQUESTED, 1);
}

#endif
