#include "http/range.h"

#include <glib.h>

/* Saturates at UINT64_MAX, which exceeds any file size. */
static bool parse_integer(const char **text, uint64_t *value) {
    size_t digit_count = strspn(*text, G_CSET_DIGITS);
    *value = digit_count ? g_ascii_strtoull(*text, nullptr, 10) : 0;
    *text += digit_count;
    return digit_count > 0;
}

ByteRange range_parse(const char *header, uint64_t size) {
    const ByteRange full_range = {.kind = RANGE_FULL, .length = size};
    const ByteRange unsatisfiable = {.kind = RANGE_UNSATISFIABLE};
    if (!header || g_ascii_strncasecmp(header, "bytes=", strlen("bytes=")) != 0)
        return full_range;
    const char *text = header + strlen("bytes=");
    text += strspn(text, " \t");
    uint64_t first, last;
    bool has_first = parse_integer(&text, &first);
    if (*text++ != '-')
        return full_range;
    bool has_last = parse_integer(&text, &last);
    if (text[strspn(text, " \t")] || !(has_first || has_last) || (has_first && has_last && last < first))
        return full_range;
    if (!has_first) {
        uint64_t suffix_length = MIN(last, size);
        if (!suffix_length)
            return unsatisfiable;
        return (ByteRange){.kind = RANGE_PARTIAL, .offset = size - suffix_length, .length = suffix_length};
    }
    if (first >= size)
        return unsatisfiable;
    uint64_t last_offset = has_last ? MIN(last, size - 1) : size - 1;
    return (ByteRange){.kind = RANGE_PARTIAL, .offset = first, .length = last_offset - first + 1};
}
