#include "export/consumer/index/index.h"

#include "base/clock.h"
#include "cmd/command.h"
#include "cmd/ref_options.h"
#include "export/consumer/index/mapping.h"
#include "export/consumer/index/replacement.h"

constexpr int MAX_CONNECTION_COUNT = 64;
constexpr int DEFAULT_RETRY_TIMEOUT_SECONDS = 300;
constexpr int OPTION_UNSET = G_MININT;

static char *url, *alias, *mapping_path;
static RefOptions ref_options;
static gboolean follow, rollback;
static int connection_count = OPTION_UNSET, max_rejected_count = OPTION_UNSET,
           retry_timeout_seconds = OPTION_UNSET;

/* Overrides the settings of the configuration with the options. */
static bool apply_options(IndexRequest *request, GError **error) {
    if (!url && !request->url)
        return fail_with_code(error, ERROR_USAGE,
                              "--url is required, since `%s` has no `index.url`: the URL of the cluster",
                              request->dataset->name);
    if (rollback && (follow || mapping_path))
        return fail_with_code(error, ERROR_USAGE, "--rollback cannot be combined with --follow or --mapping");
    if (connection_count == OPTION_UNSET)
        connection_count = (int)request->connection_count;
    if (connection_count < 1 || connection_count > MAX_CONNECTION_COUNT)
        return fail_with_code(error, ERROR_USAGE, "--connections must be from 1 to %d, not %d",
                              MAX_CONNECTION_COUNT, connection_count);
    if (max_rejected_count != OPTION_UNSET && max_rejected_count < 0)
        return fail_with_code(error, ERROR_USAGE, "--max-rejected must be at least 0, not %d",
                              max_rejected_count);
    if (retry_timeout_seconds == OPTION_UNSET)
        retry_timeout_seconds = follow ? 0 : DEFAULT_RETRY_TIMEOUT_SECONDS;
    if (retry_timeout_seconds < 0)
        return fail_with_code(error, ERROR_USAGE,
                              "--patience must be a timeout in seconds, or 0 for no limit, not %d",
                              retry_timeout_seconds);
    request->url = url ? url : request->url;
    request->alias = alias ? alias : request->alias;
    if (max_rejected_count != OPTION_UNSET)
        request->max_rejected_count = (uint64_t)max_rejected_count;
    request->follow = follow;
    request->connection_count = (unsigned)connection_count;
    request->retry_timeout = retry_timeout_seconds * SECOND;
    request->refs = ref_options_get_access(ref_options);
    if (!request->refs.ca)
        request->refs.ca = request->dataset->index.tls_ca;
    return true;
}

static bool run_index_command(const Invocation *invocation, GError **error) {
    const DatasetConfig *dataset = config_find_dataset(invocation->config, invocation->arguments[0], error);
    if (!dataset)
        return false;
    g_autoptr(IndexMonitor) monitor = index_monitor_new();
    IndexRequest request = index_request_create(invocation->config, dataset, monitor, invocation->cancel);
    if (!apply_options(&request, error))
        return false;
    if (rollback)
        return index_roll_back(&request, error);
    g_autoptr(json_t) overlay =
        index_mapping_read_overlay(mapping_path ? mapping_path : dataset->index.mapping, "--mapping", error);
    request.overlay = overlay;
    return overlay && index_dataset(&request, error);
}

const Command index_command = {
    .name = "index",
    .usage = "DATASET [--url URL]",
    .summary = "Load the newest run, then the feed, into OpenSearch or Elasticsearch",
    .examples = "  rowfold index video --url http://localhost:9200\n"
                "  rowfold index video --url https://search:9200 --mapping video.json --follow\n"
                "  rowfold index video --rollback",
    .options =
        (const GOptionEntry[]){
            {"url", 0, 0, G_OPTION_ARG_STRING, &url,
             "The cluster URL (index.url); set credentials here, in ROWFOLD_INDEX_USER and "
             "ROWFOLD_INDEX_PASSWORD, or in ROWFOLD_INDEX_API_KEY",
             "URL"},
            {"follow", 0, 0, G_OPTION_ARG_NONE, &follow, "Keep applying the feed until stopped", nullptr},
            {"alias", 0, 0, G_OPTION_ARG_STRING, &alias, "The index alias (the dataset name in lower case)",
             "NAME"},
            {"mapping", 0, 0, G_OPTION_ARG_FILENAME, &mapping_path,
             "JSON to lay over the default mapping: mappings, or {settings, mappings}", "FILE"},
            {"max-rejected", 0, 0, G_OPTION_ARG_INT, &max_rejected_count,
             "Leave the alias unchanged if more documents are rejected (0)", "N"},
            {"rollback", 0, 0, G_OPTION_ARG_NONE, &rollback,
             "Update the previous index, and move the alias back to it", nullptr},
            {"connections", 0, 0, G_OPTION_ARG_INT, &connection_count, "Requests in flight during a load (4)",
             "N"},
            {"patience", 0, 0, G_OPTION_ARG_INT, &retry_timeout_seconds,
             "Retry timeout for a request; 0 is no limit (300, or 0 with --follow)", "SECONDS"},
            {"ca", 0, 0, G_OPTION_ARG_FILENAME, &ref_options.ca_path,
             "Certificates to trust for the cluster and for large documents", "FILE"},
            TRUST_OPTION(ref_options),
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .run = run_index_command,
};
