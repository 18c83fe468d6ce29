/* Lists of names and values, in the packed form of base/labels.h. Here a name may be any text, and a value empty. */
#pragma once

#include "base/labels.h"

/* An empty buffer is an empty list. It replaces any earlier value of that name. */
void pairs_set(struct buffer *packed, const char *name, const char *value);
void pairs_set_default(struct buffer *packed, const char *name, const char *value);

/* Sets those of "k=v,k=v", which are percent-encoded. Returns false if any is malformed or is not UTF-8. */
bool pairs_parse(const char *text, struct buffer *packed);
