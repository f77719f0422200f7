#include "export/consumer/push/push.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/retry.h"
#include "export/consumer/push/cleanup.h"
#include "export/consumer/push/expiry.h"
#include "export/consumer/push/partition.h"
#include "export/consumer/push/run_table.h"
#include "export/consumer/push/staging.h"

constexpr int64_t FIRST_RETRY_DELAY = 100 * MILLISECOND;
constexpr int64_t MAX_RETRY_DELAY = 5 * SECOND;
constexpr unsigned MAX_CLEANUP_ATTEMPT_COUNT = 4;

/* Whether another process changed the destination during the attempt. */
static bool is_conflict(const GError *error) {
    return error_has_code(error, ERROR_BUSY) || error_has_code(error, ERROR_NOT_FOUND);
}

static bool is_retryable(const GError *error) {
    return error_is_retryable(error) || is_conflict(error);
}

static bool recover_partitions(PushJob *job, GError **error) {
    return !job->committer->recover_partitions || job->committer->recover_partitions(job, error);
}

static bool attempt_delivery(PushJob *job, GError **error) {
    /* A permanent failure to remove old files does not hold up the delivery; clean_table reports it. */
    g_autoptr(GError) recovery_error = nullptr;
    if (!recover_partitions(job, &recovery_error) && is_retryable(recovery_error))
        return fail_with_cause(error, &recovery_error);
    if (!expiry_check_run(job, error))
        return false;
    if (job->outcome != PUSH_PENDING)
        return true;
    g_autoptr(Partition) partition = partition_read_date(job, job->date, error);
    if (!partition || !partition_check_replacement(job, partition, error))
        return false;
    if (job->outcome != PUSH_PENDING)
        return true;
    job->is_replacement = partition->has_marker;
    return staging_stage_files(job, error) && job->committer->commit_partition(job, error);
}

static size_t count_finished_steps(const PushJob *job) {
    size_t step_count = 0;
    for (size_t i = 0; i < job->file_count; i++)
        step_count += (size_t)job->files[i].is_staged + job->files[i].is_committed;
    return step_count;
}

static bool deliver_with_retries(PushJob *job, const char *partition_url, GError **error) {
    Retry retry = {.is_retryable = is_retryable,
                   .timeout = job->request->retry_timeout,
                   .first_delay = FIRST_RETRY_DELAY,
                   .max_delay = MAX_RETRY_DELAY};
    for (size_t max_step_count = 0;;) {
        g_autoptr(GError) local_error = nullptr;
        if (attempt_delivery(job, &local_error) && run_table_add_partition(job, &local_error))
            return true;
        size_t step_count = count_finished_steps(job);
        if (step_count > max_step_count) {
            max_step_count = step_count;
            retry.failure_count = 0;
        }
        if (is_conflict(local_error))
            staging_invalidate_files(job);
        if (is_retryable(local_error))
            log_write(retry.failure_count || is_conflict(local_error) ? LOG_DEBUG : LOG_WARNING,
                      "retrying the push to %s: %s", partition_url, local_error->message);
        if (!retry_wait(&retry, &local_error, job->request->cancel, error))
            return false;
    }
}

/* A failure is only logged: the run is delivered, and the next push repeats these steps. */
static void clean_table(PushJob *job, const char *partition_url) {
    Retry retry = {.is_retryable = is_retryable,
                   .max_attempt_count = MAX_CLEANUP_ATTEMPT_COUNT,
                   .first_delay = FIRST_RETRY_DELAY,
                   .max_delay = MAX_RETRY_DELAY};
    for (;;) {
        g_autoptr(GError) attempt_error = nullptr, final_error = nullptr;
        if (expiry_remove_partitions(job, &attempt_error) && recover_partitions(job, &attempt_error) &&
            cleanup_work_directory(job, &attempt_error) && run_table_remove_expired(job, &attempt_error))
            return;
        if (!retry_wait(&retry, &attempt_error, job->request->cancel, &final_error)) {
            log_warning("cannot remove obsolete files after the push to %s: %s", partition_url,
                        error_get_message(final_error));
            return;
        }
    }
}

static void log_delivery(const PushJob *job, const char *partition_url) {
    uint64_t size = 0, invalid_date_count = 0;
    for (size_t i = 0; i < job->file_count; i++) {
        size += job->files[i].summary.size;
        invalid_date_count += job->files[i].invalid_date_count;
    }
    log_info("pushed the run %s to %s: %" PRIu64 " documents, %zu file%s, %.1f MB in %.1f s",
             job->manifest->run, partition_url, job->manifest->document_count, job->file_count,
             job->file_count == 1 ? "" : "s", (double)size / 1e6,
             clock_to_seconds(clock_get_monotonic() - job->progress.start_time));
    if (invalid_date_count)
        log_warning("%s has null in place of %" PRIu64 " invalid date%s, such as 2020-00-01", partition_url,
                    invalid_date_count, invalid_date_count == 1 ? "" : "s");
}

static void log_outcome(const PushJob *job, const char *partition_url) {
    const char *run = job->manifest->run;
    if (job->outcome == PUSH_DELIVERED)
        log_delivery(job, partition_url);
    else if (job->outcome == PUSH_UNCHANGED)
        log_info("%s already has the run %s", partition_url, run);
    else if (job->outcome == PUSH_SUPERSEDED)
        log_info("%s has a later run, so the run %s was not pushed", partition_url, run);
    else
        log_info("%s would exceed `keep`, so the run %s was not pushed", partition_url, run);
}

bool push_run(const PushRequest *request, GError **error) {
    g_assert(request->retry_timeout > 0);
    g_autoptr(PushJob) job = push_job_new(request, error);
    if (!job)
        return fail_with_prefix(error, "cannot push %s: ", request->run_directory);
    job->committer = storage_can_rename(job->storage) ? &RENAME_COMMITTER : &UPLOAD_COMMITTER;
    g_autofree char *partition_url = g_strdup_printf(
        "%s/%s/" PARTITION_PREFIX "%s", request->destination->url.text, job->manifest->dataset, job->date);
    if (!deliver_with_retries(job, partition_url, error))
        return fail_with_prefix(error, "cannot push to %s: ", partition_url);
    clean_table(job, partition_url);
    log_outcome(job, partition_url);
    return true;
}
