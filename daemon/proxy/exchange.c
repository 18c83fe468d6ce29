#include "proxy/exchange.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/clock.h"
#include "proxy/reply_body.h"

/* A stream's outputs wait for its model's name, which llama-server may give last, but only so many do. */
enum { MOST_WAITING_GAPS = 2048 };

/* A client that shuts its side to wait for the reply does so at once. One that does it later has most
 * likely left, and is taken to have if the server then says nothing. */
#define HALF_CLOSE_NS (50 * NS_PER_MS)
#define LEFT_AFTER_NS NS_PER_SECOND

/* How sure it is of the book that it is in. */
enum naming {
    NAME_GUESSED, /* its outputs wait */
    NAME_ASSUMED, /* from what was asked for; they are recorded as they come */
    NAME_SERVED   /* and the books have heard what the reply says */
};

struct exchange {
    struct books *books;
    enum route route;
    uint64_t begin_ns, asked_ns, heard_ns, client_end_ns;

    /* The request. A text is NULL if it was not given. */
    struct json_scan *request_scan; /* until it has been read */
    char *asked_model, *traceparent, *header_id;
    uint32_t asked_choices;
    bool wants_stream, is_half_closed;

    /* The reply. */
    unsigned status;         /* 0 until it has begun */
    struct reply_body *body; /* NULL unless it is a success, and can be read */
    bool is_held_up, had_left_by_reply;

    /* The records. */
    struct book *book; /* NULL until it is open, and once it has ended */
    infermeter_request record;
    enum naming naming;
    bool has_reply_id; /* in the records */
    bool has_first;    /* likewise */
    bool is_owing;
    bool has_ended;
    uint32_t counted_tokens;
};

static char *copy_unless_empty(const char *text) {
    return *text ? copy_text(text) : NULL;
}

static const struct reply *reply_of(const struct exchange *exchange) {
    static const struct reply NO_REPLY;
    return exchange->body ? &exchange->body->reply : &NO_REPLY;
}

static bool is_success(unsigned status) {
    return status >= 200 && status < 300;
}

/* Which book it is in */

static void set_owing(struct exchange *exchange, bool is_owing, uint64_t now_ns) {
    if (is_owing != exchange->is_owing)
        books_set_owing(exchange->books, exchange->book, is_owing, now_ns);
    exchange->is_owing = is_owing;
}

static void update_owing(struct exchange *exchange, uint64_t now_ns) {
    const struct reply *reply = reply_of(exchange);
    bool is_awaited = exchange->book && !exchange->is_held_up && !exchange->client_end_ns;
    set_owing(exchange, is_awaited && reply->first_ns && !reply_has_finished(reply, exchange->asked_choices), now_ns);
}

static void leave_book(struct exchange *exchange, uint64_t now_ns) {
    set_owing(exchange, false, now_ns);
    exchange->book->requests--;
    exchange->book->used_ns = now_ns;
    exchange->book = NULL;
}

static void withdraw(struct exchange *exchange, uint64_t now_ns) {
    if (!exchange->book)
        return;
    recording_withdraw(exchange->book->meter, &exchange->record, now_ns);
    leave_book(exchange, now_ns);
}

static void move_to(struct exchange *exchange, struct book *book, uint64_t now_ns) {
    if (book == exchange->book)
        return;
    withdraw(exchange, now_ns);
    exchange->book = book;
    exchange->has_reply_id = false;
    book->requests++;
    infermeter_request_begin(book->meter, &exchange->record, 0, exchange->begin_ns);
    if (exchange->header_id || exchange->traceparent)
        infermeter_request_identify(book->meter, &exchange->record, exchange->header_id, exchange->traceparent);
}

static void open_record(struct exchange *exchange, uint64_t now_ns) {
    if (exchange->book || exchange->has_ended)
        return;
    struct book *guess = books_guess(exchange->books, exchange->asked_model);
    move_to(exchange, guess ? guess : exchange->books->unnamed, now_ns);
}

/* Once it has outputs in a book it stays there, and only later requests gain by what is learnt. */
static void learn_model(struct exchange *exchange, const char *served, uint64_t now_ns) {
    struct book *book = books_learn(exchange->books, exchange->asked_model, served, now_ns);
    if (!exchange->has_first)
        move_to(exchange, book, now_ns);
}

