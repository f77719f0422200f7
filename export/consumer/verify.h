/* Compares a run with its manifest and with the database. Read-only. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"
#include "export/run/manifest.h"

/* `kind` is one word, `subject` a file's name or a key, and `detail` may be null. */
typedef bool (*FindingVisitor)(void *context, const char *kind, Bytes subject, const char *detail,
                               GError **error);

typedef struct {
    const char *directory;
    CancelToken *cancel;
    FindingVisitor visit; /* called on the caller's thread */
    void *context;
} VerifyRequest;

/* Reports each `missing`, `stray`, `short`, `long` or `damaged` file to `visit`; a finding is not an error.
 * If the manifest is missing or corrupt, `*manifest` is null and no other file is checked. */
[[nodiscard]] bool verify_files(const VerifyRequest *request, Manifest **manifest, GError **error);

/* Reports keys that are `changed`, `new` (only in the database) or `gone` (only in the run). */
[[nodiscard]] bool verify_source(const VerifyRequest *request, const Manifest *manifest, const Config *config,
                                 GError **error);
