#include "export/consumer/push/partition_lock.h"

#include "base/lock.h"
#include "base/log.h"

constexpr int LEASE_SECONDS = 60;
constexpr int64_t MAX_LEASE = 10 * MINUTE; /* bounds the lease in another host's file name */
constexpr int64_t RENEWAL_INTERVAL = 5 * SECOND;
constexpr int32_t MIN_POLL_INTERVAL = 100 * MILLISECOND;
constexpr int32_t MAX_POLL_INTERVAL = 700 * MILLISECOND;

struct PartitionLock {
    const PushJob *job;
    char *name, *location;
    pthread_mutex_t mutex; /* guards `renewal_time` */
    int64_t renewal_time;  /* monotonic; taken before the file was last written */
};

/* Removes the expired locks of `date`, and sets `*is_held` if another process has one that is valid. */
static bool check_other_holders(const PartitionLock *lock, const char *date, bool *is_held, GError **error) {
    const PushJob *job = lock->job;
    g_autoptr(GPtrArray) entries = storage_list_directory(job->storage, job->work_location, error);
    if (!entries)
        return false;
    const StorageEntry *own_entry = storage_entries_find(entries, lock->name);
    if (!own_entry || !own_entry->modified_time)
        return fail_with_code(error, ERROR_UNAVAILABLE,
                              "the listing lacks %s or its time, although it was written", lock->location);
    *is_held = false;
    for (guint i = 0; i < entries->len; i++) {
        const StorageEntry *entry = entries->pdata[i];
        const char *suffix = push_parse_work_name(entry->name, LOCK_KIND);
        if (!suffix || entry == own_entry || !g_str_has_prefix(entry->name, date))
            continue;
        int64_t lease = CLAMP(g_ascii_strtoll(suffix, nullptr, 10), 0, MAX_LEASE / SECOND) * SECOND;
        g_autofree char *location = g_build_filename(job->work_location, entry->name, nullptr);
        if (entry->modified_time + lease >= own_entry->modified_time)
            *is_held = true;
        else if (!storage_remove_entry(job->storage, location, error))
            return false;
    }
    return true;
}

PartitionLock *partition_lock_acquire(const PushJob *job, const char *date, GError **error) {
    g_autoptr(PartitionLock) lock = g_new0(PartitionLock, 1);
    lock->job = job;
    /* The name is the same in each attempt, so a failed release does not block the next one. */
    lock->name = g_strdup_printf("%s" LOCK_KIND "%d.%s", date, LEASE_SECONDS, job->process_id);
    lock->location = g_build_filename(job->work_location, lock->name, nullptr);
    pthread_mutex_init(&lock->mutex, nullptr);
    for (bool is_first_attempt = true;; is_first_attempt = false) {
        lock->renewal_time = clock_get_monotonic();
        bool is_held;
        if (!storage_write_bytes(job->storage, lock->location, BYTES(""), error) ||
            !check_other_holders(lock, date, &is_held, error))
            return nullptr;
        if (!is_held)
            return g_steal_pointer(&lock);
        if (is_first_attempt)
            log_info("waiting for another push to release %s/" PARTITION_PREFIX "%s", job->table_location,
                     date);
        if (!storage_remove_entry(job->storage, lock->location, error))
            return nullptr;
        cancel_sleep(job->request->cancel, g_random_int_range(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
        if (!cancel_check(job->request->cancel, error))
            return nullptr;
    }
}

/* Requires `lock->mutex`. The other half of the lease is for the requests in flight. */
static bool check_lease(const PartitionLock *lock, GError **error) {
    int64_t age = clock_get_monotonic() - lock->renewal_time;
    if (age > LEASE_SECONDS * SECOND / 2)
        return fail_with_code(error, ERROR_UNAVAILABLE, "the lock %s was not renewed for %.0f s",
                              lock->location, clock_to_seconds(age));
    return true;
}

bool partition_lock_renew(void *context, Storage *storage, GError **error) {
    PartitionLock *lock = context;
    SCOPED_LOCK(&lock->mutex);
    int64_t now = clock_get_monotonic();
    if (now - lock->renewal_time < RENEWAL_INTERVAL)
        return true;
    if (!check_lease(lock, error) || !storage_write_bytes(storage, lock->location, BYTES(""), error) ||
        !check_lease(lock, error))
        return false;
    lock->renewal_time = now;
    return true;
}

void partition_lock_free(PartitionLock *lock) {
    (void)storage_remove_entry(lock->job->storage, lock->location, nullptr);
    pthread_mutex_destroy(&lock->mutex);
    g_free(lock->location);
    g_free(lock->name);
    g_free(lock);
}
