#pragma once

#include "base/hash.h"

/* The stored summary of a document: a hash to detect changes, and its size in bytes. */
typedef struct {
    uint64_t hash;
    uint32_t size;
} Digest;

static inline Digest compute_digest(Bytes document) {
    return (Digest){hash_bytes(document), (uint32_t)document.size};
}
