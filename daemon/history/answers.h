/* The replies that need the history: asking for one, and making its body once the readers are done. */
#pragma once

#include "format/request_query.h"
#include "format/view.h"
#include "history/history.h"
#include "history/span.h"

/* Whether /requests has to ask. `history` may be NULL. */
bool answers_need_history(const struct history *history, const struct view *view, const struct request_query *query);

/* Each copies its query, and returns an inquiry for the caller to drop. The view must be fresh. */
struct inquiry *answers_ask_requests(struct history *history, const struct view *view,
                                     const struct request_query *query);
struct inquiry *answers_ask_span(struct history *history, const struct span_query *query);

/* Whether it is done, or has been waited for long enough. */
bool answers_are_due(const struct inquiry *inquiry);

/* These two may be called before it is done, which gives it up. */

/* The query must outlast the body. */
struct body *answers_requests_body(struct inquiry *inquiry, const struct view *view, const struct request_query *query);

/* Returns NULL, with a line in `problem`, if the history could not be read. */
struct body *answers_span_body(struct inquiry *inquiry, const struct view *view, struct buffer *problem);
