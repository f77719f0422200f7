#include "http/metrics.h"

#include <math.h>

#include "base/clock.h"

/* Exactly one getter is set, and it determines the label. A getter returns NAN to omit the sample. */
typedef struct {
    const char *name, *help;
    double (*get_service_value)(const ServiceStatus *status);
    double (*get_dataset_value)(const DatasetStatus *dataset);
    double (*get_dictionary_value)(const DictionarySummary *dictionary);
    double (*get_delivery_value)(const DeliveryStatus *delivery);
} Metric;

/* Truncates to milliseconds, as /status does. */
static double convert_to_seconds(int64_t microseconds) {
    return clock_to_seconds(microseconds / MILLISECOND * MILLISECOND);
}

static double convert_timestamp(int64_t time) {
    return time ? convert_to_seconds(time) : NAN;
}

static double get_healthy(const ServiceStatus *status) {
    return service_status_is_healthy(status);
}

static double get_disk_free_bytes(const ServiceStatus *status) {
    return (double)status->disk_free_size;
}

static double get_disk_total_bytes(const ServiceStatus *status) {
    return (double)status->disk_total_size;
}

static double get_feed_running(const ServiceStatus *status) {
    return status->feed.state == FEED_RUNNING;
}

static double get_feed_lag_seconds(const DatasetStatus *dataset) {
    return dataset->has_feed ? convert_to_seconds(dataset->feed.lag) : NAN;
}

static double get_feed_pending(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.counts.pending : NAN;
}

static double get_feed_failed_keys(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.failed_key_count : NAN;
}

static double get_feed_in_total(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.counts.marked : NAN;
}

static double get_feed_sent_total(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.counts.sent : NAN;
}

static double get_feed_deleted_total(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.counts.deleted : NAN;
}

static double get_feed_merged_total(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.counts.merged : NAN;
}

static double get_feed_failed_total(const DatasetStatus *dataset) {
    return dataset->has_feed ? (double)dataset->feed.counts.failed : NAN;
}

static double get_export_running(const DatasetStatus *dataset) {
    return dataset->export.is_running;
}

static double get_export_overdue(const DatasetStatus *dataset) {
    return dataset->export.is_overdue;
}

static double get_export_failures(const DatasetStatus *dataset) {
    return dataset->export.failure_count;
}

static double get_export_last_success_timestamp_seconds(const DatasetStatus *dataset) {
    return dataset->runs.count ? convert_timestamp(dataset->runs.items[0].finish_time) : NAN;
}

static double get_export_last_documents(const DatasetStatus *dataset) {
    return dataset->runs.count ? (double)dataset->runs.items[0].document_count : NAN;
}

static double get_export_last_bytes(const DatasetStatus *dataset) {
    return dataset->runs.count ? (double)dataset->runs.items[0].size : NAN;
}

static double get_index_lag_seconds(const DatasetStatus *dataset) {
    return dataset->index.alias ? convert_to_seconds(dataset->index.sample.lag) : NAN;
}

static double get_index_rejected_keys(const DatasetStatus *dataset) {
    return dataset->index.alias ? (double)dataset->index.sample.rejections.count : NAN;
}

static double get_index_loading(const DatasetStatus *dataset) {
    return dataset->index.alias ? (double)(dataset->index.sample.loading_name != nullptr) : NAN;
}

static double get_index_written_total(const DatasetStatus *dataset) {
    return dataset->index.alias ? (double)dataset->index.sample.written_count : NAN;
}

static double get_dictionary_entries(const DictionarySummary *dictionary) {
    return (double)dictionary->entry_count;
}

static double get_dictionary_refreshed_timestamp_seconds(const DictionarySummary *dictionary) {
    return convert_timestamp(dictionary->refresh_time);
}

static double get_delivery_pending_runs(const DeliveryStatus *delivery) {
    return (double)delivery->pending_run_count;
}

static double get_delivery_pushing(const DeliveryStatus *delivery) {
    return delivery->is_pushing;
}

static double get_changes_lag_seconds(const DeliveryStatus *delivery) {
    return delivery->is_delivering_changes ? convert_to_seconds(delivery->change_lag) : NAN;
}

static double get_changes_rows_total(const DeliveryStatus *delivery) {
    return delivery->has_changes ? (double)delivery->change_row_count : NAN;
}

