/* Decodes raw events, both top-level ones and those inside a compressed transaction. */
#pragma once

#include "db/binlog/format.h"
#include "db/binlog/rows.h"

typedef TableLayout *TableLayoutPointer;

/* Zero-initialized is empty. */
typedef struct {
    VECTOR(TableLayoutPointer) layouts; /* owned; kept for reuse */
    size_t open_map_count;              /* the number of leading `layouts` used by the current statement */
    RowReader rows;
    Buffer statement, xid;
} Decoder;

/* `event` is valid until the next call, and only while `raw->body` is valid. */
[[nodiscard]] bool decoder_read(Decoder *decoder, const RawEvent *raw, Event *event, GError **error);
void decoder_clear(Decoder *decoder);
