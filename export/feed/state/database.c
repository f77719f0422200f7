#include "export/feed/state/database.h"

#include <inttypes.h>

constexpr int BUSY_TIMEOUT_MILLISECONDS = 60'000;
constexpr size_t MAX_KEY_LENGTH_PREFIX = 255;

/* A larger user_version is a corrupt header, not a newer release. */
constexpr int64_t MAX_FORMAT = 65'535;

static bool is_corruption_error(sqlite3 *handle) {
    int code = sqlite3_errcode(handle);
    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB ||
           sqlite3_extended_errcode(handle) == SQLITE_IOERR_SHORT_READ ||
           (code == SQLITE_ERROR && g_str_equal(sqlite3_errmsg(handle), "unsupported file format"));
}

static bool is_schema_mismatch(sqlite3 *handle) {
    const char *message = sqlite3_errmsg(handle);
    int code = sqlite3_errcode(handle);
    return code == SQLITE_CONSTRAINT || (code == SQLITE_ERROR && (g_str_has_prefix(message, "no such ") ||
                                                                  g_str_has_prefix(message, "table ")));
}

/* Returns 0 on failure. Unlike database_get_format_version, it runs despite `database->error`, and never sets
 * it. */
static int64_t query_user_version(sqlite3 *handle) {
    sqlite3_stmt *statement = nullptr;
    sqlite3_prepare_v2(handle, "PRAGMA user_version", -1, &statement, nullptr);
    int64_t version =
        statement && sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return version;
}

bool database_check_format_supported(const Database *database, int64_t format, GError **error) {
    if (format <= database->expected_format || format > MAX_FORMAT)
        return true;
    return fail_with_code(error, ERROR_TOO_NEW,
                          "%s has format %" PRId64 ", and this rowfold reads %" PRId64 "; upgrade rowfold",
                          database->path, format, database->expected_format);
}

/* The statements are fixed, so a mismatch is corruption, unless the file has another format: an older one
 * during a migration, or a newer one after another process migrated it. */
static void record_schema_mismatch(Database *database) {
    g_autofree char *message = g_strdup(sqlite3_errmsg(database->handle));
    int64_t format = query_user_version(database->handle);
    if (!database_check_format_supported(database, format, &database->error))
        return;
    bool is_older = format > 0 && format < database->expected_format;
    error_set(&database->error, is_older ? ERROR_FAILED : ERROR_CORRUPT, "%s: %s", database->path, message);
}

static void record_error(Database *database) {
    if (database->error)
        return;
    if (is_schema_mismatch(database->handle)) {
        record_schema_mismatch(database);
        return;
    }
    int code = sqlite3_errcode(database->handle), system_errno = sqlite3_system_errno(database->handle);
    bool is_corrupt = is_corruption_error(database->handle);
    bool has_cause = !is_corrupt && system_errno && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    error_set(&database->error, is_corrupt ? ERROR_CORRUPT : ERROR_FAILED, "%s: %s%s%s", database->path,
              sqlite3_errmsg(database->handle), has_cause ? ": " : "",
              has_cause ? g_strerror(system_errno) : "");
}

void database_record_corruption(Database *database, const char *description) {
    if (!database->error)
        error_set(&database->error, ERROR_CORRUPT, "%s: %s", database->path, description);
}

bool database_has_moved(Database *database) {
    int has_moved = 0;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    return has_moved;
}

/* Through SQLite's own descriptor: closing another would drop this process's locks on the file. */
static int64_t read_header_format(Database *database) {
    constexpr size_t FORMAT_OFFSET = 60;
    static const char magic[] = "SQLite format 3";
    sqlite3_file *file = nullptr;
    char header[FORMAT_OFFSET + sizeof(uint32_t)];
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    if (!file || !file->pMethods || file->pMethods->xRead(file, header, sizeof header, 0) != SQLITE_OK ||
        memcmp(header, magic, sizeof magic) != 0)
        return 0;
    uint32_t format;
    memcpy(&format, header + FORMAT_OFFSET, sizeof format);
    return GUINT32_FROM_BE(format);
}

int64_t database_get_format_version(Database *database) {
    int64_t format = database_read_integer(database, database_prepare(database, "PRAGMA user_version", ""));
    return error_has_code(database->error, ERROR_CORRUPT) ? read_header_format(database) : format;
}

