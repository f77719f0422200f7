#include "export/feed/state/state_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

constexpr uint64_t MAX_COMMIT_COUNT = UINT64_C(1) << 48;

bool state_guard_open(StateGuard *guard, const char *path, GError **error) {
    g_autofree char *count_path = g_strconcat(path, "-commits", nullptr);
    guard->path = g_strdup(path);
    guard->descriptor = open(count_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (guard->descriptor < 0)
        return fail_errno(error, "cannot open %s", count_path);
    return true;
}

void state_guard_close(StateGuard *guard) {
    if (guard->descriptor >= 0)
        close(guard->descriptor);
    g_free(guard->path);
}

void state_guard_lock(StateGuard *guard) {
    while (flock(guard->descriptor, LOCK_EX) != 0 && errno == EINTR) {
    }
}

void state_guard_unlock(StateGuard *guard) {
    flock(guard->descriptor, LOCK_UN);
}

/* The count is stored with its complement, so that a torn or corrupt one reads as 0. */
int64_t state_guard_get_commit_count(const StateGuard *guard) {
    uint64_t record[2];
    bool is_valid = pread(guard->descriptor, record, sizeof record, 0) == sizeof record &&
                    record[0] == ~record[1] && GUINT64_FROM_LE(record[0]) < MAX_COMMIT_COUNT;
    return is_valid ? (int64_t)GUINT64_FROM_LE(record[0]) : 0;
}

void state_guard_set_commit_count(StateGuard *guard, int64_t commit_count) {
    uint64_t record[2] = {GUINT64_TO_LE((uint64_t)commit_count), ~GUINT64_TO_LE((uint64_t)commit_count)};
    /* A failed write leaves a lower count, which is allowed. */
    [[maybe_unused]] ssize_t written_size = pwrite(guard->descriptor, record, sizeof record, 0);
}

bool state_guard_quarantine(StateGuard *guard, GError **error) {
    g_autofree char *quarantine_path = g_strconcat(guard->path, QUARANTINE_SUFFIX, nullptr);
    g_autofree char *wal_path = g_strconcat(guard->path, "-wal", nullptr);
    g_autofree char *quarantine_wal_path = g_strconcat(quarantine_path, "-wal", nullptr);
    if (!directory_remove_tree(quarantine_wal_path, error) ||
        !file_rename(guard->path, quarantine_path, error))
        return false;
    rename(wal_path, quarantine_wal_path); /* may fail: the log is kept only for diagnosis */
    return true;
}

bool state_guard_remove_stale_files(StateGuard *guard, GError **error) {
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *path = g_strconcat(guard->path, suffixes[i], nullptr);
        if (!directory_remove_tree(path, error))
            return false;
    }
    return true;
}

bool state_guard_had_state(const StateGuard *guard) {
    g_autofree char *quarantine_path = g_strconcat(guard->path, QUARANTINE_SUFFIX, nullptr);
    return state_guard_get_commit_count(guard) > 0 || g_file_test(quarantine_path, G_FILE_TEST_EXISTS);
}
