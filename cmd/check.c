#include "export/setup/check/check.h"

#include "cmd/command.h"
#include "http/listener.h"

static void check_http_listener(const Config *config, Findings *findings) {
    g_auto(Listener) listener = {};
    g_autoptr(GError) resolve_error = nullptr;
    findings_add_heading(findings, "HTTP");
    if (!listener_resolve(&listener, config, &resolve_error)) {
        findings_add_error(findings, resolve_error);
    } else if (!listener.is_loopback && !listener.certificate) {
        findings_add(findings, FINDING_WARNING,
                     "`serve` listens on %s without TLS, so tokens and documents are sent unencrypted",
                     config->http.listen);
        findings_add_hint(findings, "set http.tls_cert and http.tls_key");
    } else {
        findings_add(findings, FINDING_OK, "`serve` listens on %s", config->http.listen);
    }
}

static bool print_findings(Findings *findings, CancelToken *cancel, GError **error) {
    if (!cancel_check(cancel, error))
        return false;
    if (!command_print_line(bytes_trim(buffer_get_bytes(&findings->text)), error))
        return false;
    return command_flush_output(error);
}

static bool run_check_command(const Invocation *invocation, GError **error) {
    Findings findings = {};
    g_autoptr(GPtrArray) config_errors = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    g_autoptr(Config) config = config_load_collecting_errors(invocation->config_path, config_errors);
    if (config) {
        check_run_all(config, invocation->cancel, &findings);
        check_http_listener(config, &findings);
    } else {
        findings_add_heading(&findings, "Configuration");
        for (guint i = 0; i < config_errors->len; i++)
            findings_add_error(&findings, config_errors->pdata[i]);
    }
    bool ok = print_findings(&findings, invocation->cancel, error) && findings_check_errors(&findings, error);
    buffer_clear(&findings.text);
    return ok;
}

const Command check_command = {
    .name = "check",
    .usage = "",
    .summary = "Test the configuration against the server, Kafka and the disk",
    .examples = "  rowfold check\n  rowfold check -c /etc/rowfold/rowfold.yaml",
    .skips_config_load = true,
    .run = run_check_command,
};
