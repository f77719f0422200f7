#include "export/document/value/raw_json.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "export/document/value/surrogates.h"

constexpr size_t MAX_ESCAPE_LENGTH = 6;
constexpr size_t ESCAPE_CHUNK_SIZE = 16 * KIB;

static inline bool is_special_byte(uint8_t c) {
    return c < 0x20 || c == '"' || c == '\\' || c == SURROGATE_LEAD;
}

#ifdef __SSE2__
constexpr size_t SIMD_WIDTH = 16;

static inline __m128i load_vector(const char *in) {
    return _mm_loadu_si128((const __m128i *)(const void *)in);
}

static inline unsigned get_special_mask(__m128i bytes) {
    __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1F)), bytes);
    __m128i quoting =
        _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')), _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
    __m128i lead = _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)SURROGATE_LEAD));
    return (unsigned)_mm_movemask_epi8(_mm_or_si128(_mm_or_si128(control, lead), quoting));
}

/* Checks 4 to 15 bytes, loaded as four overlapping 32-bit words. */
static inline bool is_short_text_plain(const char *in, size_t size) {
    size_t inner_offset = size / 8 * 4;
    int32_t words[4];
    memcpy(&words[0], in, 4);
    memcpy(&words[1], in + inner_offset, 4);
    memcpy(&words[2], in + size - 4 - inner_offset, 4);
    memcpy(&words[3], in + size - 4, 4);
    return !get_special_mask(_mm_set_epi32(words[0], words[1], words[2], words[3]));
}
#endif

/* Copies up to the first special byte and returns its offset. May write past it, within `size`. */
static inline size_t copy_plain_bytes(char *out, const char *in, size_t size) {
    size_t offset = 0;
#ifdef __SSE2__
    if (size >= 4 && size < SIMD_WIDTH && is_short_text_plain(in, size))
        return (size_t)(bytes_copy(out, (Bytes){in, size}) - out);
    for (; size >= SIMD_WIDTH && offset < size; offset += SIMD_WIDTH) {
        /* The last vector overlaps the previous vector, so nothing is read past the end. */
        offset = MIN(offset, size - SIMD_WIDTH);
        __m128i bytes = load_vector(in + offset);
        _mm_storeu_si128((__m128i *)(void *)(out + offset), bytes);
        unsigned special_mask = get_special_mask(bytes);
        if (special_mask)
            return offset + (size_t)__builtin_ctz(special_mask);
    }
#endif
    for (; offset < size && !is_special_byte((uint8_t)in[offset]); offset++)
        out[offset] = in[offset];
    return offset;
}

/* Returns the offset of the first special byte from `offset` on, or `text.size`. */
static inline size_t skip_plain_bytes(Bytes text, size_t offset) {
#ifdef __SSE2__
    for (; offset + SIMD_WIDTH <= text.size; offset += SIMD_WIDTH) {
        unsigned special_mask = get_special_mask(load_vector(text.data + offset));
        if (special_mask)
            return offset + (size_t)__builtin_ctz(special_mask);
    }
#endif
    while (offset < text.size && !is_special_byte((uint8_t)text.data[offset]))
        offset++;
    return offset;
}

