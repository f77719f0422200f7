#include "export/service/status.h"

const char *feed_state_get_name(FeedState state) {
    static const char *const names[] = {[FEED_RUNNING] = "running",
                                        [FEED_STARTING] = "starting",
                                        [FEED_PAUSED] = "paused",
                                        [FEED_STANDBY] = "standby",
                                        [FEED_OFF] = "off"};
    g_assert(state < G_N_ELEMENTS(names));
    return names[state];
}

const char *fault_kind_get_name(ServiceFaultKind kind) {
    static const char *const names[] = {
        [FAULT_SOURCE_UNAVAILABLE] = "source_unavailable",
        [FAULT_REPLICA_STOPPED] = "replica_stopped",
        [FAULT_KAFKA_UNAVAILABLE] = "kafka_unavailable",
        [FAULT_BIND_FAILING] = "bind_failing",
        [FAULT_TABLE_LOCKED] = "table_locked",
        [FAULT_FEED_START_FAILING] = "feed_start_failing",
        [FAULT_CAPTURE_FAILING] = "capture_failing",
        [FAULT_PUBLISH_FAILING] = "publish_failing",
        [FAULT_SWEEP_FAILING] = "sweep_failing",
        [FAULT_SWEEP_POSTPONED] = "sweep_postponed",
        [FAULT_DICTIONARY_FAILING] = "dictionary_failing",
        [FAULT_NO_PUBLISHER] = "no_publisher",
        [FAULT_STANDBY_FAILING] = "standby_failing",
        [FAULT_PUBLISHER_ON_OTHER_SERVER] = "publisher_on_other_server",
        [FAULT_FAILED_KEYS] = "failed_keys",
        [FAULT_FEED_STUCK] = "feed_stuck",
        [FAULT_STATE_UNREADABLE] = "state_unreadable",
        [FAULT_PAUSE_NOT_SAVED] = "pause_not_saved",
        [FAULT_EXPORT_FAILING] = "export_failing",
        [FAULT_RUN_OVERDUE] = "run_overdue",
        [FAULT_RUNS_UNREADABLE] = "runs_unreadable",
        [FAULT_INDEX_FAILING] = "index_failing",
        [FAULT_INDEX_OUTDATED] = "index_outdated",
        [FAULT_INDEX_REJECTED_KEYS] = "index_rejected_keys",
        [FAULT_INDEX_STUCK] = "index_stuck",
        [FAULT_DELIVERY_FAILING] = "delivery_failing",
        [FAULT_CHANGES_FAILING] = "changes_failing",
        [FAULT_CHANGES_GAP] = "changes_gap",
        [FAULT_RELOAD_REFUSED] = "reload_refused",
    };
    g_assert(kind < G_N_ELEMENTS(names));
    return names[kind];
}

ServiceStatus *service_status_new() {
    ServiceStatus *status = g_new0(ServiceStatus, 1);
    status->arena = arena_new();
    return status;
}

void service_status_free(ServiceStatus *status) {
    vector_clear(&status->faults);
    vector_clear(&status->datasets);
    vector_clear(&status->dictionaries);
    vector_clear(&status->destinations);
    vector_clear(&status->feed.history);
    arena_free(status->arena);
    g_free(status);
}

void service_status_add_fault(ServiceStatus *status, ServiceFault fault, const char *cause,
                              const char *summary_format, ...) {
    va_list arguments;
    va_start(arguments, summary_format);
    char *summary = g_strdup_vprintf(summary_format, arguments);
    va_end(arguments);
    arena_adopt(status->arena, summary, g_free);
    fault.summary = summary;
    fault.message = cause ? arena_printf(status->arena, "%s: %s", summary, cause) : summary;
    vector_append(&status->faults, fault);
}

bool service_status_is_healthy(const ServiceStatus *status) {
    for (size_t i = 0; i < status->faults.count; i++)
        if (status->faults.items[i].severity == SEVERITY_CRITICAL)
            return false;
    return true;
}
