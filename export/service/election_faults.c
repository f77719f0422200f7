#include "export/service/election_faults.h"

/* A takeover ends within about one timeout of the last heartbeat. */
constexpr int64_t CRITICAL_TIMEOUT_COUNT = 3;

static void add_vacancy_fault(const FeedConfig *config, ElectionView view, ServiceStatus *status) {
    int64_t heartbeat_age = clock_get_monotonic() - view.heartbeat_time;
    if (heartbeat_age <= config->failover_timeout)
        return;
    /* A standby that cannot read the control topic does not know whether another host publishes. */
    bool is_critical = view.idle_duration > CRITICAL_TIMEOUT_COUNT * config->failover_timeout ||
                       heartbeat_age > config->stuck_after;
    service_status_add_fault(status,
                             (ServiceFault){.kind = FAULT_NO_PUBLISHER,
                                            .severity = is_critical ? SEVERITY_CRITICAL : SEVERITY_WARNING},
                             status->feed.error_message,
                             "no host is known to have published the feed for %.0f s",
                             clock_to_seconds(heartbeat_age));
}

void election_faults_sample(FeedContext *feed, ServiceStatus *status) {
    if (feed->config->feed.failover != FAILOVER_AUTO)
        return;
    ElectionView view = election_status_get_view(&feed->election_status);
    status->feed.has_election = true;
    status->feed.publisher_host = view.publisher_host;
    if (status->feed.state != FEED_STANDBY)
        return;
    g_autoptr(GError) standby_error = election_status_get_error(&feed->election_status);
    if (standby_error) {
        status->feed.error_message = arena_strdup(status->arena, standby_error->message);
        FaultSeverity severity =
            error_is_retryable(standby_error) ? SEVERITY_WARNING : SEVERITY_CRITICAL_IF_SUSTAINED;
        service_status_add_fault(status, (ServiceFault){.kind = FAULT_STANDBY_FAILING, .severity = severity},
                                 standby_error->message, "this standby cannot take over");
    }
    if (view.conflicting_server)
        service_status_add_fault(
            status,
            (ServiceFault){.kind = FAULT_PUBLISHER_ON_OTHER_SERVER,
                           .severity = SEVERITY_CRITICAL_IF_SUSTAINED},
            view.conflicting_server,
            "the publisher reads another writable database server than this host reaches");
    if (!view.publisher_host)
        add_vacancy_fault(&feed->config->feed, view, status);
}
