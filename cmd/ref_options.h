/* Options of `tail` and `index` for fetching the large documents that refs point to. */
#pragma once

#include "export/transport/message/ref_resolver.h"

typedef struct {
    char *ca_path, **trusted_urls;
} RefOptions;

#define TRUST_OPTION(options)                                                                                \
    {"trust",                                                                                                \
     0,                                                                                                      \
     0,                                                                                                      \
     G_OPTION_ARG_STRING_ARRAY,                                                                              \
     &(options).trusted_urls,                                                                                \
     "Send ROWFOLD_TOKEN to this host too, besides http.public_url",                                         \
     "URL"}

static inline RefAccess ref_options_get_access(RefOptions options) {
    return (RefAccess){.token = g_getenv("ROWFOLD_TOKEN"),
                       .ca = options.ca_path,
                       .trusted_urls = (const char *const *)options.trusted_urls};
}