static void finalize_statement(void *statement) {
    sqlite3_finalize(statement);
}

static void initialize_library(void) {
    /* Counting allocations acquires a lock that all connections share. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_initialize();
}

void database_open(Database *database, const char *path) {
    static pthread_once_t library_once = PTHREAD_ONCE_INIT;
    pthread_once(&library_once, initialize_library);
    *database =
        (Database){.path = g_strdup(path),
                   .statements = g_hash_table_new_full(nullptr, nullptr, nullptr, finalize_statement)};
    if (sqlite3_open_v2(path, &database->handle,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        nullptr) != SQLITE_OK)
        record_error(database);
    else
        sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MILLISECONDS);
}

void database_close(Database *database) {
    g_clear_pointer(&database->statements, g_hash_table_unref);
    sqlite3_close(database->handle);
    buffer_clear(&database->stored_key);
    g_clear_error(&database->error);
    g_free(database->path);
}

bool database_check(Database *database, GError **error) {
    if (database->error)
        return fail_with_cause(error, &database->error);
    return true;
}

void database_execute_script(Database *database, const char *sql) {
    if (!database->error && sqlite3_exec(database->handle, sql, nullptr, nullptr, nullptr) != SQLITE_OK)
        record_error(database);
}

/* A key is stored after a one-byte length prefix, so that integers sort by value, and keys that are
 * adjacent in the source are adjacent here. */
static void bind_key(Database *database, sqlite3_stmt *statement, int parameter_index, Bytes key) {
    Buffer *stored_key = &database->stored_key;
    stored_key->size = 0;
    buffer_reserve(stored_key, 1);
    if (key.data) { /* else it sorts before every key */
        buffer_append_char(stored_key, (char)MIN(key.size, MAX_KEY_LENGTH_PREFIX));
        buffer_append(stored_key, key);
    }
    sqlite3_bind_blob64(statement, parameter_index, stored_key->data, stored_key->size, SQLITE_TRANSIENT);
}

sqlite3_stmt *database_prepare(Database *database, const char *sql, const char *types, ...) {
    if (database->error)
        return nullptr;
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    if (!statement) {
        if (sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr) !=
            SQLITE_OK) {
            record_error(database);
            return nullptr;
        }
        g_hash_table_insert(database->statements, (void *)sql, statement);
    }
    va_list arguments;
    va_start(arguments, types);
    for (int parameter_index = 1; *types; types++, parameter_index++) {
        if (*types == 'i') {
            sqlite3_bind_int64(statement, parameter_index, va_arg(arguments, int64_t));
        } else if (*types == 't') {
            sqlite3_bind_text(statement, parameter_index, va_arg(arguments, const char *), -1,
                              SQLITE_TRANSIENT);
        } else if (*types == 'k') {
            bind_key(database, statement, parameter_index, va_arg(arguments, Bytes));
        } else {
            Bytes bytes = va_arg(arguments, Bytes);
            sqlite3_bind_blob64(statement, parameter_index, bytes.data, bytes.size, SQLITE_TRANSIENT);
        }
    }
    va_end(arguments);
    return statement;
}

bool database_step(Database *database, sqlite3_stmt *statement) {
    int result = database->error ? SQLITE_DONE : sqlite3_step(statement);
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        record_error(database);
    sqlite3_reset(statement);
    return false;
}

int64_t database_execute(Database *database, sqlite3_stmt *statement) {
    while (database_step(database, statement)) {
    }
    return database->error ? 0 : sqlite3_changes64(database->handle);
}

int64_t database_read_integer(Database *database, sqlite3_stmt *statement) {
    int64_t value = database_step(database, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return value;
}

char *database_read_string(Database *database, sqlite3_stmt *statement) {
    char *text = database_step(database, statement)
                     ? g_strdup((const char *)sqlite3_column_text(statement, 0))
                     : nullptr;
    sqlite3_reset(statement);
    return text;
}

Bytes database_get_bytes(sqlite3_stmt *statement, int column) {
    const char *data = sqlite3_column_blob(statement, column);
    return (Bytes){data ? data : "", (size_t)sqlite3_column_bytes(statement, column)};
}

Bytes database_get_key(sqlite3_stmt *statement, int column) {
    Bytes stored_key = database_get_bytes(statement, column);
    return bytes_skip(stored_key, stored_key.size > 0);
}
