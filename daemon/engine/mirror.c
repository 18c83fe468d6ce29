#include "engine/mirror.h"

#include "store/store.h"

struct family *mirror_claim(struct mirror *mirror, struct model *model, const struct family_spec *spec) {
    struct store *store = model->models->store;
    if (mirror->was_refused && mirror->vacancies == store_vacancies(store))
        return NULL;
    enum loss refusal;
    struct family *family = store_claim_family(store, spec, &refusal);
    if (!family && !mirror->was_refused)
        loss_count(refusal, 1, spec->name, NULL);
    mirror->was_refused = !family;
    mirror->vacancies = store_vacancies(store);
    return family;
}

void mirror_show(struct mirror *mirror, struct model *model, struct family *family, struct labels *labels,
                 struct bounds bounds) {
    bool is_gauge = family->spec.type == TYPE_GAUGE;
    mirror->series = is_gauge ? store_hold_gauge(family, labels) : store_hold(family, labels, bounds);
    owner_add(&model->owner, mirror->series);
    store_release_family(family);
}

void mirrors_release(struct mirror *mirrors, size_t count) {
    for (struct mirror *mirror = mirrors; mirror < mirrors + count; mirror++) {
        if (mirror->series)
            store_release(mirror->series);
        mirror->series = NULL;
    }
}
