#include "history/database.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/text.h"
#include "history/functions.h"
#include "history/schema.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where SQLite's header has them, as big-endian 32-bit numbers. */
enum { VERSION_AT = 60, APPLICATION_AT = 68, HEADER_BYTES = 72 };
enum { BUSY_MS = 1000 };

struct fault fault_of(enum loss loss, const char *detail) {
    struct fault fault = {.loss = loss};
    snprintf(fault.detail, sizeof fault.detail, "%s", detail);
    return fault;
}

const char *fault_reason(const struct fault *fault) {
    switch (fault->loss) {
    case LOSS_HISTORY_DISK_FULL:
        return "under a tenth of its disk is free";
    case LOSS_HISTORY_IN_USE:
        return "another daemon is writing it";
    case LOSS_HISTORY_HELD_OPEN:
        return "another program has left a transaction open on it";
    case LOSS_HISTORY_TOO_SMALL:
        return "--history-size is too small";
    case LOSS_HISTORY_NEWER:
        return "it is from a newer daemon";
    default:
        return "its file cannot be used";
    }
}

static struct fault system_fault(int error) {
    return fault_of(error == ENOSPC || error == EDQUOT ? LOSS_HISTORY_DISK_FULL : LOSS_HISTORY_DISK_ERROR,
                    strerror(error));
}

static char *joined(const char *start, const char *ending) {
    struct buffer path = {0};
    buffer_printf(&path, "%s%s", start, ending);
    return buffer_text(&path);
}

