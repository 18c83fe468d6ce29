#include "explain/names.h"

#include "base/alloc.h"

uint16_t names_add(struct names *names, uint64_t id, const char *text) {
    unsigned number = 0;
    while (number < names->count && strcmp(names->texts[number], text) != 0)
        number++;
    if (number == MOST_NAMES)
        return NOBODY;
    if (number == names->count)
        names->texts[names->count++] = copy_text(text);
    names->ids[number] = id;
    return (uint16_t)number;
}

const char *names_text(const struct names *names, uint16_t number) {
    return number < names->count ? names->texts[number] : NULL;
}

void names_free(struct names *names) {
    for (unsigned i = 0; i < names->count; i++)
        free(names->texts[i]);
}
