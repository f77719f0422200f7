/* Isolates the keys that make a build fail by bisecting the key list, so that the other keys are built. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    /* Builds `key_count` keys from `first_index`. A build failure sets `*build_error` and returns true; any
     * other failure sets `*error` and returns false. */
    bool (*build)(void *context, uint32_t first_index, uint32_t key_count, GError **build_error,
                  GError **error);
    /* Called for each key that fails when built alone. */
    void (*report_failure)(void *context, uint32_t key_index, const GError *cause);
    void *context;
} Bisection;

/* Bisects on errors for which builder_is_row_error is true, and fails on any other. */
[[nodiscard]] bool bisection_build(const Bisection *bisection, uint32_t first_index, uint32_t key_count,
                                   GError **error);
