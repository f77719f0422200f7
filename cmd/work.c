#include "base/file.h"
#include "cmd/command.h"
#include "export/full/cluster.h"

constexpr unsigned MAX_THREAD_COUNT = 1024;

static char *partition_text, *thread_count_text;

static bool parse_partition(WorkerPartition *partition, GError **error) {
    g_auto(GStrv) fields = g_strsplit(partition_text ? partition_text : "", "/", 0);
    guint64 index, count;
    if (g_strv_length(fields) != 2 ||
        !g_ascii_string_to_unsigned(fields[1], 10, 1, INT_MAX, &count, nullptr) ||
        !g_ascii_string_to_unsigned(fields[0], 10, 0, count - 1, &index, nullptr))
        return fail_with_code(error, ERROR_USAGE,
                              "--part must be I/N, with I from 0 to N-1, such as 0/8, not `%s`",
                              partition_text ? partition_text : "");
    *partition = (WorkerPartition){index, count};
    return true;
}

static bool run_work_command(const Invocation *invocation, GError **error) {
    if (!file_check_local_path("RUN_DIR", invocation->arguments[0], error))
        return false;
    Progress progress = {.activity = "work"};
    WorkRequest request = {.config = invocation->config,
                           .path = invocation->arguments[0],
                           .thread_count = (unsigned)invocation->config->threads,
                           .progress = &progress,
                           .cancel = invocation->cancel};
    if (!command_parse_count("--threads", thread_count_text, MAX_THREAD_COUNT, &request.thread_count, error))
        return false;
    if (!parse_partition(&request.partition, error))
        return false;
    return cluster_work(&request, error);
}

const Command work_command = {
    .name = "work",
    .usage = "RUN_DIR --part I/N",
    .summary = "Write one worker's partition of a planned export",
    .examples = "  rowfold work \"$run\" --part 0/8\n  rowfold work \"$run\" --part 7/8 --threads 2",
    .options =
        (const GOptionEntry[]){
            {"part", 0, 0, G_OPTION_ARG_STRING, &partition_text, "Partition I of N, counted from 0", "I/N"},
            {"threads", 0, 0, G_OPTION_ARG_STRING, &thread_count_text,
             "Overrides the configuration's `threads`", "COUNT"},
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .run = run_work_command,
};