/* `must_settle` is for a reply that has succeeded, or has gone on for long, with no word of its model. */
static void find_book(struct exchange *exchange, bool must_settle, uint64_t now_ns) {
    const struct reply *reply = reply_of(exchange);
    bool is_accepted = reply->outputs || (reply->events && !(reply->meaning & SAYS_FAILED));
    if (reply->model && is_accepted && exchange->naming != NAME_SERVED) {
        learn_model(exchange, reply->model, now_ns);
        exchange->naming = NAME_SERVED;
    }
    if (exchange->naming != NAME_GUESSED || (!reply->first_ns && !must_settle))
        return;
    struct book *guess = books_guess(exchange->books, exchange->asked_model);
    if (!guess && !must_settle)
        return;
    if (guess)
        move_to(exchange, guess, now_ns);
    else
        learn_model(exchange, exchange->asked_model, now_ns);
    exchange->naming = NAME_ASSUMED;
}

/* What is recorded on the way */

static void record_first(struct exchange *exchange, uint64_t first_ns) {
    if (exchange->has_first || !first_ns)
        return;
    infermeter_request_output(exchange->book->meter, &exchange->record, 1, first_ns);
    exchange->has_first = true;
    exchange->counted_tokens = 1;
}

static void record_id(struct exchange *exchange) {
    const char *id = reply_of(exchange)->id;
    if (id && !exchange->has_reply_id)
        infermeter_request_identify(exchange->book->meter, &exchange->record, id, NULL);
    exchange->has_reply_id = id != NULL;
}

static void record_outputs(struct exchange *exchange) {
    struct reply *reply = &exchange->body->reply;
    const uint64_t *gaps_ns = ARRAY_ITEMS(uint64_t, reply->gaps);
    record_first(exchange, reply->first_ns);
    for (size_t i = 0; i < ARRAY_COUNT(uint64_t, reply->gaps); i++)
        recording_gap(exchange->book->meter, &exchange->record, gaps_ns[i], reply->now_ns);
    reply->gaps.size = 0;
}

static void count_tokens(struct exchange *exchange, uint32_t total) {
    book_count_tokens(exchange->book, exchange->counted_tokens, total);
    exchange->counted_tokens = total;
}

/* The end */

static enum outcome outcome_of_status(unsigned status) {
    if (status == 499) /* which Ollama and nginx give a client that has left */
        return OUTCOME_CANCELLED;
    return status == 408 || status == 504 ? OUTCOME_TIMEOUT : OUTCOME_ERROR;
}

static bool has_succeeded(const struct exchange *exchange, enum parting parting) {
    const struct reply *reply = reply_of(exchange);
    if (!is_success(exchange->status) || (reply->meaning & SAYS_FAILED))
        return false;
    if (reply_has_finished(reply, exchange->asked_choices))
        return true;
    if (parting != PARTING_WHOLE)
        return false;
    /* A stream that stops short was cut. Of a body that could not be read, only the status is known. */
    bool was_read = exchange->body && !exchange->body->is_garbled;
    return !was_read || (!reply->is_stream && reply->events);
}

static enum outcome outcome_of(const struct exchange *exchange, enum parting parting) {
    unsigned meaning = reply_of(exchange)->meaning;
    if (has_succeeded(exchange, parting) && (meaning & SAYS_ABORTED))
        return OUTCOME_CANCELLED;
    if (has_succeeded(exchange, parting))
        return meaning & SAYS_HIT_LIMIT ? OUTCOME_LENGTH : OUTCOME_COMPLETED;
    if (parting == PARTING_UNREACHABLE)
        return OUTCOME_ERROR;
    /* Ollama answers with a 500 when its client leaves. */
    if (exchange->status >= 500 && exchange->had_left_by_reply)
        return OUTCOME_CANCELLED;
    if (exchange->status >= 400)
        return outcome_of_status(exchange->status);
    return parting == PARTING_CLIENT_LEFT || exchange->client_end_ns ? OUTCOME_CANCELLED : OUTCOME_ERROR;
}

/* 424 is TGI's word for a failure in generation, and 429 any server's for its own overload. */
static bool blames_client(unsigned status) {
    return status / 100 == 4 && status != 424 && status != 429;
}

