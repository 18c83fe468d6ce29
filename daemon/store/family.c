/* The life of a family. It is listed, and keeps its names, while it is held or has a listed series. */
#include "store/private.h"

struct family *family_add(struct store *store, const struct family_spec *spec) {
    struct family *family = alloc_zeroed(sizeof *family);
    *family = (struct family){.spec = *spec, .id = ++store->last_id, .is_listed = true, .holds = 1, .store = store};
    family->spec.name = copy_text(spec->name);
    family->spec.help = copy_text(spec->help);
    names_claim(store, family);
    HASH_ADD_KEYPTR(hh, store->families, family->spec.name, strlen(family->spec.name), family);
    return family;
}

void family_hold(struct family *family) {
    if (family->holds++ == 0 && family->is_listed)
        DL_DELETE(family->store->ended_families, family);
}

void store_release_family(struct family *family) {
    struct store *store = family->store;
    if (--family->holds)
        return;
    if (family->is_listed)
        DL_APPEND(store->ended_families, family);
    if (family->is_contested || store->is_short_of_names)
        store->vacancies++;
    family->is_contested = false;
    store->is_short_of_names = false;
    family_collect(family);
}

bool family_is_limited(const struct family *family) {
    return !family->spec.builtin || CATALOG[family->spec.metric].flags & METRIC_LIMITED;
}

void family_collect(struct family *family) {
    struct store *store = family->store;
    if (family->holds || family->series)
        return;
    if (family->is_listed) {
        cursors_skip_family(store, family);
        HASH_DEL(store->families, family);
        DL_DELETE(store->ended_families, family); /* NOLINT(clang-analyzer-core.NullDereference) */
        names_release(store, family);
        family->is_listed = false;
    }
    if (family->references)
        return;
    free((char *)family->spec.name);
    free((char *)family->spec.help);
    free(family);
}

const struct family *store_find_family(const struct store *store, const char *name) {
    struct family *family;
    HASH_FIND_STR(store->families, name, family);
    return family;
}

const struct series *family_find_series(const struct family *family, const char *packed) {
    struct series *series;
    HASH_FIND(hh, family->series, packed, labels_size(packed), series);
    return series;
}

uint64_t store_vacancies(const struct store *store) {
    return store->vacancies;
}

uint64_t store_releases(const struct store *store) {
    return store->releases;
}
