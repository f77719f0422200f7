#include "export/feed/context/capture_status.h"

#include "base/lock.h"

void capture_status_init(CaptureStatus *status) {
    *status = (CaptureStatus){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void capture_status_clear(CaptureStatus *status) {
    g_clear_error(&status->error);
    pthread_mutex_destroy(&status->mutex);
}

void capture_status_set_error(CaptureStatus *status, const GError *capture_error) {
    SCOPED_LOCK(&status->mutex);
    g_clear_error(&status->error);
    if (capture_error && !error_has_code(capture_error, ERROR_CANCELLED))
        status->error = g_error_copy(capture_error);
}

GError *capture_status_get_error(CaptureStatus *status) {
    SCOPED_LOCK(&status->mutex);
    return status->error ? g_error_copy(status->error) : nullptr;
}
