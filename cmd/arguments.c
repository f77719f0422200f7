#include "cmd/arguments.h"

#include <string.h>

#include <glib.h>

/* Overwrites USER:PASSWORD in each URL in `argument`. The user name alone may be a token. */
static void redact_url_credentials(char *argument) {
    for (char *separator = strstr(argument, "://"); separator; separator = strstr(separator + 1, "://")) {
        char *authority = separator + strlen("://");
        const char *credentials_end = memrchr(authority, '@', strcspn(authority, "/"));
        if (credentials_end)
            memset(authority, 'x', (size_t)(credentials_end - authority));
    }
}

static void redact_option_value(char *argument, const char *option_prefix) {
    if (!g_str_has_prefix(argument, option_prefix))
        return;
    char *value = argument + strlen(option_prefix);
    memset(value, 'x', strlen(value));
}

char **arguments_copy_and_redact(char **argv) {
    char **copy = g_strdupv(argv);
    for (char **argument = argv; *argument; argument++) {
        redact_option_value(*argument, "-p");
        redact_option_value(*argument, "--password=");
        redact_url_credentials(*argument);
    }
    return copy;
}
