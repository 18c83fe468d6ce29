/* Encodes points as OTLP's Metric messages. Points that follow each other share one, if they can. */
#pragma once

#include "otlp/point.h"

/* Which exemplars go with the points: those with numbers after the first of these, up to the second. */
struct exemplar_choice {
    uint64_t after, last;
    bool needs_trace;
};

/* All zeros is an empty one. */
struct metric_writer {
    struct buffer items;
    uint64_t point_count;
    struct exemplar_choice exemplars;
    /* The message that is still open, if the id is not 0. */
    uint64_t family_id;
    enum point_kind kind;
    size_t metric_mark, data_mark;
};

void metric_writer_add(struct metric_writer *writer, const struct point *point);

/* Makes `items` whole. */
void metric_writer_close(struct metric_writer *writer);
