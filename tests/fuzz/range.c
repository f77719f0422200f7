/* Input: an eight-byte file size, one byte with a right shift count for the size, then a Range header. */
#include "http/range.h"

#include "tests/fuzz/fuzz.h"

static ByteRange make_partial_range(uint64_t first, uint64_t end) {
    return first < end ? (ByteRange){RANGE_PARTIAL, first, end - first}
                       : (ByteRange){RANGE_UNSATISFIABLE, 0, 0};
}

/* A reference implementation of RFC 9110 that uses a regular expression. */
static ByteRange parse_reference_range(const char *header, uint64_t size) {
    static GRegex *pattern;
    /* NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): the enum is a set of flags */
    if (!pattern)
        pattern = g_regex_new("^bytes=[ \t]*([0-9]*)-([0-9]*)[ \t]*\\z", G_REGEX_CASELESS | G_REGEX_RAW, 0,
                              nullptr);
    /* NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange) */

    const ByteRange full_range = {RANGE_FULL, 0, size};
    g_autoptr(GMatchInfo) match = nullptr;
    if (!g_regex_match(pattern, header, 0, &match))
        return full_range;
    g_autofree char *first_text = g_match_info_fetch(match, 1), *last_text = g_match_info_fetch(match, 2);
    uint64_t first = g_ascii_strtoull(first_text, nullptr, 10),
             last = g_ascii_strtoull(last_text, nullptr, 10);
    if (!*first_text)
        return *last_text ? make_partial_range(last > size ? 0 : size - last, size) : full_range;
    if (!*last_text)
        return make_partial_range(first, size);
    return last < first ? full_range : make_partial_range(first, last < size ? last + 1 : size);
}

void fuzz_range(Bytes input) {
    uint64_t size = fuzz_consume_integer(&input, 8) & INT64_MAX;
    size >>= fuzz_consume_integer(&input, 1) % 64;
    g_autofree char *header = g_strndup(input.data, input.size);
    ByteRange range = range_parse(header, size), expected = parse_reference_range(header, size);
    EXPECT(range.offset <= size && range.length <= size - range.offset);
    EXPECT(range.kind != RANGE_PARTIAL || range.length);
    EXPECT(range.kind == expected.kind && range.offset == expected.offset && range.length == expected.length);
}
