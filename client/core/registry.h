/* Writing the dictionary. The client checks lengths and copies bytes; the daemon judges them. */
#pragma once

#include "attach.h"

#define IMCORE_DEFINITION(entry) ((char *)(entry) + offsetof(struct imshm_entry, blocks))
#define IMCORE_DEFINITION_BYTES(entry) \
    ((entry)->blocks * (size_t)IMSHM_BLOCK_BYTES - offsetof(struct imshm_entry, blocks))

struct imcore_definition {
    unsigned type, gauge_mode;
    const char *name, *help, *const *labels;
    const double *bounds;
    size_t bound_count;
};

/* Appends `text` at *end and takes its length from *room. Refuses, and never cuts, a long one. */
static inline bool imcore_append(char **end, const char *text, size_t *room) {
    if (strlen(text) > *room)
        return false;
    *room -= strlen(text);
    *end = stpcpy(*end, text) + 1;
    return true;
}

/* Returns 0, EINVAL or E2BIG. */
IMCORE_COLD int imcore_encode(struct imcore_draft *draft, struct imcore_definition d) {
    size_t name_room = IMSHM_MAX_NAME_BYTES, help_room = IMSHM_MAX_HELP_BYTES, room = IMSHM_MAX_LABEL_BYTES;
    struct imshm_entry *entry = (struct imshm_entry *)memset(draft, 0, sizeof *draft);
    if (!d.name || (d.bounds && d.bound_count > IMSHM_MAX_BOUNDS))
        return d.name ? E2BIG : EINVAL;
    entry->bound_count = (uint16_t)(d.bounds ? d.bound_count : 0);
    if (d.bounds)
        memcpy(draft->rest, d.bounds, d.bound_count * sizeof(double));
    char *text = draft->rest + entry->bound_count * sizeof(double), *end = text;
    if (!imcore_append(&end, d.name, &name_room) || !imcore_append(&end, d.help ? d.help : "", &help_room))
        return E2BIG;
    for (const char *const *label = d.labels; label && label[0]; label += 2, entry->label_count++) {
        if (!label[1] || entry->label_count == IMSHM_MAX_LABELS)
            return label[1] ? E2BIG : EINVAL;
        if (!imcore_append(&end, label[0], &room) || !imcore_append(&end, label[1], &room))
            return E2BIG;
    }
    entry->blocks = (uint16_t)((end - 1 - (char *)draft) / IMSHM_BLOCK_BYTES + 1);
    entry->type = (uint8_t)d.type;
    entry->gauge_mode = (uint8_t)(d.gauge_mode < UINT8_MAX ? d.gauge_mode : UINT8_MAX);
    entry->text_bytes = (uint16_t)(end - text);
    return 0;
}

/* The link that leads to the live entry defined like `wanted`, or else the end of its chain. */
IMCORE_COLD uint32_t *imcore_find(infermeter *m, struct imshm_entry *wanted) {
    size_t bytes = IMCORE_DEFINITION_BYTES(wanted);
    uint32_t *link = &m->kept.buckets[(imshm_hash(IMCORE_DEFINITION(wanted), bytes) >> 32) % IMCORE_BUCKETS];
    for (struct imshm_entry *entry; *link; link = &entry->writer_link) {
        entry = IMSHM_ENTRY(m->kept.dictionary, *link);
        if (entry->blocks == wanted->blocks && !memcmp(IMCORE_DEFINITION(entry), IMCORE_DEFINITION(wanted), bytes))
            break;
    }
    return link;
}

/* Each store is a release, so that a reader who sees any new word finds the tag changed. */
IMCORE_COLD void imcore_write_entry(struct imshm_entry *entry, const struct imcore_draft *draft, uint32_t tag) {
    IMSHM_STORE(&entry->tag, 0U);
    for (size_t i = 0; i < draft->entry.blocks * (size_t)IMSHM_BLOCK_BYTES; i++)
        IMSHM_RELEASE((char *)entry + i, ((const char *)draft)[i]);
    IMSHM_RELEASE(&entry->tag, tag);
}

/* Makes room for the dictionary to end at `end`, in the private copy and in any segment. */
IMCORE_COLD bool imcore_grow(infermeter *m, struct imshm_header *header, uint32_t end) {
    uint32_t had = m->process.reserved_bytes, needed = IMCORE_ROUND_UP(end);
    if (needed <= had)
        return true;
    if (end > IMSHM_MAX_DICTIONARY_END || mprotect(m->kept.dictionary, needed, PROT_READ | PROT_WRITE))
        return false;
    if (!header || imcore_reserve(header, had, needed - had))
        m->process.reserved_bytes = needed;
    return m->process.reserved_bytes == needed;
}

/* With the lock held: finds or adds the entry, and returns its reference, or 0 for lack of room.
 * Another thread may fork at any point, so the private copy is usable after every store. */
IMCORE_COLD uint64_t imcore_intern(infermeter *m, struct imshm_header *header, struct imcore_draft *draft) {
    uint32_t *link = imcore_find(m, &draft->entry), *vacant = &m->kept.vacant[draft->entry.blocks];
    if (*link)
        return IMSHM_REF(*link, IMSHM_ENTRY(m->kept.dictionary, *link)->tag);
    uint32_t reused = *vacant, block = reused ? reused : m->kept.dictionary_end / IMSHM_BLOCK_BYTES;
    uint32_t end = m->kept.dictionary_end + (reused ? 0 : draft->entry.blocks * (uint32_t)IMSHM_BLOCK_BYTES);
    if (!imcore_grow(m, header, end))
        return 0;
    struct imshm_entry *copy = IMSHM_ENTRY(m->kept.dictionary, block);
    uint32_t tag = reused ? ((copy->tag >> 8) + 1) << 8 | IMSHM_LIVE : m->kept.first_tag;
    if (reused)
        IMSHM_RELEASE(vacant, copy->writer_link);
    imcore_write_entry(copy, draft, tag);
    IMSHM_RELEASE(&m->kept.dictionary_end, end);
    IMSHM_RELEASE(link, block);
    if (!header)
        return IMSHM_REF(block, tag);
    imcore_write_entry(IMSHM_ENTRY(header, block), draft, tag);
    /* The daemon acquires these after the rings' heads, so it knows each record's entry. */
    IMSHM_FETCH_ADD(reused ? &header->dictionary_edits : &header->dictionary_end,
                    reused ? 1 : end - block * IMSHM_BLOCK_BYTES);
    return IMSHM_REF(block, tag);
}

/* Returns the entry's reference, or 0 when it is refused or the handle is off for good. */
IMCORE_COLD uint64_t imcore_register(infermeter *m, unsigned type, unsigned gauge_mode, const char *name,
                                     const char *help, const char *const *labels, const double *bounds,
                                     size_t bound_count) {
    struct imcore_definition definition = {type, gauge_mode, name, help, labels, bounds, bound_count};
    if (!IMCORE_USABLE(m))
        return 0;
    struct imcore_host host = imcore_lock(m);
    int error = imcore_encode(&m->process.draft, definition);
    struct imshm_header *header = imcore_segment(m);
    uint64_t ref = header && !error ? imcore_intern(m, header, &m->process.draft) : 0;
    if (header && !ref)
        IMCORE_REPORT(m, error ? IMCORE_BAD_ARGUMENT : IMCORE_NO_ROOM, error ? error : ENOSPC);
    if (header && !ref)
        IMCORE_TALLY(header, error ? IMSHM_REFUSED_ARGUMENT : IMSHM_REFUSED_NO_ROOM, 1);
    imcore_unlock(m, &host);
    return ref;
}
