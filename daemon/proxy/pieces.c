#include "proxy/pieces.h"

char *pieces_make_room(struct pieces *pieces) {
    if (pieces->count == MOST_PIECES || sizeof pieces->bytes - pieces->used_bytes < PIECE_BYTES)
        pieces_read(pieces);
    return pieces->bytes + pieces->used_bytes;
}

void pieces_add(struct pieces *pieces, struct piece piece) {
    pieces->list[pieces->count++] = piece;
    pieces->used_bytes += piece.size;
}

void pieces_read(struct pieces *pieces) {
    const char *bytes = pieces->bytes;
    for (const struct piece *piece = pieces->list; piece < pieces->list + pieces->count; piece++) {
        if (piece->is_from_client)
            conversation_read_client(piece->conversation, bytes, piece->size, piece->time_ns);
        else
            conversation_read_server(piece->conversation, bytes, piece->size, piece->time_ns);
        bytes += piece->size;
    }
    pieces->count = 0;
    pieces->used_bytes = 0;
}
