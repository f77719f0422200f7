/* The header that every event starts with. */
#pragma once

#include "db/binlog/cursor.h"

constexpr int HEADER_SIZE = 19;
constexpr int CHECKSUM_SIZE = 4;
constexpr int FIRST_EVENT_OFFSET = 4;

/* No server sends a larger event, but a compressed event may decompress to more. */
constexpr size_t MAX_EVENT_SIZE = 1024 * MIB;

constexpr int HEADER_ARTIFICIAL = 0x20;
constexpr int HEADER_IGNORABLE = 0x80;

/* Event type codes. Those from 160 are specific to MariaDB, and 33 to 42 to MySQL. */
enum {
    CODE_QUERY = 2,
    CODE_STOP = 3,
    CODE_ROTATE = 4,
    CODE_INTVAR = 5,
    CODE_APPEND_BLOCK = 9,
    CODE_DELETE_FILE = 11,
    CODE_RAND = 13,
    CODE_USER_VAR = 14,
    CODE_FORMAT = 15,
    CODE_XID = 16,
    CODE_BEGIN_LOAD = 17,
    CODE_EXECUTE_LOAD = 18,
    CODE_TABLE_MAP = 19,
    CODE_INSERT_V1 = 23,
    CODE_UPDATE_V1 = 24,
    CODE_DELETE_V1 = 25,
    CODE_INCIDENT = 26,
    CODE_HEARTBEAT = 27,
    CODE_IGNORABLE = 28,
    CODE_ROWS_QUERY = 29,
    CODE_INSERT = 30,
    CODE_UPDATE = 31,
    CODE_DELETE = 32,
    CODE_GTID = 33,
    CODE_ANONYMOUS_GTID = 34,
    CODE_PREVIOUS_GTIDS = 35,
    CODE_TRANSACTION_CONTEXT = 36,
    CODE_VIEW_CHANGE = 37,
    CODE_XA_PREPARE = 38,
    CODE_PARTIAL_UPDATE = 39,
    CODE_PAYLOAD = 40,
    CODE_HEARTBEAT_V2 = 41,
    CODE_TAGGED_GTID = 42,
    CODE_ANNOTATE_ROWS = 160,
    CODE_CHECKPOINT = 161,
    CODE_MARIADB_GTID = 162,
    CODE_GTID_LIST = 163,
    CODE_START_ENCRYPTION = 164,
    CODE_COMPRESSED_QUERY = 165,
    CODE_COMPRESSED_INSERT_V1 = 166,
    CODE_COMPRESSED_UPDATE_V1 = 167,
    CODE_COMPRESSED_DELETE_V1 = 168,
    CODE_COMPRESSED_INSERT = 169,
    CODE_COMPRESSED_UPDATE = 170,
    CODE_COMPRESSED_DELETE = 171,
};

typedef struct {
    uint8_t code;
    uint16_t flags;
    uint32_t size;
    uint32_t end; /* the low 32 bits of the end offset, or 0 */
    Bytes body;
} RawEvent;

/* `bytes.size` must be at least HEADER_SIZE; the remaining bytes are the body. */
static inline RawEvent raw_event_parse(Bytes bytes) {
    return (RawEvent){
        .code = (uint8_t)decode_little_endian((Bytes){bytes.data + 4, 1}),
        .size = (uint32_t)decode_little_endian((Bytes){bytes.data + 9, 4}),
        .end = (uint32_t)decode_little_endian((Bytes){bytes.data + 13, 4}),
        .flags = (uint16_t)decode_little_endian((Bytes){bytes.data + 17, 2}),
        .body = bytes_skip(bytes, HEADER_SIZE),
    };
}
