#include "export/consumer/push/file_plan.h"

constexpr uint64_t TARGET_FILE_SIZE = 128 * MIB; /* the default block size of HDFS */
constexpr uint64_t MIN_PARALLEL_FILE_SIZE = 32 * MIB;
constexpr uint64_t MIN_COMPRESSION_RATIO = 3;

/* Parquet is about as large as a compressed part. */
static uint64_t estimate_size(const PartSummary *part) {
    return MIN(part->size, part->raw_size / MIN_COMPRESSION_RATIO);
}

/* A multiple of the thread count keeps every thread busy to the end. */
static uint64_t choose_file_count(uint64_t total_size) {
    uint64_t round_count = total_size / (TARGET_FILE_SIZE * DEFAULT_PARQUET_THREAD_COUNT);
    if (round_count)
        return round_count * DEFAULT_PARQUET_THREAD_COUNT;
    return CLAMP(total_size / MIN_PARALLEL_FILE_SIZE, 1, DEFAULT_PARQUET_THREAD_COUNT);
}

size_t file_plan_group_parts(const PartSummary *parts, size_t part_count, size_t *part_counts) {
    uint64_t remaining_size = 0;
    for (size_t i = 0; i < part_count; i++)
        remaining_size += estimate_size(&parts[i]);
    uint64_t planned_count = choose_file_count(remaining_size);
    size_t file_count = 0;
    for (size_t index = 0; index < part_count; file_count++) {
        uint64_t target_size = remaining_size / MAX(planned_count - file_count, 1), size = 0;
        size_t first_index = index;
        do
            size += estimate_size(&parts[index++]);
        while (index < part_count &&
               (size == remaining_size || size + estimate_size(&parts[index]) / 2 <= target_size));
        part_counts[file_count] = index - first_index;
        remaining_size -= size;
    }
    return file_count;
}
