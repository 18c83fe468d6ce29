/* Families, and the names that they claim. A clash is caught here, when the second name arrives,
 * because at scrape time it would cost the whole scrape. */
#include "store/store.h"

#include "base/alloc.h"
#include "base/number.h"
#include "store/cursor.h"

struct name_claim {
    struct family *family;
    UT_hash_handle hh;
    char name[];
};

/* Appends, each with its NUL, every name that the family takes in any exposition format. */
static void implied_names(const struct family_spec *spec, struct buffer *names) {
    static const char *const SUFFIXES[][6] = {[TYPE_COUNTER] = {"", "_total", "_created"},
                                              [TYPE_GAUGE] = {""},
                                              [TYPE_HISTOGRAM] = {"", "_bucket", "_count", "_sum", "_created"},
                                              [TYPE_SUMMARY] = {"", "_count", "_sum", "_created"}};
    size_t stem = strlen(spec->name), total = strlen("_total");
    if (spec->type == TYPE_COUNTER && stem > total && strcmp(spec->name + stem - total, "_total") == 0)
        stem -= total;
    for (const char *const *suffix = SUFFIXES[spec->type]; *suffix; suffix++) {
        buffer_add(names, spec->name, stem);
        buffer_add(names, *suffix, strlen(*suffix) + 1);
    }
}

static struct name_claim *find_claim(const struct store *store, const char *name) {
    struct name_claim *claim;
    HASH_FIND_STR(store->claims, name, claim);
    return claim;
}

/* A family that holds one of the names that `spec` needs, or NULL. An inherited one only if all are. */
static struct family *rival(const struct store *store, const struct family_spec *spec) {
    struct buffer names = {0};
    struct family *found = NULL;
    implied_names(spec, &names);
    for (size_t at = 0; at < names.size; at += strlen(names.bytes + at) + 1) {
        const struct name_claim *claim = find_claim(store, names.bytes + at);
        if (claim && (!found || found->inherited))
            found = claim->family;
    }
    buffer_free(&names);
    return found;
}

static void claim_names(struct store *store, struct family *family) {
    struct buffer names = {0};
    implied_names(&family->spec, &names);
    for (size_t at = 0, size; at < names.size; at += size) {
        size = strlen(names.bytes + at) + 1;
        struct name_claim *claim = alloc_zeroed(sizeof *claim + size);
        claim->family = family;
        memcpy(claim->name, names.bytes + at, size);
        HASH_ADD_STR(store->claims, name, claim);
    }
    buffer_free(&names);
}

static void release_names(struct store *store, const struct family_spec *spec) {
    struct buffer names = {0};
    implied_names(spec, &names);
    for (size_t at = 0; at < names.size; at += strlen(names.bytes + at) + 1) {
        struct name_claim *claim = find_claim(store, names.bytes + at);
        if (claim && store->claims)
            HASH_DEL(store->claims, claim);
        free(claim);
    }
    buffer_free(&names);
}

static bool same_kind(const struct family_spec *a, const struct family_spec *b) {
    bool same =
        a->type == b->type && a->mode == b->mode && a->builtin == b->builtin && a->bounds.count == b->bounds.count;
    for (size_t i = 0; same && i < a->bounds.count; i++)
        same = a->bounds.values[i] == b->bounds.values[i];
    return same;
}

static struct family *add_family(struct store *store, const struct family_spec *spec) {
    struct family *family = alloc_zeroed(sizeof *family);
    family->spec = *spec;
    family->spec.name = copy_text(spec->name);
    family->spec.help = copy_text(spec->help);
    double *bounds = alloc_zeroed((spec->bounds.count + 1) * sizeof *bounds);
    family->spec.bounds.values = bounds;
    family->bound_texts = alloc_zeroed((spec->bounds.count + 1) * sizeof *family->bound_texts);
    for (size_t i = 0; i <= spec->bounds.count; i++) {
        struct bound_text *text = &family->bound_texts[i];
        bounds[i] = i < spec->bounds.count ? spec->bounds.values[i] : INFINITY;
        text->length = (uint8_t)(number_bound(text->bytes, bounds[i]) - text->bytes);
    }
    family->id = ++store->last_id;
    claim_names(store, family);
    HASH_ADD_KEYPTR(hh, store->families, family->spec.name, strlen(family->spec.name), family);
    return family;
}

struct family *store_find_family(const struct store *store, const char *name) {
    struct family *family;
    HASH_FIND_STR(store->families, name, family);
    return family;
}

/* Otherwise a saved definition would outlast every restart, and could never be changed. */
static void disinherit(struct store *store, struct family *family) {
    LOG(LOG_LEVEL_WARN, "a metric is defined differently now, so its saved totals are dropped",
        LOG_TEXT("subject", family->spec.name));
    family->inherited = false;
    family->references++;
    store_empty_family(store, family);
    store_release_family(store, family);
}

struct family *store_family(struct store *store, const struct family_spec *spec) {
    struct family *family = store_find_family(store, spec->name);
    if (!family || !same_kind(&family->spec, spec)) {
        while ((family = rival(store, spec)) && family->inherited)
            disinherit(store, family);
        if (family) {
            char subject[256];
            snprintf(subject, sizeof subject, "%s %s", metric_type_name(spec->type), spec->name);
            loss_count(store, LOSS_CONFLICT, 1, subject, NULL);
            return NULL;
        }
        if (!spec->builtin && HASH_COUNT(store->families) >= store->settings->max_series + METRIC_COUNT) {
            loss_count(store, LOSS_SERIES_LIMIT, 1, NULL, spec->name);
            return NULL;
        }
        family = add_family(store, spec);
    } else if (family->inherited) {
        free((char *)family->spec.help);
        family->spec.help = copy_text(spec->help);
    }
    family->inherited = false;
    family->references++;
    return family;
}

void store_release_family(struct store *store, struct family *family) {
    if (--family->references)
        return;
    cursors_skip_family(store, family);
    HASH_DEL(store->families, family);
    release_names(store, &family->spec);
    free((char *)family->spec.name);
    free((char *)family->spec.help);
    free((double *)family->spec.bounds.values);
    free(family->bound_texts);
    free(family);
}
