#include "sched/thread.h"

#include <glib.h>

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument) {
    g_assert(strlen(name) <= 15);
    pthread_t thread;
    int error_number = pthread_create(&thread, nullptr, run, argument);
    if (error_number)
        g_error("cannot start the %s thread: %s", name, g_strerror(error_number));
    pthread_setname_np(thread, name);
    return thread;
}
