/* Encodes the values of `as: hmac` fields. */
#pragma once

#include "base/buffer.h"
#include "db/value_type.h"

/* A keyed HMAC-SHA-256 state that is reused for every value. Not thread-safe. */
typedef struct HmacEncoder HmacEncoder;

HmacEncoder *hmac_encoder_new(const char *key);
void hmac_encoder_free(HmacEncoder *encoder);

/* Appends the HMAC of the text of `value` as a JSON string of hex digits, or `null` if `value` is NULL. */
void hmac_encoder_append(HmacEncoder *encoder, Buffer *out, ValueType type, Bytes value);

/* Returns an identifier of `key` for stored fingerprints. The derivation is slow, to resist brute-force key
 * recovery from a fingerprint. Thread-safe. */
uint64_t hmac_derive_key_id(const char *key);
