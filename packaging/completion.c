#include <stdio.h>

#include "cmd/table.h"
#include "packaging/sections.h"

/* An option with a value is followed by `=` and the value's description. */
static void append_options(GString *option_list, const GOptionEntry *options) {
    for (const GOptionEntry *option = options; option && option->long_name; option++) {
        if (option->flags & G_OPTION_FLAG_HIDDEN)
            continue;
        g_autofree char *value = g_strdelimit(g_strconcat("=", option->arg_description, nullptr), " ", '_');
        const char *suffix = option->arg_description ? value : "";
        g_string_append_printf(option_list, "--%s%s ", option->long_name, suffix);
        if (option->short_name)
            g_string_append_printf(option_list, "-%c%s ", option->short_name, suffix);
    }
}

static void print_entry(const char *table, const char *key, const char *text) {
    g_autofree char *quoted = g_shell_quote(text);
    printf("  %s[%s]=%s\n", table, key, quoted);
}

void print_completion_tables(void) {
    g_autoptr(GString) option_list = g_string_new(nullptr);
    append_options(option_list, common_options);
    print_entry("options_by_command", "common", option_list->str);
    for (size_t i = 0; commands[i]; i++) {
        append_options(g_string_truncate(option_list, 0), commands[i]->options);
        print_entry("options_by_command", commands[i]->name, option_list->str);
        print_entry("usage_by_command", commands[i]->name, commands[i]->usage);
    }
}
