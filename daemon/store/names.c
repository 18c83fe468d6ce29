/* The names that families take in any exposition format: a histogram x also takes x_count. A clash is
 * caught when the second name arrives, because at scrape time it would cost the whole scrape. */
#include "store/private.h"

struct name_claim {
    struct family *family;
    UT_hash_handle hh;
    char name[];
};

static const char *const SUFFIXES[][NAMES_PER_FAMILY + 1] = {
    [TYPE_COUNTER] = {"", "_total", "_created"},
    [TYPE_GAUGE] = {""},
    [TYPE_HISTOGRAM] = {"", "_bucket", "_count", "_sum", "_created"},
    [TYPE_SUMMARY] = {"", "_count", "_sum", "_created"},
};

/* Writes the family's name with this suffix to `name`, and returns its claim if there is one. */
static struct name_claim *find(const struct store *store, const struct family_spec *spec, const char *suffix,
                               struct buffer *name) {
    struct name_claim *claim;
    name->size = 0;
    buffer_add(name, spec->name, family_stem_length(spec));
    buffer_add_text(name, suffix);
    const char *text = buffer_text(name);
    HASH_FIND(hh, store->names, text, name->size, claim);
    return claim;
}

size_t names_find_holders(const struct store *store, const struct family_spec *spec,
                          struct family *holders[NAMES_PER_FAMILY]) {
    struct buffer name = {0};
    size_t count = 0;
    for (const char *const *suffix = SUFFIXES[spec->type]; *suffix; suffix++) {
        const struct name_claim *claim = find(store, spec, *suffix, &name);
        size_t known = 0;
        while (claim && known < count && holders[known] != claim->family)
            known++;
        if (claim && known == count)
            holders[count++] = claim->family;
    }
    buffer_free(&name);
    return count;
}

void names_claim(struct store *store, struct family *family) {
    struct buffer name = {0};
    for (const char *const *suffix = SUFFIXES[family->spec.type]; *suffix; suffix++) {
        find(store, &family->spec, *suffix, &name);
        struct name_claim *claim = alloc_zeroed(sizeof *claim + name.size);
        claim->family = family;
        memcpy(claim->name, buffer_text(&name), name.size);
        HASH_ADD(hh, store->names, name[0], name.size, claim);
    }
    buffer_free(&name);
}

void names_release(struct store *store, const struct family *family) {
    struct buffer name = {0};
    for (const char *const *suffix = SUFFIXES[family->spec.type]; *suffix; suffix++) {
        struct name_claim *claim = find(store, &family->spec, *suffix, &name);
        assert(claim && store->names);
        HASH_DEL(store->names, claim);
        free(claim);
    }
    buffer_free(&name);
}
