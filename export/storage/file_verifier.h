/* Compares a file with the size and SHA-256 that a manifest records. */
#pragma once

#include "base/file.h"
#include "base/sha256.h"

constexpr uint64_t UNKNOWN_FILE_SIZE = UINT64_MAX;

typedef struct {
    uint64_t size;          /* in bytes, or UNKNOWN_FILE_SIZE */
    const Checksum *sha256; /* borrowed; null skips the content, in file_verify only */
} ExpectedFile;

typedef enum {
    FILE_DEFECT_NONE,
    FILE_DEFECT_MISSING,
    FILE_DEFECT_TOO_SHORT,
    FILE_DEFECT_TOO_LONG,
    FILE_DEFECT_CORRUPT,
} FileDefect;

/* Verifies content that arrives in chunks. Not thread-safe. */
typedef struct {
    ExpectedFile expected;
    Sha256 *sha256;
    uint64_t size; /* in bytes, so far */
} FileVerifier;

FileVerifier file_verifier_create(ExpectedFile expected);
void file_verifier_clear(FileVerifier *verifier);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FileVerifier, file_verifier_clear)

void file_verifier_update(FileVerifier *verifier, Bytes chunk);

/* Whether the chunks so far are the expected file. More chunks may follow. */
bool file_verifier_is_valid(const FileVerifier *verifier);

/* Verifies the file at `path`, passing its chunks to `consume`, which may be null. If the file is absent or
 * differs, sets `*defect` and fails with a message that omits `path`. If reading or `consume` fails,
 * `*defect` is FILE_DEFECT_NONE. */
[[nodiscard]] bool file_verify(const char *path, ExpectedFile expected, FileConsumer consume, void *context,
                               FileDefect *defect, GError **error);
