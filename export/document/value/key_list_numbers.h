/* Lists of numeric keys without a heading. */
#pragma once

#include "export/document/value/key_list_items.h"

/* `text` is valid UTF-8, and part of `parser->input`. */
[[nodiscard]] bool key_list_parse_numbers(KeyListParser *parser, Bytes text, GError **error);
