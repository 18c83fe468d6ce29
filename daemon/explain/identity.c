#include "explain/identity.h"

#include "base/pool.h"

static struct pool identities = {.object_bytes = sizeof(struct identity)};

struct identity *identity_new(uint64_t serial) {
    struct identity *identity = pool_take(&identities);
    *identity = (struct identity){.serial = serial, .references = 1};
    return identity;
}

bool identity_has_serial(const struct identity *identity, uint64_t serial) {
    for (size_t i = 0; i < MOST_EARLIER_SERIALS && identity->earlier_serials[i]; i++)
        if (identity->earlier_serials[i] == serial)
            return true;
    return identity->serial == serial;
}

static void add_serial(struct identity *identity, uint64_t serial) {
    size_t count = 0;
    while (count < MOST_EARLIER_SERIALS && identity->earlier_serials[count])
        count++;
    if (count < MOST_EARLIER_SERIALS && !identity_has_serial(identity, serial))
        identity->earlier_serials[count] = serial;
}

void identity_join(struct identity *identity, const struct identity *earlier) {
    if (!identity->name && earlier->name)
        identity->name = copy_text(earlier->name);
    if (!*identity->trace_id) {
        memcpy(identity->trace_id, earlier->trace_id, sizeof identity->trace_id);
        identity->trace_flags = earlier->trace_flags;
        identity->parent_id = earlier->parent_id;
    }
    add_serial(identity, earlier->serial);
    for (size_t i = 0; i < MOST_EARLIER_SERIALS; i++)
        add_serial(identity, earlier->earlier_serials[i]);
}

void identity_drop(struct identity *identity) {
    if (!identity || --identity->references)
        return;
    free(identity->name);
    pool_give(&identities, identity);
}
