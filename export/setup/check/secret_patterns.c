#include "export/setup/check/secret_patterns.h"

#include <pthread.h>

/* Each is matched against the name in lower snake case. */
static const char *const NAME_PATTERNS[NAME_KIND_COUNT] = {
    [NAME_SECRET] =
        "(^|_)(pass|pwd|pw|salt|otp|totp|pin|ssn|cvv|cvc|jwt|(card|cc)_?(number|no|num)|"
        "(api|access|secure|private|auth|activation|reset|recovery|backup|verify|verification|signing|"
        "encryption|session|consumer|2fa|mfa)_?(key|code)s?|(reset|recovery|activation|login)_?hash)\\d*($|_)"
        "|"
        "passw(or)?d|passphrase|passcode|secret(?!ar)|token(?!s?_(count|type|id)|iz)|credential|"
        "密码|密碼|口令|密钥|令牌",
    [NAME_SECRET_METADATA] = "_(length|policy|enabled|required|lifetime|timeout|ttl|count|expiry|expires|"
                             "attempts|algorithm|nag|at)$",
    [NAME_AMBIGUOUS_SECRET] = "^(salt|pin)($|_)",
    [NAME_PASSWORD] = "passw(or)?d|(^|_)(pass|pwd)$|密码|密碼",
    [NAME_ACCOUNT_CODE] = "^(code|key|hash|nonce)$|^confirm(ation)?(_?(code|key|hash))?$",
    [NAME_KEY_OR_CODE] = "(^|_)(key|code|sid|sess(ion)?_?id)$",
    [NAME_CREDENTIAL_TABLE] =
        "(^|_)((api|access|auth|private|secret|signing|encryption)_?(key|token)|(refresh|reset|remember)_?"
        "token|"
        "(auth|authorization|reset|recovery|backup|verification)_?code|password(_?(reset|history|recovery))?|"
        "reset_?password(_request)?|secret|otp)s?$",
    [NAME_SESSION_TABLE] = "(^|_)((user|web|php)?session|token|credential)s?($|_)|(^|_)(api|keys)$|oauth",
    [NAME_SESSION_COLUMN] =
        "^(sess(ion)?_?(key|data|value)|sess_id|sid|payload|data|vars|key|hash|token|secret|revoked|"
        "last_activity|user_agent|ip(_?addr(ess)?)?)$|(^|_)expir",
    [NAME_CREDENTIAL_COLUMN] = "^id$|(^|_)(sid|sess(ion)?_?id|payload|data|vars|key|code|hash|digest|value)$",
    [NAME_SETTINGS_TABLE] = "(setting|config|configuration|option|preference|parameter|variable)s?(_data)?$|"
                            "(^|_)system$",
    [NAME_ENTRY_NAME_COLUMN] =
        "(^|_)(key|name)$|^(k|path|code|setting|option|variable|property|param(eter)?)$",
    [NAME_ENTRY_VALUE_COLUMN] = "(^|_)(value|val)$|^(v|data)$",
};

/* Anchored, so that an article that quotes a hash or a token does not match. */
static const char SECRET_VALUE_PATTERN[] =
    "^(?:(?:\\$wp)?\\$(?:2[abxy]?|[1567y]|apr1|argon2(?:id|i|d)|scrypt|pbkdf2[\\w-]*)\\$\\S{20}|"
    "\\$[PHS]\\$[./\\w]{31}|(?:pbkdf2|scrypt|argon2|bcrypt)\\w*[$:]\\S{20}|"
    "\\{(?:S?SHA\\d*|S?MD5|[\\w-]*CRYPT|bcrypt)\\}\\S{13}|\\*[0-9A-F]{40}$|"
    "(?:Bearer )?eyJ[\\w-]{8,}\\.eyJ|\\s*-----BEGIN [A-Z ]*PRIVATE KEY|"
    "(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abpr]-|shpat_|ya29\\.)[\\w-]{16}|"
    "sk-[\\w-]*[A-Za-z0-9]{20}|(?:AKIA|ASIA)[0-9A-Z]{16}$|AIza[\\w-]{35}$|SG\\.[\\w-]{22}\\.|"
    "[a-z][a-z0-9+:]*://[^\\s/:@]*:[^\\s/@]+@)";
static const char STRUCTURED_VALUE_PATTERN[] = "^(?:\\s*[{[]|[aO]:\\d+:)";
/* A member with a non-empty string value, in JSON or serialized PHP. */
static const char STRING_MEMBER_PATTERN[] = "\"([\\w.-]{1,64})\"(?:\\s*:\\s*|;s:\\d+:)\"[^\"]";
static const char RANDOM_VALUE_PATTERN[] =
    "^[\\w-]*?(?=[A-Za-z0-9]*\\d[A-Za-z]+\\d)[A-Za-z0-9]{20}[\\w+/=-]*$";

static struct {
    GRegex *names[NAME_KIND_COUNT];
    GRegex *secret_value, *structured_value, *string_member, *random_value;
} regexes;

static GRegex *compile_regex(const char *pattern) {
    GRegex *regex = g_regex_new(pattern, G_REGEX_RAW, 0, nullptr);
    g_assert(regex);
    return regex;
}

static void compile_all_regexes(void) {
    for (size_t kind = 0; kind < NAME_KIND_COUNT; kind++)
        regexes.names[kind] = compile_regex(NAME_PATTERNS[kind]);
    regexes.secret_value = compile_regex(SECRET_VALUE_PATTERN);
    regexes.structured_value = compile_regex(STRUCTURED_VALUE_PATTERN);
    regexes.string_member = compile_regex(STRING_MEMBER_PATTERN);
    regexes.random_value = compile_regex(RANDOM_VALUE_PATTERN);
}

/* `regex` points into `regexes`, which the first call fills. `match_info` may be null. */
static bool match_regex(GRegex *const *regex, Bytes text, GMatchInfo **match_info) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile_all_regexes);
    return text.size && g_regex_match_full(*regex, text.data, (gssize)text.size, 0, 0, match_info, nullptr);
}

bool secrets_match_name(NameKind kind, const char *name) {
    g_auto(Buffer) snake_case_name = {};
    for (const char *c = name; *c; c++) {
        if (c > name && g_ascii_isupper(*c) && g_ascii_islower(c[-1]))
            buffer_append_char(&snake_case_name, '_');
        buffer_append_char(&snake_case_name, (char)(strchr(" -./:", *c) ? '_' : g_ascii_tolower(*c)));
    }
    return match_regex(&regexes.names[kind], buffer_get_bytes(&snake_case_name), nullptr);
}

bool secrets_is_secret_entry_name(const char *name) {
    return secrets_match_name(NAME_SECRET, name) && !secrets_match_name(NAME_SECRET_METADATA, name) &&
           !secrets_match_name(NAME_AMBIGUOUS_SECRET, name);
}

static bool has_secret_member(Bytes value) {
    g_autoptr(GMatchInfo) match_info = nullptr;
    bool has_match = match_regex(&regexes.string_member, value, &match_info);
    for (; has_match; has_match = g_match_info_next(match_info, nullptr)) {
        g_autofree char *member_name = g_match_info_fetch(match_info, 1);
        if (secrets_is_secret_entry_name(member_name))
            return true;
    }
    return false;
}

bool secrets_is_secret_value(Bytes value) {
    return match_regex(&regexes.secret_value, value, nullptr) ||
           (match_regex(&regexes.structured_value, value, nullptr) && has_secret_member(value));
}

bool secrets_is_random_value(Bytes value) {
    return match_regex(&regexes.random_value, value, nullptr);
}
