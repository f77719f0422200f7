#include "base/log.h"

#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define ERASE_LINE "\r\033[K"

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static bool use_json;
static LogLevel enabled_level = LOG_INFO;

void log_set_level(LogLevel min_level) {
    enabled_level = min_level;
}

bool log_parse_level(const char *name, LogLevel *level) {
    for (*level = LOG_DEBUG; *level <= LOG_ERROR; ++*level)
        if (g_str_equal(name, level_names[*level]))
            return true;
    return false;
}

bool log_is_enabled(LogLevel level) {
    return level >= enabled_level;
}

void log_use_json(bool is_enabled) {
    use_json = is_enabled;
}

bool log_is_terminal(void) {
    return !use_json && isatty(STDERR_FILENO);
}

void log_write(LogLevel level, const char *format, ...) {
    if (!log_is_enabled(level))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw_message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = g_utf8_make_valid(raw_message, -1);
    g_autofree char *time = clock_format_time(clock_get_realtime());

    if (use_json) {
        json_t *event = json_pack("{ssssss}", "time", time, "level", level_names[level], "message", message);
        g_autofree char *line = json_dumps(event, JSON_COMPACT);
        json_decref(event);
        fprintf(stderr, "%s\n", line);
        return;
    }
    /* Messages quote keys and server text, which must not inject log lines or terminal escapes. */
    for (char *c = message; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    if (!log_is_terminal())
        fprintf(stderr, "%s %s: %s\n", time, level_names[level], message);
    else if (level == LOG_INFO)
        fprintf(stderr, ERASE_LINE "%s\n", message);
    else
        fprintf(stderr, ERASE_LINE "%s: %s\n", level_names[level], message);
}

void log_write_transient(const char *text) {
    fprintf(stderr, ERASE_LINE "%s", text);
}
