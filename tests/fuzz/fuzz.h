/* A fuzz target passes one input to a parser, and aborts if the result violates an invariant. */
#pragma once

#include "base/buffer.h"

typedef struct {
    const char *name; /* of its source file, and of its directory in seeds/ */
    void (*run)(Bytes input);
} FuzzTarget;

/* Ends with a null name. */
extern const FuzzTarget fuzz_targets[];

void fuzz_binlog(Bytes input);
void fuzz_cron(Bytes input);
void fuzz_json_text(Bytes input);
void fuzz_key_list(Bytes input);
void fuzz_parquet(Bytes input);
void fuzz_range(Bytes input);

[[noreturn]] void fuzz_fail(const char *file, int line, const char *condition);
#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Removes up to `size` bytes from the start of `input`, and returns them as a little-endian integer. */
uint64_t fuzz_consume_integer(Bytes *input, size_t size);