void database_init(struct database *database, const char *directory, const char *channel, bool wants_reserve) {
    struct buffer path = {0};
    /* SQLite would take a relative path that starts with file: for a URI. */
    buffer_printf(&path, "%s%s/%s.history", text_starts_with(directory, "file:") ? "./" : "", directory, channel);
    *database = (struct database){.directory = copy_text(directory), .path = buffer_text(&path), .lock = -1};
    database->log_path = joined(database->path, "-wal");
    database->lock_path = joined(database->path, ".lock");
    atomic_store(&database->wants_reserve, wants_reserve);
    /* Or a run of queries could keep the writer out for ever. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&database->use, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

void database_free(struct database *database) {
    pthread_rwlock_destroy(&database->use);
    free(database->directory);
    free(database->path);
    free(database->log_path);
    free(database->lock_path);
}

int64_t database_file_bytes(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 ? found.st_size : 0;
}

struct fault database_prepare(const struct database *database) {
    int error = directory_make_private(database->directory);
    return error ? system_fault(error) : (struct fault){0};
}

/* Two hosts can share a home directory, and SQLite's log works only within one. */
static struct fault take_lock(struct database *database) {
    database->lock = open(database->lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (database->lock < 0)
        return system_fault(errno);
    if (fcntl(database->lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return (struct fault){0};
    return errno == EAGAIN || errno == EACCES ? fault_of(LOSS_HISTORY_IN_USE, "") : system_fault(errno);
}

static uint32_t number_at(const uint8_t *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static struct fault newer(int64_t version) {
    struct fault fault = {.loss = LOSS_HISTORY_NEWER};
    snprintf(fault.detail, sizeof fault.detail, "its version is %lld, and this daemon reads %d", (long long)version,
             SCHEMA_VERSION);
    return fault;
}

/* Creates the file as a private one, whose mode SQLite gives to the log too. A newer one is known by its header,
 * before SQLite can touch anything. */
static struct fault look_at_file(const struct database *database, bool may_create) {
    int fd = open(database->path, O_RDWR | O_CLOEXEC | O_NONBLOCK | (may_create ? O_CREAT : 0), 0600);
    if (fd < 0)
        return errno == ENOENT && !may_create ? fault_of(LOSS_HISTORY_DISK_FULL, "") : system_fault(errno);
    struct stat found;
    uint8_t header[HEADER_BYTES] = {0};
    bool is_regular = fstat(fd, &found) == 0 && S_ISREG(found.st_mode);
    ssize_t size = is_regular ? read(fd, header, sizeof header) : 0;
    int error = errno;
    close(fd);
    if (!is_regular)
        return fault_of(LOSS_HISTORY_DISK_ERROR, "it is not a regular file");
    if (size < 0)
        return system_fault(error);
    if (size ? memcmp(header, "SQLite format 3", sizeof "SQLite format 3") != 0
             : database_file_bytes(database->log_path))
        return fault_of(LOSS_HISTORY_DAMAGED, size ? "it is not a database" : "it is empty, and its log is not");
    bool is_newer =
        number_at(header + APPLICATION_AT) == SCHEMA_APPLICATION_ID && number_at(header + VERSION_AT) > SCHEMA_VERSION;
    return is_newer ? newer(number_at(header + VERSION_AT)) : (struct fault){0};
}

static bool is_damage(int code) {
    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
}

/* With a table missing or changed, our statements fail. In a file that we have just made, they are the ones at fault.
 */
static struct fault fault_of_failure(const struct database *database) {
    const struct sql *sql = &database->sql;
    bool is_altered = sql->failure == SQLITE_ERROR || sql->failure == SQLITE_CONSTRAINT;
    if (is_damage(sql->failure) || (is_altered && !database->is_new))
        return fault_of(LOSS_HISTORY_DAMAGED, sql->message);
    if (sql->failure == SQLITE_BUSY)
        return fault_of(LOSS_HISTORY_HELD_OPEN, "");
    return fault_of(sql->failure == SQLITE_FULL ? LOSS_HISTORY_DISK_FULL : LOSS_HISTORY_DISK_ERROR, sql->message);
}

/* A commit waits for no disk, and a kill loses none. A power cut can lose the latest, but never the file. */
static void configure(struct sql *sql) {
    SQL_RUN(sql, "PRAGMA journal_mode = WAL");
    SQL_RUN(sql, "PRAGMA synchronous = NORMAL");
    SQL_RUN(sql, "PRAGMA temp_store = MEMORY");
    SQL_RUN(sql, "PRAGMA secure_delete = OFF");
    /* The kernel has the file's pages too, so a small cache will do. It grows for a large transaction, which would
     * otherwise write some pages twice. */
    SQL_RUN(sql, "PRAGMA cache_size = -512");
    SQL_RUN(sql, "PRAGMA cache_spill = -4096");
    functions_add(sql);
}

static struct fault open_connection(struct database *database, bool has_room) {
    struct sql *sql = &database->sql;
    sql_open(sql, database->path, SQLITE_OPEN_READWRITE);
    if (!sql->failure) {
        sqlite3_db_config(sql->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        sqlite3_busy_timeout(sql->db, BUSY_MS);
    }
    int64_t application = SQL_RUN(sql, "PRAGMA application_id");
    int64_t version = SQL_RUN(sql, "PRAGMA user_version");
    if (application == SCHEMA_APPLICATION_ID && version > SCHEMA_VERSION)
        return newer(version);
    database->is_new = !application && !version && !SQL_RUN(sql, "SELECT count(*) FROM sqlite_master") && !sql->failure;
    if (database->is_new && !has_room)
        return fault_of(LOSS_HISTORY_DISK_FULL, "");
    if (database->is_new)
        schema_create(sql);
    else if (!sql->failure && (application != SCHEMA_APPLICATION_ID || version != SCHEMA_VERSION))
        return fault_of(LOSS_HISTORY_DAMAGED, "it is another program's database");
    configure(sql);
    return sql->failure ? fault_of_failure(database) : (struct fault){0};
}

static int move(const char *path, const char *aside, const char *ending) {
    char *from = joined(path, ending);
    char *to = joined(aside, ending);
    int error = rename(from, to) == 0 || errno == ENOENT ? 0 : errno;
    free(from);
    free(to);
    return error;
}

/* The log goes first: left behind by a kill, it would be taken for the new file's. */
static struct fault set_aside(const struct database *database, const char *detail) {
    struct buffer aside = {0};
    buffer_printf(&aside, "%s.damaged-%.6f", database->path, unix_seconds());
    int error = move(database->path, buffer_text(&aside), "-wal");
    error = error ? error : move(database->path, aside.bytes, "-shm");
    error = error ? error : move(database->path, aside.bytes, "");
    if (!error)
        loss_count(LOSS_HISTORY_DAMAGED, 1, aside.bytes, detail);
    buffer_free(&aside);
    return error ? system_fault(error) : (struct fault){0};
}

static void unlock(struct database *database) {
    if (database->lock >= 0)
        close(database->lock);
    database->lock = -1;
}

/* These two need `use` to be held. */

static struct fault shut(struct database *database, struct fault why) {
    sql_close(&database->sql);
    if (why.loss == LOSS_HISTORY_DAMAGED)
        why = set_aside(database, why.detail);
    unlock(database);
    atomic_store(&database->seems_damaged, false);
    bool is_anothers = why.loss == LOSS_HISTORY_NEWER || why.loss == LOSS_HISTORY_IN_USE;
    database->state = is_anothers ? DATABASE_NOT_OURS : DATABASE_CLOSED;
    return why;
}

static struct fault try_opening(struct database *database, bool has_room) {
    struct fault fault = take_lock(database);
    if (!fault.loss)
        fault = look_at_file(database, has_room);
    if (!fault.loss)
        fault = open_connection(database, has_room);
    if (fault.loss)
        return shut(database, fault);
    database->state = DATABASE_OPEN;
    return fault;
}

struct fault database_open(struct database *database, bool has_room) {
    pthread_rwlock_wrlock(&database->use);
    struct fault fault = try_opening(database, has_room);
    if (!fault.loss && database->state != DATABASE_OPEN)
        fault = try_opening(database, has_room);
    pthread_rwlock_unlock(&database->use);
    return fault.loss || database->sql.db ? fault : fault_of(LOSS_HISTORY_DISK_ERROR, "a new file is damaged too");
}

static struct fault close_for(struct database *database, struct fault why) {
    pthread_rwlock_wrlock(&database->use);
    why = shut(database, why);
    pthread_rwlock_unlock(&database->use);
    return why;
}

struct fault database_recover(struct database *database) {
    struct fault fault = fault_of_failure(database);
    sql_recover(&database->sql);
    bool is_sound = fault.loss == LOSS_HISTORY_HELD_OPEN || fault.loss == LOSS_HISTORY_DISK_FULL;
    return is_sound && !database->sql.failure ? fault : close_for(database, fault);
}

struct fault database_check(struct database *database) {
    int has_moved = 0;
    sqlite3_file_control(database->sql.db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved) {
        LOG(LOG_LEVEL_INFO, "the history was removed or replaced, so it is opened again",
            LOG_TEXT("path", database->path));
        /* Its log belongs to the file that has gone. */
        sqlite3_wal_checkpoint_v2(database->sql.db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        return close_for(database, (struct fault){0});
    }
    if (atomic_load(&database->seems_damaged))
        return close_for(database, fault_of(LOSS_HISTORY_DAMAGED, "a query found it malformed"));
    return (struct fault){0};
}

void database_close(struct database *database) {
    if (database->sql.db)
        sqlite3_db_config(database->sql.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    close_for(database, (struct fault){0});
}

void database_reserve(struct database *database, int64_t bytes, bool may_grow) {
    int64_t held_bytes = database_file_bytes(database->lock_path);
    /* Some file systems cannot, and then there is only the last tenth to rely on. */
    if (may_grow && held_bytes < bytes && atomic_load(&database->wants_reserve) &&
        fallocate(database->lock, 0, 0, bytes) == 0)
        held_bytes = bytes;
    /* Read again, since it may have been released meanwhile. */
    int64_t most_bytes = atomic_load(&database->wants_reserve) ? bytes : 0;
    if (held_bytes > most_bytes && ftruncate(database->lock, most_bytes) != 0)
        LOG_ONCE(NULL, LOG_LEVEL_WARN, "the history's reserve cannot be cut", LOG_TEXT("detail", strerror(errno)));
}

/* With none, the history has a disk of its own, which may be one that hangs. */
void database_release_reserve(struct database *database) {
    if (!atomic_exchange(&database->wants_reserve, false))
        return;
    int fd = open(database->lock_path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd >= 0)
        close(fd);
}

/* On a disk that is full or read-only, SQLite cannot make its log. With none there, it can do without. */
static void open_immutable(const struct database *database, struct sql *sql) {
    struct buffer uri = {0};
    buffer_add_text(&uri, "file:");
    for (const unsigned char *c = (const unsigned char *)database->path; *c; c++)
        buffer_printf(&uri, isalnum(*c) ? "%c" : "%%%02x", *c);
    buffer_add_text(&uri, "?immutable=1");
    sql_open(sql, buffer_text(&uri), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
    buffer_free(&uri);
}

void database_begin_reading(struct database *database, struct sql *sql) {
    struct stat found;
    *sql = (struct sql){0};
    pthread_rwlock_rdlock(&database->use);
    if (database->state == DATABASE_NOT_OURS || stat(database->path, &found) != 0 || !S_ISREG(found.st_mode))
        sql_check(sql, SQLITE_NOTFOUND);
    else if (database->state == DATABASE_OPEN || database_file_bytes(database->log_path))
        sql_open(sql, database->path, SQLITE_OPEN_READONLY);
    else
        open_immutable(database, sql);
    if (!sql->failure)
        sqlite3_busy_timeout(sql->db, BUSY_MS);
    SQL_RUN(sql, "PRAGMA temp_store = MEMORY");
    if (SQL_RUN(sql, "PRAGMA user_version") != SCHEMA_VERSION)
        sql_check(sql, SQLITE_NOTFOUND);
}

void database_end_reading(struct database *database, struct sql *sql) {
    if (is_damage(sql->failure) && database->state == DATABASE_OPEN)
        atomic_store(&database->seems_damaged, true);
    sql_close(sql);
    pthread_rwlock_unlock(&database->use);
}
