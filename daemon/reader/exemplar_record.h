/* Checking an exemplar's record, and repairing its labels. Those may hold ids, so none of them is logged. */
#pragma once

#include "reader/record.h"

/* Room for one exemplar's labels, which the next one uses again. All zeros is empty. */
struct exemplar_text {
    struct buffer repaired, packed;
};

/* Fills in the event and returns LOSS_NONE, or else says why the exemplar is ignored. */
enum loss exemplar_record_decode(const struct decoder *decoder, const struct record *record, struct exemplar_text *text,
                                 struct event *event);

void exemplar_text_free(struct exemplar_text *text);
