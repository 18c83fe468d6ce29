#include "history/answers.h"

#include "explain/finished.h"
#include "format/ready_body.h"
#include "format/remembered.h"
#include "format/requests.h"
#include "history/span_answer.h"
#include "history/stored_requests.h"

#define GIVEN_UP "The history's disk does not answer."

enum { PIECE_BYTES = 16 << 10 };

struct requests_inquiry {
    struct inquiry inquiry;
    struct stored_search search;
};

struct span_inquiry {
    struct inquiry inquiry;
    struct span_query query;
    struct buffer text;
    bool has_left_out;
};

static bool is_done(const struct inquiry *inquiry) {
    /* Pairs with the reader's release, which comes after its last write to the answer. */
    return atomic_load_explicit(&inquiry->is_done, memory_order_acquire);
}

bool answers_are_due(const struct inquiry *inquiry) {
    return is_done(inquiry) || monotonic_ns() - inquiry->asked_ns > INQUIRY_PATIENCE_NS;
}

bool answers_need_history(const struct history *history, const struct view *view, const struct request_query *query) {
    if (!history || !query->with_history || query->endings == 1U << ENDING_OPEN)
        return false;
    return query->from_seconds <= remembered_in_memory_since(view) || history_may_reach(history, query->from_seconds);
}

static void run_requests(struct inquiry *inquiry, struct lookup *lookup) {
    stored_requests_search(lookup, &((struct requests_inquiry *)inquiry)->search);
}

static void destroy_requests(struct inquiry *inquiry) {
    struct stored_search *search = &((struct requests_inquiry *)inquiry)->search;
    request_query_free(&search->query);
    request_findings_free(&search->findings);
    buffer_free(&search->found_numbers);
    free(inquiry);
}

/* Memory is searched in one go, so that every request that it has is known by its number in the history. */
struct inquiry *answers_ask_requests(struct history *history, const struct view *view,
                                     const struct request_query *query) {
    struct requests_inquiry *asked = alloc_zeroed(sizeof *asked);
    struct request_search memory;
    uint64_t last_number = history_number_requests(history);
    request_search_begin(&memory, view, query);
    while (request_search_step(&memory))
        continue;
    asked->inquiry = (struct inquiry){run_requests, destroy_requests, .references = 1};
    asked->search =
        (struct stored_search){request_query_copy(query), memory.findings, memory.stored_numbers, last_number};
    memory.findings = (struct request_findings){0};
    memory.stored_numbers = (struct buffer){0};
    request_search_free(&memory);
    history_ask(history, &asked->inquiry, INT64_MIN);
    return &asked->inquiry;
}

struct body *answers_requests_body(struct inquiry *inquiry, const struct view *view,
                                   const struct request_query *query) {
    if (!is_done(inquiry) || inquiry->result == INQUIRY_FAILED)
        return requests_body(view, query, is_done(inquiry) ? inquiry->problem : GIVEN_UP);
    /* Memory has what the writer has yet to write, until it forgets. */
    bool is_complete =
        inquiry->result == INQUIRY_WHOLE && !(inquiry->lacks_latest && view->models->finished->has_forgotten);
    return requests_found_body(view, query, &((struct requests_inquiry *)inquiry)->search.findings,
                               is_complete ? NULL : inquiry->problem);
}

static void run_span(struct inquiry *inquiry, struct lookup *lookup) {
    struct span_inquiry *asked = (struct span_inquiry *)inquiry;
    asked->has_left_out = span_answer_write(lookup, &asked->query, &asked->text);
}

static void destroy_span(struct inquiry *inquiry) {
    struct span_inquiry *asked = (struct span_inquiry *)inquiry;
    filter_free(&asked->query.models);
    buffer_free(&asked->text);
    free(asked);
}

struct inquiry *answers_ask_span(struct history *history, const struct span_query *query) {
    struct span_inquiry *asked = alloc_zeroed(sizeof *asked);
    asked->inquiry = (struct inquiry){run_span, destroy_span, .references = 1};
    asked->query = *query;
    asked->query.models = filter_copy(&query->models);
    history_ask(history, &asked->inquiry, query->to_ms);
    return &asked->inquiry;
}

struct body *answers_span_body(struct inquiry *inquiry, const struct view *view, struct buffer *problem) {
    struct span_inquiry *asked = (struct span_inquiry *)inquiry;
    if (!is_done(inquiry) || inquiry->result == INQUIRY_FAILED) {
        buffer_printf(problem, "%s\n", is_done(inquiry) ? inquiry->problem : GIVEN_UP);
        return NULL;
    }
    const char *note = *inquiry->problem ? inquiry->problem : view->history->problem;
    if (asked->has_left_out && inquiry->result == INQUIRY_WHOLE)
        note = "The span has over 256 models or 100,000 series, so the older are left out: ask for less.";
    bool is_complete = inquiry->result == INQUIRY_WHOLE && !asked->has_left_out && !inquiry->lacks_latest;
    struct buffer head = {0};
    span_answer_write_head(&view->history->extent, is_complete, *note ? note : NULL, &head);
    return ready_body(&head, &asked->text, PIECE_BYTES);
}
