/* Logs one line per event to standard error. Thread-safe. */
#pragma once

#include <glib.h>

typedef enum { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR } LogLevel;

/* Call before starting threads. */
void log_use_json(bool is_enabled);
void log_set_level(LogLevel min_level);

/* Parses `debug`, `info`, `warning` or `error`. */
bool log_parse_level(const char *name, LogLevel *level);

bool log_is_enabled(LogLevel level);

void log_write(LogLevel level, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The arguments are evaluated only if the level is enabled. They must contain no secret. */
#define log_debug(...) (log_is_enabled(LOG_DEBUG) ? log_write(LOG_DEBUG, __VA_ARGS__) : (void)0)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)

bool log_is_terminal(void);

/* Writes `text` as a line that the next log line overwrites. Call only if log_is_terminal(). */
void log_write_transient(const char *text);
