#include "export/format/part_reader.h"

#include "base/file.h"
#include "export/storage/compressor.h"
#include "tests/unit.h"

static const Compression compressions[] = {
    {.codec = CODEC_GZIP}, {.codec = CODEC_ZSTD}, {.codec = CODEC_NONE}};

static bool append_document(void *text, Bytes document, GError **) {
    buffer_append(text, document);
    buffer_append_char(text, '\n');
    return true;
}

/* Omits the last `truncated_size` bytes from both the file and the summary. */
static PartSummary write_part(const char *directory, Compression compression, Bytes text,
                              uint64_t document_count, size_t truncated_size) {
    g_autoptr(Compressor) compressor = compressor_new(compression);
    compressor_begin(compressor);
    Bytes stored = compressor_compress(compressor, text, true);
    stored.size -= truncated_size;
    PartSummary part = {.document_count = document_count,
                        .size = stored.size,
                        .raw_size = text.size,
                        .sha256 = sha256_hash_bytes(stored)};
    g_snprintf(part.name, sizeof part.name, "part-00000%s", compression_get_extension(compression));
    g_autofree char *path = g_build_filename(directory, part.name, nullptr);
    CU_ASSERT(file_replace(path, stored, nullptr));
    return part;
}

static bool is_part_corrupt(const char *directory, PartSummary part) {
    g_auto(Buffer) text = {};
    g_autoptr(GError) error = nullptr;
    return !part_read(directory, &part, nullptr, append_document, &text, &error) &&
           error_has_code(error, ERROR_CORRUPT);
}

TEST(documents_round_trip_across_buffer_boundaries) {
    constexpr unsigned SMALL_DOCUMENT_COUNT = 100'000;
    g_auto(Buffer) text = {};
    for (uint64_t i = 0; i < SMALL_DOCUMENT_COUNT; i++)
        buffer_printf(&text, "{\"n\":%" G_GUINT64_FORMAT "}\n", i * UINT64_C(0x9e3779b97f4a7c15));
    memset(buffer_extend(&text, 3 * MIB), '7', 3 * MIB);
    buffer_append_char(&text, '\n');
    const char *directory = unit_create_directory();
    for (size_t i = 0; i < G_N_ELEMENTS(compressions); i++) {
        g_auto(Buffer) actual = {};
        PartSummary part =
            write_part(directory, compressions[i], buffer_get_bytes(&text), SMALL_DOCUMENT_COUNT + 1, 0);
        CU_ASSERT(part_read(directory, &part, nullptr, append_document, &actual, nullptr));
        CU_ASSERT(bytes_equal(buffer_get_bytes(&actual), buffer_get_bytes(&text)));
        part = write_part(directory, compressions[i], BYTES(""), 0, 0);
        CU_ASSERT(part_read(directory, &part, nullptr, append_document, &actual, nullptr));
    }
}

static pthread_mutex_t large_document_mutex = PTHREAD_MUTEX_INITIALIZER;

static bool is_mutex_locked(void) {
    return pthread_mutex_trylock(&large_document_mutex) != 0 ||
           pthread_mutex_unlock(&large_document_mutex) != 0;
}

/* Appends 1 to `states` if the mutex is locked, else 0. Fails on a document that starts with `x`. */
static bool record_mutex_state(void *states, Bytes document, GError **error) {
    buffer_append_char(states, is_mutex_locked() ? '1' : '0');
    return document.data[0] != 'x' || fail_with_code(error, ERROR_FAILED, "injected by the test");
}

TEST(mutex_is_held_only_for_a_large_document) {
    g_auto(Buffer) text = {};
    for (const char *character = "7x"; *character; character++) {
        buffer_append(&text, BYTES("{}\n"));
        memset(buffer_extend(&text, 9 * MIB), *character, 9 * MIB);
        buffer_append_char(&text, '\n');
    }
    const char *directory = unit_create_directory();
    PartSummary part =
        write_part(directory, (Compression){.codec = CODEC_ZSTD}, buffer_get_bytes(&text), 4, 0);
    g_auto(Buffer) states = {};
    CU_ASSERT_FALSE(part_read(directory, &part, &large_document_mutex, record_mutex_state, &states, nullptr));
    ASSERT_BYTES(buffer_get_bytes(&states), "0101");
    CU_ASSERT_FALSE(is_mutex_locked());
}

TEST(part_that_differs_from_its_summary_is_corrupt) {
    const char *directory = unit_create_directory();
    for (size_t i = 0; i < G_N_ELEMENTS(compressions); i++) {
        PartSummary valid = write_part(directory, compressions[i], BYTES("{}\n[]\n"), 2, 0);
        PartSummary mismatched[] = {valid, valid, valid, valid, valid};
        mismatched[0].size++;
        mismatched[1].document_count++;
        mismatched[2].raw_size++;
        mismatched[3].raw_size--;
        mismatched[4].sha256 = sha256_hash_bytes(BYTES("other"));
        CU_ASSERT_FALSE(is_part_corrupt(directory, valid));
        for (size_t j = 0; j < G_N_ELEMENTS(mismatched); j++)
            CU_ASSERT(is_part_corrupt(directory, mismatched[j]));
        CU_ASSERT(
            is_part_corrupt(directory, write_part(directory, compressions[i], BYTES("{}\n[]\n"), 2, 1)));
    }
}
