/* A connection to SQLite, for one thread. Its first failure sticks: later calls do nothing and give no rows, so a
 * caller checks once, at the end. A statement must be a string literal, so no value can ever become SQL.
 *
 *     for (sqlite3_stmt *row = SQL_QUERY(sql, "SELECT x FROM t WHERE y = ?", sql_integer(y)); sql_next(sql, row);)
 */
#pragma once

#include "base/alloc.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeros is one that is closed. */
struct sql {
    sqlite3 *db;
    struct sql_statement *statements; /* prepared once each */
    int failure;                      /* a primary result code, or 0 */
    char message[160];
};

struct sql_value {
    int type; /* SQLITE_INTEGER or the like; 0 ends a list */
    int size;
    union {
        int64_t integer;
        double real;
        const void *bytes; /* must last until the statement has finished */
    };
};

static inline struct sql_value sql_integer_if(bool is_known, int64_t integer) {
    return (struct sql_value){is_known ? SQLITE_INTEGER : SQLITE_NULL, .integer = integer};
}

static inline struct sql_value sql_integer(int64_t integer) {
    return sql_integer_if(true, integer);
}

static inline struct sql_value sql_real_if(bool is_known, double real) {
    return (struct sql_value){is_known ? SQLITE_FLOAT : SQLITE_NULL, .real = real};
}

static inline struct sql_value sql_text(const char *text) {
    return (struct sql_value){text ? SQLITE_TEXT : SQLITE_NULL, .bytes = text};
}

static inline struct sql_value sql_blob(const void *bytes, size_t size) {
    return (struct sql_value){size ? SQLITE_BLOB : SQLITE_NULL, (int)size, .bytes = bytes};
}

void sql_open(struct sql *sql, const char *path, int flags);
void sql_close(struct sql *sql);

/* Notes a result code, unless it is one of success. Returns whether nothing has failed so far. */
bool sql_check(struct sql *sql, int code);

/* Ends every statement and any transaction, and forgets a failure. */
void sql_recover(struct sql *sql);

#define SQL_QUERY(sql, ...) SQL_WITH_VALUES(sql, __VA_ARGS__, {0})
#define SQL_WITH_VALUES(sql, text, ...) sql_query(sql, "" text, (const struct sql_value[]){__VA_ARGS__})
sqlite3_stmt *sql_query(struct sql *sql, const char *text, const struct sql_value *values);

/* A caller that stops before this is false calls sqlite3_reset. */
bool sql_next(struct sql *sql, sqlite3_stmt *statement);

/* Runs a statement to its end. Returns the first column of its first row, or 0 if there is none. */
#define SQL_RUN(sql, ...) sql_run(sql, SQL_QUERY(sql, __VA_ARGS__))
int64_t sql_run(struct sql *sql, sqlite3_stmt *statement);

static inline const char *sql_column_text(sqlite3_stmt *row, int column) {
    return (const char *)sqlite3_column_text(row, column);
}

static inline int64_t sql_column_or(sqlite3_stmt *row, int column, int64_t if_null) {
    return sqlite3_column_type(row, column) == SQLITE_NULL ? if_null : sqlite3_column_int64(row, column);
}
