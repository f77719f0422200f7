/* Heuristics for names and values that indicate secrets. Names may be in snake case or camel case. */
#pragma once

#include "base/buffer.h"

typedef enum {
    NAME_SECRET,             /* a column or setting that stores a secret: `password_hash` */
    NAME_SECRET_METADATA,    /* describes a secret, and overrides NAME_SECRET: `password_min_length` */
    NAME_AMBIGUOUS_SECRET,   /* a secret as a column, but usually content as an attribute: `salt` */
    NAME_PASSWORD,           /* marks a table of accounts */
    NAME_ACCOUNT_CODE,       /* may be a reset code in a table of accounts: `code` */
    NAME_KEY_OR_CODE,        /* a secret if its values are random: `license_key` */
    NAME_CREDENTIAL_TABLE,   /* `api_keys` */
    NAME_SESSION_TABLE,      /* stores credentials only if it has a NAME_SESSION_COLUMN: `sessions` */
    NAME_SESSION_COLUMN,     /* `expires_at` */
    NAME_CREDENTIAL_COLUMN,  /* a secret in a table of credentials: `payload` */
    NAME_SETTINGS_TABLE,     /* `wp_options` */
    NAME_ENTRY_NAME_COLUMN,  /* the name column of a name/value table */
    NAME_ENTRY_VALUE_COLUMN, /* its value column */
    NAME_KIND_COUNT,
} NameKind;

bool secrets_match_name(NameKind kind, const char *name);

/* Whether `name`, of a setting, attribute or JSON member, indicates a secret value. */
bool secrets_is_secret_entry_name(const char *name);

/* Whether `value` is a password hash, a token in a known format, a private key, a URL with a password, or
 * JSON or serialized PHP with a secret member. `value` may be truncated, binary or null. */
bool secrets_is_secret_value(Bytes value);

/* Whether `value` contains a long run of mixed letters and digits, and is not a path or a sentence. */
bool secrets_is_random_value(Bytes value);
