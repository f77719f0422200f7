/* Prints a file with new text between each `generated: NAME` line and the next `end generated` line. */
#include <glib.h>
#include <stdio.h>

#include "packaging/sections.h"

#define START_MARKER "generated: "
#define END_MARKER "end generated"

static const struct {
    const char *name;
    void (*print)(void);
} sections[] = {
    {"settings", print_settings},
    {"root-keys", print_root_keys},
    {"node-keys", print_node_keys},
    {"field-keys", print_field_keys},
    {"title", print_man_title},
    {"commands", print_man_commands},
    {"common-options", print_man_common_options},
    {"completion", print_completion_tables},
};

static bool print_section(const char *marker) {
    g_autofree char *name = g_strndup(marker, strcspn(marker, " "));
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (g_str_equal(sections[i].name, name)) {
            sections[i].print();
            return true;
        }
    return false;
}

static int report_failure(const char *subject, const char *message) {
    fprintf(stderr, "fill_manual: %s: %s\n", subject, message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return report_failure("usage", "fill_manual FILE");
    g_autofree char *text = nullptr;
    g_autoptr(GError) error = nullptr;
    if (!g_file_get_contents(argv[1], &text, nullptr, &error))
        return report_failure(argv[1], error->message);

    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    bool is_in_section = false;
    for (char **line = lines; *line; line++) {
        if (is_in_section && !strstr(*line, END_MARKER))
            continue;
        puts(*line);
        const char *start = strstr(*line, START_MARKER);
        is_in_section = start != nullptr;
        if (start && !print_section(start + strlen(START_MARKER)))
            return report_failure(*line, "there is no such section");
    }
    if (is_in_section)
        return report_failure(argv[1], "a section lacks its `" END_MARKER "` line");
    return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS
                                                  : report_failure("output", "cannot be written");
}
