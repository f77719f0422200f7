#include "export/storage/hdfs_checksum.h"

#include <isa-l/crc.h>

constexpr size_t MD5_SIZE = 16;
constexpr size_t MIN_DIGEST_LIST_SIZE = 32;

/* The MD5 of each block's MD5, which covers the big-endian CRC-32C of each chunk. */
typedef struct {
    uint64_t chunk_size, chunks_per_block; /* `chunks_per_block` is 0 for a file of one block */
    uint64_t chunk_offset, chunk_count;    /* within the current chunk and block */
    uint32_t crc;                          /* of the current chunk, before the final inversion */
    GChecksum *block_digest;
    Buffer block_digests;
} ChecksumState;

static void finish_block(ChecksumState *state) {
    gsize size = MD5_SIZE;
    g_checksum_get_digest(state->block_digest, buffer_extend(&state->block_digests, size), &size);
    g_checksum_reset(state->block_digest);
    state->chunk_count = 0;
}

static void finish_chunk(ChecksumState *state) {
    uint32_t big_endian_crc = GUINT32_TO_BE(~state->crc);
    g_checksum_update(state->block_digest, (const guchar *)&big_endian_crc, sizeof big_endian_crc);
    state->crc = UINT32_MAX;
    state->chunk_offset = 0;
    if (++state->chunk_count == state->chunks_per_block)
        finish_block(state);
}

static bool update_checksum(void *context, Bytes bytes, GError **) {
    ChecksumState *state = context;
    while (bytes.size) {
        size_t size = MIN(bytes.size, state->chunk_size - state->chunk_offset);
        state->crc = crc32_iscsi((unsigned char *)bytes.data, (int)size, state->crc);
        state->chunk_offset += size;
        bytes = bytes_skip(bytes, size);
        if (state->chunk_offset == state->chunk_size)
            finish_chunk(state);
    }
    return true;
}

static char *finish_checksum(ChecksumState *state) {
    if (state->chunk_offset)
        finish_chunk(state);
    if (state->chunk_count)
        finish_block(state);
    /* Hadoop hashes the whole capacity of a buffer that doubles from 32 bytes. */
    Buffer *digests = &state->block_digests;
    size_t padded_size = MIN_DIGEST_LIST_SIZE;
    while (padded_size < digests->size)
        padded_size *= 2;
    while (digests->size < padded_size)
        buffer_append_char(digests, '\0');
    return g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)digests->data, digests->size);
}

bool hdfs_checksum_compare(const StorageContent *content, const char *algorithm, const char *checksum_hex,
                           bool *is_equal, CancelToken *cancel, GError **error) {
    *is_equal = false;
    g_auto(GStrv) groups = g_regex_split_simple("^MD5-of-(\\d+)MD5-of-([1-9]\\d*)CRC32C\\z", algorithm, 0, 0);
    if (g_strv_length(groups) < 3)
        return storage_content_verify(content, nullptr, nullptr, cancel, error);
    g_autoptr(GChecksum) block_digest = g_checksum_new(G_CHECKSUM_MD5);
    ChecksumState state = {.chunks_per_block = g_ascii_strtoull(groups[1], nullptr, 10),
                           .chunk_size = g_ascii_strtoull(groups[2], nullptr, 10),
                           .crc = UINT32_MAX,
                           .block_digest = block_digest};
    bool is_verified = storage_content_verify(content, update_checksum, &state, cancel, error);
    g_autofree char *md5_hex = finish_checksum(&state);
    buffer_clear(&state.block_digests);
    /* The MD5 follows the chunk size (4 bytes) and the chunks per block (8), and may be followed by zeros. */
    constexpr size_t MD5_HEX_OFFSET = 24;
    *is_equal =
        strlen(checksum_hex) > MD5_HEX_OFFSET && g_str_has_prefix(checksum_hex + MD5_HEX_OFFSET, md5_hex);
    return is_verified;
}
