/* The report that `check` prints. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef enum {
    FINDING_OK,
    FINDING_WARNING, /* functional, but slow or at risk */
    FINDING_ERROR,
    FINDING_CONFIG_ERROR,
    FINDING_KIND_COUNT,
} FindingKind;

/* A zero-initialized value is empty. The owner clears `text`. */
typedef struct {
    Buffer text;
    unsigned counts[FINDING_KIND_COUNT];
    char first_error[512];
} Findings;

void findings_add_heading(Findings *findings, const char *format, ...) G_GNUC_PRINTF(2, 3);
void findings_add(Findings *findings, FindingKind kind, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a hint for fixing the preceding finding. */
void findings_add_hint(Findings *findings, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds a FINDING_CONFIG_ERROR for ERROR_USAGE, and otherwise a FINDING_ERROR. */
void findings_add_error(Findings *findings, const GError *error);

/* Fails if any finding is an error, with ERROR_USAGE if one is a configuration error. */
[[nodiscard]] bool findings_check_errors(const Findings *findings, GError **error);

/* Formats `duration` (microseconds) as "4 days" or "1.5 min". The caller frees the result. */
char *findings_format_duration(int64_t duration);
