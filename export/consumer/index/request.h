/* The settings with which one alias is kept, by `rowfold index` or by the service. */
#pragma once

#include "export/consumer/index/monitor.h"
#include "export/transport/message/ref_resolver.h"

typedef struct {
    const Config *config;
    const DatasetConfig *dataset;
    const char *url, *alias;
    const char *user, *password, *api_key; /* may be null; credentials in `url` take precedence */
    const json_t *overlay;                 /* see index_mapping_read_overlay */
    uint64_t max_rejected_count;
    bool follow;
    bool is_service; /* retries every failure, and reads the expected shape from `monitor` */
    unsigned connection_count;
    int64_t retry_timeout; /* per request, in microseconds; 0 is no limit */
    RefAccess refs;        /* `refs.ca` also applies to the cluster */
    IndexMonitor *monitor;
    CancelToken *cancel;
} IndexRequest;

/* Returns the settings of `dataset->index`, with the credentials of the environment. The caller sets
 * `overlay`. */
IndexRequest index_request_create(const Config *config, const DatasetConfig *dataset, IndexMonitor *monitor,
                                  CancelToken *cancel);

/* Checks what does not need the cluster. Fails with ERROR_USAGE. */
[[nodiscard]] bool index_request_check(const IndexRequest *request, GError **error);

/* The name of the option that sets `overlay`, for messages. */
static inline const char *index_request_get_mapping_option(const IndexRequest *request) {
    return request->is_service ? "`index.mapping`" : "--mapping";
}

/* Returns DATA_DIR/index/`name``suffix`, which the caller frees. */
char *index_request_get_path(const IndexRequest *request, const char *name, const char *suffix);
