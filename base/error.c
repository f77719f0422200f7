#include "base/error.h"

#include <errno.h>

GQuark rowfold_error_quark(void) {
    return g_quark_from_static_string("rowfold");
}

void error_set(GError **error, ErrorCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(ROWFOLD_ERROR, (int)code, format, arguments));
    va_end(arguments);
}

void error_set_from_errno(GError **error, const char *format, ...) {
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *operation = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, saved_errno == ENOENT ? ERROR_NOT_FOUND : ERROR_FAILED, "%s: %s", operation,
              g_strerror(saved_errno));
}
