#include "export/storage/file_verifier.h"

#include "tests/unit.h"

static FileDefect get_defect(const char *path, uint64_t expected_size, Bytes expected_content) {
    Checksum sha256 = sha256_hash_bytes(expected_content);
    FileDefect defect;
    bool is_valid =
        file_verify(path, (ExpectedFile){expected_size, &sha256}, nullptr, nullptr, &defect, nullptr);
    CU_ASSERT(is_valid == (defect == FILE_DEFECT_NONE));
    return defect;
}

TEST(file_verify_classifies_each_defect) {
    const char *directory = unit_create_directory();
    g_autofree char *path = g_build_filename(directory, "part", nullptr);
    CU_ASSERT(get_defect(path, 3, BYTES("abc")) == FILE_DEFECT_MISSING);
    REQUIRE(file_replace(path, BYTES("abc"), nullptr));
    CU_ASSERT(get_defect(path, 3, BYTES("abc")) == FILE_DEFECT_NONE);
    CU_ASSERT(get_defect(path, UNKNOWN_FILE_SIZE, BYTES("abc")) == FILE_DEFECT_NONE);
    CU_ASSERT(get_defect(path, 4, BYTES("abc")) == FILE_DEFECT_TOO_SHORT);
    CU_ASSERT(get_defect(path, 2, BYTES("abc")) == FILE_DEFECT_TOO_LONG);
    CU_ASSERT(get_defect(path, 3, BYTES("abd")) == FILE_DEFECT_CORRUPT);
    CU_ASSERT(get_defect(directory, UNKNOWN_FILE_SIZE, BYTES("abc")) == FILE_DEFECT_CORRUPT);
}

TEST(file_verifier_accepts_chunks_after_a_check) {
    Checksum sha256 = sha256_hash_bytes(BYTES("abc"));
    g_auto(FileVerifier) verifier = file_verifier_create((ExpectedFile){3, &sha256});
    file_verifier_update(&verifier, BYTES("ab"));
    CU_ASSERT_FALSE(file_verifier_is_valid(&verifier));
    file_verifier_update(&verifier, BYTES("c"));
    CU_ASSERT(file_verifier_is_valid(&verifier));
}
