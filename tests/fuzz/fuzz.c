#include "tests/fuzz/fuzz.h"

#include <stdio.h>

#include "db/binlog/cursor.h"

const FuzzTarget fuzz_targets[] = {
    {"binlog", fuzz_binlog},     {"cron", fuzz_cron},       {"json_text", fuzz_json_text},
    {"key_list", fuzz_key_list}, {"parquet", fuzz_parquet}, {"range", fuzz_range},
    {nullptr, nullptr},
};

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

uint64_t fuzz_consume_integer(Bytes *input, size_t size) {
    Bytes prefix = {input->data, MIN(size, input->size)};
    *input = bytes_skip(*input, prefix.size);
    return decode_little_endian(prefix);
}
