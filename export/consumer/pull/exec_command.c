#include "export/consumer/pull/exec_command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

constexpr int64_t POLL_INTERVAL = 10 * MILLISECOND;
constexpr int64_t TERMINATION_TIMEOUT = 5 * SECOND;
constexpr int LOCK_DESCRIPTOR = 10; /* a portable script can redirect only descriptors 0 to 9 */

static bool spawn_command(const char *command, const char *run_directory, int lock_descriptor, pid_t *child,
                          GError **error) {
    g_auto(GStrv) environment = g_environ_setenv(g_environ_unsetenv(g_get_environ(), "ROWFOLD_TOKEN"),
                                                 "ROWFOLD_RUN_DIR", run_directory, true);
    sigset_t no_signals, all_signals;
    sigemptyset(&no_signals);
    sigfillset(&all_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setsigdefault(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, lock_descriptor, LOCK_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard the exit status */
    int spawn_errno = posix_spawn(child, "/bin/sh", &actions, &attributes,
                                  (char *[]){"sh", "-c", (char *)command, nullptr}, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (spawn_errno)
        return fail_with_code(error, ERROR_FAILED, "cannot start /bin/sh: %s", g_strerror(spawn_errno));
    return true;
}

static bool wait_for_child(pid_t child, CancelToken *cancel, GError **error) {
    int status;
    int64_t deadline = 0;
    for (;; g_usleep(POLL_INTERVAL)) {
        pid_t exited_pid = waitpid(child, &status, WNOHANG);
        if (exited_pid == child)
            break;
        if (exited_pid < 0 && errno != EINTR)
            return fail_errno(error, "cannot wait for the command");
        if (!deadline && cancel_is_requested(cancel)) {
            kill(-child, SIGTERM);
            deadline = clock_get_monotonic() + TERMINATION_TIMEOUT;
        } else if (deadline && clock_get_monotonic() > deadline) {
            kill(-child, SIGKILL);
        }
    }
    /* A command that received SIGTERM may exit with status 0 before completing its work. */
    if (deadline)
        return cancel_check(cancel, error);
    if (WIFSIGNALED(status))
        return fail_with_code(error, ERROR_FAILED, "the command was terminated by signal %d",
                              WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return fail_with_code(error, ERROR_FAILED, "the command exited with status %d", WEXITSTATUS(status));
    return true;
}

bool run_exec_command(const char *command, const char *run_directory, const char *lock_path,
                      CancelToken *cancel, GError **error) {
    g_autoptr(FileLock) lock = file_lock_try_acquire(lock_path, nullptr);
    if (!lock) {
        log_info("waiting for the orphaned command of an earlier pull; it has locked %s", lock_path);
        lock = file_lock_acquire(lock_path, cancel, error);
        if (!lock)
            return false;
    }
    pid_t child;
    bool ok = cancel_check(cancel, error) &&
              spawn_command(command, run_directory, file_lock_get_descriptor(lock), &child, error) &&
              wait_for_child(child, cancel, error);
    /* A background process of the command may still have the descriptor, so unlock explicitly. */
    flock(file_lock_get_descriptor(lock), LOCK_UN);
    return ok;
}
