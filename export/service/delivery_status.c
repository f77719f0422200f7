#include "export/service/delivery_status.h"

#include "export/run/change_checkpoint.h"
#include "export/run/delivery_record.h"

/* How long a run may stay undelivered before a failing push makes the service unhealthy. */
constexpr int64_t CRITICAL_RUN_AGE = HOUR;

/* Returns the finish time of the oldest pending run, or 0. The push worker reports a failure to read. */
static int64_t sample_runs(const ServiceContext *context, const DestinationConfig *destination,
                           const DatasetConfig *dataset, Arena *arena, DeliveryStatus *delivery) {
    g_autofree char *directory = runs_get_directory(context->config, dataset->name);
    g_autoptr(RunList) list = run_cache_get(context->runs, dataset, nullptr);
    g_autoptr(GPtrArray) pending_runs =
        list ? delivery_record_list_pending(directory, destination, list->runs, nullptr) : nullptr;
    if (!pending_runs)
        return 0;
    delivery->pending_run_count = pending_runs->len;
    const char *last_run = delivery_record_find_newest(directory, destination, list->runs);
    delivery->last_run = last_run ? arena_strdup(arena, last_run) : nullptr;
    const Run *oldest_run = pending_runs->len ? pending_runs->pdata[pending_runs->len - 1] : nullptr;
    return oldest_run ? oldest_run->manifest->finished : 0;
}

static void add_fault(ServiceStatus *status, ServiceFault fault, bool is_critical, const char *cause,
                      const char *subject, const char *problem) {
    fault.severity = is_critical ? SEVERITY_CRITICAL_IF_SUSTAINED : SEVERITY_WARNING;
    service_status_add_fault(status, fault, cause, "%s of `%s` %s the destination `%s`", subject,
                             fault.dataset_name, problem, fault.destination_name);
}

static void add_change_faults(const Config *config, const DestinationConfig *destination,
                              const DeliveryStatus *delivery, ServiceStatus *status) {
    ServiceFault fault = {.kind = FAULT_CHANGES_FAILING,
                          .dataset_name = delivery->dataset_name,
                          .destination_name = destination->name};
    bool is_late = delivery->is_delivering_changes &&
                   delivery->change_lag - destination->changes > config->feed.stuck_after;
    if (is_late || delivery->change_error_message)
        add_fault(status, fault, is_late, delivery->change_error_message, "the changes", "are not reaching");
    fault.kind = FAULT_CHANGES_GAP;
    if (delivery->gap_time)
        add_fault(status, fault, delivery->is_delivering_changes, "the next run closes the gap",
                  "some changes", "were lost before they reached");
}

static DeliveryStatus sample_delivery(const ServiceContext *context, size_t destination_index,
                                      size_t dataset_index, ServiceStatus *status) {
    const DestinationConfig *destination = context->config->destinations->pdata[destination_index];
    const DatasetConfig *dataset = context->config->datasets->pdata[dataset_index];
    DeliveryProgress progress = delivery_workers_get_progress(context->delivery_workers, destination_index,
                                                              dataset_index, status->arena);
    DeliveryStatus delivery = {.dataset_name = dataset->name,
                               .is_pushing = progress.is_pushing,
                               .push_error_message = progress.push_error_message,
                               .has_changes = destination_receives_changes(destination, dataset),
                               .is_delivering_changes = progress.is_delivering_changes,
                               .change_lag = MAX(status->time - progress.change_read_time, 0),
                               .gap_time = progress.gap_time,
                               .change_row_count = progress.change_row_count,
                               .change_error_message = progress.change_error_message};
    int64_t pending_time = sample_runs(context, destination, dataset, status->arena, &delivery);
    ServiceFault fault = {
        .kind = FAULT_DELIVERY_FAILING, .dataset_name = dataset->name, .destination_name = destination->name};
    if (delivery.push_error_message)
        add_fault(status, fault, pending_time && status->time - pending_time > CRITICAL_RUN_AGE,
                  delivery.push_error_message, "a run", "has not reached");
    if (delivery.has_changes)
        add_change_faults(context->config, destination, &delivery, status);
    return delivery;
}

void delivery_status_sample(const ServiceContext *context, ServiceStatus *status) {
    const Config *config = context->config;
    for (guint i = 0; i < config->destinations->len; i++) {
        const DestinationConfig *destination = config->destinations->pdata[i];
        DestinationStatus sample = {.name = destination->name,
                                    .url = destination->url.text,
                                    .format = destination->format == DELIVERY_PARQUET ? "parquet" : "jsonl",
                                    .datasets =
                                        arena_alloc(status->arena, DeliveryStatus, config->datasets->len)};
        for (guint j = 0; j < config->datasets->len; j++) {
            const DatasetConfig *dataset = config->datasets->pdata[j];
            if (config_is_dataset_delivered(destination, dataset->name))
                sample.datasets[sample.dataset_count++] = sample_delivery(context, i, j, status);
        }
        vector_append(&status->destinations, sample);
    }
}
