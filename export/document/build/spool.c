#include "export/document/build/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/allocator.h"
#include "base/lock.h"
#include "base/vector.h"
#include "export/document/build/row_codec.h"

constexpr size_t SPOOL_BLOCK_SIZE = 16 * KIB;

constexpr size_t CACHE_LINE_SIZE = 64;

/* The kernel serializes writes to one file, so the bins are distributed over several files. */
constexpr size_t FILE_COUNT = 8;

/* A row is this header, then the encoding of row_codec.h. */
typedef struct [[gnu::packed]] {
    uint64_t join_value; /* the low 64 bits */
    uint32_t size;       /* of the row, without this header */
} SpoolRowHeader;
static_assert(sizeof(SpoolRowHeader) == 12);

typedef struct {
    uint64_t offset;
    size_t size;
} SpoolBlock;

typedef struct {
    pthread_mutex_t mutex; /* guards `write_buffer` and `blocks` until the spool is sealed */
    Buffer write_buffer;
    VECTOR(SpoolBlock) blocks;
    atomic_bool is_prefetched;
} SpoolBin;

typedef struct {
    int descriptor;
    atomic_uint_fast64_t size;
} SpoolFile;

struct Spool {
    char *directory;
    size_t column_count, bin_count;
    Int128 *bounds;
    SpoolBin *bins;
    SpoolFile files[FILE_COUNT];
};

Spool *spool_new(const char *directory, size_t column_count, const Int128 *bounds, size_t bound_count,
                 GError **error) {
    g_autoptr(Spool) spool = g_new(Spool, 1);
    *spool = (Spool){.directory = g_strdup(directory),
                     .column_count = column_count,
                     .bin_count = bound_count + 1,
                     .bounds = g_memdup2(bounds, bound_count * sizeof *bounds),
                     .bins = g_new0(SpoolBin, bound_count + 1)};
    for (size_t i = 0; i < spool->bin_count; i++)
        pthread_mutex_init(&spool->bins[i].mutex, nullptr);
    for (size_t i = 0; i < FILE_COUNT; i++)
        spool->files[i].descriptor = -1;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        spool->files[i].descriptor = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        if (spool->files[i].descriptor < 0) {
            error_set_from_errno(error, "cannot create an O_TMPFILE spool file in %s", directory);
            return nullptr;
        }
    }
    return g_steal_pointer(&spool);
}

void spool_free(Spool *spool) {
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (spool->files[i].descriptor >= 0)
            close(spool->files[i].descriptor);
    for (SpoolBin *bin = spool->bins; bin < spool->bins + spool->bin_count; bin++) {
        pthread_mutex_destroy(&bin->mutex);
        buffer_clear(&bin->write_buffer);
        vector_clear(&bin->blocks);
    }
    g_free(spool->bins);
    g_free(spool->bounds);
    g_free(spool->directory);
    g_free(spool);
}

static inline size_t find_bin_index(const Spool *spool, Int128 value) {
    size_t first_index = 0;
    for (size_t count = spool->bin_count; count > 1; count -= count / 2) {
        size_t half_count = count / 2;
        first_index += spool->bounds[first_index + half_count - 1] <= value ? half_count : 0;
    }
    return first_index;
}

static bool write_block(Spool *spool, size_t bin_index, GError **error) {
    SpoolBin *bin = &spool->bins[bin_index];
    SpoolFile *file = &spool->files[bin_index % FILE_COUNT];
    /* Padded so that blocks share no page, which allows the kernel to handle a block's pages as one unit. */
    size_t padded_size =
        (bin->write_buffer.size + SPOOL_BLOCK_SIZE - 1) / SPOOL_BLOCK_SIZE * SPOOL_BLOCK_SIZE;
    SpoolBlock block = {atomic_fetch_add(&file->size, padded_size), bin->write_buffer.size};
    memset(buffer_extend(&bin->write_buffer, padded_size - block.size), 0, padded_size - block.size);
    errno = ENOSPC; /* reported for a short write, which does not set errno */
    if (pwrite(file->descriptor, bin->write_buffer.data, padded_size, (off_t)block.offset) !=
        (ssize_t)padded_size)
        return fail_errno(error, "cannot write a spool in %s", spool->directory);
    vector_append(&bin->blocks, block);
    buffer_reset(&bin->write_buffer, 2 * SPOOL_BLOCK_SIZE);
    return true;
}

