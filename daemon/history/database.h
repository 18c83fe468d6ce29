/* The history's file: creating it, judging it, setting it aside, and who may have it open. */
#pragma once

#include "base/buffer.h"
#include "catalog/loss.h"
#include "history/sql.h"

#include <pthread.h>
#include <stdatomic.h>

/* Why the history cannot be written. */
struct fault {
    enum loss loss; /* LOSS_NONE if it can */
    char detail[160];
};

struct fault fault_of(enum loss loss, const char *detail);
const char *fault_reason(const struct fault *fault);

struct database {
    char *directory, *path, *log_path, *lock_path;
    /* Readers share it, and the writer takes it to open, close or move the file. For one thing, closing any
     * descriptor of a file drops all of a process's POSIX locks on it, which SQLite relies on. */
    pthread_rwlock_t use;
    enum { DATABASE_CLOSED, DATABASE_OPEN, DATABASE_NOT_OURS } state;
    atomic_bool seems_damaged; /* to a reader */
    atomic_bool wants_reserve;

    /* For the writer alone. */
    struct sql sql;
    int lock; /* or -1 */
    bool is_new;
};

void database_init(struct database *database, const char *directory, const char *channel, bool wants_reserve);
void database_free(struct database *database);

/* For the writer. */

/* Makes the directory. */
struct fault database_prepare(const struct database *database);

/* Opens the file, or a new one if it was damaged. With no room, it opens only one that is there. */
struct fault database_open(struct database *database, bool has_room);

/* Sees to a failure of its connection, after which it may be closed. Damage is no fault once it is set aside. */
struct fault database_recover(struct database *database);

/* Closes it if somebody has removed or replaced it, or a reader has found damage. */
struct fault database_check(struct database *database);

void database_close(struct database *database);

/* Holds this much of the disk in the lock file, if that is wanted. */
void database_reserve(struct database *database, int64_t bytes, bool may_grow);

int64_t database_file_bytes(const char *path);

/* For any thread. */

/* Gives the reserve back to the disk, for good. */
void database_release_reserve(struct database *database);

/* Opens a connection for reading, or leaves a failure in it. Either way, call database_end_reading. */
void database_begin_reading(struct database *database, struct sql *sql);
void database_end_reading(struct database *database, struct sql *sql);
