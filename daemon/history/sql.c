#include "history/sql.h"

#include "base/containers.h"

struct sql_statement {
    const char *text; /* a literal, so its address is its key */
    sqlite3_stmt *prepared;
    UT_hash_handle hh;
};

bool sql_check(struct sql *sql, int code) {
    if (sql->failure || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return !sql->failure;
    int system_error = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(sql->db) : 0;
    const char *message = sql->db && sqlite3_errcode(sql->db) == code ? sqlite3_errmsg(sql->db) : sqlite3_errstr(code);
    snprintf(sql->message, sizeof sql->message, "%s", system_error ? strerror(system_error) : message);
    sql->failure = code;
    return false;
}

void sql_open(struct sql *sql, const char *path, int flags) {
    *sql = (struct sql){0};
    sql_check(sql, sqlite3_open_v2(path, &sql->db, flags | SQLITE_OPEN_NOMUTEX, NULL));
}

static void free_statement(struct sql_statement *statement) {
    sqlite3_finalize(statement->prepared);
    free(statement);
}

void sql_close(struct sql *sql) {
    HASH_FREE_ALL(struct sql_statement, sql->statements, free_statement);
    sqlite3_close(sql->db);
    *sql = (struct sql){0};
}

void sql_recover(struct sql *sql) {
    for (const struct sql_statement *statement = sql->statements; statement; statement = statement->hh.next)
        sqlite3_reset(statement->prepared);
    sql->failure = 0;
    if (sql->db && !sqlite3_get_autocommit(sql->db))
        SQL_RUN(sql, "ROLLBACK");
}

static sqlite3_stmt *prepare(struct sql *sql, const char *text) {
    struct sql_statement *statement;
    HASH_FIND_PTR(sql->statements, &text, statement);
    if (statement)
        return statement->prepared;
    sqlite3_stmt *prepared;
    if (!sql_check(sql, sqlite3_prepare_v3(sql->db, text, -1, SQLITE_PREPARE_PERSISTENT, &prepared, NULL)))
        return NULL;
    statement = alloc_zeroed(sizeof *statement);
    *statement = (struct sql_statement){.text = text, .prepared = prepared};
    HASH_ADD_PTR(sql->statements, text, statement);
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int place, const struct sql_value *value) {
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, place, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, place, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, place, value->bytes, -1, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob(statement, place, value->bytes, value->size, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

sqlite3_stmt *sql_query(struct sql *sql, const char *text, const struct sql_value *values) {
    sqlite3_stmt *statement = sql->failure ? NULL : prepare(sql, text);
    for (int i = 0; statement && values[i].type; i++)
        sql_check(sql, bind_value(statement, i + 1, &values[i]));
    return statement;
}

bool sql_next(struct sql *sql, sqlite3_stmt *statement) {
    int code = sql->failure ? SQLITE_DONE : sqlite3_step(statement);
    if (code == SQLITE_ROW)
        return true;
    sql_check(sql, code);
    sqlite3_reset(statement);
    return false;
}

int64_t sql_run(struct sql *sql, sqlite3_stmt *statement) {
    if (!sql_next(sql, statement))
        return 0;
    int64_t first = sqlite3_column_int64(statement, 0);
    while (sql_next(sql, statement))
        continue;
    return first;
}
