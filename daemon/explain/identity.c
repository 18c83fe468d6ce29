#include "explain/identity.h"

void identity_drop(struct identity *identity) {
    if (!identity || --identity->references)
        return;
    free(identity->name);
    free(identity);
}
