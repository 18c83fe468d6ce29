/* What the loop hands to the history's thread. A parcel owns all that it holds, and is written whole or not at all. */
#pragma once

#include "engine/journal.h"
#include "explain/row.h"
#include "history/figures.h"

/* A request that changes is removed, and added again under a new number. */
struct request_change {
    uint64_t number; /* counts from 1 in each run of the daemon */
    uint64_t serial;
    struct request_row *row; /* NULL to remove it */
};

struct model_figures {
    char *labels; /* packed */
    bool is_proxied;
    struct buffer figures;
};

struct figure {
    enum figure_kind kind;
    char *label; /* empty for none */
    struct distribution value;
};

#define INCIDENT_REQUESTS_LOST "requests_lost"

struct stored_incident {
    int64_t unix_ms;
    const char *kind;
    char *labels, *group, *pid_label, *gpu_uuid, *text; /* as in struct incident */
    uint32_t pid;
};

/* See open_names.h. */
struct open_name {
    char *key, *id, *trace_id; /* the last two may be NULL */
    uint64_t serial;
};

struct open_name open_name_new(const char *key, const char *id, const char *trace_id, uint64_t serial);
void open_name_free(struct open_name *name);

struct parcel {
    struct buffer requests, incidents;
    struct buffer models;     /* their figures for one slice of time, */
    int64_t start_ms, end_ms; /* which is this, as Unix times */
    struct buffer open_names;
    bool has_open_names; /* even if there are none */
    size_t bytes;        /* roughly, in memory */
    struct parcel *prev, *next;
};

struct parcel *parcel_new(void);
void parcel_free(struct parcel *parcel);

/* `row` is copied, and is NULL to remove a request. */
void parcel_add_request(struct parcel *parcel, uint64_t number, uint64_t serial, const struct request_row *row);
void parcel_add_incident(struct parcel *parcel, const struct incident *incident, int64_t unix_ms);

/* Figures belong to the model that was added last. The parcel takes over `value`. */
void parcel_add_model(struct parcel *parcel, const char *labels, bool is_proxied);
void parcel_add_figure(struct parcel *parcel, enum figure_kind kind, const char *label, struct distribution value);

/* Counts all that it holds as lost. */
void parcel_count_lost(const struct parcel *parcel);
