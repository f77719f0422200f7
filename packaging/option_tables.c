#include <inttypes.h>
#include <stdio.h>

#include "config/nodes.h"
#include "config/options.h"
#include "packaging/sections.h"

static void print_description(const Option *option) {
    fputs(option->help, stdout);
    bool should_list_choices = option->choices && !strstr(option->help, option->choices[0]);
    for (size_t i = 0; should_list_choices && option->choices[i]; i++)
        printf("%s`%s`%s", i ? ", " : " (", option->choices[i], option->choices[i + 1] ? "" : ")");
    if (option->maximum && option->parse == parse_size) {
        g_autofree char *size = g_format_size_full((guint64)option->maximum, G_FORMAT_SIZE_IEC_UNITS);
        g_autofree char *normalized_size =
            g_utf8_normalize(size, -1, G_NORMALIZE_ALL); /* replaces the no-break space */
        printf(" (at most %s)", normalized_size);
    } else if (option->maximum && option->maximum < INT32_MAX) {
        printf(" (%" PRId64 " to %" PRId64 ")", option->minimum, option->maximum);
    }
}

/* `scope` is the value of the "On" column; null omits the column. */
static void print_rows(const Option *options, const char *prefix, const char *scope) {
    for (const Option *option = options; option->name; option++) {
        if (option->section) {
            g_autofree char *section_prefix = g_strconcat(prefix, option->name, ".", nullptr);
            print_rows(option->section, section_prefix, scope);
            continue;
        }
        printf("| `%s%s` | ", prefix, option->name);
        if (scope)
            printf("%s | ", scope);
        if (option->default_value)
            printf("`%s` ", option->default_value);
        else if (option->documented_default)
            printf("%s ", option->documented_default);
        fputs("| ", stdout);
        print_description(option);
        puts(" |");
    }
}

/* Markdown needs a blank line between a table and a marker. */
#define HEADING "\n| Key | Default | Meaning |\n|---|---|---|"
#define HEADING_WITH_SCOPE "\n| Key | On | Default | Meaning |\n|---|---|---|---|"

void print_settings(void) {
    puts(HEADING);
    print_rows(config_options, "", nullptr);
    print_rows(destination_options, "destinations.NAME.", nullptr);
    puts("");
}

void print_root_keys(void) {
    puts(HEADING_WITH_SCOPE);
    print_rows(root_options, "", "both");
    print_rows(dataset_options, "", "datasets");
    print_rows(dictionary_options, "", "dictionaries");
    puts("");
}

void print_node_keys(void) {
    puts(HEADING);
    print_rows(node_options, "", nullptr);
    puts("");
}

void print_field_keys(void) {
    puts(HEADING_WITH_SCOPE);
    print_rows(conversion_options, "", "`column`, `sql`");
    print_rows(by_options, "", "`lookup`");
    print_rows(required_options, "", "`one`, `lookup`");
    print_rows(join_options, "", "`one`, `many`");
    print_rows(many_options, "", "`many`");
    puts("");
}
