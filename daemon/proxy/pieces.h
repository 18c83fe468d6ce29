/* The pieces that have been relayed, and have yet to be read.
 *
 * An engine's step sends a token on every stream at once. Reading each piece as it went would keep the rest
 * waiting, so they stay here until all that were ready have been sent on. */
#pragma once

#include "proxy/conversation.h"

enum { PIECE_BYTES = 16 << 10, MOST_PIECES = 256 };

struct pieces {
    struct piece {
        struct conversation *conversation;
        uint64_t time_ns;
        size_t size;
        bool is_from_client;
    } list[MOST_PIECES];
    size_t count, used_bytes;
    char bytes[4 * PIECE_BYTES];
};

/* Room for the next piece's bytes. */
char *pieces_make_room(struct pieces *pieces);

/* Its bytes are in that room. */
void pieces_add(struct pieces *pieces, struct piece piece);

/* Shows each to its conversation, in order. */
void pieces_read(struct pieces *pieces);
