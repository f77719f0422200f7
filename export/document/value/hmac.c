#include "export/document/value/hmac.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/lock.h"
#include "export/document/value/value.h"

/* Stored fingerprints depend on both constants. */
constexpr int KEY_ID_ITERATION_COUNT = 100'000;
static const unsigned char KEY_ID_SALT[] = "rowfold definition fingerprint";

struct HmacEncoder {
    EVP_MAC_CTX *context;
    Buffer text;
};

HmacEncoder *hmac_encoder_new(const char *key) {
    g_assert(key && *key);
    EVP_MAC *algorithm = EVP_MAC_fetch(nullptr, OSSL_MAC_NAME_HMAC, nullptr);
    HmacEncoder *encoder = g_new(HmacEncoder, 1);
    *encoder = (HmacEncoder){.context = algorithm ? EVP_MAC_CTX_new(algorithm) : nullptr};
    EVP_MAC_free(algorithm);
    const OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                                     OSSL_PARAM_construct_end()};
    if (!encoder->context ||
        !EVP_MAC_init(encoder->context, (const unsigned char *)key, strlen(key), parameters))
        g_error("OpenSSL cannot initialize HMAC-SHA-256");
    return encoder;
}

void hmac_encoder_free(HmacEncoder *encoder) {
    EVP_MAC_CTX_free(encoder->context);
    buffer_clear(&encoder->text);
    g_free(encoder);
}

void hmac_encoder_append(HmacEncoder *encoder, Buffer *out, ValueType type, Bytes value) {
    if (!value.data) {
        buffer_append(out, BYTES("null"));
        return;
    }
    Bytes text = value_get_text(type, value, &encoder->text);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    /* With a null key, EVP_MAC_init restores the keyed state. */
    if (!EVP_MAC_init(encoder->context, nullptr, 0, nullptr) ||
        !EVP_MAC_update(encoder->context, (const unsigned char *)text.data, text.size) ||
        !EVP_MAC_final(encoder->context, digest, nullptr, sizeof digest))
        g_error("OpenSSL cannot compute the HMAC-SHA-256 of %zu bytes", text.size);
    value_get_encoder(TYPE_BINARY, AS_HEX)(out, (Bytes){(const char *)digest, sizeof digest});
}

/* The last result is cached, because every sweep and export binds the definitions again. */
uint64_t hmac_derive_key_id(const char *key) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static char *cached_key;
    static uint64_t cached_id;
    SCOPED_LOCK(&mutex);
    if (g_strcmp0(key, cached_key) != 0) {
        if (!PKCS5_PBKDF2_HMAC(key, -1, KEY_ID_SALT, sizeof KEY_ID_SALT - 1, KEY_ID_ITERATION_COUNT,
                               EVP_sha256(), sizeof cached_id, (unsigned char *)&cached_id))
            g_error("OpenSSL cannot compute PBKDF2-HMAC-SHA-256");
        g_free(cached_key);
        cached_key = g_strdup(key);
    }
    return GUINT64_FROM_LE(cached_id);
}
