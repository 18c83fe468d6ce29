/* Writing the dictionary. The client checks lengths and copies bytes; the daemon judges them. */
#pragma once

#include "attach.h"

#define IMCORE_DEFINITION(entry) ((char *)(entry) + offsetof(struct imshm_entry, blocks))
#define IMCORE_DEFINITION_BYTES(entry) \
    ((entry)->blocks * (size_t)IMSHM_BLOCK_BYTES - offsetof(struct imshm_entry, blocks))

/* Pinning would make setting a gauge several times slower, so most gauges are written without a pin,
 * and their room is never used again. Once a host has removed this many, its new gauges get this bit in
 * their tags: they are pinned for each write, and give their room back. It is a reference's sign bit. */
#define IMCORE_PINNED_GAUGE 0x80000000U
enum { IMCORE_MAX_GAUGES_NOT_REUSED = 256 };

/* Appends `text` at *end and takes its length from *room. Returns 0, or refuses a text that is NULL or too long. */
static inline int imcore_append(char **end, const char *text, size_t *room) {
    if (!text || strlen(text) > *room)
        return text ? E2BIG : EINVAL;
    *room -= strlen(text);
    *end = stpcpy(*end, text) + 1;
    return 0;
}

/* Lays an entry out, all but its type and mode. Returns 0, EINVAL or E2BIG. */
IMCORE_COLD int imcore_encode(struct imcore_entry_buffer *buffer, const char *name, const char *help,
                              const char *const *labels, const double *bounds, size_t bound_count) {
    size_t room[] = {IMSHM_MAX_NAME_BYTES, IMSHM_MAX_HELP_BYTES, IMSHM_MAX_LABEL_BYTES};
    struct imshm_entry *entry = &buffer->entry;
    if (bound_count > IMSHM_MAX_BOUNDS)
        return E2BIG;
    memset(buffer, 0, sizeof *buffer);
    if (bounds)
        memcpy(buffer->rest, bounds, bound_count * sizeof(double));
    char *text = buffer->rest + bound_count * sizeof(double);
    char *end = text;
    int error = imcore_append(&end, name, &room[0]);
    if (!error)
        error = imcore_append(&end, help ? help : "", &room[1]);
    for (const char *const *label = labels; !error && label && label[0]; label += 2) {
        entry->label_count++;
        error = entry->label_count > IMSHM_MAX_LABELS ? E2BIG : imcore_append(&end, label[0], &room[2]);
        if (!error)
            error = imcore_append(&end, label[1], &room[2]);
    }
    entry->blocks = (uint16_t)((end - 1 - (char *)buffer) / IMSHM_BLOCK_BYTES + 1);
    entry->bound_count = (uint16_t)bound_count;
    entry->text_bytes = (uint16_t)(end - text);
    return error;
}

/* The link that leads to the live entry defined like `wanted`, or else the end of its chain. */
IMCORE_COLD uint32_t *imcore_find(infermeter *m, struct imshm_entry *wanted) {
    size_t bytes = IMCORE_DEFINITION_BYTES(wanted);
    uint32_t *link = &m->inherited.buckets[(imshm_hash(IMCORE_DEFINITION(wanted), bytes) >> 32) % IMCORE_BUCKETS];
    while (*link) {
        struct imshm_entry *entry = IMSHM_ENTRY(m->inherited.dictionary, *link);
        if (entry->blocks == wanted->blocks && memcmp(IMCORE_DEFINITION(entry), IMCORE_DEFINITION(wanted), bytes) == 0)
            break;
        link = &entry->writer_link;
    }
    return link;
}

/* Writes all but the pins, which a holder of an old reference may be changing. */
IMCORE_COLD void imcore_write_entry(struct imshm_entry *entry, struct imshm_entry *source, uint32_t tag) {
    IMSHM_STORE(&entry->tag, 0U);
    /* These pair with the daemon's acquire after it reads: if it saw any new byte, it finds the tag changed. */
    IMSHM_RELEASE(&entry->value, UINT64_C(0));
    IMSHM_RELEASE(&entry->stamp, UINT64_C(0));
    for (size_t i = 0; i < IMCORE_DEFINITION_BYTES(source); i++)
        IMSHM_RELEASE(IMCORE_DEFINITION(entry) + i, IMCORE_DEFINITION(source)[i]);
    /* Pairs with the daemon's acquire of the tag: it then reads the whole definition. */
    IMSHM_RELEASE(&entry->tag, tag);
}

