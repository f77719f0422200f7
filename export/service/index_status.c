#include "export/service/index_status.h"

#include <inttypes.h>

#include "config/index.h"

constexpr size_t MAX_REPORTED_KEY_COUNT = 100;

static const char *get_state_name(const IndexSample *sample, bool is_running, bool is_failing) {
    if (is_failing)
        return "failing";
    if (!is_running)
        return "standby";
    if (sample->loading_name)
        return sample->index_name ? "rebuilding" : "loading";
    return sample->index_name ? "following" : "waiting";
}

static void add_backlog_faults(const Config *config, const DatasetConfig *dataset, const IndexStatus *index,
                               ServiceStatus *status) {
    if (index->sample.lag > config->feed.stuck_after)
        service_status_add_fault(status,
                                 (ServiceFault){.kind = FAULT_INDEX_STUCK,
                                                .severity = SEVERITY_CRITICAL,
                                                .dataset_name = dataset->name},
                                 index->error_message, "the index of `%s` is stuck, %.0f s behind",
                                 dataset->name, clock_to_seconds(index->sample.lag));
    RejectionSummary rejections = index->sample.rejections;
    if (!rejections.count)
        return;
    bool is_critical = rejections.count > (uint64_t)dataset->index.max_rejected &&
                       status->time - rejections.start_time > config->feed.stuck_after;
    service_status_add_fault(status,
                             (ServiceFault){.kind = FAULT_INDEX_REJECTED_KEYS,
                                            .severity = is_critical ? SEVERITY_CRITICAL : SEVERITY_WARNING,
                                            .dataset_name = dataset->name},
                             rejections.unretryable_count ? "some are retried only by loading the next run"
                                                          : nullptr,
                             "the index of `%s` has %" PRIu64 " rejected key%s", dataset->name,
                             rejections.count, rejections.count == 1 ? "" : "s");
}

void index_status_sample(const ServiceContext *context, size_t dataset_index, IndexMonitor *monitor,
                         bool is_running, ServiceStatus *status) {
    const DatasetConfig *dataset = context->config->datasets->pdata[dataset_index];
    g_autofree char *user = nullptr, *password = nullptr;
    char *url = index_config_parse_url(dataset->index.url, "`index.url`", &user, &password, nullptr);
    IndexStatus *index = &status->datasets.items[dataset_index].index;
    *index = (IndexStatus){.alias = dataset->index.alias, .url = arena_adopt(status->arena, url, g_free)};
    if (monitor)
        index->sample = index_monitor_sample(monitor, MAX_REPORTED_KEY_COUNT, status->arena);
    const GError *const *errors = index->sample.errors;
    g_autoptr(GError) shape_error = nullptr;
    json_decref(
        health_probes_get_index_shape(context->health_probes, dataset_index, &(int64_t){}, &shape_error));
    const GError *load_error = shape_error ? shape_error : errors[INDEX_ERROR_LOAD];
    const GError *failure =
        errors[INDEX_ERROR_REQUEST] ? errors[INDEX_ERROR_REQUEST] : errors[INDEX_ERROR_FOLLOW];
    if (is_running && !index->sample.index_name && !failure)
        failure = g_steal_pointer(&load_error);
    /* An outage or a lost position ends without an operator, so it becomes critical only as lag. */
    bool needs_operator = !error_is_retryable(failure) && !error_has_code(failure, ERROR_POSITION_LOST);
    if (failure)
        service_status_add_fault(
            status,
            (ServiceFault){.kind = FAULT_INDEX_FAILING,
                           .severity = needs_operator ? SEVERITY_CRITICAL_IF_SUSTAINED : SEVERITY_WARNING,
                           .dataset_name = dataset->name},
            failure->message, "cannot update the index of `%s`", dataset->name);
    if (load_error)
        service_status_add_fault(status,
                                 (ServiceFault){.kind = FAULT_INDEX_OUTDATED, .dataset_name = dataset->name},
                                 load_error->message, "the index of `%s` is not replaced", dataset->name);
    if (failure || load_error)
        index->error_message = arena_strdup(status->arena, (failure ? failure : load_error)->message);
    index->state = get_state_name(&index->sample, is_running, failure != nullptr);
    add_backlog_faults(context->config, dataset, index, status);
}
