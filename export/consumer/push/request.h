/* The parameters and result of one push. */
#pragma once

#include "base/cancel.h"
#include "base/clock.h"
#include "config/config.h"

constexpr int64_t PUSH_DEFAULT_RETRY_TIMEOUT = MINUTE;

/* Every member is borrowed. */
typedef struct {
    const DestinationConfig *destination;
    const char *run_directory;
    const GPtrArray *local_runs;     /* this host's Runs, which are ordered by sequence; may be null */
    const char *temporary_directory; /* holds one Parquet file for each thread */
    unsigned thread_count;           /* 0 selects the format's default */
    int64_t retry_timeout;           /* the push fails after retrying this long without progress */
    CancelToken *cancel;
} PushRequest;

typedef enum {
    PUSH_PENDING,
    PUSH_DELIVERED,
    PUSH_UNCHANGED,  /* the partition already has this run */
    PUSH_SUPERSEDED, /* the partition has a later run */
    PUSH_EXPIRED,    /* the destination has `keep` partitions of later days */
} PushOutcome;
