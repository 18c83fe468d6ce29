/* What a scrape of /metrics may ask for, whatever its format. */
#pragma once

#include "format/filter.h"
#include "format/view.h"

struct exposition_options {
    struct filter names;
    bool is_delivered;           /* to a scraper, which then has these counts; not so for HEAD */
    bool has_exemplars;          /* they show ids, so not everyone may have them */
    bool created;                /* OpenMetrics: add _created samples */
    uint64_t max_native_buckets; /* protobuf: for one series; 0 for classic buckets alone */
};
