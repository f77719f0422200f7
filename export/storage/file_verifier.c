#include "export/storage/file_verifier.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

FileVerifier file_verifier_create(ExpectedFile expected) {
    g_assert(expected.sha256);
    return (FileVerifier){.expected = expected, .sha256 = sha256_new()};
}

void file_verifier_clear(FileVerifier *verifier) {
    g_clear_pointer(&verifier->sha256, EVP_MD_CTX_free);
}

void file_verifier_update(FileVerifier *verifier, Bytes chunk) {
    sha256_update(verifier->sha256, chunk);
    verifier->size += chunk.size;
}

static bool has_expected_size(ExpectedFile expected, uint64_t size) {
    return expected.size == UNKNOWN_FILE_SIZE || size == expected.size;
}

bool file_verifier_is_valid(const FileVerifier *verifier) {
    g_autoptr(Sha256) copy = sha256_new();
    EVP_MD_CTX_copy_ex(copy, verifier->sha256);
    Checksum actual = sha256_finish(copy);
    return has_expected_size(verifier->expected, verifier->size) &&
           g_str_equal(actual.text, verifier->expected.sha256->text);
}

typedef struct {
    FileVerifier *verifier;
    FileConsumer consume;
    void *context;
} VerifyingSink;

static bool verify_chunk(void *context, Bytes chunk, GError **error) {
    const VerifyingSink *sink = context;
    file_verifier_update(sink->verifier, chunk);
    return !sink->consume || sink->consume(sink->context, chunk, error);
}

static bool verify_metadata(const char *path, ExpectedFile expected, FileDefect *defect, GError **error) {
    struct stat status;
    if (stat(path, &status) != 0) {
        bool is_missing = errno == ENOENT;
        *defect = is_missing ? FILE_DEFECT_MISSING : FILE_DEFECT_CORRUPT;
        return fail_with_code(error, is_missing ? ERROR_NOT_FOUND : ERROR_FAILED, "%s", g_strerror(errno));
    }
    if (!S_ISREG(status.st_mode)) {
        *defect = FILE_DEFECT_CORRUPT;
        return fail_with_code(error, ERROR_CORRUPT, "it is not a regular file");
    }
    uint64_t size = (uint64_t)status.st_size;
    if (has_expected_size(expected, size))
        return true;
    *defect = size < expected.size ? FILE_DEFECT_TOO_SHORT : FILE_DEFECT_TOO_LONG;
    return fail_with_code(error, ERROR_CORRUPT, "%" PRIu64 " bytes, not %" PRIu64, size, expected.size);
}

bool file_verify(const char *path, ExpectedFile expected, FileConsumer consume, void *context,
                 FileDefect *defect, GError **error) {
    *defect = FILE_DEFECT_NONE;
    if (!verify_metadata(path, expected, defect, error))
        return false;
    if (!expected.sha256)
        return true;
    g_auto(FileVerifier) verifier = file_verifier_create(expected);
    VerifyingSink sink = {.verifier = &verifier, .consume = consume, .context = context};
    if (!file_read(path, verify_chunk, &sink, error))
        return false;
    if (file_verifier_is_valid(&verifier))
        return true;
    *defect = FILE_DEFECT_CORRUPT;
    return fail_with_code(error, ERROR_CORRUPT, "its SHA-256 is not the manifest's");
}