static const Metric metrics[] = {
    {.name = "healthy", .help = "1 unless a fault is critical", .get_service_value = get_healthy},
    {.name = "disk_free_bytes",
     .help = "Free space under data_dir",
     .get_service_value = get_disk_free_bytes},
    {.name = "disk_total_bytes",
     .help = "Size of the disk under data_dir",
     .get_service_value = get_disk_total_bytes},
    {.name = "feed_running", .help = "1 while this host publishes", .get_service_value = get_feed_running},
    {.name = "feed_lag_seconds",
     .help = "Age of the oldest change that may be undelivered",
     .get_dataset_value = get_feed_lag_seconds},
    {.name = "feed_pending", .help = "Keys waiting to be published", .get_dataset_value = get_feed_pending},
    {.name = "feed_failed_keys",
     .help = "Keys on the failed list",
     .get_dataset_value = get_feed_failed_keys},
    {.name = "feed_in_total", .help = "Changes marked", .get_dataset_value = get_feed_in_total},
    {.name = "feed_sent_total", .help = "Documents delivered", .get_dataset_value = get_feed_sent_total},
    {.name = "feed_deleted_total", .help = "Deletes delivered", .get_dataset_value = get_feed_deleted_total},
    {.name = "feed_merged_total",
     .help = "Changes merged into one that was already pending",
     .get_dataset_value = get_feed_merged_total},
    {.name = "feed_failed_total",
     .help = "Failures to build or deliver a key",
     .get_dataset_value = get_feed_failed_total},
    {.name = "export_running", .help = "1 during an export", .get_dataset_value = get_export_running},
    {.name = "export_overdue",
     .help = "1 if a scheduled run is overdue",
     .get_dataset_value = get_export_overdue},
    {.name = "export_failures",
     .help = "Failed exports since the last successful export",
     .get_dataset_value = get_export_failures},
    {.name = "export_last_success_timestamp_seconds",
     .help = "When the newest run finished",
     .get_dataset_value = get_export_last_success_timestamp_seconds},
    {.name = "export_last_documents",
     .help = "Documents in the newest run",
     .get_dataset_value = get_export_last_documents},
    {.name = "export_last_bytes",
     .help = "Size of the newest run",
     .get_dataset_value = get_export_last_bytes},
    {.name = "index_lag_seconds",
     .help = "Age of the oldest message that may be missing from the index",
     .get_dataset_value = get_index_lag_seconds},
    {.name = "index_rejected_keys",
     .help = "Keys whose newest version the index has rejected",
     .get_dataset_value = get_index_rejected_keys},
    {.name = "index_loading",
     .help = "1 while a new index is being loaded",
     .get_dataset_value = get_index_loading},
    {.name = "index_written_total",
     .help = "Documents and deletes written to the cluster",
     .get_dataset_value = get_index_written_total},
    {.name = "delivery_pending_runs",
     .help = "Runs that a destination lacks",
     .get_delivery_value = get_delivery_pending_runs},
    {.name = "delivery_pushing",
     .help = "1 while a run is pushed",
     .get_delivery_value = get_delivery_pushing},
    {.name = "changes_lag_seconds",
     .help = "Age of the oldest message that a destination may lack",
     .get_delivery_value = get_changes_lag_seconds},
    {.name = "changes_rows_total",
     .help = "Rows delivered to the changes table",
     .get_delivery_value = get_changes_rows_total},
    {.name = "dictionary_entries",
     .help = "Entries at the last refresh",
     .get_dictionary_value = get_dictionary_entries},
    {.name = "dictionary_refreshed_timestamp_seconds",
     .help = "When the dictionary was last refreshed",
     .get_dictionary_value = get_dictionary_refreshed_timestamp_seconds},
};

/* `label` may be null. Dataset and dictionary names contain no character that needs escaping. */
static void append_sample(Buffer *output, const Metric *metric, const char *label, const char *label_value,
                          double value) {
    if (isnan(value))
        return;
    buffer_printf(output, "rowfold_%s", metric->name);
    if (label)
        buffer_printf(output, "{%s=\"%s\"}", label, label_value);
    buffer_printf(output, " %.15g\n", value);
}

/* Destination names contain no character that needs escaping. */
static void append_deliveries(Buffer *output, const Metric *metric, const DestinationStatus *destination) {
    for (size_t i = 0; i < destination->dataset_count; i++) {
        const DeliveryStatus *delivery = &destination->datasets[i];
        double value = metric->get_delivery_value(delivery);
        if (!isnan(value))
            buffer_printf(output, "rowfold_%s{dataset=\"%s\",destination=\"%s\"} %.15g\n", metric->name,
                          delivery->dataset_name, destination->name, value);
    }
}

static void append_faults(Buffer *output, const ServiceStatus *status) {
    buffer_printf(output, "# HELP rowfold_fault 1 for each current fault\n# TYPE rowfold_fault gauge\n");
    for (size_t i = 0; i < status->faults.count; i++) {
        const ServiceFault *fault = &status->faults.items[i];
        buffer_printf(output, "rowfold_fault{kind=\"%s\"", fault_kind_get_name(fault->kind));
        if (fault->dataset_name)
            buffer_printf(output, ",dataset=\"%s\"", fault->dataset_name);
        if (fault->dictionary_name)
            buffer_printf(output, ",dictionary=\"%s\"", fault->dictionary_name);
        if (fault->destination_name)
            buffer_printf(output, ",destination=\"%s\"", fault->destination_name);
        buffer_printf(output, "} 1\n");
    }
}

static void append_publisher(Buffer *output, const FeedStatus *feed) {
    if (!feed->has_election)
        return;
    g_autofree char *host = g_strdup(feed->publisher_host ? feed->publisher_host : "");
    buffer_printf(output,
                  "# HELP rowfold_feed_publisher 1 with the host that publishes, or 0 if none is known\n"
                  "# TYPE rowfold_feed_publisher gauge\nrowfold_feed_publisher{host=\"%s\"} %d\n",
                  g_strcanon(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.", '?'),
                  feed->publisher_host != nullptr);
}

void metrics_append(Buffer *output, const ServiceStatus *status) {
    append_faults(output, status);
    append_publisher(output, &status->feed);
    for (const Metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics); metric++) {
        buffer_printf(output, "# HELP rowfold_%s %s\n# TYPE rowfold_%s %s\n", metric->name, metric->help,
                      metric->name, g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
        if (metric->get_service_value)
            append_sample(output, metric, nullptr, nullptr, metric->get_service_value(status));
        for (size_t i = 0; metric->get_dataset_value && i < status->datasets.count; i++) {
            const DatasetStatus *dataset = &status->datasets.items[i];
            append_sample(output, metric, "dataset", dataset->name, metric->get_dataset_value(dataset));
        }
        for (size_t i = 0; metric->get_delivery_value && i < status->destinations.count; i++)
            append_deliveries(output, metric, &status->destinations.items[i]);
        for (size_t i = 0; metric->get_dictionary_value && i < status->dictionaries.count; i++) {
            const DictionarySummary *dictionary = &status->dictionaries.items[i];
            append_sample(output, metric, "dictionary", dictionary->name,
                          metric->get_dictionary_value(dictionary));
        }
    }
}
