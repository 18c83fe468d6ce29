#include "format/request_query.h"

#include "engine/request_name.h"

#include <ctype.h>

struct request_query request_query_copy(const struct request_query *query) {
    struct request_query copy = *query;
    copy.id = copy_text_if_any(query->id);
    copy.search = copy_text_if_any(query->search);
    copy.models = filter_copy(&query->models);
    return copy;
}

void request_query_free(struct request_query *query) {
    free(query->id);
    free(query->search);
    filter_free(&query->models);
}

bool request_query_wants_model(const struct request_query *query, const char *name) {
    return filter_matches(&query->models, name) && !(query->only_unnamed && name);
}

static uint64_t serial_in(const char *id) {
    if (id[0] != '@' || !isdigit((unsigned char)id[1]))
        return 0;
    char *end;
    uint64_t serial = strtoull(id + 1, &end, 10);
    return *end ? 0 : serial;
}

struct request_names request_names_of(const struct request_query *query) {
    return (struct request_names){.name = query->id ? request_name_sought(query->id) : NULL,
                                  .search_name = query->search ? request_name_sought(query->search) : NULL,
                                  .serial = query->id ? serial_in(query->id) : 0};
}

void request_names_free(struct request_names *names) {
    free(names->name);
    free(names->search_name);
}

bool request_names_contain(const struct request_names *names, const struct request_query *query, const char *name,
                           const char *trace_id) {
    if (!query->search || (trace_id && strcasestr(trace_id, query->search)))
        return true;
    return name && (strcasestr(name, query->search) || strcmp(name, names->search_name) == 0);
}
