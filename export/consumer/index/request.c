#include "export/consumer/index/request.h"

#include <unistd.h>

#include "base/environment.h"
#include "config/index.h"

constexpr unsigned DEFAULT_CONNECTION_COUNT = 4;

IndexRequest index_request_create(const Config *config, const DatasetConfig *dataset, IndexMonitor *monitor,
                                  CancelToken *cancel) {
    return (IndexRequest){.config = config,
                          .dataset = dataset,
                          .url = dataset->index.url,
                          .alias = dataset->index.alias,
                          .user = g_getenv("ROWFOLD_INDEX_USER"),
                          .password = g_getenv("ROWFOLD_INDEX_PASSWORD"),
                          .api_key = environment_get_value("ROWFOLD_INDEX_API_KEY"),
                          .max_rejected_count = (uint64_t)dataset->index.max_rejected,
                          .connection_count = DEFAULT_CONNECTION_COUNT,
                          .refs.ca = dataset->index.tls_ca,
                          .monitor = monitor,
                          .cancel = cancel};
}

bool index_request_check(const IndexRequest *request, GError **error) {
    if (!index_config_check_alias(request->alias, "--alias", error))
        return false;
    if (request->refs.ca && access(request->refs.ca, R_OK) != 0)
        return fail_with_code(error, ERROR_USAGE, "%s: cannot read %s",
                              request->is_service ? "index.tls_ca" : "--ca", request->refs.ca);
    for (const char *character = request->api_key; character && *character; character++)
        if (!g_ascii_isgraph(*character))
            return fail_with_code(
                error, ERROR_USAGE,
                "ROWFOLD_INDEX_API_KEY has a space, a line break or another invalid character "
                "at byte %td; expected the base64-encoded key",
                character - request->api_key);
    if (request->follow && !request->is_service && !request->dataset->topic)
        return fail_with_code(error, ERROR_USAGE, "`%s` has `topic: false`, so it has no feed to follow",
                              request->dataset->name);
    return true;
}

char *index_request_get_path(const IndexRequest *request, const char *name, const char *suffix) {
    return g_strconcat(request->config->data_dir, "/index/", name, suffix, nullptr);
}