/* For certain, as opposed to none that could be counted. */
static bool has_no_output(const struct exchange *exchange, enum parting parting, enum outcome outcome) {
    const struct reply *reply = reply_of(exchange);
    if (exchange->route == ROUTE_EMBEDDING || parting == PARTING_UNREACHABLE)
        return true;
    if (exchange->status >= 400 && outcome != OUTCOME_CANCELLED)
        return true;
    bool is_stream = exchange->wants_stream || reply->is_stream;
    bool was_readable = !is_success(exchange->status) || (exchange->body && !exchange->body->is_garbled);
    return is_stream && was_readable && !reply->outputs && !outcome_is_success(outcome);
}

static struct ending work_out_ending(const struct exchange *exchange, enum parting parting, uint64_t end_ns) {
    const struct reply *reply = reply_of(exchange);
    struct ending ending = {.outcome = outcome_of(exchange, parting),
                            .counts = reply_counts(reply, exchange->asked_choices),
                            .milestones = {.begin_ns = exchange->begin_ns,
                                           .asked_ns = exchange->asked_ns,
                                           .first_ns = reply->first_ns,
                                           .last_ns = reply->last_ns,
                                           .end_ns = end_ns,
                                           .parts = NOTHING_STATED}};
    ending.is_refusal =
        ending.outcome == OUTCOME_ERROR && (blames_client(exchange->status) || blames_client(reply->error_status));
    if (has_no_output(exchange, parting, ending.outcome))
        ending.counts.is_estimate = false;
    if (exchange->body && outcome_is_success(ending.outcome))
        milestones_add_stated(&ending.milestones, &reply->stated, ending.counts.generated);
    return ending;
}

static void record_end(struct exchange *exchange, enum parting parting, uint64_t end_ns) {
    struct ending ending = work_out_ending(exchange, parting, end_ns);
    open_record(exchange, end_ns);
    /* Something that is not an inference server may well answer 200 to any name. */
    bool is_nonsense = exchange->body && exchange->body->is_garbled && !exchange->body->reply.events;
    find_book(exchange, has_succeeded(exchange, parting) && !is_nonsense, end_ns);
    struct book *book = exchange->book;
    record_id(exchange);
    record_first(exchange, ending.milestones.first_ns);
    if (exchange->body)
        record_outputs(exchange);
    count_tokens(exchange, ending.counts.generated);
    if (ending.counts.is_estimate && ending.counts.generated)
        infermeter_add(book->meter, book->estimated, ending.counts.generated);
    recording_end(book->meter, &exchange->record, &ending);
    leave_book(exchange, end_ns);
}

static void conclude(struct exchange *exchange, enum parting parting, uint64_t end_ns) {
    if (exchange->has_ended)
        return;
    /* A client that is sent elsewhere asks again. */
    bool is_no_request = exchange->status / 100 == 3 || (reply_of(exchange)->meaning & SAYS_NO_INFERENCE);
    if (exchange->body && exchange->body->is_garbled)
        books_count_unmeasured(exchange->books, UNMEASURED_REPLY);
    if (is_no_request || parting == PARTING_UNMEASURED)
        withdraw(exchange, end_ns);
    else if (parting != PARTING_STOP)
        record_end(exchange, parting, end_ns);
    else if (exchange->book)
        leave_book(exchange, end_ns);
    exchange->has_ended = true;
}

/* The request */

static void take_request_value(void *context, const struct scan_value *value) {
    struct exchange *exchange = context;
    if (value->field == FIELD_MODEL) {
        free(exchange->asked_model);
        exchange->asked_model = copy_model_name(value);
    }
    if (value->field == FIELD_STREAM && value->kind != SCAN_NULL)
        exchange->wants_stream = value->kind == SCAN_TRUE;
    if (value->field == FIELD_CHOICE_COUNT && value->number >= 1 && value->number <= INT32_MAX)
        exchange->asked_choices = (uint32_t)value->number;
}

struct exchange *exchange_new(struct books *books, enum route route, struct head *request, uint64_t begin_ns) {
    struct exchange *exchange = alloc_zeroed(sizeof *exchange);
    *exchange = (struct exchange){.books = books,
                                  .route = route,
                                  .begin_ns = begin_ns,
                                  .request_scan = alloc_zeroed(sizeof(struct json_scan)),
                                  .traceparent = copy_unless_empty(head_value(request, HEADER_TRACEPARENT)),
                                  .header_id = copy_unless_empty(head_value(request, HEADER_REQUEST_ID)),
                                  .asked_choices = 1,
                                  .wants_stream = route == ROUTE_STREAMED};
    json_scan_start(exchange->request_scan, &REQUEST_KEYS, take_request_value, exchange);
    return exchange;
}

