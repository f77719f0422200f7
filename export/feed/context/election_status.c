#include "export/feed/context/election_status.h"

#include "base/clock.h"
#include "base/lock.h"

void election_status_init(ElectionStatus *status) {
    *status =
        (ElectionStatus){.mutex = PTHREAD_MUTEX_INITIALIZER, .view.heartbeat_time = clock_get_monotonic()};
}

void election_status_clear(ElectionStatus *status) {
    g_clear_error(&status->error);
    pthread_mutex_destroy(&status->mutex);
}

void election_status_set_standby(ElectionStatus *status, bool is_standby) {
    SCOPED_LOCK(&status->mutex);
    status->view = (ElectionView){.is_standby = is_standby, .heartbeat_time = status->view.heartbeat_time};
    g_clear_error(&status->error);
}

void election_status_set_view(ElectionStatus *status, ElectionView view) {
    SCOPED_LOCK(&status->mutex);
    status->view = view;
}

ElectionView election_status_get_view(ElectionStatus *status) {
    SCOPED_LOCK(&status->mutex);
    return status->view;
}

void election_status_set_error(ElectionStatus *status, const GError *standby_error) {
    SCOPED_LOCK(&status->mutex);
    g_clear_error(&status->error);
    status->error = standby_error ? g_error_copy(standby_error) : nullptr;
}

GError *election_status_get_error(ElectionStatus *status) {
    SCOPED_LOCK(&status->mutex);
    return status->error ? g_error_copy(status->error) : nullptr;
}
