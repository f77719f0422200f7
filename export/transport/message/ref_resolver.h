/* Resolves a ref to its document: from DATA_DIR if it is stored there, otherwise from its URL. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"
#include "config/config.h"

/* Each member may be null. Any writer of the topic can choose a ref's URL, so `token` is sent only to the
 * configuration's public URL and to `trusted_urls`. */
typedef struct {
    const char *token, *ca;
    const char *const *trusted_urls;
} RefAccess;

/* Owned by one thread. Fails with ERROR_USAGE if an element of `access.trusted_urls` is not a valid URL. */
typedef struct RefResolver RefResolver;
RefResolver *ref_resolver_new(const Config *config, RefAccess access, CancelToken *cancel, GError **error);
void ref_resolver_free(RefResolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RefResolver, ref_resolver_free)

/* Replaces the content of `document`, and verifies its size and SHA-256. ERROR_UNAVAILABLE is retryable. */
[[nodiscard]] bool ref_resolve(RefResolver *resolver, Bytes pointer, Buffer *document, GError **error);
