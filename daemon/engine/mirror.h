/* A model's series under a name that is not built in, but is another project's. Producers may use the name too. */
#pragma once

#include "engine/model.h"

/* All zeros is one that does not show yet. */
struct mirror {
    struct series *series;
    double copied; /* of a counter: others may be adding to the series, so we add only what is new */
    bool was_refused;
    uint64_t vacancies; /* the store's, at that time */
};

/* The family for a mirror that does not show, or NULL while a producer holds its name as another type. */
struct family *mirror_claim(struct mirror *mirror, struct model *model, const struct family_spec *spec);

/* Has it show in the family that it claimed, and gives up the claim. */
void mirror_show(struct mirror *mirror, struct model *model, struct family *family, struct labels *labels,
                 struct bounds bounds);

void mirrors_release(struct mirror *mirrors, size_t count);
