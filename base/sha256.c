#include "base/sha256.h"

#include "base/file_io.h"

Sha256 *sha256_new(void) {
    Sha256 *state = EVP_MD_CTX_new();
    if (!state || !EVP_DigestInit_ex(state, EVP_sha256(), nullptr))
        g_error("OpenSSL has no SHA-256");
    return state;
}

void sha256_update(Sha256 *state, Bytes bytes) {
    EVP_DigestUpdate(state, bytes.data, bytes.size);
}

Checksum sha256_finish(Sha256 *state) {
    unsigned char digest[32];
    EVP_DigestFinal_ex(state, digest, nullptr);
    g_auto(Buffer) hex = {};
    buffer_append_hex(&hex, (Bytes){(const char *)digest, sizeof digest});
    Checksum checksum;
    g_strlcpy(checksum.text, buffer_get_string(&hex), sizeof checksum.text);
    return checksum;
}

Checksum sha256_hash_bytes(Bytes bytes) {
    g_autoptr(Sha256) state = sha256_new();
    sha256_update(state, bytes);
    return sha256_finish(state);
}

static bool hash_chunk(void *state, Bytes chunk, GError **) {
    sha256_update(state, chunk);
    return true;
}

bool sha256_hash_file(const char *path, Checksum *checksum, GError **error) {
    g_autoptr(Sha256) state = sha256_new();
    if (!file_read(path, hash_chunk, state, error))
        return false;
    *checksum = sha256_finish(state);
    return true;
}
