/* One sample of the service's status, which /status, /metrics and /healthz render. Times and durations are in
 * microseconds. A time of 0 and a null string mean that there is no value. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "export/consumer/index/monitor.h"
#include "export/feed/repair/sweeper.h"
#include "export/feed/state/state.h"

typedef enum {
    FAULT_SOURCE_UNAVAILABLE,
    FAULT_REPLICA_STOPPED,
    FAULT_KAFKA_UNAVAILABLE,
    FAULT_BIND_FAILING,
    FAULT_TABLE_LOCKED,
    FAULT_FEED_START_FAILING,
    FAULT_CAPTURE_FAILING,
    FAULT_PUBLISH_FAILING,
    FAULT_SWEEP_FAILING,
    FAULT_SWEEP_POSTPONED,
    FAULT_DICTIONARY_FAILING,
    FAULT_NO_PUBLISHER,
    FAULT_STANDBY_FAILING,
    FAULT_PUBLISHER_ON_OTHER_SERVER,
    FAULT_FAILED_KEYS,
    FAULT_FEED_STUCK,
    FAULT_STATE_UNREADABLE,
    FAULT_PAUSE_NOT_SAVED,
    FAULT_EXPORT_FAILING,
    FAULT_RUN_OVERDUE,
    FAULT_RUNS_UNREADABLE,
    FAULT_INDEX_FAILING,
    FAULT_INDEX_OUTDATED,
    FAULT_INDEX_REJECTED_KEYS,
    FAULT_INDEX_STUCK,
    FAULT_DELIVERY_FAILING,
    FAULT_CHANGES_FAILING,
    FAULT_CHANGES_GAP,
    FAULT_RELOAD_REFUSED,
} ServiceFaultKind;

/* The documented `kind` of /status and /metrics. */
const char *fault_kind_get_name(ServiceFaultKind kind);

typedef enum {
    SEVERITY_WARNING,
    SEVERITY_CRITICAL_IF_SUSTAINED, /* a warning until fault_tracker_update makes it critical */
    SEVERITY_CRITICAL,              /* makes the service unhealthy */
} FaultSeverity;

/* A status has at most one fault for each combination of `kind` and name. */
typedef struct {
    ServiceFaultKind kind;
    FaultSeverity severity;
    const char *dataset_name, *dictionary_name; /* at most one is set */
    const char *destination_name;               /* may accompany `dataset_name` */
    const char *summary; /* for /healthz, which may need no token: no keys, paths or server messages */
    const char *message; /* `summary` and the cause */
    int64_t start_time;
} ServiceFault;

typedef struct {
    const char *name, *snapshot;
    int64_t sequence;
    uint64_t document_count, size, raw_size, file_count;
    int64_t start_time, snapshot_time, finish_time;
} RunSummary;

typedef struct {
    const RunSummary *items; /* newest first */
    size_t count;
} RunSummaryList;

typedef struct {
    bool is_planning;
    double fraction;
    uint64_t document_count, expected_document_count, shard_count, expected_shard_count;
    int64_t duration;
} ExportProgressStatus;

typedef struct {
    int64_t next_run_time;
    bool is_overdue, is_running;
    unsigned failure_count; /* since the last success */
    const char *error_message;
    int64_t failure_time;          /* of the last failed export */
    ExportProgressStatus progress; /* valid if `is_running` */
    WaitReason wait_reason;
    unsigned restart_count; /* of the running export */
} ExportStatus;

typedef struct {
    const char *topic;
    int64_t lag; /* the age of the oldest change that may be undelivered */
    FeedCounts counts;
    int64_t failed_key_count;
    bool has_sweep_request;
    SweepStatus sweep;
    const char *error_message;
} DatasetFeedStatus;

typedef struct {
    const char *alias; /* null if the dataset has no index */
    const char *url;   /* without credentials */
    const char *state, *error_message;
    IndexSample sample;
} IndexStatus;

typedef struct {
    const char *name;
    ExportStatus export;
    RunSummaryList runs;
    bool has_feed;
    DatasetFeedStatus feed; /* valid if `has_feed` */
    IndexStatus index;
} DatasetStatus;

typedef struct {
    const char *name;
    uint64_t entry_count, size;
    bool is_cached;
    int64_t refresh_time;
    const char *error_message;
} DictionarySummary;

/* One dataset at one destination. */
typedef struct {
    const char *dataset_name;
    bool is_pushing;
    size_t pending_run_count;
    const char *last_run; /* the newest retained run that is delivered */
    const char *push_error_message;
    bool has_changes;           /* the members below are valid */
    bool is_delivering_changes; /* false if another host publishes the topic */
    int64_t change_lag;         /* the age of the oldest message that may be undelivered */
    int64_t gap_time;
    uint64_t change_row_count; /* since the configuration was loaded */
    const char *change_error_message;
} DeliveryStatus;

typedef struct {
    const char *name, *url, *format;
    DeliveryStatus *datasets;
    size_t dataset_count;
} DestinationStatus;

/* The maximum lag and the total of pending keys over all datasets. */
typedef struct {
    int64_t time, lag, pending_count;
} LagSample;

typedef enum { FEED_RUNNING, FEED_STARTING, FEED_PAUSED, FEED_STANDBY, FEED_OFF } FeedState;

const char *feed_state_get_name(FeedState state);

typedef struct {
    FeedState state;
    const char *capture_mode, *transport, *server_name, *error_message;
    bool has_election;          /* `feed.failover` is `auto` */
    const char *publisher_host; /* with an election; may be this host */
    int64_t lag;                /* the maximum over all datasets */
    VECTOR(LagSample) history;  /* the last hour, oldest first */
} FeedStatus;

/* Its strings belong to `arena`, or to the ServiceContext that was sampled. */
typedef struct {
    Arena *arena;
    int64_t time;
    uint64_t disk_free_size, disk_total_size; /* in bytes */
    int64_t max_rows_per_second;              /* 0 is no limit */
    VECTOR(ServiceFault) faults;
    VECTOR(DatasetStatus) datasets; /* in configuration order */
    VECTOR(DictionarySummary) dictionaries;
    VECTOR(DestinationStatus) destinations;
    FeedStatus feed;
} ServiceStatus;

ServiceStatus *service_status_new();
void service_status_free(ServiceStatus *status);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ServiceStatus, service_status_free)

/* Adds `fault` with a formatted summary. Copies `cause`, which may be null. */
void service_status_add_fault(ServiceStatus *status, ServiceFault fault, const char *cause,
                              const char *summary_format, ...) G_GNUC_PRINTF(4, 5);

/* Whether no fault is critical. */
bool service_status_is_healthy(const ServiceStatus *status);
