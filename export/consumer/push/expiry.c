#include "export/consumer/push/expiry.h"

#include "base/log.h"
#include "export/consumer/push/partition.h"

/* Sets `*index` to the position in `dates` that follows the `keep`th complete partition, or beyond the end if
 * there are fewer. */
static bool find_first_expired(const PushJob *job, const GPtrArray *dates, guint *index, GError **error) {
    int64_t missing_count = job->request->destination->keep;
    for (*index = 0; missing_count && dates->len - *index >= missing_count; ++*index) {
        g_autoptr(Partition) partition = partition_read_date(job, dates->pdata[*index], error);
        if (!partition)
            return false;
        missing_count -= partition->has_marker;
    }
    if (missing_count)
        *index = dates->len + 1;
    return true;
}

bool expiry_check_run(PushJob *job, GError **error) {
    if (!job->request->destination->keep)
        return true;
    g_autoptr(GPtrArray) later_dates =
        partition_list_dates(job->storage, job->table_location, job->date, error);
    guint index;
    if (!later_dates || !find_first_expired(job, later_dates, &index, error))
        return false;
    if (index <= later_dates->len)
        job->outcome = PUSH_EXPIRED;
    return true;
}

bool expiry_remove_partitions(PushJob *job, GError **error) {
    const DestinationConfig *destination = job->request->destination;
    if (!destination->keep)
        return true;
    g_autoptr(GPtrArray) dates = partition_list_dates(job->storage, job->table_location, "", error);
    guint index;
    if (!dates || !find_first_expired(job, dates, &index, error))
        return false;
    for (; index < dates->len; index++) {
        const char *date = dates->pdata[index];
        g_autoptr(Partition) partition = partition_read_date(job, date, error);
        if (!partition)
            return false;
        if (!partition->manifest)
            continue;
        if (!job->committer->remove_partition(job, date, error))
            return false;
        log_info("removed the expired partition %s/%s/" PARTITION_PREFIX "%s", destination->url.text,
                 job->manifest->dataset, date);
    }
    return true;
}
