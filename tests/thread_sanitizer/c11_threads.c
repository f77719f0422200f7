/* librdkafka uses C11 threads, which ThreadSanitizer does not intercept: it crashes in the first such thread.
 * These definitions override libc's and call pthreads. Only ThreadSanitizer builds link this file. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

static int convert_result(int code) {
    return !code ? thrd_success : code == ETIMEDOUT ? thrd_timedout : code == EBUSY ? thrd_busy : thrd_error;
}

typedef struct {
    thrd_start_t function;
    void *argument;
} C11ThreadStart;

static void *run_thread(void *argument) {
    C11ThreadStart start = *(C11ThreadStart *)argument;
    free(argument);
    return (void *)(intptr_t)start.function(start.argument);
}

int thrd_create(thrd_t *thread, thrd_start_t function, void *argument) {
    C11ThreadStart *start = malloc(sizeof *start);
    if (!start)
        return thrd_nomem;
    *start = (C11ThreadStart){function, argument};
    int code = pthread_create(thread, nullptr, run_thread, start);
    if (code)
        free(start);
    return convert_result(code);
}

int thrd_join(thrd_t thread, int *result) {
    void *value = nullptr;
    int code = pthread_join(thread, &value);
    if (result)
        *result = (int)(intptr_t)value;
    return convert_result(code);
}

int thrd_detach(thrd_t thread) {
    return convert_result(pthread_detach(thread));
}

/* In glibc, the C11 types have the layout of their pthreads counterparts. */
int mtx_lock(mtx_t *mutex) {
    return convert_result(pthread_mutex_lock((void *)mutex));
}

int mtx_trylock(mtx_t *mutex) {
    return convert_result(pthread_mutex_trylock((void *)mutex));
}

int mtx_unlock(mtx_t *mutex) {
    return convert_result(pthread_mutex_unlock((void *)mutex));
}

void mtx_destroy(mtx_t *mutex) {
    pthread_mutex_destroy((void *)mutex);
}

int cnd_wait(cnd_t *condition, mtx_t *mutex) {
    return convert_result(pthread_cond_wait((void *)condition, (void *)mutex));
}

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex,
                  const struct timespec *restrict deadline) {
    return convert_result(pthread_cond_timedwait((void *)condition, (void *)mutex, deadline));
}

/* librdkafka is not instrumented, so the sanitizer cannot observe its atomic reference counts and would
 * report its frees as races. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "called_from_lib:librdkafka.so.1\ndeadlock:librdkafka.so.1\n";
}
