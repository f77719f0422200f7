#pragma once

#include <openssl/evp.h>

#include "base/buffer.h"
#include "base/error.h"

/* In lower-case hex. */
typedef struct {
    char text[65];
} Checksum;

typedef EVP_MD_CTX Sha256;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sha256, EVP_MD_CTX_free)

Sha256 *sha256_new(void);
void sha256_update(Sha256 *state, Bytes bytes);
Checksum sha256_finish(Sha256 *state);

Checksum sha256_hash_bytes(Bytes bytes);
[[nodiscard]] bool sha256_hash_file(const char *path, Checksum *checksum, GError **error);
