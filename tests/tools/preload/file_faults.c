/* For LD_PRELOAD: kills the process, or fails the call, at the Nth file access in FAULT_DIRECTORIES.
 *
 *     FAULT_DIRECTORIES  colon-separated directories
 *     FAULT_CALLS        the calls to count, from: write sync close rename create remove open (read-only)
 *                        read stat
 *     FAULT_CALL_NUMBER  N, 1-based
 *     FAULT_ERRNO        errno of the failed call; 0 kills the process instead
 *     FAULT_FLAG_FILE    if set, call N and all later calls fail, but only while this file exists
 *     FAULT_LOG          receives one line per counted call: `ok` or `injected`, the call and the path
 *
 * A failed write stores half of its bytes. A failed sync or close discards the data appended since the last
 * sync, as a kernel may, so that a test observes data loss if the failure is ignored. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The interposed function, which may be a sanitizer's interceptor. */
#define NEXT_SYMBOL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

constexpr int MAX_UNSYNCED_FILE_COUNT = 256;

typedef struct {
    ino_t inode; /* 0 if the entry is free */
    off_t synced_size;
} UnsyncedFile;

static atomic_long call_count;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards unsynced_files */
static UnsyncedFile unsynced_files[MAX_UNSYNCED_FILE_COUNT];

static const char *get_string_setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static long get_integer_setting(const char *name) {
    return strtol(get_string_setting(name), nullptr, 10);
}

