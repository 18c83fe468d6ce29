#include "format/long_json.h"

#include "base/text.h"

/* A list no longer than this is made at once. */
enum { SHORT_LIST = 8 };

struct hole {
    struct series_list list; /* with a reference to each series, as any may be forgotten meanwhile */
    const json_t *stand_in;  /* until the text is made */
    size_t offset;           /* in the text, between its brackets */
    int depth;
    size_t taken;
    struct hole *prev, *next;
};

void series_list_collect(struct series_list *list, const struct series_owner *owner, enum metric metric) {
    for (const struct series *series = owner->series; series; series = series->next_owned)
        if (series->family->spec.builtin && series->family->spec.metric == metric)
            *ARRAY_APPEND(const struct series *, list->series) = series;
}

static const char *key_of(const struct series_list *list, const struct series *series) {
    const char *key = labels_find(series->labels, list->key_label);
    return key ? key : "";
}

static void free_list(struct series_list *list) {
    buffer_free(&list->series);
    json_decref(list->context);
}

json_t *long_json_list(struct long_json *json, struct series_list list) {
    json_t *container = list.key_label ? json_object() : json_array();
    const struct series **items = series_list_items(&list);
    if (series_list_count(&list) > SHORT_LIST) {
        struct hole *hole = alloc_zeroed(sizeof *hole);
        *hole = (struct hole){.list = list, .stand_in = container};
        for (size_t i = 0; i < series_list_count(&list); i++)
            series_reference(items[i]);
        DL_APPEND(json->holes, hole);
        return container;
    }
    for (size_t i = 0; i < series_list_count(&list); i++) {
        json_t *element = list.make(items[i], list.context, json->now_ns);
        if (list.key_label)
            json_put(container, key_of(&list, items[i]), element);
        else
            json_array_append_new(container, element);
    }
    free_list(&list);
    return container;
}

static struct hole *hole_for(const struct long_json *json, const json_t *value) {
    struct hole *hole;
    DL_SEARCH_SCALAR(json->holes, hole, stand_in, value);
    return hole;
}

/* Holes lie within objects alone, a few deep. */
static bool has_hole(const struct long_json *json, json_t *value) {
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        if (hole_for(json, member) || has_hole(json, member))
            return true;
    }
    return false;
}

static void new_line(struct buffer *out, int depth) {
    buffer_printf(out, "\n%*s", 2 * depth, "");
}

static void begin_element(struct buffer *out, bool is_first, const char *key, int depth) {
    if (!is_first)
        buffer_add_char(out, ',');
    new_line(out, depth);
    if (key) {
        text_add_quoted(out, key);
        buffer_add_text(out, ": ");
    }
}

static void add_value(struct long_json *json, json_t *value, int depth) {
    struct hole *hole = hole_for(json, value);
    if (hole) {
        buffer_add_char(&json->text, hole->list.key_label ? '{' : '[');
        hole->offset = json->text.size;
        hole->depth = depth + 1;
        new_line(&json->text, depth);
        buffer_add_char(&json->text, hole->list.key_label ? '}' : ']');
        return;
    }
    if (!json->holes || !has_hole(json, value)) {
        json_append(&json->text, json_incref(value), depth);
        return;
    }
    const char *key;
    json_t *member;
    size_t count = 0;
    buffer_add_char(&json->text, '{');
    json_object_foreach(value, key, member) {
        begin_element(&json->text, count++ == 0, key, depth + 1);
        add_value(json, member, depth + 1);
    }
    new_line(&json->text, depth);
    buffer_add_char(&json->text, '}');
}

static int by_offset(const struct hole *a, const struct hole *b) {
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void long_json_begin(struct long_json *json, json_t *value, int depth) {
    add_value(json, value, depth);
    json_decref(value);
    DL_SORT(json->holes, by_offset);
}

static void remove_first_hole(struct long_json *json) {
    struct hole *hole = json->holes;
    for (size_t i = 0; i < series_list_count(&hole->list); i++)
        series_unreference(series_list_items(&hole->list)[i]);
    DL_DELETE(json->holes, hole);
    free_list(&hole->list);
    free(hole);
}

bool long_json_next(struct long_json *json, struct buffer *out) {
    struct hole *hole = json->holes;
    size_t end = hole ? hole->offset : json->text.size;
    buffer_add(out, json->text.bytes + json->sent, end - json->sent);
    json->sent = end;
    if (!hole)
        return false;
    const struct series_list *list = &hole->list;
    const struct series *series = series_list_items(list)[hole->taken];
    begin_element(out, hole->taken == 0, list->key_label ? key_of(list, series) : NULL, hole->depth);
    json_append(out, list->make(series, list->context, json->now_ns), hole->depth);
    if (++hole->taken == series_list_count(list))
        remove_first_hole(json);
    return true;
}

void long_json_free(struct long_json *json) {
    while (json->holes)
        remove_first_hole(json);
    buffer_free(&json->text);
    *json = (struct long_json){0};
}
