/* A body whose bytes have all been made. */
#pragma once

#include "format/body.h"

/* Gives `head` and then `rest`, of which `piece_bytes` go at a time. It takes over both, and leaves them empty. */
struct body *ready_body(struct buffer *head, struct buffer *rest, size_t piece_bytes);
