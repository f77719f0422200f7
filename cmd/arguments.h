/* Hides command-line secrets from the process list. */
#pragma once

/* Returns a copy of the null-terminated `argv`, then overwrites the passwords and URL credentials in `argv`
 * itself, which is the memory that /proc/PID/cmdline shows. The caller frees the copy with g_strfreev. */
char **arguments_copy_and_redact(char **argv);
