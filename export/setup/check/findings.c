#include "export/setup/check/findings.h"

#include "base/clock.h"

static const char ERROR_PREFIX[] = "  PROBLEM  ";

static void add_line(Findings *findings, const char *prefix, const char *format, va_list arguments)
    G_GNUC_PRINTF(3, 0);

static void add_line(Findings *findings, const char *prefix, const char *format, va_list arguments) {
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    /* Names come from the database, and must not inject a line break or a terminal escape sequence. */
    for (char *c = text; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    buffer_printf(&findings->text, "%s%s\n", prefix, text);
}

void findings_add_heading(Findings *findings, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(findings, findings->text.size ? "\n" : "", format, arguments);
    va_end(arguments);
}

void findings_add(Findings *findings, FindingKind kind, const char *format, ...) {
    size_t message_offset = findings->text.size + strlen(ERROR_PREFIX);
    findings->counts[kind]++;
    va_list arguments;
    va_start(arguments, format);
    add_line(findings,
             kind == FINDING_OK        ? "  ok       "
             : kind == FINDING_WARNING ? "  warning  "
                                       : ERROR_PREFIX,
             format, arguments);
    va_end(arguments);
    if (kind >= FINDING_ERROR && !findings->first_error[0])
        g_strlcpy(findings->first_error, buffer_get_string(&findings->text) + message_offset,
                  MIN(sizeof findings->first_error, findings->text.size - message_offset));
}

void findings_add_hint(Findings *findings, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(findings, "           hint: ", format, arguments);
    va_end(arguments);
}

void findings_add_error(Findings *findings, const GError *error) {
    findings_add(findings, error_has_code(error, ERROR_USAGE) ? FINDING_CONFIG_ERROR : FINDING_ERROR, "%s",
                 error_get_message(error));
}

bool findings_check_errors(const Findings *findings, GError **error) {
    unsigned config_error_count = findings->counts[FINDING_CONFIG_ERROR];
    unsigned error_count = config_error_count + findings->counts[FINDING_ERROR];
    if (!error_count)
        return true;
    return fail_with_code(error, config_error_count ? ERROR_USAGE : ERROR_FAILED, "%u problem%s: %s",
                          error_count, error_count == 1 ? "" : "s, starting with", findings->first_error);
}

char *findings_format_duration(int64_t duration) {
    static const struct {
        int64_t size;
        const char *name;
    } units[] = {{DAY, "days"}, {HOUR, "hours"}, {MINUTE, "min"}, {SECOND, "s"}, {MILLISECOND, "ms"}};
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(units) && duration < (i < 2 ? 2 : 1) * units[i].size)
        i++;
    return g_strdup_printf("%.3g %s", (double)duration / (double)units[i].size, units[i].name);
}
