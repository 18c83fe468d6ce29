#include "format/request_findings.h"

/* The larger comes first. */
static uint64_t request_order_key(enum request_order order, const struct request_row *row) {
    if (order == ORDER_SLOWEST)
        return (uint64_t)row->duration_ns;
    if (order == ORDER_SLOWEST_FIRST_TOKEN)
        return (uint64_t)request_row_first_token_wait_ns(row);
    return (uint64_t)row->begin_unix_ns + (row->ending == ENDING_OPEN ? 0 : (uint64_t)row->duration_ns);
}

void request_findings_rank(struct request_findings *findings, const struct request_query *query,
                           const struct request_row *row) {
    uint64_t key = request_order_key(query->order, row);
    if (top_admits(&findings->best, query->limit, key))
        free(top_add(&findings->best, query->limit, (struct ranked){key, request_row_copy(row)}));
}

void request_findings_add(struct request_findings *findings, const struct request_query *query,
                          const struct request_row *row) {
    findings->matched++;
    if (query->with_summary)
        request_summary_add(&findings->summary, row);
    request_findings_rank(findings, query, row);
}

void request_findings_free(struct request_findings *findings) {
    for (size_t i = 0; i < top_count(&findings->best); i++)
        free(top_items(&findings->best)[i].item);
    buffer_free(&findings->best.heap);
    request_summary_free(&findings->summary);
    *findings = (struct request_findings){0};
}
