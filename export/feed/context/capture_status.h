/* The progress and the last error of change capture. Thread-safe. Times are microseconds since the Unix
 * epoch. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    _Atomic int64_t captured_until;   /* every earlier change that the capture mode detects is marked */
    _Atomic int64_t replicated_until; /* the source has its primary's earlier changes; 0 if it does not lag */
    pthread_mutex_t mutex;            /* guards `error` */
    GError *error;
} CaptureStatus;

void capture_status_init(CaptureStatus *status);
void capture_status_clear(CaptureStatus *status);

/* Copies the reason why changes cannot be read from the source. Null or ERROR_CANCELLED clears it. */
void capture_status_set_error(CaptureStatus *status, const GError *capture_error);

/* Returns a copy, or null. */
GError *capture_status_get_error(CaptureStatus *status);