static char *write_escape(char *out, char c) {
    static const char digits[] = "0123456789abcdef";
    static const char letters[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    *out++ = '\\';
    if (letters[(uint8_t)c]) {
        *out++ = letters[(uint8_t)c];
        return out;
    }
    const char code[] = {'u', '0', '0', digits[c >> 4], digits[c & 15]};
    return mempcpy(out, code, sizeof code);
}

typedef enum { SURROGATES_REPLACE, SURROGATES_JOIN, SURROGATES_COPY } SurrogateMode;

static void append_quoted_string(Buffer *out, Bytes utf8, SurrogateMode mode) {
    const char *in = utf8.data, *end = in + utf8.size;
    buffer_append_char(out, '"');
    /* In chunks, so that a large value does not reserve six times its size. */
    do {
        const char *chunk_end = in + MIN((size_t)(end - in), ESCAPE_CHUNK_SIZE);
        char *cursor = buffer_reserve(out, MAX_ESCAPE_LENGTH * (size_t)(chunk_end - in) + 1);
        while (in < chunk_end) {
            size_t plain_size = copy_plain_bytes(cursor, in, (size_t)(chunk_end - in));
            in += plain_size;
            cursor += plain_size;
            if (in == chunk_end)
                break;
            if (mode != SURROGATES_COPY && surrogate_starts_at(in, end)) {
                gunichar character = mode == SURROGATES_JOIN ? surrogates_decode_pair(in, end) : 0;
                cursor += g_unichar_to_utf8(character ? character : U'\uFFFD', cursor);
                in += character ? 2 * SURROGATE_SIZE : SURROGATE_SIZE;
            } else if ((uint8_t)*in == SURROGATE_LEAD) {
                *cursor++ = *in++;
            } else {
                cursor = write_escape(cursor, *in++);
            }
        }
        buffer_commit(out, cursor);
    } while (in < end);
    out->data[out->size++] = '"';
}

void raw_json_append_string(Buffer *out, Bytes utf8) {
    append_quoted_string(out, utf8, SURROGATES_REPLACE);
}

void raw_json_append_text(Buffer *out, Bytes utf8) {
    append_quoted_string(out, utf8, SURROGATES_JOIN);
}

void raw_json_append_lossless(Buffer *out, Bytes utf8) {
    append_quoted_string(out, utf8, SURROGATES_COPY);
}

static size_t skip_digits(Bytes text, size_t offset) {
    while (offset < text.size && (uint8_t)(text.data[offset] - '0') < 10)
        offset++;
    return offset;
}

static inline bool has_char_at(Bytes text, size_t offset, char c) {
    return offset < text.size && text.data[offset] == c;
}

size_t raw_json_scan_number(Bytes text) {
    size_t start = has_char_at(text, 0, '-');
    size_t offset = has_char_at(text, start, '0') ? start + 1 : skip_digits(text, start);
    if (offset > start && has_char_at(text, offset, '.')) {
        start = offset + 1;
        offset = skip_digits(text, start);
    }
    if (offset > start && (has_char_at(text, offset, 'e') || has_char_at(text, offset, 'E'))) {
        start = offset + 1 + (has_char_at(text, offset + 1, '+') || has_char_at(text, offset + 1, '-'));
        offset = skip_digits(text, start);
    }
    return offset > start ? offset : 0;
}

/* Returns the code unit of the `\uXXXX` at `offset`, or -1. */
static int parse_unicode_escape(Bytes text, size_t offset) {
    if (text.size < offset + MAX_ESCAPE_LENGTH || text.data[offset] != '\\' || text.data[offset + 1] != 'u')
        return -1;
    int code_unit = 0;
    for (size_t i = offset + 2; i < offset + MAX_ESCAPE_LENGTH; i++) {
        if (!g_ascii_isxdigit(text.data[i]))
            return -1;
        code_unit = code_unit * 16 + g_ascii_xdigit_value(text.data[i]);
    }
    return code_unit;
}

size_t raw_json_scan_string(Bytes text, bool *has_escapes) {
    *has_escapes = false;
    if (!has_char_at(text, 0, '"'))
        return 0;
    for (size_t offset = skip_plain_bytes(text, 1); offset < text.size;
         offset = skip_plain_bytes(text, offset + 1)) {
        uint8_t c = (uint8_t)text.data[offset];
        if (c == '"')
            return offset + 1;
        if (c < 0x20 || surrogate_starts_at(text.data + offset, text.data + text.size))
            return 0;
        if (c == '\\') {
            bool is_short_escape = offset + 1 < text.size && text.data[offset + 1] &&
                                   strchr("\"\\/bfnrt", text.data[offset + 1]);
            if (!is_short_escape && parse_unicode_escape(text, offset) < 0)
                return 0;
            *has_escapes = true;
            offset++;
        }
    }
    return 0;
}

static size_t scan_literal(Bytes text, Bytes literal) {
    return text.size >= literal.size && memcmp(text.data, literal.data, literal.size) == 0 ? literal.size : 0;
}

size_t raw_json_scan_scalar(Bytes text) {
    switch (text.size ? text.data[0] : 0) {
    case '"':
        return raw_json_scan_string(text, &(bool){});
    case 't':
        return scan_literal(text, BYTES("true"));
    case 'f':
        return scan_literal(text, BYTES("false"));
    case 'n':
        return scan_literal(text, BYTES("null"));
    default:
        return raw_json_scan_number(text);
    }
}

typedef struct {
    Bytes remaining; /* starts at a token, or is empty */
    char *cursor;
    char *bracket_stack; /* the pending closing brackets; grows downwards */
} JsonCompactor;

/* Copies a token, and skips the white space after it. */
static inline void copy_token(JsonCompactor *compactor, size_t length) {
    Bytes remaining = compactor->remaining;
    compactor->cursor = bytes_copy(compactor->cursor, (Bytes){remaining.data, length});
    while (length < remaining.size && (uint8_t)remaining.data[length] <= ' ' &&
           (remaining.data[length] == ' ' || remaining.data[length] == '\n' ||
            remaining.data[length] == '\r' || remaining.data[length] == '\t'))
        length++;
    compactor->remaining = bytes_skip(remaining, length);
}

static inline bool copy_char(JsonCompactor *compactor, char c) {
    if (!has_char_at(compactor->remaining, 0, c))
        return false;
    copy_token(compactor, 1);
    return true;
}

static inline bool copy_scalar(JsonCompactor *compactor) {
    size_t length = raw_json_scan_scalar(compactor->remaining);
    copy_token(compactor, length);
    return length > 0;
}

/* Copies any opening brackets, up to the end of the first scalar or empty container. */
static inline bool copy_member(JsonCompactor *compactor) {
    for (;;) {
        if (*compactor->bracket_stack == '}' && !(has_char_at(compactor->remaining, 0, '"') &&
                                                  copy_scalar(compactor) && copy_char(compactor, ':')))
            return false;
        char closing_bracket = (char)(copy_char(compactor, '{')   ? '}'
                                      : copy_char(compactor, '[') ? ']'
                                                                  : '\0');
        if (!closing_bracket)
            return copy_scalar(compactor);
        if (copy_char(compactor, closing_bracket))
            return true;
        *--compactor->bracket_stack = closing_bracket;
    }
}

[[gnu::flatten]] bool raw_json_append_compact(Buffer *out, Bytes json) {
    /* Neither the output nor the stack of brackets exceeds the input size, so one reservation fits both. */
    char *cursor = buffer_reserve(out, 2 * json.size + 1);
    JsonCompactor compactor = {.remaining = json, .cursor = cursor, .bracket_stack = cursor + 2 * json.size};
    *compactor.bracket_stack = '\0';
    copy_token(&compactor, 0);
    do {
        if (!copy_member(&compactor))
            return false;
        while (*compactor.bracket_stack && copy_char(&compactor, *compactor.bracket_stack))
            compactor.bracket_stack++;
    } while (*compactor.bracket_stack && copy_char(&compactor, ','));
    if (*compactor.bracket_stack || compactor.remaining.size)
        return false;
    buffer_commit(out, compactor.cursor);
    return true;
}

void raw_json_append_unquoted(Buffer *out, Bytes scalar) {
    static const char letters[] = "bfnrt", plain[] = "\b\f\n\r\t";
    if (scalar.data[0] != '"') {
        buffer_append(out, scalar);
        return;
    }
    for (size_t offset = 1; offset + 1 < scalar.size; offset++) {
        int code_unit = parse_unicode_escape(scalar, offset);
        if (code_unit >= 0) {
            offset += MAX_ESCAPE_LENGTH - 1;
            int low_surrogate =
                (code_unit & 0xFC00) == 0xD800 ? parse_unicode_escape(scalar, offset + 1) : -1;
            if (low_surrogate >= 0 && (low_surrogate & 0xFC00) == 0xDC00) {
                code_unit = 0x10000 + ((code_unit & 0x3FF) << 10) + (low_surrogate & 0x3FF);
                offset += MAX_ESCAPE_LENGTH;
            }
            char *cursor = buffer_reserve(out, MAX_ESCAPE_LENGTH);
            buffer_commit(out, cursor + g_unichar_to_utf8((gunichar)code_unit, cursor));
        } else if (scalar.data[offset] == '\\') {
            const char *letter = strchr(letters, scalar.data[++offset]);
            buffer_append_char(out, (char)(letter ? plain[letter - letters] : scalar.data[offset]));
        } else {
            const char *backslash = memchr(scalar.data + offset, '\\', scalar.size - 1 - offset);
            size_t end = backslash ? (size_t)(backslash - scalar.data) : scalar.size - 1;
            buffer_append(out, (Bytes){scalar.data + offset, end - offset});
            offset = end - 1;
        }
    }
}

bool raw_json_next_element(Bytes *remaining, Bytes *element) {
    if (remaining->size <= 2) /* `[]`, or the closing bracket */
        return false;
    *remaining = bytes_skip(*remaining, 1);
    size_t offset = raw_json_scan_value(*remaining);
    *element = (Bytes){remaining->data, offset};
    *remaining = bytes_skip(*remaining, offset);
    return true;
}

static void start_line(Buffer *out, size_t depth) {
    constexpr size_t MAX_INDENT_DEPTH = 100;
    size_t indent = 2 * MIN(depth, MAX_INDENT_DEPTH);
    buffer_append_char(out, '\n');
    memset(buffer_extend(out, indent), ' ', indent);
}

void raw_json_append_pretty(Buffer *out, Bytes json) {
    for (size_t depth = 0; json.size;) {
        char c = json.data[0];
        bool is_opening = c == '{' || c == '[',
             is_empty = is_opening && (json.data[1] == '}' || json.data[1] == ']');
        size_t length = is_empty ? 2 : MAX(raw_json_scan_scalar(json), 1);
        if (c == '}' || c == ']')
            start_line(out, --depth);
        buffer_append(out, (Bytes){json.data, length});
        if (c == ':')
            buffer_append_char(out, ' ');
        else if (c == ',')
            start_line(out, depth);
        else if (is_opening && !is_empty)
            start_line(out, ++depth);
        json = bytes_skip(json, length);
    }
}
