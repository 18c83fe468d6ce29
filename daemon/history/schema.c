#include "history/schema.h"

#define TEXT_OF(number) #number
#define EXPANDED(number) TEXT_OF(number)

const int64_t PERIODS[PERIOD_COUNT] = {1, 10, 60, 600, 3600, 86400};

/* The comments are for those who read it with .schema. */
static const char *const STATEMENTS[] = {
    /* It must come before the first table, and lets the file shrink when --history-size does. */
    "PRAGMA auto_vacuum = INCREMENTAL",
    "PRAGMA journal_mode = WAL",
    "BEGIN IMMEDIATE",

    "CREATE TABLE models (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  name TEXT,\n"
    "  labels TEXT NOT NULL, -- a JSON object\n"
    "  proxied INTEGER NOT NULL\n"
    ")",
    "CREATE INDEX models_by_name ON models (name, labels)",

    "CREATE TABLE requests (\n"
    "  number INTEGER PRIMARY KEY, -- in the order of storing\n"
    "  model INTEGER NOT NULL REFERENCES models,\n"
    "  begin_unix_ns INTEGER NOT NULL,\n"
    "  duration_ns INTEGER NOT NULL,\n"
    "  time_to_first_token_ns INTEGER, time_to_scheduled_ns INTEGER,\n"
    "  outcome TEXT NOT NULL,\n"
    "  cause TEXT,\n"
    "  id TEXT,\n"
    "  trace_id TEXT,\n"
    "  reference INTEGER NOT NULL, -- 12 for @12\n"
    "  earlier_reference INTEGER, -- of the leg that sent it on\n"
    "  culprit TEXT, culprit_reference INTEGER, culprit_prompt_tokens INTEGER,\n"
    "  longest_gap_ns INTEGER,\n"
    "  prompt_tokens INTEGER, cached_tokens INTEGER, output_tokens INTEGER,\n"
    "  preemptions INTEGER NOT NULL,\n"
    "  queue_short_of TEXT, queue_behind TEXT,\n"
    "  proxied INTEGER NOT NULL, tokens_estimated INTEGER NOT NULL,\n"
    "  -- Its parts, which add up to its duration.\n"
    "  queue_ns INTEGER, preempted_ns INTEGER, transfer_ns INTEGER, pause_ns INTEGER, cpu_wait_ns INTEGER,\n"
    "  straggler_ns INTEGER, prefill_ns INTEGER, decode_ns INTEGER, other_prefill_ns INTEGER,\n"
    "  other_decode_ns INTEGER, slow_step_ns INTEGER, between_steps_ns INTEGER, other_ns INTEGER\n"
    ")",

    "CREATE TABLE request_blocks ( -- what one model has among the requests from `block` to `last`\n"
    "  block INTEGER, model INTEGER REFERENCES models, last INTEGER NOT NULL,\n"
    "  thinned INTEGER NOT NULL, -- only the slow and the failed are left\n"
    "  count INTEGER NOT NULL, bytes INTEGER NOT NULL,\n"
    "  earliest_begin_unix_ns INTEGER, earliest_end_unix_ns INTEGER, latest_end_unix_ns INTEGER,\n"
    "  longest_ns INTEGER, longest_first_token_ns INTEGER,\n"
    "  slow_ns INTEGER, slow_first_token_ns INTEGER,\n"
    "  lowest_reference INTEGER, highest_reference INTEGER,\n"
    "  PRIMARY KEY (block, model)\n"
    ") WITHOUT ROWID",

    "CREATE TABLE request_keys ( -- the 32-bit FNV-1a hashes of a block's ids and trace ids\n"
    "  block INTEGER, key INTEGER,\n"
    "  PRIMARY KEY (block, key)\n"
    ") WITHOUT ROWID",

    "CREATE TABLE open_requests ( -- as of the last clean stop, so that they keep their ids\n"
    "  key TEXT, id TEXT, trace_id TEXT, reference INTEGER\n"
    ")",

    "CREATE TABLE incidents (\n"
    "  number INTEGER PRIMARY KEY,\n"
    "  unix_ms INTEGER NOT NULL,\n"
    "  kind TEXT NOT NULL,\n"
    "  model INTEGER REFERENCES models,\n"
    "  engine_group TEXT,\n"
    "  pid INTEGER,\n"
    "  pid_label TEXT, -- 12-2 is the second handle that shows pid 12\n"
    "  gpu_uuid TEXT,\n"
    "  text TEXT NOT NULL\n"
    ")",

    "CREATE TABLE slices ( -- each sums those of the next shorter period from `first_child` up to itself\n"
    "  period INTEGER, -- 1, 10, 60, 600, 3600 or 86400 seconds\n"
    "  slice INTEGER, -- in the order of storing, over all periods\n"
    "  start_unix_ms INTEGER NOT NULL, end_unix_ms INTEGER NOT NULL,\n"
    "  first_child INTEGER,\n"
    "  bytes INTEGER NOT NULL, -- about what its figures take in this file\n"
    "  PRIMARY KEY (period, slice)\n"
    ") WITHOUT ROWID",

    "CREATE TABLE series (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  name TEXT NOT NULL, -- such as requests.time_to_first_token\n"
    "  label TEXT NOT NULL, -- such as a phase or an outcome\n"
    "  UNIQUE (name, label)\n"
    ")",

    "CREATE TABLE figures (\n"
    "  period INTEGER, slice INTEGER,\n"
    "  model INTEGER REFERENCES models,\n"
    "  series INTEGER REFERENCES series,\n"
    "  sum REAL NOT NULL, -- all that a counter has\n"
    "  count INTEGER, sum_of_squares REAL, min REAL, max REAL,\n"
    "  buckets BLOB,\n"
    "  PRIMARY KEY (period, slice, model, series)\n"
    ") WITHOUT ROWID",

    "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",

    "PRAGMA application_id = " EXPANDED(SCHEMA_APPLICATION_ID),
    "PRAGMA user_version = " EXPANDED(SCHEMA_VERSION),
    "COMMIT",
};

void schema_create(struct sql *sql) {
    for (size_t i = 0; i < COUNT_OF(STATEMENTS) && !sql->failure; i++)
        sql_check(sql, sqlite3_exec(sql->db, STATEMENTS[i], NULL, NULL, NULL));
}
