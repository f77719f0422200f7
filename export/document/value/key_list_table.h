/* Key lists with a heading: CSV, tab-separated text, and the boxed table of the mysql client. In each
 * function, `text` is valid UTF-8 without leading empty lines, and part of `parser->input`. */
#pragma once

#include "export/document/value/key_list_items.h"

/* Returns the cell delimiters if the first line of `text` is a heading, else null. */
const char *key_list_detect_heading(const Key *key, Bytes text);
[[nodiscard]] bool key_list_parse_delimited_table(KeyListParser *parser, Bytes text, const char *delimiters,
                                                  GError **error);

bool key_list_is_boxed_table(Bytes text);
[[nodiscard]] bool key_list_parse_boxed_table(KeyListParser *parser, Bytes text, GError **error);
