/* Compares UTF-8 identifiers as the server does. */
#pragma once

/* Lowercases one character at a time, as the server does for column names and under lower_case_table_names.
 * The caller frees the result. */
char *identifier_to_lowercase(const char *name);

/* Whether identifier_to_lowercase would make `left` and `right` equal. Allocates nothing. */
bool identifier_equals_ignoring_case(const char *left, const char *right);

/* Ignores accents as well as case, like utf8mb3_general_ci, the collation of routine names. It also equates
 * some names that the collation distinguishes. */
bool identifier_equals_ignoring_accents(const char *left, const char *right);
