/* The events inside one of MySQL's compressed transactions, decompressed one at a time. */
#pragma once

#include <zstd.h>

#include "db/binlog/format.h"

/* Zero-initialized is empty. */
typedef struct {
    ZSTD_DCtx *context;
    ZSTD_inBuffer input;
    bool compressed;
    uint64_t remaining_size; /* decompressed bytes not yet read */
    Buffer event;
} Payload;

/* `body` must remain valid until `remaining_size` is 0. */
[[nodiscard]] bool payload_open(Payload *payload, Bytes body, GError **error);

/* The event is valid until the next call. */
[[nodiscard]] bool payload_next(Payload *payload, RawEvent *event, GError **error);

void payload_clear(Payload *payload);
