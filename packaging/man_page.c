#include <stdio.h>

#include "cmd/table.h"
#include "packaging/sections.h"

/* Hyphens and quotes remain ASCII, so that an example can be pasted. */
static void print_escaped_text(const char *text) {
    for (const char *c = text; *c; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n'))
            fputs("\\&", stdout);
        const char *escape = *c == '-'    ? "\\-"
                             : *c == '\\' ? "\\e"
                             : *c == '\'' ? "\\(aq"
                             : *c == '`'  ? "\\(ga"
                             : *c == '~'  ? "\\(ti"
                                          : nullptr;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*c);
    }
}

static void print_affixed_text(const char *prefix, const char *text, const char *suffix) {
    fputs(prefix, stdout);
    print_escaped_text(text);
    fputs(suffix, stdout);
}

static void print_options(const GOptionEntry *options) {
    for (const GOptionEntry *option = options; option && option->long_name; option++) {
        if (option->flags & G_OPTION_FLAG_HIDDEN)
            continue;
        puts(".TP");
        if (option->short_name)
            printf("\\fB\\-%c\\fR, ", option->short_name);
        print_affixed_text("\\fB\\-\\-", option->long_name, "\\fR");
        if (option->arg_description)
            print_affixed_text(" \\fI", option->arg_description, "\\fR");
        print_affixed_text("\n", option->description, "\n");
    }
}

void print_man_title(void) {
    puts(".TH ROWFOLD 1 \"\" \"rowfold " ROWFOLD_VERSION "\" \"User Commands\"");
}

void print_man_commands(void) {
    for (size_t i = 0; commands[i]; i++) {
        print_affixed_text(".SS rowfold ", commands[i]->name, " ");
        print_affixed_text("", commands[i]->usage, "\n");
        print_affixed_text("", commands[i]->summary, ".\n");
        print_options(commands[i]->options);
        print_affixed_text(".PP\n.EX\n", commands[i]->examples, "\n.EE\n");
    }
}

void print_man_common_options(void) {
    print_options(common_options);
}
