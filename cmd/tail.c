#include <unistd.h>

#include "base/file.h"
#include "cmd/command.h"
#include "cmd/ref_options.h"
#include "export/run/manifest.h"
#include "export/transport/feed_reader.h"
#include "export/transport/message/message_line.h"

constexpr size_t MAX_RETAINED_BUFFER_SIZE = 16 * MIB;

static char *start_position, *group;
static RefOptions ref_options;
static gboolean exit_at_end;

static bool append_message_line(void *lines, const Message *message, GError **) {
    message_line_append(lines, message);
    return true;
}

static bool write_lines(void *lines, const json_t *, GError **error) {
    bool ok = file_write(STDOUT_FILENO, buffer_get_bytes(lines), "the output", error);
    buffer_reset(lines, MAX_RETAINED_BUFFER_SIZE);
    return ok;
}

static Manifest *read_run_manifest(const char *run_directory, const DatasetConfig *dataset, GError **error) {
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(Manifest) manifest = manifest_read(run_directory, &local_error);
    if (error_has_code(local_error, ERROR_NOT_FOUND))
        error_set(error, ERROR_USAGE, "--from must be start, end or a run directory: %s",
                  local_error->message);
    else if (!manifest)
        g_propagate_error(error, g_steal_pointer(&local_error));
    else if (!g_str_equal(manifest->dataset, dataset->name))
        error_set(error, ERROR_USAGE, "%s is a run of `%s`, not `%s`", run_directory, manifest->dataset,
                  dataset->name);
    else
        return g_steal_pointer(&manifest);
    return nullptr;
}

static bool run_tail_command(const Invocation *invocation, GError **error) {
    const DatasetConfig *dataset = config_find_dataset(invocation->config, invocation->arguments[0], error);
    if (!dataset)
        return false;
    if (!file_check_local_path("--from", start_position, error))
        return false;
    bool from_end = g_strcmp0(start_position, "end") == 0;
    g_autoptr(Manifest) manifest = nullptr;
    if (start_position && !from_end && !g_str_equal(start_position, "start")) {
        manifest = read_run_manifest(start_position, dataset, error);
        if (!manifest)
            return false;
    }
    g_auto(Buffer) lines = {};
    FeedReadRequest request = {.config = invocation->config,
                               .dataset = dataset,
                               .position = manifest ? manifest->feed_position : nullptr,
                               .from_end = from_end,
                               .group = group,
                               .stop_at_end = exit_at_end,
                               .refs = ref_options_get_access(ref_options),
                               .cancel = invocation->cancel,
                               .consume = append_message_line,
                               .flush = write_lines,
                               .context = &lines};
    g_autoptr(GError) local_error = nullptr;
    if (feed_read(&request, &local_error) || error_has_code(local_error, ERROR_CANCELLED))
        return true;
    return fail_with_cause(error, &local_error);
}

const Command tail_command = {
    .name = "tail",
    .usage = "DATASET",
    .summary = "Print a dataset's feed, one line per message",
    .examples = "  rowfold tail video --from end\n"
                "  rowfold tail video --from data/full/video/latest --exit\n"
                "  rowfold tail video --group search",
    .options =
        (const GOptionEntry[]){
            {"from", 0, 0, G_OPTION_ARG_FILENAME, &start_position,
             "The start position (start), unless the group has a stored one", "start|end|RUN_DIR"},
            {"group", 0, 0, G_OPTION_ARG_STRING, &group,
             "Read as a member of this consumer group, from its stored position", "NAME"},
            {"exit", 0, 0, G_OPTION_ARG_NONE, &exit_at_end, "Stop at the end of the feed", nullptr},
            {"ca", 0, 0, G_OPTION_ARG_FILENAME, &ref_options.ca_path,
             "Certificates to trust when fetching large documents", "FILE"},
            TRUST_OPTION(ref_options),
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .run = run_tail_command,
};
