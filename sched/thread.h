#pragma once

#include <pthread.h>

/* `name` appears in ps, top and gdb, and has at most 15 bytes. Aborts if the thread cannot be created. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
