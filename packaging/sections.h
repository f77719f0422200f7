/* The parts of the manual that are generated from the program's own tables. Each prints to standard output.
 */
#pragma once

/* Markdown tables, for docs/configuration.md. */
void print_settings(void);
void print_root_keys(void);
void print_node_keys(void);
void print_field_keys(void);

/* roff, for the man page. */
void print_man_title(void);
void print_man_commands(void);
void print_man_common_options(void);

/* bash, for completion. */
void print_completion_tables(void);
