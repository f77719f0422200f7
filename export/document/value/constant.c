#include "export/document/value/constant.h"

#include <openssl/bn.h>

#include "export/document/value/raw_json.h"
#include "export/document/value/value.h"

static bool matches_regex(const char *pattern, const char *text) {
    return g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY, 0);
}

/* Appends the decimal form of `digits`, which are in base `radix`. */
static void append_integer(Buffer *out, const char *digits, unsigned radix) {
    BIGNUM *number = BN_new();
    bool succeeded = number != nullptr;
    for (; succeeded && *digits; digits++)
        succeeded =
            BN_mul_word(number, radix) && BN_add_word(number, (BN_ULONG)g_ascii_xdigit_value(*digits));
    char *decimal = succeeded ? BN_bn2dec(number) : nullptr;
    if (!decimal)
        g_error("cannot convert an integer constant from base %u: out of memory", radix);
    buffer_append(out, bytes_from_string(decimal));
    OPENSSL_free(decimal);
    BN_free(number);
}

static bool append_string(Buffer *out, const char *text, GError **error) {
    /* The YAML parser validates the file, but not the environment variables that it expands. */
    if (!g_utf8_validate(text, -1, nullptr))
        return fail_with_code(error, ERROR_USAGE,
                              "an environment variable in this constant is not valid UTF-8");
    raw_json_append_string(out, bytes_from_string(text));
    return true;
}

static bool append_scalar(void *, Buffer *out, const ConfigYaml *yaml, GError **error) {
    const char *text = yaml->text;
    if (yaml->is_string || !g_utf8_validate(text, -1, nullptr))
        return append_string(out, text, error);
    if (matches_regex("^([-+]?\\.(inf|Inf|INF)|\\.(nan|NaN|NAN))$", text))
        return fail_with_code(error, ERROR_USAGE, "JSON has no number `%s`; quote it to make a string", text);
    if (yaml->kind == CONFIG_YAML_NULL)
        buffer_append(out, BYTES("null"));
    else if (matches_regex("^(true|True|TRUE)$", text))
        buffer_append(out, BYTES("true"));
    else if (matches_regex("^(false|False|FALSE)$", text))
        buffer_append(out, BYTES("false"));
    else if (matches_regex("^0(o[0-7]+|x[0-9a-fA-F]+)$", text))
        append_integer(out, text + 2, text[1] == 'o' ? 8 : 16);
    else if (!value_append_number(out, bytes_from_string(text)))
        return append_string(out, text, error);
    return true;
}

bool constant_append_tree(Buffer *out, const ConfigYaml *yaml, ScalarAppender append, void *context,
                          GError **error) {
    if (!yaml->items)
        return append(context, out, yaml, error);
    bool is_map = yaml->kind == CONFIG_YAML_MAP;
    buffer_append_char(out, is_map ? '{' : '[');
    for (guint i = 0; i < yaml->items->len; i++) {
        if (i)
            buffer_append_char(out, ',');
        if (is_map) {
            if (!append_string(out, config_yaml_get_key(yaml, i)->text, error))
                return false;
            buffer_append_char(out, ':');
        }
        if (!constant_append_tree(out, config_yaml_get_item(yaml, i), append, context, error))
            return false;
    }
    buffer_append_char(out, is_map ? '}' : ']');
    return true;
}

bool constant_append_json(Buffer *out, const ConfigYaml *yaml, GError **error) {
    return constant_append_tree(out, yaml, append_scalar, nullptr, error);
}
