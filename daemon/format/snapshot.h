/* The JSON snapshot, which docs/snapshot.md describes. */
#pragma once

#include "format/filter.h"
#include "format/view.h"

/* All zeros asks for everything. */
struct snapshot_options {
    unsigned sections;
    struct filter models; /* narrows "models", "engines" and "producers" */
    struct filter names;  /* narrows "series" */
};

struct snapshot_options snapshot_options_copy(const struct snapshot_options *options);
void snapshot_options_free(struct snapshot_options *options);

/* Asks for one top-level key. Returns false if there is no such key. */
bool snapshot_add_section(struct snapshot_options *options, const char *key);
/* Appends the keys that can be chosen, with '|' between. */
void snapshot_list_sections(struct buffer *out);

struct body *snapshot_body(const struct view *view, const struct snapshot_options *options);
