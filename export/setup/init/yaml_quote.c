#include "export/setup/init/yaml_quote.h"

static bool needs_escape(gunichar c) {
    return c < ' ' || (c >= 0x7F && c <= 0x9F) || c == 0x2028 || c == 0x2029 || c == 0xFEFF || c == 0xFFFE ||
           c == 0xFFFF;
}

static bool is_plain_scalar(const char *text) {
    static const char *const reserved_words[] = {"null", "true", "false", "yes", "no",
                                                 "on",   "off",  "y",     "n",   nullptr};
    g_autofree char *lowercase_text = g_ascii_strdown(text, -1);
    for (const char *c = text; *c; c = g_utf8_next_char(c))
        if (!g_unichar_isalnum(g_utf8_get_char(c)) && !strchr(c == text ? "_/" : "_/.-", *c))
            return false;
    return *text && !g_strv_contains(reserved_words, lowercase_text);
}

const char *quote_yaml_scalar(Arena *arena, const char *text) {
    g_autofree char *valid_text = g_utf8_make_valid(text, -1);
    if (is_plain_scalar(valid_text))
        return arena_strdup(arena, valid_text);
    g_autoptr(GString) quoted = g_string_new(nullptr);
    for (const char *c = valid_text; *c; c = g_utf8_next_char(c)) {
        gunichar character = g_utf8_get_char(c);
        if (*c == '"' || *c == '\\' || g_str_has_prefix(c, "${"))
            g_string_append_c(quoted, *c == '$' ? '$' : '\\');
        if (needs_escape(character))
            g_string_append_printf(quoted, "\\u%04x", character);
        else
            g_string_append_unichar(quoted, character);
    }
    return arena_printf(arena, "\"%s\"", quoted->str);
}

const char *format_yaml_column_names(Arena *arena, const GPtrArray *columns) {
    g_auto(Buffer) names = {};
    for (guint i = 0; i < columns->len; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", quote_yaml_scalar(arena, columns_get(columns, i)->name));
    return arena_strdup(arena, buffer_get_string(&names));
}
