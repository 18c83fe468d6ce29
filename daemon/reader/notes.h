/* Keeping a daemon's notes in the segment that they are about. */
#pragma once

#include "event/notes.h"
#include "reader/segment.h"

/* All zeros if there are none, or if something has been drained since they were written. */
struct notes notes_read(const struct segment *segment);

void notes_write(const struct segment *segment, const struct notes *notes);
