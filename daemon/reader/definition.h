/* Turning a dictionary entry's untrusted bytes into a definition. */
#pragma once

#include "event/definition.h"
#include "reader/segment.h"
#include "shm_protocol/dictionary.h"

enum { FIRST_ENTRY_BLOCK = IMSHM_HEADER_BYTES / IMSHM_BLOCK_BYTES };

/* A private copy of an entry, whose parts are known to lie within it. */
struct entry_copy {
    struct imshm_entry entry;
    char bytes[(size_t)IMSHM_MAX_ENTRY_BLOCKS * IMSHM_BLOCK_BYTES - sizeof(struct imshm_entry)];
    const char *name, *help, *labels;
};

enum entry_status { ENTRY_COPIED, ENTRY_CHANGED, ENTRY_DAMAGED };

/* The size of the entry at `block`, or 0 if that makes no sense in a dictionary that ends so. */
uint32_t entry_blocks(const struct segment *segment, uint32_t block, uint32_t end_block);

/* Copies the entry of `blocks` blocks at `block`, as it was in the life that `tag` names. */
enum entry_status entry_read(const struct segment *segment, uint32_t block, uint32_t blocks, uint32_t tag,
                             struct entry_copy *copy);

/* Copies the first entry, which describes the producer. Returns LOSS_NONE, or what is wrong. */
enum loss entry_read_producer(const struct segment *segment, struct entry_copy *copy);

/* Returns LOSS_NONE, or why the series is refused. Either way, call definition_free. */
enum loss definition_parse(struct definition *definition, const struct entry_copy *copy, bool count_repairs);
