/* Scans the lines and delimited cells of a key list. A `characters` parameter is a set of ASCII characters.
 */
#pragma once

#include "base/buffer.h"

#define LINE_ENDS "\r\n"

bool text_has_prefix(Bytes text, const char *prefix);
bool text_starts_with_any(Bytes text, const char *characters);
bool text_contains_any(Bytes text, const char *characters);
Bytes text_skip_any(Bytes text, const char *characters);

/* Returns the part of `text` before the first of `characters`. */
Bytes text_get_prefix_until(Bytes text, const char *characters);

/* Returns the next line without surrounding white space. Advances `*remaining` to the next non-empty line, or
 * to the end of the text. */
Bytes text_read_line(Bytes *remaining);

/* Whether `character` is white space, such as U+00A0, or a format character, such as U+200B. */
bool text_is_invisible(gunichar character);
Bytes text_trim_invisible(Bytes text);

/* Sets `cell` to the text before the first of `delimiters` that is not within quotes, and moves `*remaining`
 * to that delimiter. Removes surrounding white space and CSV quoting. Returns whether the cell was quoted. */
bool text_read_cell(Bytes *remaining, const char *delimiters, Buffer *cell);
