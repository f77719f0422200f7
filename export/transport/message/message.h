/* A feed message, and the result of its delivery. */
#pragma once

#include "base/buffer.h"
#include "base/sha256.h"

/* The values are stored. */
typedef enum { CAUSE_CHANGE = 0, CAUSE_RESEND = 1, CAUSE_SWEEP = 2 } Cause;

typedef struct {
    Bytes key;
    Bytes document; /* `data` is null for a delete */
    int64_t version;
    Cause cause;
    Bytes term; /* the Kafka header `term`, which a delivery adds to its first message; otherwise empty */
    bool is_key_json; /* see key_is_json; for message templates, and false in a message that was read */
} Message;

/* Both members belong to the delivery. */
typedef struct {
    const char *failure; /* the error message, or null if the message was delivered */
    const Checksum *ref; /* the document's SHA-256 if it was sent as a ref, otherwise null */
} DeliveryResult;
