/* What each entry of one producer's dictionary stands for in the store. */
#pragma once

#include "engine/producer.h"
#include "reader/reader.h"
#include "recorder/recorder.h"
#include "store/store.h"

/* Small, since a dictionary may have a million entries whatever the limits are. */
struct binding {
    union {
        struct series *series;
        struct family *family; /* of a gauge, which has no series until it is set */
    };
    union {
        struct histogram *histogram; /* the series' own, to save the fast path a load */
        struct recorded_name *name;  /* of a timer, from its first span */
        struct served_gauge *served; /* of a gauge, while it has a series */
    };
    uint32_t stamp;      /* the low half of a gauge's, when it was last read */
    uint8_t kind;        /* enum entry_kind */
    uint8_t logged_loss; /* the last that one of its records had */
    bool has_stamp;
    bool is_held; /* a removed series is only referenced, for the records still to come */
};

struct bindings {
    struct binding *by_entry;
    uint32_t count, capacity, closed_count;
    struct store *store;
    struct recorder *recorder;
    const struct producer *producer;
    uint64_t last_old_id;    /* of the store, when the pass began */
    uint32_t next_to_rebind; /* 0 unless a walk for that is under way */
    bool has_folded;         /* some entry has had to take an overflow series */
    bool has_new_model;
    bool has_refusals;   /* that may be worth trying again */
    bool has_unserved;   /* the last reading of gauges left some without a series */
    bool may_evict;      /* in this pass, a gauge may take another's place */
    bool wants_to_evict; /* one was passed over because it might not */
};

/* As an event sink's `define`. */
enum loss bindings_define(struct bindings *bindings, entry_id entry, struct definition *definition, enum offer offer);

void bindings_remove(struct bindings *bindings, entry_id entry);
void bindings_close(struct bindings *bindings, entry_id entry);

/* Closes some of the entries that are left, and returns whether that was all. */
bool bindings_close_some(struct bindings *bindings);

/* Begins a walk that gives entries their own series, where one was folded at a limit and there is room now,
 * or where the producer `has_new_model`. The next call goes on with it, and returns whether it has finished. */
void bindings_begin_rebinding(struct bindings *bindings, bool has_new_model);
bool bindings_rebind_some(struct bindings *bindings, const struct reader *reader);

/* Takes an EVENT_GAUGE. `reader` gives the definition, if the gauge needs a series. */
void bindings_set_gauges(struct bindings *bindings, const struct gauge_reading *readings, size_t count,
                         const struct reader *reader);

/* The name under which a timer's spans are recorded. */
struct recorded_name *bindings_name_span(struct bindings *bindings, struct binding *binding);
