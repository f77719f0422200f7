#include "export/consumer/pull/pull.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/http_client.h"
#include "cmd/command.h"
#include "config/units.h"
#include "export/consumer/pull/source.h"

constexpr unsigned DEFAULT_CONNECTION_COUNT = 8;
constexpr unsigned MAX_CONNECTION_COUNT = 64;
constexpr int64_t DEFAULT_WATCH_INTERVAL = MINUTE;

static char **sources, *output_directory, *exec_command, *date, *interval_text, *keep_text, *parallel_text,
    *ca_path;
static gboolean watch;

static bool print_path(const char *path, GError **error) {
    return command_print_line(bytes_from_string(path), error) && command_flush_output(error);
}

static bool parse_interval(int64_t *interval, GError **error) {
    if (!interval_text)
        return true;
    if (!watch)
        return fail_with_code(error, ERROR_USAGE, "--interval needs --watch");
    if (!units_parse_duration(interval_text, interval, nullptr) || *interval <= 0)
        return fail_with_code(error, ERROR_USAGE,
                              "--interval must be a positive duration such as 30s or 5m, not `%s`",
                              interval_text);
    return true;
}

static bool is_valid_date(const char *text) {
    g_autofree char *midnight = g_strconcat(text, "T00:00:00Z", nullptr);
    int64_t time;
    return run_name_matches(text, nullptr) && clock_parse_time(midnight, &time);
}

/* Removes credentials from a URL, so that no message includes them. Hosts accept only ROWFOLD_TOKEN. */
static bool normalize_source(char **address, GError **error) {
    if (**address && !address_is_url(*address))
        return file_check_local_path("--from", *address, error);
    g_autofree char *user = nullptr, *password = nullptr;
    g_autofree char *url = http_split_credentials(*address, &user, &password);
    const char *credentials_end = strrchr(*address, '@');
    if (!url)
        return fail_with_code(error, ERROR_USAGE,
                              "--from must be a directory or an http or https URL, not `%s%s`",
                              credentials_end ? "..." : "", credentials_end ? credentials_end : *address);
    if (user || password) {
        g_free(*address);
        *address = g_steal_pointer(&url);
    }
    return true;
}

static bool check_options(const char *dataset, GError **error) {
    if (!sources || !output_directory || !*output_directory)
        return fail_with_code(error, ERROR_USAGE, "usage: rowfold pull %s", pull_command.usage);
    if (!*dataset || *dataset == '.' || strchr(dataset, '/'))
        return fail_with_code(error, ERROR_USAGE, "`%s` is not the name of a dataset", dataset);
    for (char **address = sources; *address; address++)
        if (!normalize_source(address, error))
            return false;
    if (date && !g_str_equal(date, "today") && !is_valid_date(date))
        return fail_with_code(error, ERROR_USAGE, "--date must be today or YYYY-MM-DD, not `%s`", date);
    if (exec_command && !bytes_trim(bytes_from_string(exec_command)).size)
        return fail_with_code(
            error, ERROR_USAGE,
            "--exec is empty, so runs would be recorded as processed without running a command");
    if (ca_path && !g_file_test(ca_path, G_FILE_TEST_EXISTS))
        return fail_with_code(error, ERROR_USAGE, "--ca: file %s does not exist", ca_path);
    return true;
}

static bool run_pull_command(const Invocation *invocation, GError **error) {
    const char *token = g_getenv("ROWFOLD_TOKEN");
    PullRequest request = {.dataset = invocation->arguments[0],
                           .source_addresses = (const char *const *)sources,
                           .output_directory = output_directory,
                           .token = token && *token ? token : nullptr,
                           .ca_path = ca_path,
                           .date = date,
                           .command = exec_command,
                           .connection_count = DEFAULT_CONNECTION_COUNT,
                           .cancel = invocation->cancel,
                           .report_run = print_path};
    int64_t interval = DEFAULT_WATCH_INTERVAL;
    if (!check_options(request.dataset, error) || !parse_interval(&interval, error))
        return false;
    if (!command_parse_count("--keep", keep_text, INT32_MAX, &request.keep_count, error))
        return false;
    if (!command_parse_count("--parallel", parallel_text, MAX_CONNECTION_COUNT, &request.connection_count,
                             error))
        return false;
    directory_register_private(output_directory);
    return watch ? pull_watch(&request, interval, error) : pull_once(&request, error);
}

const Command pull_command = {
    .name = "pull",
    .usage = "DATASET --from URL_OR_DIR --to DIR",
    .summary = "Fetch the run with the latest snapshot, and check it",
    .examples = "  rowfold pull video --from https://a:8460 --from https://b:8460 --to video --date today\n"
                "  rowfold pull video --from /mnt/rowfold/data --to video --watch --keep 2 \\\n"
                "      --exec 'hdfs dfs -put -f \"$ROWFOLD_RUN_DIR\" /staging/video/'",
    .options =
        (const GOptionEntry[]){
            {"from", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &sources,
             "A rowfold host, a data_dir or a directory of runs; repeat for each host", "URL_OR_DIR"},
            {"to", 0, 0, G_OPTION_ARG_FILENAME, &output_directory,
             "The output directory for this dataset's runs", "DIR"},
            {"date", 0, 0, G_OPTION_ARG_STRING, &date, "Only a run named for that day", "today|YYYY-MM-DD"},
            {"exec", 0, 0, G_OPTION_ARG_FILENAME, &exec_command,
             "A shell command to run once for each run, with ROWFOLD_RUN_DIR set", "CMD"},
            {"watch", 0, 0, G_OPTION_ARG_NONE, &watch, "Keep polling for new runs", nullptr},
            {"interval", 0, 0, G_OPTION_ARG_STRING, &interval_text, "The polling interval (1m)", "TIME"},
            {"keep", 0, 0, G_OPTION_ARG_STRING, &keep_text, "Remove all but the newest N pulled runs", "N"},
            {"parallel", 0, 0, G_OPTION_ARG_STRING, &parallel_text, "Concurrent downloads (8)", "N"},
            {"ca", 0, 0, G_OPTION_ARG_FILENAME, &ca_path, "Certificates to trust instead of the system's",
             "FILE"},
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .skips_config_load = true,
    .run = run_pull_command,
};
