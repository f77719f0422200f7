#pragma once

#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* selects the widest SIMD implementation at run time */
#endif

#include "base/buffer.h"

/* XXH3. Its digests are stored, so the algorithm must not change within a format version. */
static inline uint64_t hash_bytes(Bytes bytes) {
    return XXH3_64bits(bytes.data, bytes.size);
}
