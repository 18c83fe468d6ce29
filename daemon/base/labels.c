#include "base/labels.h"

#include "base/alloc.h"
#include "base/text.h"

bool labels_add(struct labels *labels, const char *name, const char *value) {
    size_t at = 0;
    int order = 1;
    while (at < labels->count && (order = strcmp(labels->items[at].name, name)) < 0)
        at++;
    if (order == 0 || labels->count == LABELS_MAX)
        return false;
    memmove(&labels->items[at + 1], &labels->items[at], (labels->count - at) * sizeof *labels->items);
    labels->count++;
    labels->items[at] = (struct label){name, value};
    return true;
}

void labels_add_packed(struct labels *labels, const char *packed) {
    for (struct label label; labels_next(&packed, &label);)
        labels_add(labels, label.name, label.value);
}

void labels_drop_empty(struct labels *labels) {
    size_t count = 0;
    for (size_t i = 0; i < labels->count; i++)
        if (*labels->items[i].value)
            labels->items[count++] = labels->items[i];
    labels->count = count;
}

const char *labels_get(const struct labels *labels, const char *name) {
    for (size_t i = 0; i < labels->count; i++)
        if (strcmp(labels->items[i].name, name) == 0)
            return labels->items[i].value;
    return NULL;
}

/* Appends producer_NAME and a NUL, with the prefix repeated until neither set has that name. */
static void add_free_name(struct buffer *names, const char *name, const struct labels *labels, const char *packed) {
    size_t start = names->size;
    for (size_t prefixes = 1;; prefixes++) {
        names->size = start;
        for (size_t i = 0; i < prefixes; i++)
            buffer_add_text(names, "producer_");
        buffer_add(names, name, strlen(name) + 1);
        if (!labels_get(labels, names->bytes + start) && !labels_find(packed, names->bytes + start))
            return;
    }
}

const char *labels_add_outer(struct labels *labels, const char *packed, const char *constant, bool equal_is_enough,
                             struct buffer *names) {
    const char *renamed = NULL;
    const char *rest = packed;
    for (struct label label; labels_next(&rest, &label);) {
        if (labels_add(labels, label.name, label.value) || !*label.value || labels_contain(constant, label))
            continue;
        const char *own = labels_get(labels, label.name);
        if (!own || (equal_is_enough && strcmp(own, label.value) == 0))
            continue;
        add_free_name(names, label.name, labels, packed);
        buffer_add(names, label.value, strlen(label.value) + 1);
        renamed = label.name;
    }
    if (renamed)
        labels_add_packed(labels, buffer_text(names));
    return renamed;
}

void labels_pack(const struct labels *labels, struct buffer *out) {
    for (const struct label *label = labels->items; label < labels->items + labels->count; label++) {
        if (!*label->value)
            continue;
        buffer_add(out, label->name, strlen(label->name) + 1);
        buffer_add(out, label->value, strlen(label->value) + 1);
    }
    buffer_add_char(out, '\0');
}

bool labels_next(const char **packed, struct label *label) {
    if (!*packed || !**packed)
        return false;
    label->name = *packed;
    label->value = label->name + strlen(label->name) + 1;
    *packed = label->value + strlen(label->value) + 1;
    return true;
}

const char *labels_find(const char *packed, const char *name) {
    for (struct label label; labels_next(&packed, &label);)
        if (strcmp(label.name, name) == 0)
            return label.value;
    return NULL;
}

bool labels_contain(const char *packed, struct label label) {
    const char *value = labels_find(packed, label.name);
    return value && strcmp(value, label.value) == 0;
}

size_t labels_size(const char *packed) {
    const char *end = packed;
    for (struct label label; labels_next(&end, &label);)
        continue;
    return (size_t)(end - packed) + 1;
}

void labels_render(const char *packed, struct buffer *out) {
    const char *separator = "";
    for (struct label label; labels_next(&packed, &label); separator = ",") {
        buffer_add_text(out, separator);
        buffer_add_text(out, label.name);
        buffer_add_text(out, "=\"");
        for (const char *c = label.value; *c; c++) {
            if (*c == '\\' || *c == '"' || *c == '\n')
                buffer_add_char(out, '\\');
            buffer_add(out, *c == '\n' ? "n" : c, 1);
        }
        buffer_add_char(out, '"');
    }
}

bool label_name_is_internal(const char *name) {
    return text_starts_with(name, "__");
}

/* These labels go on every series, histograms and summaries among them. */
static const char *add_pair(char *pair, struct buffer *packed) {
    char *equals = strchr(pair, '=');
    if (!equals)
        return "a label needs the form name=value";
    *equals = '\0';
    const char *name = text_trim(pair);
    const char *problem = NULL;
    struct buffer legal = {0};
    struct labels held = {0};
    labels_add_packed(&held, packed->bytes);
    if (!*name || text_add_name(&legal, name, false))
        problem = "a label's name takes letters, digits and underscores, and no digit first";
    else if (label_name_is_internal(name) || strcmp(name, "le") == 0 || strcmp(name, "quantile") == 0)
        problem = "le, quantile and names that start with __ are reserved";
    else if (held.count == LABELS_MAX_GIVEN)
        problem = "there are more than 64 labels";
    else if (!labels_add(&held, name, ""))
        problem = "a label is given twice";
    buffer_free(&legal);
    if (problem)
        return problem;

    packed->size -= packed->size > 0; /* the NUL that ended the set */
    buffer_add(packed, name, strlen(name) + 1);
    text_add_utf8(packed, text_trim(equals + 1));
    buffer_add(packed, "\0", 2);
    return NULL;
}

const char *labels_parse(const char *text, struct buffer *packed) {
    const char *problem = NULL;
    char *copy = copy_text(text);
    char *rest = text_trim(copy);
    while (rest) {
        char *pair = text_trim(strsep(&rest, ","));
        const char *found = *pair ? add_pair(pair, packed) : NULL;
        problem = found ? found : problem;
    }
    free(copy);
    return problem;
}
