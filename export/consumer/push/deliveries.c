#include "export/consumer/push/deliveries.h"

#include "base/log.h"
#include "export/consumer/push/push.h"
#include "export/run/delivery_record.h"

static bool prevents_further_pushes(const GError *error) {
    return error_is_retryable(error) || error_has_code(error, ERROR_CANCELLED);
}

/* An old run without a schema can never be converted, so it is skipped and recorded. */
static bool push_or_skip_run(const PushRequest *request, bool is_newest, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    if (push_run(request, &local_error))
        return true;
    if (is_newest || !error_has_code(local_error, ERROR_UNSUPPORTED))
        return fail_with_cause(error, &local_error);
    log_warning("the destination `%s` skips a run: %s", request->destination->name, local_error->message);
    return true;
}

bool deliveries_push_pending(const Config *config, const DestinationConfig *destination, const char *dataset,
                             int64_t retry_timeout, CancelToken *cancel, GError **error) {
    g_autofree char *directory = runs_get_directory(config, dataset);
    g_autoptr(FileLock) lock = delivery_record_acquire_lock(directory, destination, cancel, error);
    g_autoptr(GPtrArray) runs = lock ? runs_list(directory, error) : nullptr;
    g_autoptr(GPtrArray) pending_runs =
        runs ? delivery_record_list_pending(directory, destination, runs, error) : nullptr;
    if (!pending_runs)
        return false;
    g_autoptr(GError) first_error = nullptr;
    for (guint i = 0; i < pending_runs->len; i++) {
        const Run *run = pending_runs->pdata[i];
        PushRequest request = {.destination = destination,
                               .run_directory = run->path,
                               .local_runs = runs,
                               .temporary_directory = config->data_dir,
                               .retry_timeout = retry_timeout,
                               .cancel = cancel};
        g_autoptr(GError) local_error = nullptr;
        if (push_or_skip_run(&request, run == runs->pdata[0], &local_error) &&
            delivery_record_add_run(directory, destination, runs, run, &local_error))
            continue;
        bool should_stop = prevents_further_pushes(local_error);
        if (!first_error)
            first_error = g_steal_pointer(&local_error);
        if (should_stop)
            break;
    }
    return !first_error || fail_with_cause(error, &first_error);
}

static void push_to_destination(const Config *config, const DestinationConfig *destination,
                                const GPtrArray *datasets, CancelToken *cancel) {
    for (guint i = 0; i < datasets->len; i++) {
        const DatasetConfig *dataset = datasets->pdata[i];
        g_autoptr(GError) error = nullptr;
        if (!config_is_dataset_delivered(destination, dataset->name) ||
            deliveries_push_pending(config, destination, dataset->name, PUSH_DEFAULT_RETRY_TIMEOUT, cancel,
                                    &error))
            continue;
        log_warning("the destination `%s` lacks a run of `%s`, which `serve` or the next export retries: %s",
                    destination->name, dataset->name, error_get_message(error));
        if (prevents_further_pushes(error))
            return;
    }
}

void deliveries_push_datasets(const Config *config, const GPtrArray *datasets, CancelToken *cancel) {
    for (guint i = 0; i < config->destinations->len; i++)
        push_to_destination(config, config->destinations->pdata[i], datasets, cancel);
}