/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): strcspn and strncmp bound `length` for both strings */
static bool is_watched(const char *path) {
    for (const char *directory = get_string_setting("FAULT_DIRECTORIES"); *directory;
         directory += *directory == ':') {
        size_t length = strcspn(directory, ":");
        if (strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/'))
            return true;
        directory += length;
    }
    return false;
}
/* NOLINTEND(clang-analyzer-security.ArrayBound) */

static bool resolve_watched_path(int descriptor, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return is_watched(path);
}

static void log_call(bool is_injected, const char *call, const char *path) {
    char line[PATH_MAX + 32];
    int length = snprintf(line, sizeof line, "%s %s %s\n", is_injected ? "injected" : "ok", call, path);
    long log_descriptor =
        syscall(SYS_openat, AT_FDCWD, get_string_setting("FAULT_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0666);
    syscall(SYS_write, log_descriptor, line, length);
    syscall(SYS_close, log_descriptor);
}

static bool should_inject_fault(const char *call, const char *path) {
    const char *flag_path = get_string_setting("FAULT_FLAG_FILE");
    if (!strstr(get_string_setting("FAULT_CALLS"), call) || (*flag_path && access(flag_path, F_OK) != 0))
        return false;
    long call_number = ++call_count;
    bool is_injected = *flag_path ? call_number >= get_integer_setting("FAULT_CALL_NUMBER")
                                  : call_number == get_integer_setting("FAULT_CALL_NUMBER");
    log_call(is_injected, call, path);
    return is_injected;
}

static bool should_inject_for_path(const char *call, const char *name) {
    char directory[PATH_MAX] = "", path[2 * PATH_MAX];
    bool is_relative = name[0] != '/' && getcwd(directory, sizeof directory);
    snprintf(path, sizeof path, "%s%s%s", directory, is_relative ? "/" : "",
             strncmp(name, "./", 2) == 0 ? name + 2 : name);
    return is_watched(path) && should_inject_fault(call, path);
}

static int inject_fault(void) {
    int error_number = (int)get_integer_setting("FAULT_ERRNO");
    if (!error_number)
        kill(getpid(), SIGKILL);
    errno = error_number;
    return -1;
}

static UnsyncedFile *find_unsynced_file(ino_t inode) {
    for (UnsyncedFile *entry = unsynced_files; entry < unsynced_files + MAX_UNSYNCED_FILE_COUNT; entry++)
        if (entry->inode == inode)
            return entry;
    return nullptr;
}

static void track_unsynced_write(int descriptor, const char *path) {
    struct stat status;
    if (fstat(descriptor, &status) != 0 || strstr(path, "-shm")) /* memory-mapped, and never synced */
        return;
    pthread_mutex_lock(&mutex);
    UnsyncedFile *entry = find_unsynced_file(status.st_ino) ? nullptr : find_unsynced_file(0);
    if (entry)
        *entry = (UnsyncedFile){status.st_ino, status.st_size};
    pthread_mutex_unlock(&mutex);
}

static void finish_unsynced_writes(int descriptor, bool discard_data) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return;
    pthread_mutex_lock(&mutex);
    UnsyncedFile *entry = find_unsynced_file(status.st_ino);
    if (entry && discard_data && get_integer_setting("FAULT_ERRNO") && entry->synced_size < status.st_size)
        syscall(SYS_ftruncate, descriptor, entry->synced_size);
    if (entry)
        entry->inode = 0;
    pthread_mutex_unlock(&mutex);
}

static bool should_inject_for_write(int descriptor) {
    char path[PATH_MAX];
    if (!resolve_watched_path(descriptor, path))
        return false;
    track_unsynced_write(descriptor, path);
    return should_inject_fault("write", path);
}

ssize_t write(int descriptor, const void *data, size_t size) {
    bool is_injected = should_inject_for_write(descriptor);
    ssize_t written_size = NEXT_SYMBOL(write)(descriptor, data, is_injected ? size / 2 : size);
    return is_injected ? inject_fault() : written_size;
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off_t offset) {
    bool is_injected = should_inject_for_write(descriptor);
    ssize_t written_size = NEXT_SYMBOL(pwrite64)(descriptor, data, is_injected ? size / 2 : size, offset);
    return is_injected ? inject_fault() : written_size;
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    return pwrite64(descriptor, data, size, offset);
}

/* No test simulates power loss, so a successful sync skips the disk flush. */
int fsync(int descriptor) {
    char path[PATH_MAX];
    if (!resolve_watched_path(descriptor, path))
        return NEXT_SYMBOL(fsync)(descriptor);
    bool is_injected = should_inject_fault("sync", path);
    finish_unsynced_writes(descriptor, is_injected);
    return is_injected ? inject_fault() : 0;
}

int fdatasync(int descriptor) {
    return fsync(descriptor);
}

int close(int descriptor) {
    char path[PATH_MAX];
    bool is_writable =
        resolve_watched_path(descriptor, path) && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
    bool is_injected = is_writable && should_inject_fault("close", path);
    if (is_writable)
        finish_unsynced_writes(descriptor, is_injected);
    int result = NEXT_SYMBOL(close)(descriptor);
    return is_injected ? inject_fault() : result;
}

ssize_t read(int descriptor, void *data, size_t size) {
    char path[PATH_MAX];
    bool is_injected = strstr(get_string_setting("FAULT_CALLS"), "read") &&
                       resolve_watched_path(descriptor, path) && should_inject_fault("read", path);
    return is_injected ? inject_fault() : NEXT_SYMBOL(read)(descriptor, data, size);
}

int stat(const char *name, struct stat *status) {
    return should_inject_for_path("stat", name) ? inject_fault() : NEXT_SYMBOL(stat)(name, status);
}

static int open_with_fault(const char *name, int flags, va_list arguments) {
    /* NOLINTNEXTLINE(clang-analyzer-security.VAList): the caller calls va_start */
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    if ((flags & (O_ACCMODE | O_CREAT)) == O_RDONLY && should_inject_for_path("open", name))
        return inject_fault();
    bool creates_file = flags & O_CREAT && access(name, F_OK) != 0;
    return creates_file && should_inject_for_path("create", name) ? inject_fault()
                                                                  : NEXT_SYMBOL(open64)(name, flags, mode);
}

#define DEFINE_OPEN(function)                                                                                \
    int function(const char *name, int flags, ...) {                                                         \
        va_list arguments;                                                                                   \
        va_start(arguments, flags);                                                                          \
        int descriptor = open_with_fault(name, flags, arguments);                                            \
        va_end(arguments);                                                                                   \
        return descriptor;                                                                                   \
    }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

int mkdir(const char *name, mode_t mode) {
    return should_inject_for_path("create", name) ? inject_fault() : NEXT_SYMBOL(mkdir)(name, mode);
}

int link(const char *old_path, const char *new_path) {
    return should_inject_for_path("create", new_path) ? inject_fault()
                                                      : NEXT_SYMBOL(link)(old_path, new_path);
}

int symlink(const char *target, const char *name) {
    return should_inject_for_path("create", name) ? inject_fault() : NEXT_SYMBOL(symlink)(target, name);
}

int rename(const char *old_path, const char *new_path) {
    return should_inject_for_path("rename", new_path) ? inject_fault()
                                                      : NEXT_SYMBOL(rename)(old_path, new_path);
}

int unlink(const char *name) {
    return should_inject_for_path("remove", name) ? inject_fault() : NEXT_SYMBOL(unlink)(name);
}

int rmdir(const char *name) {
    return should_inject_for_path("remove", name) ? inject_fault() : NEXT_SYMBOL(rmdir)(name);
}

int remove(const char *name) {
    return should_inject_for_path("remove", name) ? inject_fault() : NEXT_SYMBOL(remove)(name);
}
