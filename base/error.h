/* Errors are returned, gain context as they propagate, and are logged once, where they are handled. */
#pragma once

#include <glib.h>

#define ROWFOLD_ERROR (rowfold_error_quark())
GQuark rowfold_error_quark(void);

/* The code determines how the caller can recover. */
typedef enum {
    ERROR_FAILED,
    ERROR_USAGE,          /* the user must change the command or the configuration */
    ERROR_UNAVAILABLE,    /* a peer is unreachable or overloaded; a new connection may succeed */
    ERROR_DENIED,         /* the account lacks a grant */
    ERROR_QUERY,          /* the server rejected this statement; the connection still works */
    ERROR_SCHEMA_CHANGED, /* bind the definitions again, in a new snapshot */
    ERROR_DOCUMENT,       /* one document cannot be built; the others can */
    ERROR_NOT_FOUND,      /* a file, URL or document does not exist */
    ERROR_POSITION_LOST,  /* a log or feed cannot be read from the stored position; resynchronize */
    ERROR_UNSUPPORTED,    /* the server's version, settings or grants exclude this method; use another */
    ERROR_TOO_LARGE,      /* input exceeds a documented limit */
    ERROR_CORRUPT,        /* stored data that cannot be read */
    ERROR_TOO_NEW,        /* stored data in a later rowfold's format, which must not be modified */
    ERROR_BUSY,           /* another thread or process holds the lock */
    ERROR_CANCELLED,
} ErrorCode;

void error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Appends the text of errno. The code is ERROR_NOT_FOUND for ENOENT, else ERROR_FAILED. */
void error_set_from_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Each evaluates to false, so that `return fail_with_code(...)` sets the error and returns. */
#define fail_with_code(...) (error_set(__VA_ARGS__), error_return_false())
#define fail_errno(...) (error_set_from_errno(__VA_ARGS__), error_return_false())
#define fail_with_prefix(...) (g_prefix_error(__VA_ARGS__), error_return_false())
#define fail_with_cause(error, cause) (g_propagate_error(error, g_steal_pointer(cause)), error_return_false())

static inline bool error_return_false(void) {
    return false;
}

static inline bool error_has_code(const GError *error, ErrorCode code) {
    return error && error->domain == ROWFOLD_ERROR && error->code == (int)code;
}

/* Whether the same operation may succeed later with no action from the operator. */
static inline bool error_is_retryable(const GError *error) {
    return error_has_code(error, ERROR_UNAVAILABLE);
}

static inline const char *error_get_message(const GError *error) {
    return error ? error->message : "unknown error";
}
