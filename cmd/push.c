#include "export/consumer/push/push.h"

#include "base/environment.h"
#include "base/file.h"
#include "cmd/command.h"
#include "config/units.h"

constexpr unsigned MAX_THREAD_COUNT = 64;

static char *url_text, *format_text, *compression_text, *keep_text, *parallel_text, *retry_text, *ca_path;

static bool parse_format(DestinationConfig *destination, GError **error) {
    bool is_parquet = g_strcmp0(format_text, "parquet") == 0,
         is_snappy = g_strcmp0(compression_text, "snappy") == 0;
    if (format_text && !is_parquet && !g_str_equal(format_text, "jsonl"))
        return fail_with_code(error, ERROR_USAGE, "--format must be jsonl or parquet, not `%s`", format_text);
    if (compression_text && !is_parquet)
        return fail_with_code(error, ERROR_USAGE, "--compression needs --format parquet");
    if (compression_text && !is_snappy && !g_str_equal(compression_text, "zstd"))
        return fail_with_code(error, ERROR_USAGE, "--compression must be zstd or snappy, not `%s`",
                              compression_text);
    destination->format = is_parquet ? DELIVERY_PARQUET : DELIVERY_JSONL;
    destination->compression = is_snappy ? DELIVERY_SNAPPY : DELIVERY_ZSTD;
    return true;
}

static bool parse_destination(Arena *arena, DestinationConfig *destination, GError **error) {
    if (!url_text)
        return fail_with_code(error, ERROR_USAGE, "usage: rowfold push %s", push_command.usage);
    if (!storage_url_parse(arena, url_text, nullptr, &destination->url, error))
        return fail_with_prefix(error, "--to: ");
    if (ca_path && !g_file_test(ca_path, G_FILE_TEST_EXISTS))
        return fail_with_code(error, ERROR_USAGE, "--ca: file %s does not exist", ca_path);
    destination->tls_ca = ca_path;
    unsigned keep_count = 0;
    if (!command_parse_count("--keep", keep_text, INT32_MAX, &keep_count, error))
        return false;
    destination->keep = keep_count;
    return parse_format(destination, error);
}

static bool run_push_command(const Invocation *invocation, GError **error) {
    if (!file_check_local_path("RUN_DIR", invocation->arguments[0], error))
        return false;
    g_autoptr(Arena) arena = arena_new();
    DestinationConfig destination = {.format = DELIVERY_JSONL, .compression = DELIVERY_ZSTD};
    if (!parse_destination(arena, &destination, error))
        return false;
    /* Resolved once, because the `latest` symlink may change during the push. */
    g_autofree char *resolved_path = realpath(invocation->arguments[0], nullptr);
    const char *temporary_directory = environment_get_value("TMPDIR");
    PushRequest request = {.destination = &destination,
                           .run_directory = resolved_path ? resolved_path : invocation->arguments[0],
                           .temporary_directory = temporary_directory ? temporary_directory : "/var/tmp",
                           .retry_timeout = PUSH_DEFAULT_RETRY_TIMEOUT,
                           .cancel = invocation->cancel};
    if (!command_parse_count("--parallel", parallel_text, MAX_THREAD_COUNT, &request.thread_count, error))
        return false;
    if (retry_text &&
        (!units_parse_duration(retry_text, &request.retry_timeout, nullptr) || request.retry_timeout <= 0))
        return fail_with_code(error, ERROR_USAGE,
                              "--retry-timeout must be a positive duration such as 30s or 5m, not `%s`",
                              retry_text);
    return push_run(&request, error);
}

const Command push_command = {
    .name = "push",
    .usage = "RUN_DIR --to URL",
    .summary = "Deliver a run to a path, HDFS or S3, as a partition of a table",
    .examples = "  rowfold push data/full/video/latest --to /mnt/lake\n"
                "  rowfold push data/full/video/latest --to s3://lake/warehouse --keep 30\n"
                "  rowfold push data/full/video/latest --to webhdfs://nn1,nn2/warehouse --format parquet",
    .options =
        (const GOptionEntry[]){
            {"to", 0, 0, G_OPTION_ARG_FILENAME, &url_text, "A path, or an s3, webhdfs or swebhdfs URL",
             "URL"},
            {"format", 0, 0, G_OPTION_ARG_STRING, &format_text, "The format of the files (jsonl)",
             "jsonl|parquet"},
            {"compression", 0, 0, G_OPTION_ARG_STRING, &compression_text, "The codec of Parquet files (zstd)",
             "zstd|snappy"},
            {"keep", 0, 0, G_OPTION_ARG_STRING, &keep_text, "Remove all but the newest N partitions", "N"},
            {"parallel", 0, 0, G_OPTION_ARG_STRING, &parallel_text, "Concurrent files (16; 4 for Parquet)",
             "N"},
            {"retry-timeout", 0, 0, G_OPTION_ARG_STRING, &retry_text,
             "How long to retry without progress (1m)", "TIME"},
            {"ca", 0, 0, G_OPTION_ARG_FILENAME, &ca_path, "Certificates to trust instead of the system's",
             "FILE"},
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .skips_config_load = true,
    .run = run_push_command,
};
