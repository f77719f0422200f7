#include "export/consumer/verify.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "cmd/command.h"
#include "export/document/value/raw_json.h"

static gboolean against_source;

/* Appends `text`, as a JSON string if it is empty, starts with a quote or contains a control character. */
static void append_quoted_if_needed(Buffer *line, Bytes text) {
    bool is_plain = text.size && text.data[0] != '"';
    for (size_t i = 0; is_plain && i < text.size; i++)
        is_plain = !g_ascii_iscntrl(text.data[i]);
    if (is_plain)
        buffer_append(line, text);
    else
        raw_json_append_string(line, text);
}

static bool print_finding(void *context, const char *kind, Bytes subject, const char *detail,
                          GError **error) {
    uint64_t *finding_count = context;
    ++*finding_count;
    g_auto(Buffer) line = {};
    buffer_printf(&line, "%s ", kind);
    append_quoted_if_needed(&line, subject);
    if (detail) {
        buffer_append(&line, BYTES(": "));
        append_quoted_if_needed(&line, bytes_from_string(detail));
    }
    return command_print_line(buffer_get_bytes(&line), error);
}

static bool run_verify_command(const Invocation *invocation, GError **error) {
    if (!file_check_local_path("RUN_DIR", invocation->arguments[0], error))
        return false;
    g_autoptr(Config) config = nullptr;
    if (against_source) {
        config = config_load(invocation->config_path, error);
        if (!config)
            return false;
    }
    /* Resolved once, because the `latest` symlink may change during verification. */
    g_autofree char *resolved_path = realpath(invocation->arguments[0], nullptr);
    const char *run_directory = resolved_path ? resolved_path : invocation->arguments[0];
    uint64_t finding_count = 0;
    VerifyRequest request = {.directory = run_directory,
                             .cancel = invocation->cancel,
                             .visit = print_finding,
                             .context = &finding_count};
    g_autoptr(Manifest) manifest = nullptr;
    if (!verify_files(&request, &manifest, error) || !command_flush_output(error))
        return false;
    if (config && manifest && !verify_source(&request, manifest, config, error))
        return false;
    if (!command_flush_output(error))
        return false;
    if (finding_count || !manifest)
        return fail_with_code(error, ERROR_FAILED, "%s has %" PRIu64 " problem%s", run_directory,
                              finding_count, finding_count == 1 ? "" : "s");
    log_info("%s is valid%s: %" PRIu64 " documents", run_directory, config ? " and equals the database" : "",
             manifest->document_count);
    return true;
}

const Command verify_command = {
    .name = "verify",
    .usage = "RUN_DIR",
    .summary = "Check a run's files against its manifest",
    .examples = "  rowfold verify data/full/video/latest\n"
                "  rowfold verify data/full/video/latest --source",
    .options =
        (const GOptionEntry[]){
            {"source", 0, 0, G_OPTION_ARG_NONE, &against_source,
             "Also list the keys that differ from the database; needs the configuration", nullptr},
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = 1,
    .skips_config_load = true,
    .run = run_verify_command,
};