/* Makes room for the dictionary to end at `end`, in the private copy and in any segment. */
IMCORE_COLD bool imcore_grow(infermeter *m, struct imshm_header *header, uint32_t end) {
    uint32_t had = m->process.reserved_bytes;
    uint32_t needed = IMCORE_ROUND_UP(end);
    if (needed <= had)
        return true;
    bool grown =
        end <= IMSHM_MAX_DICTIONARY_END && mprotect(m->inherited.dictionary, needed, PROT_READ | PROT_WRITE) == 0;
    if (grown && header)
        grown = imcore_reserve(header, had, needed - had, IMCORE_LEAVE_SIXTEENTH);
    if (grown)
        m->process.reserved_bytes = needed;
    return grown;
}

/* With the lock held: finds or adds the entry, and returns its reference, or 0 for lack of room. */
IMCORE_COLD uint64_t imcore_intern(infermeter *m, struct imshm_header *header, struct imshm_entry *wanted) {
    uint32_t *link = imcore_find(m, wanted);
    if (*link)
        return IMSHM_REF(*link, IMSHM_ENTRY(m->inherited.dictionary, *link)->tag);

    uint32_t *vacant = &m->inherited.vacant[wanted->blocks];
    bool reused = *vacant != 0;
    uint32_t block = reused ? *vacant : m->inherited.dictionary_end / IMSHM_BLOCK_BYTES;
    uint32_t growth = reused ? 0 : wanted->blocks * (uint32_t)IMSHM_BLOCK_BYTES;
    if (!imcore_grow(m, header, m->inherited.dictionary_end + growth))
        return 0;
    struct imshm_entry *copy = IMSHM_ENTRY(m->inherited.dictionary, block);
    uint32_t tag = reused ? ((copy->tag >> 8) + 1) << 8 | IMSHM_LIVE : m->inherited.first_tag;
    if (wanted->type == IMSHM_GAUGE && !reused)
        tag &= ~IMCORE_PINNED_GAUGE; /* 0.1.0 leaves that bit of `first_tag` to chance */
    if (wanted->type == IMSHM_GAUGE && m->inherited.gauges_not_reused >= IMCORE_MAX_GAUGES_NOT_REUSED)
        tag |= IMCORE_PINNED_GAUGE;

    /* These releases pair with a fork by another thread: the child can use the private copy after any of them. */
    if (reused)
        IMSHM_RELEASE(vacant, copy->writer_link);
    IMSHM_RELEASE(&copy->writer_link, 0U);
    imcore_write_entry(copy, wanted, tag);
    IMSHM_RELEASE(&m->inherited.dictionary_end, m->inherited.dictionary_end + growth);
    IMSHM_RELEASE(link, block);

    if (header) {
        imcore_write_entry(IMSHM_ENTRY(header, block), wanted, tag);
        /* Pairs with the daemon's acquire, which follows that of the rings' heads: it knows each record's entry. */
        IMSHM_FETCH_ADD(reused ? &header->dictionary_edits : &header->dictionary_end, reused ? 1 : growth);
    }
    return IMSHM_REF(block, tag);
}

/* Returns the entry's reference, or 0 when it is refused or the handle is off for good. */
IMCORE_COLD uint64_t imcore_register(infermeter *m, unsigned type, unsigned gauge_mode, const char *name,
                                     const char *help, const char *const *labels, const double *bounds, size_t count) {
    if (!IMCORE_USABLE(m))
        return 0;
    struct imcore_host host = imcore_lock(m);
    struct imcore_entry_buffer *buffer = &m->process.buffer;
    int error = imcore_encode(buffer, name, help, labels, bounds, bounds ? count : 0);
    buffer->entry.type = (uint8_t)type;
    buffer->entry.gauge_mode = (uint8_t)IMCORE_MIN(gauge_mode, (unsigned)UINT8_MAX);
    struct imshm_header *header = imcore_segment(m);
    uint64_t ref = header && !error ? imcore_intern(m, header, &buffer->entry) : 0;
    if (header && !ref) {
        IMCORE_REPORT(m, error ? IMCORE_BAD_ARGUMENT : IMCORE_NO_ROOM, error ? error : ENOSPC);
        IMCORE_TALLY(header, error ? IMSHM_REFUSED_ARGUMENT : IMSHM_REFUSED_NO_ROOM, 1);
    }
    imcore_unlock(m, &host);
    return ref;
}
