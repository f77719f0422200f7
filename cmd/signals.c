#include "cmd/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "sched/thread.h"

static sigset_t handled_signals;
static bool is_under_nohup;
static _Atomic int64_t shutdown_timeout; /* 0 except in service mode */
static atomic_bool is_reload_requested;

static void *wait_for_signals(void *cancel) {
    int signal_number;
    while (sigwait(&handled_signals, &signal_number) == 0 && signal_number == SIGHUP &&
           (shutdown_timeout || is_under_nohup))
        is_reload_requested = true;
    cancel_request(cancel);
    sigdelset(&handled_signals, SIGHUP);
    /* Suspending the process, as a leak checker does at exit, causes EINTR without a signal. */
    do
        signal_number =
            sigtimedwait(&handled_signals, nullptr,
                         shutdown_timeout ? &(struct timespec){shutdown_timeout / SECOND, 0} : nullptr);
    while (signal_number < 0 && errno == EINTR);
    if (signal_number > 0 || !shutdown_timeout)
        _exit(EXIT_FAILURE);
    /* Exiting here is safe, because all stored state is crash-safe. */
    log_warning("shutdown timed out after %.0f s; exiting now", clock_to_seconds(shutdown_timeout));
    _exit(EXIT_SUCCESS);
}

CancelToken *signals_start(void) {
    /* With these signals ignored, write() fails instead, and the error message names the file. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&handled_signals);
    sigaddset(&handled_signals, SIGINT);
    sigaddset(&handled_signals, SIGTERM);
    sigaddset(&handled_signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &handled_signals, nullptr);
    struct sigaction inherited_action;
    sigaction(SIGHUP, nullptr, &inherited_action);
    is_under_nohup = inherited_action.sa_handler == SIG_IGN;
    CancelToken *cancel = cancel_new(nullptr);
    pthread_detach(thread_start("signal", wait_for_signals, cancel));
    return cancel;
}

void signals_enable_service_mode(int64_t timeout) {
    shutdown_timeout = timeout;
}

bool signals_consume_reload_request(void) {
    return atomic_exchange(&is_reload_requested, false);
}