void exchange_read_request(struct exchange *exchange, const char *bytes, size_t size) {
    json_scan_feed(exchange->request_scan, bytes, size);
}

void exchange_end_request(struct exchange *exchange, uint64_t now_ns) {
    free(exchange->request_scan);
    exchange->request_scan = NULL;
    exchange->asked_ns = now_ns;
    open_record(exchange, now_ns);
}

/* The reply */

static void take_header_id(struct exchange *exchange, struct head *reply) {
    const char *id = head_value(reply, HEADER_REQUEST_ID);
    if (!*id)
        return;
    free(exchange->header_id);
    exchange->header_id = copy_text(id);
    infermeter_request_identify(exchange->book->meter, &exchange->record, id, NULL);
}

void exchange_begin_reply(struct exchange *exchange, unsigned status, struct head *reply, uint64_t now_ns) {
    if (exchange->has_ended)
        return;
    exchange->status = status;
    exchange->had_left_by_reply = exchange->client_end_ns && !exchange->is_half_closed;
    exchange->heard_ns = now_ns;
    open_record(exchange, now_ns);
    take_header_id(exchange, reply);
    if (!is_success(status))
        return;
    if (head_is_encoded(reply)) {
        books_count_unmeasured(exchange->books, UNMEASURED_ENCODING);
        return;
    }
    exchange->body = alloc_zeroed(sizeof *exchange->body);
    reply_body_start(exchange->body, head_announces_stream(reply));
}

void exchange_read_reply(struct exchange *exchange, const char *bytes, size_t size, uint64_t now_ns) {
    exchange->heard_ns = now_ns;
    /* A server whose engine has hung can still refuse requests. */
    if (is_success(exchange->status))
        books_note_heard(exchange->books, now_ns);
    if (!exchange->body || exchange->has_ended)
        return;
    const struct reply *reply = &exchange->body->reply;
    reply_body_read(exchange->body, bytes, size, now_ns);
    if (reply_is_over(reply)) {
        conclude(exchange, PARTING_WHOLE, now_ns);
        return;
    }
    find_book(exchange, ARRAY_COUNT(uint64_t, reply->gaps) > MOST_WAITING_GAPS, now_ns);
    record_id(exchange);
    if (exchange->naming != NAME_GUESSED)
        record_outputs(exchange);
    update_owing(exchange, now_ns);
}

void exchange_set_held_up(struct exchange *exchange, bool is_held_up, uint64_t now_ns) {
    exchange->is_held_up = is_held_up;
    exchange->heard_ns = now_ns;
    update_owing(exchange, now_ns);
}

void exchange_note_client_end(struct exchange *exchange, uint64_t now_ns) {
    exchange->client_end_ns = now_ns;
    exchange->is_half_closed = !exchange->status && exchange->asked_ns && now_ns - exchange->asked_ns < HALF_CLOSE_NS;
    update_owing(exchange, now_ns);
}

/* Each output is taken for a token, until the server's own count comes. */
void exchange_tick(struct exchange *exchange, uint64_t now_ns) {
    if (exchange->has_ended)
        return;
    if (exchange->has_first)
        count_tokens(exchange, reply_of(exchange)->outputs);
    uint64_t client_end_ns = exchange->client_end_ns;
    if (!client_end_ns || exchange->is_half_closed || exchange->is_held_up)
        return;
    uint64_t quiet_since_ns = exchange->heard_ns > client_end_ns ? exchange->heard_ns : client_end_ns;
    if (now_ns - quiet_since_ns >= LEFT_AFTER_NS)
        conclude(exchange, PARTING_CLIENT_LEFT, quiet_since_ns);
}

void exchange_end(struct exchange *exchange, enum parting parting, uint64_t now_ns) {
    if (exchange->body && parting == PARTING_WHOLE)
        reply_body_finish(exchange->body);
    conclude(exchange, parting, now_ns);
    if (exchange->body)
        reply_free(&exchange->body->reply);
    free(exchange->body);
    free(exchange->request_scan);
    free(exchange->asked_model);
    free(exchange->traceparent);
    free(exchange->header_id);
    free(exchange);
}