bool spool_add(Spool *spool, const Row *row, unsigned join_column, GError **error) {
    if (!row->values[join_column])
        return true;
    Int128 join_value = tuple_parse_integer(row_get_value(row, join_column));
    size_t max_row_size = sizeof(SpoolRowHeader) + row_codec_get_max_size(row, spool->column_count);
    size_t bin_index = find_bin_index(spool, join_value);
    SpoolBin *bin = &spool->bins[bin_index];
    SCOPED_LOCK(&bin->mutex);
    if (bin->write_buffer.size && bin->write_buffer.size + max_row_size > SPOOL_BLOCK_SIZE &&
        !write_block(spool, bin_index, error))
        return false;
    char *start = buffer_reserve(&bin->write_buffer,
                                 bin->write_buffer.size ? max_row_size : MAX(max_row_size, SPOOL_BLOCK_SIZE));
    char *cursor = row_codec_encode(start + sizeof(SpoolRowHeader), row, spool->column_count);
    memcpy(start,
           &(SpoolRowHeader){(uint64_t)join_value,
                             (uint32_t)((size_t)(cursor - start) - sizeof(SpoolRowHeader))},
           sizeof(SpoolRowHeader));
    buffer_commit(&bin->write_buffer, cursor);
    /* The bins together exceed the CPU cache, so prefetch the memory for this bin's next row. */
    for (size_t prefetch_offset = CACHE_LINE_SIZE;
         prefetch_offset <= MIN(max_row_size, bin->write_buffer.capacity - bin->write_buffer.size);
         prefetch_offset += CACHE_LINE_SIZE)
        __builtin_prefetch(cursor + prefetch_offset, 1);
    return true;
}

bool spool_seal(Spool *spool, GError **error) {
    for (size_t i = 0; i < spool->bin_count; i++) {
        if (spool->bins[i].write_buffer.size && !write_block(spool, i, error))
            return false;
        buffer_clear(&spool->bins[i].write_buffer);
    }
    allocator_trim();
    return true;
}

/* Starts readahead, so that blocks evicted from the page cache are read concurrently. */
static void prefetch_blocks(const Spool *spool, size_t bin_index) {
    const SpoolBin *bin = &spool->bins[bin_index];
    for (size_t i = 0; i < bin->blocks.count; i++) {
        SpoolBlock block = bin->blocks.items[i];
        posix_fadvise(spool->files[bin_index % FILE_COUNT].descriptor, (off_t)block.offset, (off_t)block.size,
                      POSIX_FADV_WILLNEED);
    }
}

bool spool_read(const Spool *spool, Int128 low, Int128 high, Buffer *scratch, RowVisitor visit, void *context,
                GError **error) {
    g_autofree char **values = g_new(char *, spool->column_count);
    g_autofree unsigned long *sizes = g_new(unsigned long, spool->column_count);
    Row row = {values, sizes};
    uint64_t span = (uint64_t)(high - low);
    for (size_t bin_index = find_bin_index(spool, low), last_bin_index = find_bin_index(spool, high);
         bin_index <= last_bin_index; bin_index++) {
        const SpoolBin *bin = &spool->bins[bin_index];
        if (!atomic_exchange(&spool->bins[bin_index].is_prefetched, true))
            prefetch_blocks(spool, bin_index);
        for (size_t i = 0; i < bin->blocks.count; i++) {
            SpoolBlock block = bin->blocks.items[i];
            char *cursor = buffer_reserve(scratch, block.size), *end = cursor + block.size;
            errno = EIO; /* reported for a short read, which does not set errno */
            if (pread(spool->files[bin_index % FILE_COUNT].descriptor, cursor, block.size,
                      (off_t)block.offset) != (ssize_t)block.size)
                return fail_errno(error, "cannot read a spool in %s", spool->directory);
            for (SpoolRowHeader header; cursor < end; cursor += sizeof header + header.size) {
                memcpy(&header, cursor, sizeof header);
                if (header.join_value - (uint64_t)low <= span) {
                    row_codec_decode(cursor + sizeof header, &row, spool->column_count);
                    visit(context, &row);
                }
            }
        }
    }
    return true;
}
