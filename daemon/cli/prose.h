/* Sentences, and their layout on a page. All of it is styled scratch text. */
#pragma once

#include "base/buffer.h"
#include "cli/figures.h"

/* Appends a sentence, after a space unless it is the first. */
void prose_add(struct buffer *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* How wide a page is: no wider than is easy to read. */
int prose_width(void);

/* Lines of `text` in `style`, the first after `lead` and the rest indented to match. No text gives no lines. */
const char *prose_paragraph(const char *lead, const char *style, const char *text);
